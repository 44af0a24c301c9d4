"""Changes the apiVersion of objects on their way to a cluster, and back again in its replies.

Only an object's own apiVersion changes, and those of a list's items and a watch event's object. Whatever cannot be
read as such passes as it is, for the other side to judge.
"""

from collections.abc import AsyncIterator, Generator
from contextlib import suppress

import msgspec
from aiohttp import StreamReader
from msgspec import Raw
from msgspec.json import encode
from websockets import frames, streams
from websockets.exceptions import WebSocketException

from gateway.apispec.call import Call
from gateway.documents import DocumentError, load_yaml
from gateway.errors import ApiError
from gateway.offload import offload
from gateway.proxy.messages import bad_gateway
from gateway.signals import Pacer

# A reply or an event is held whole while it is changed. Taking one of this size apart takes about 30 ms.
MAX_RENAMED_BYTES = 32 << 20

_JSON = "application/json"
_Fields = dict[str, Raw]
_fields = msgspec.json.Decoder(_Fields).decode
_members = msgspec.json.Decoder(list[Raw]).decode
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Renaming:
    def __init__(self, callers: str, clusters: str) -> None:
        self._callers, self._clusters = Raw(encode(callers)), Raw(encode(clusters))

    def request_headers(self, headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
        """Asks for a reply that can be read: JSON, uncompressed."""
        offers = [each for name, value in headers if name == "accept" for each in value.split(",")]
        accept = ",".join(each for each in offers if each.strip().startswith((_JSON, "*/*"))) or _JSON
        dropped = "accept", "accept-encoding", "sec-websocket-extensions"
        return [*(header for header in headers if header[0] not in dropped), ("accept", accept)]

    async def request(self, call: Call) -> bytes:
        if "protobuf" in call.content_type or "cbor" in call.content_type:
            raise ApiError(415, "UnsupportedMediaType", "this path takes JSON or YAML")
        body = await call.body()
        with suppress(DocumentError, *_UNREADABLE):
            readable = body
            if call.content_type.endswith("yaml"):
                # JSON is YAML too, so the Content-Type stays true.
                documents = await offload(len(body) * 20, load_yaml, body)
                readable = encode(documents[0]) if len(documents) == 1 else b""
            fields = _fields(readable)
            if fields.get("apiVersion") == self._callers and fields.get("kind") != Raw(b'"DeleteOptions"'):
                return encode(fields | {"apiVersion": self._clusters})
        return body

    async def reply(self, content: StreamReader) -> bytes:
        """An object or a list."""
        body, pacer = bytearray(), Pacer()
        async for chunk in content.iter_any():
            body += chunk
            _bound(body)
        with suppress(*_UNREADABLE):
            fields = self._renamed(_fields(body))
            if "items" in fields and bytes(fields.get("kind", b"")).endswith(b'List"'):
                items = []
                for item in _members(fields["items"]) if fields["items"] != Raw(b"null") else ():
                    items.append(self._renamed(_fields(item)))
                    if pacer.due():
                        await pacer.rest()
                fields["items"] = Raw(encode(items))
            return encode(fields) + b"\n"
        return bytes(body)

    async def events(self, content: StreamReader) -> AsyncIterator[bytes]:
        """A watch, which has an event on each line."""
        unfinished = bytearray()
        async for chunk in content.iter_any():
            unfinished += chunk
            _bound(unfinished)
            if b"\n" in chunk:
                *lines, unfinished = unfinished.split(b"\n")
                yield b"".join(self.event(bytes(line) + b"\n") for line in lines)
        yield bytes(unfinished)

    def event(self, line: bytes) -> bytes:
        with suppress(KeyError, *_UNREADABLE):
            fields = _fields(line)
            return encode(fields | {"object": self._renamed(_fields(fields["object"]))}) + b"\n"
        return line

    def _renamed(self, fields: _Fields) -> _Fields:
        if fields.get("apiVersion") == self._clusters:
            fields["apiVersion"] = self._callers
        return fields


class RenamedFrames:
    """A watch over a WebSocket, which has an event in each frame. Takes the cluster's bytes, gives the caller's."""

    def __init__(self, renaming: Renaming) -> None:
        self._renaming = renaming
        self._reader = streams.StreamReader()
        self._done: list[bytes] = []
        self._parser = self._parse()

    def __call__(self, data: bytes) -> bytes:
        self._reader.feed_data(data)
        try:
            next(self._parser)
        except WebSocketException as error:
            raise bad_gateway(f"the cluster's WebSocket frame cannot be relayed: {error}") from error
        done, self._done = self._done, []
        return b"".join(done)

    def _parse(self) -> Generator[None, None, None]:
        while True:
            frame = yield from frames.Frame.parse(
                self._reader.read_exact, mask=False, max_size=MAX_RENAMED_BYTES
            )
            if frame.fin and frame.opcode in (frames.Opcode.TEXT, frames.Opcode.BINARY):
                frame = frames.Frame(frame.opcode, self._renaming.event(bytes(frame.data)))
            self._done.append(frame.serialize(mask=False))


def is_watch(call: Call, target: str) -> bool:
    # /apis/<group>/<version>/watch/…
    below_version = target.partition("?")[0].split("/")[3 if target.startswith("/api/") else 4 :]
    asked = "watch" in call.params and call.param("watch").lower() not in ("0", "false")
    return call.method == "GET" and (asked or below_version[:1] == ["watch"])


def _bound(held: bytearray) -> None:
    if len(held) > MAX_RENAMED_BYTES:
        raise bad_gateway(
            f"a reply at this path may take at most {MAX_RENAMED_BYTES} bytes; page it with `limit`"
        )
