"""An object as the cache keeps it: encoded once, with joints for what varies between replies."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.json import encode

from gateway.kube.resources import escape, object_id
from gateway.state.summary import State

T = TypeVar("T")

NO_LABELS: Mapping[str, str] = {}


class Standing(Struct, frozen=True, gc=False):
    """An object's state in the forms that replies need. Rows in the same state share one."""

    # metadata.state
    shown: dict[str, Any]
    error: bool
    transitioning: bool
    # The end of a relationship that leads to the object.
    brief: bytes


@lru_cache(maxsize=4096)
def standing(state: State, name: str) -> Standing:
    flags = {"error": state.error, "transitioning": state.transitioning}
    related = {"state": state.name, "message": "; ".join(state.messages), **flags}
    brief = b"," + encode({key: value for key, value in related.items() if value})[1:]
    shown = {"name": name, **flags, "message": ":".join(state.messages)}
    return Standing(shown, state.error, state.transitioning, brief)


class Edge(Struct, frozen=True, gc=False):
    """A relationship that an object declares."""

    rel: str
    inbound: bool
    # The other side. `id` is empty where it names no single object.
    type: str
    namespace: str
    name: str
    id: str
    selector: str
    # Its JSON up to where the other side's state goes.
    head: bytes


class Row(Struct, gc=False, eq=False):
    """Never changed once built, so a reply can hold rows while the cache moves on."""

    id: str
    namespace: str
    name: str
    # The id as it stands in URLs.
    path: bytes
    # Packed JSON that lacks its last closing brace. With a `state`, it ends inside `metadata` and lacks two.
    body: bytes
    unpack: Callable[[bytes], bytes]
    uid: str = ""
    revision: int = 0
    labels: Mapping[str, str] = NO_LABELS
    state: Standing | None = None
    # The packed `,"managedFields":[…]`, or empty.
    managed: bytes = b""
    # `,"fields":[…]` as a % template with one %b for the age of each of `moments`, or empty.
    cells: bytes = b""
    moments: tuple[int, ...] = ()
    edges: tuple[Edge, ...] = ()
    # The packed entry of `data` that the body leaves out, such as a Helm release.
    payload: bytes = b""
    # About how many kilobytes it takes in a reply, so that large rows can be sent a few at a time.
    kilobytes: int = 0

    def json(self, managed_fields: bool = False) -> bytes:
        """The stored object, without cells, relationships and links."""
        managed = self.unpack(self.managed) if managed_fields and self.managed else b""
        return b"".join((self.unpack(self.body), managed, b"}}" if self.state else b"}"))

    def decode(self, shape: type[T]) -> T:
        return msgspec.json.decode(self.json(), type=shape)

    def same_as(self, other: "Row") -> bool:
        return self is other or (self.revision, self.body, self.cells) == (
            other.revision,
            other.body,
            other.cells,
        )

    @property
    def size(self) -> int:
        """Roughly the memory that it takes."""
        return 600 + len(self.body) + len(self.managed) + len(self.cells) + len(self.payload)


def url_path(namespace: str, name: str) -> bytes:
    return object_id(escape(namespace), escape(name)).encode()


def plain_row(
    type_id: str, name: str, fields: Mapping[str, Any], namespace: str = "", revision: int = 0
) -> Row:
    """A row that is sent just as given, for what Drover computes itself."""
    id = object_id(namespace, name)
    body = encode({"id": id, "type": type_id, **fields})[:-1]
    labels = fields.get("metadata", {}).get("labels") or NO_LABELS
    path, kilobytes = url_path(namespace, name), len(body) >> 10
    return Row(id, namespace, name, path, body, bytes, revision=revision, labels=labels, kilobytes=kilobytes)
