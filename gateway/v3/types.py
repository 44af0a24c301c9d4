"""What every /v3 type offers. Routes, lists, schemas and the socket are written once, above this."""

from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.json import encode
from starlette.responses import Response

from gateway.errors import not_allowed, not_found
from gateway.kube.resources import escape
from gateway.shapes import Object
from gateway.v1.types import Methods, Viewer
from gateway.v3.context import Context
from gateway.v3.declarations import Shape


class Entry(msgspec.Struct, frozen=True, gc=False):
    """A resource as it is for every caller. It is made once for each change."""

    type: "ApiType"
    id: str
    # The id as it stands in URLs.
    path: bytes
    # JSON that lacks its closing brace.
    body: bytes
    # Of the stored object.
    namespace: str = ""
    name: str = ""
    # The little that each request needs to know of it, so that none has to decode `body`.
    facts: Any = None


class Item(msgspec.Struct, gc=False):
    """A resource on its way to one caller."""

    entry: Entry
    # The caller in the cluster that stores it.
    viewer: Viewer | None = None
    # Fields and links for this reply only. They must not repeat those of `entry`.
    extra: Object = {}
    links: dict[str, str] = {}

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def fields(self) -> Object:
        """Decoded afresh at each use."""
        decoded: Object = msgspec.json.decode(self.entry.body + b"}")
        return decoded | self.extra


# None is an empty 200. An Object is sent as a resource of the action's output type, and a list as a collection.
Result = Item | list[Item] | Object | Response | None


@dataclass(frozen=True)
class Action:
    # Takes the resource and the validated input.
    run: Callable[[Context, Item, Object], Awaitable[Result]]
    input: str = ""
    output: str = ""
    # Whether it is offered to this caller now. One that is not cannot be run.
    available: Callable[[Context, Item], object] = lambda context, item: True


@dataclass(frozen=True)
class CollectionAction:
    run: Callable[[Context, Object], Awaitable[Result]]
    input: str = ""
    output: str = ""
    available: Callable[[Context], object] = lambda context: True


class ApiType:
    """By itself, a type with no store: a subclass gives `items`, and whichever writes it declares."""

    def __init__(self, shape: Shape, peers: Mapping[str, "ApiType"]) -> None:
        declaration = shape.declaration
        self.shape = shape
        self.id = shape.id
        self.plural: str = declaration.get("plural", f"{self.id}s")
        self.base: str = declaration.get("base", self.id)
        self.roots: list[str] = declaration["roots"]
        verbs = declaration.get("methods", ("GET", "POST", "PUT", "DELETE"))
        # The most that anyone may do.
        self.offered = Methods(
            tuple(verb for verb in verbs if verb in ("GET", "POST")),
            tuple(verb for verb in verbs if verb != "POST"),
        )
        # Every type, by id. They are made in the order of their ids.
        self.peers = peers
        self.actions: dict[str, Action] = {}
        self.collection_actions: dict[str, CollectionAction] = {}
        # The collections that a link below a resource gives, by the link's name.
        self.related: dict[str, Callable[[Context, Item], Awaitable[list[Item]]]] = {}

    def url(self, context: Context) -> str:
        """The collection's."""
        root = context.url if context.root in self.roots else context.top
        return f"{root}/{self.plural.lower()}"

    def home(self, context: Context) -> str:
        """The collection under which its resources' own links are."""
        return self.url(context)

    def entry(self, id: str, fields: Object, namespace: str = "", name: str = "", facts: Any = None) -> Entry:
        body = encode({"id": id, "type": self.id, "baseType": self.base, **fields})[:-1]
        return Entry(self, id, escape(id).encode(), body, namespace, name, facts)

    def item(self, id: str, fields: Object) -> Item:
        """A resource that is sent just as given."""
        return Item(self.entry(id, fields))

    async def methods(self, context: Context) -> Methods:
        """What the caller may do with at least one resource."""
        return self.offered

    def offering(self, allowed: Container[str]) -> Methods:
        """The methods among `allowed` that the type has."""
        offered = self.offered.collection, self.offered.resource
        return Methods(*(tuple(method for method in each if method in allowed) for each in offered))

    def may_update(self, context: Context, item: Item) -> bool:
        return self.allows(context, item, "update")

    def allows(self, context: Context, item: Item, verb: str) -> bool:
        """Whether the caller may `update` or `delete` a resource, which decides its links."""
        return {"update": "PUT", "delete": "DELETE"}[verb] in self.offered.resource

    async def decorate(self, context: Context, items: Sequence[Item]) -> None:
        """Fill `extra` and `links`. Filters and sorting see these fields like any other."""

    async def items(self, context: Context) -> Sequence[Item]:
        """All that the caller may see."""
        raise not_allowed(f"{self.id} cannot be listed")

    async def get(self, context: Context, id: str) -> Item:
        for item in await self.items(context):
            if item.id == id:
                return item
        raise self.missing(id)

    def missing(self, id: str) -> Exception:
        return not_found(f"there is no {self.id} {id!r}")

    async def create(self, context: Context, fields: Object) -> Item:
        """`fields` is validated, and includes what is write-only or not stored."""
        raise not_allowed(f"a {self.id} cannot be created")

    async def update(self, context: Context, id: str, fields: Object, replace: bool = False) -> Item:
        raise not_allowed(f"a {self.id} cannot be changed")

    async def delete(self, context: Context, id: str) -> Item | None:
        """Gives the resource while it lingers."""
        raise not_allowed(f"a {self.id} cannot be deleted")

    async def concrete(self, context: Context, id: str, body: Object) -> "ApiType":
        """The subtype that a write or an action is for. `id` is empty for a create."""
        return self
