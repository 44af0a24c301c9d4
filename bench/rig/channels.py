"""The two ways in which a kubelet carries several streams on one connection, as far as a stand-in needs them."""

import asyncio
import base64
import struct
import zlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.utils import accept_key

_SYN_STREAM, _SYN_REPLY, _PING = 1, 2, 6
_CONTROL = 0x8003_0000
_FIN = 1


@dataclass
class Request:
    """A request's head, and the connection that it came on."""

    head: bytes
    method: str
    target: str
    # By lower-case name. Repeated ones are joined with commas.
    headers: dict[str, str]
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @classmethod
    async def read(cls, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> "Request":
        head = await reader.readuntil(b"\r\n\r\n")
        start, *lines = head.decode().strip().split("\r\n")
        headers: dict[str, str] = {}
        for name, _, value in (line.partition(":") for line in lines):
            headers[name.lower()] = ",".join(filter(None, [headers.get(name.lower()), value.strip()]))
        method, target, _ = start.split()
        return cls(head, method, target, headers, reader, writer)

    def answer(self, status: str, *headers: str) -> None:
        self.writer.write("\r\n".join([f"HTTP/1.1 {status}", *headers, "", ""]).encode())

    async def write(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()
        # `drain` returns at once while there is room, and a writer that never waits would starve the others.
        await asyncio.sleep(0)


class Spdy:
    """Channels are numbered in the order in which the client opens them, so no header need be decompressed."""

    def __init__(self, request: Request, protocol: str) -> None:
        self._request = request
        self._streams: list[int] = []
        self._headers = zlib.compressobj()
        upgrade = "Connection: Upgrade", "Upgrade: SPDY/3.1", f"X-Stream-Protocol-Version: {protocol}"
        request.answer("101 Switching Protocols", *upgrade)

    async def opened(self, count: int) -> None:
        while len(self._streams) < count:
            await self._frame()

    async def messages(self) -> AsyncIterator[tuple[int, bytes]]:
        """Each is a channel and its data. Empty data ends the channel."""
        while True:
            for message in await self._frame():
                yield message

    async def send(self, channel: int, data: bytes) -> None:
        await self._write(self._streams[channel], 0 if data else _FIN, data)

    async def close(self) -> None:
        for channel in range(len(self._streams)):
            await self.send(channel, b"")

    async def _frame(self) -> list[tuple[int, bytes]]:
        word, size = struct.unpack(">II", await self._request.reader.readexactly(8))
        data = await self._request.reader.readexactly(size & 0xFFFFFF)
        if word in self._streams:
            pieces = [data] * bool(data) + [b""] * (size >> 24 & _FIN)
            return [(self._streams.index(word), piece) for piece in pieces]
        if word == _CONTROL | _SYN_STREAM:
            self._streams.append(int.from_bytes(data[:4]))
            no_headers = self._headers.compress(bytes(4)) + self._headers.flush(zlib.Z_SYNC_FLUSH)
            await self._write(_CONTROL | _SYN_REPLY, 0, data[:4] + no_headers)
        elif word == _CONTROL | _PING:
            await self._write(word, 0, data)
        return []

    async def _write(self, word: int, flags: int, data: bytes) -> None:
        await self._request.write(struct.pack(">II", word, flags << 24 | len(data)) + data)


class WebSocket:
    """A message starts with its channel: a byte, or in the base64 subprotocols a digit."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._frames = ServerProtocol(state=State.OPEN, max_size=None)
        self.protocol = request.headers["sec-websocket-protocol"].split(",")[0]
        self._text = "base64" in self.protocol
        request.answer(
            "101 Switching Protocols",
            "Connection: Upgrade",
            "Upgrade: websocket",
            f"Sec-WebSocket-Accept: {accept_key(request.headers['sec-websocket-key'])}",
            f"Sec-WebSocket-Protocol: {self.protocol}",
        )

    async def messages(self) -> AsyncIterator[tuple[int, bytes]]:
        while self._frames.state is State.OPEN and (received := await self._request.reader.read(1 << 16)):
            self._frames.receive_data(received)
            await self._flush()
            for frame in self._frames.events_received():
                assert isinstance(frame, Frame)
                data = bytes(frame.data)
                if frame.opcode in (Opcode.TEXT, Opcode.BINARY) and len(data) > 1:
                    yield (int(data[:1]), base64.b64decode(data[1:])) if self._text else (data[0], data[1:])

    async def send(self, channel: int, data: bytes) -> None:
        if self._frames.state is not State.OPEN:
            raise ConnectionResetError
        if self._text:
            self._frames.send_text(b"%d%b" % (channel, base64.b64encode(data)))
        else:
            self._frames.send_binary(bytes([channel]) + data)
        await self._flush()

    async def close(self) -> None:
        if self._frames.state is State.OPEN:
            self._frames.send_close(1000)
            await self._flush()

    async def _flush(self) -> None:
        if data := b"".join(self._frames.data_to_send()):
            await self._request.write(data)
