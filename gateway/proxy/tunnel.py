"""Joins the caller's connection to the API server's after a 101, and copies bytes without reading them.

Each side stops being read while the other cannot take more, so a tunnel holds about one read each way.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from aiohttp import ClientResponse

from gateway.errors import ApiError
from gateway.transport.http import HttpProtocol
from gateway.transport.websocket import LINGER_SECONDS


async def tunnel(
    http: HttpProtocol, response: ClientResponse, head: bytes, convert: Callable[[bytes], bytes] = bytes
) -> None:
    """Send the caller `head`, and relay until both connections have closed. Cancelling drops them both.

    What the cluster sends goes through `convert`. If that raises an ApiError, the cluster is dropped.
    """
    assert response.connection and response.connection.protocol is not None
    early = _Early()
    response.connection.protocol.set_parser(early, None)
    caller, cluster = _End(http.transport, bytes), _End(response.connection.transport, convert)
    caller.other, cluster.other = cluster, caller
    try:
        cluster.write(http.hand_over())
        caller.write(head + convert(early.data))
        # A short session can be over before its 101 has been looked at.
        if cluster.closed.done():
            caller.finish()
        await asyncio.wait([caller.closed, cluster.closed])
    finally:
        caller.abort()
        cluster.abort()


class _Early:
    """Poses as a WebSocket parser, to which aiohttp gives the bytes that came along with the 101."""

    data = b""

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self.data += data
        return False, b""

    def feed_eof(self) -> None:
        pass


class _End(asyncio.Protocol):
    """One connection of the two."""

    other: "_End"

    def __init__(self, transport: Any, convert: Callable[[bytes], bytes]) -> None:
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._transport = transport
        self._convert = convert
        self._heard_eof = self._said_eof = False
        self._linger: asyncio.TimerHandle | None = None
        if transport is None:
            self.closed.set_result(None)
            return
        self._displaced = transport.get_protocol()
        transport.set_protocol(self)
        if not transport.can_write_eof():
            # While paused, uvloop's TLS reads ahead, and drops what it holds if it then meets the end.
            transport.set_read_buffer_limits(high=1, low=0)

    @property
    def _open(self) -> bool:
        return not (self.closed.done() or self._transport.is_closing())

    def write(self, data: bytes) -> None:
        if self._open and not self._said_eof:
            self._transport.write(data)

    def finish(self) -> None:
        """Nothing can be relayed any more. Whatever is buffered is still delivered, if the peer takes it."""
        if not self.closed.done():
            self._linger = asyncio.get_running_loop().call_later(LINGER_SECONDS, self.abort)
            # Closing on unread bytes would reset the connection, and the peer would lose the last of ours.
            self._read(True)
            self._say_eof()

    def abort(self) -> None:
        if not self.closed.done():
            self._transport.abort()

    def _say_eof(self) -> None:
        if not self._open:
            return
        if self._heard_eof or not self._transport.can_write_eof():
            self._transport.close()
        elif not self._said_eof:
            self._transport.write_eof()
        self._said_eof = True

    def _read(self, wanted: bool) -> None:
        if self._open and not self._heard_eof:
            (self._transport.resume_reading if wanted else self._transport.pause_reading)()

    def data_received(self, data: bytes) -> None:
        try:
            self.other.write(self._convert(data))
        except ApiError:
            self.abort()

    def eof_received(self) -> bool:
        self._heard_eof = True
        self.other._say_eof()
        # TLS has no half-close here: its transport closes whatever this returns.
        return self._transport.can_write_eof() and not self._said_eof

    def pause_writing(self) -> None:
        self.other._read(False)

    def resume_writing(self) -> None:
        self.other._read(True)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)
        if self._linger:
            self._linger.cancel()
        self.other.finish()
        # uvicorn and aiohttp each keep count of their connections, and wait for them when they stop.
        self._displaced.connection_lost(exc)
