"""The frames of the subscribe protocol."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.json import encode

MAX_FRAME_BYTES = 64 << 10
CHANGES_MODE = "resource.changes"
# The Dashboard's worker needs `data` on every frame.
STUB = b'{"type":"subscribe","links":{}}'

_Short = Annotated[str, Meta(max_length=512)]


class Request(Struct, frozen=True, rename="camel"):
    """A client's message. Null stands for absent."""

    resource_type: _Short
    namespace: _Short | None = None
    id: _Short | None = None
    selector: Annotated[str, Meta(max_length=4096)] | None = None
    mode: _Short | None = None
    debounce_ms: Annotated[int, Meta(ge=0, le=3_600_000)] | None = None
    cluster: _Short | None = None
    query: str | None = None
    resource_version: _Short | None = None
    access: _Short | None = None
    snapshot: bool | None = None
    bookmarks: bool | None = None
    stop: bool | None = None

    @property
    def echo(self) -> dict[str, str]:
        """What every event of the watch repeats, so that the client can tell which it belongs to."""
        fields = {
            "resourceType": self.resource_type,
            "namespace": self.namespace,
            "id": self.id,
            "selector": self.selector,
            "mode": self.mode,
            "cluster": self.cluster,
        }
        # An empty query still asks for a page.
        query = {} if self.query is None else {"query": self.query}
        return {name: value for name, value in fields.items() if value} | query

    @property
    def key(self) -> tuple[object, ...]:
        return *self.echo.items(), self.debounce_ms or 0

    @property
    def for_objects(self) -> bool:
        """It asks for each change, not for notices or a page."""
        return self.query is None and not self.mode

    @property
    def unanchored(self) -> bool:
        """It asks for each change from no particular revision."""
        return self.for_objects and not (self.resource_version or self.snapshot)


decode_request = msgspec.json.Decoder(Request).decode


class Frames:
    """Makes the frames of one watch or, with no echo, of the socket itself."""

    def __init__(self, echo: dict[str, str]) -> None:
        self._echo = b"," + encode(echo)[1:-1] if echo else b""

    def event(self, name: bytes, data: bytes = STUB, revision: int | None = None, more: bytes = b"") -> bytes:
        position = b',"revision":"%d"' % revision if revision else b""
        return b'{"name":"%b"%b%b%b,"data":%b}' % (name, self._echo, position, more, data)

    def error(self, message: str) -> bytes:
        return self.event(b"resource.error", encode({"error": message}))

    def ping(self, version: str) -> bytes:
        data: dict[str, Any] = msgspec.json.decode(STUB) | {"version": version}
        return self.event(b"ping", encode(data))
