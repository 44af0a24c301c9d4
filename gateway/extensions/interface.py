"""All that an extension needs of Drover. docs/extensions.md explains it by an example.

An extension is an `Extension` named by an entry point in the group `drover.extensions`. Its functions run on the
event loop. They refuse a request by raising `ApiError`; any other exception is logged as the extension's fault.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Struct

from gateway.errors import ApiError
from gateway.kube.resources import Resource
from gateway.shapes import Object, dig, entries, gather, mapping, text, without_nulls
from gateway.state.payloads import Payload

__all__ = [
    "Action",
    "Alias",
    "Answer",
    "ApiError",
    "Caller",
    "ComputedType",
    "Extension",
    "Forward",
    "Group",
    "Input",
    "Object",
    "Payload",
    "Request",
    "Resource",
    "dig",
    "entries",
    "gather",
    "mapping",
    "text",
]

T = TypeVar("T")


class Answer(Struct, frozen=True):
    status: int
    # By lower-case name.
    headers: dict[str, str]
    body: bytes
    # The body went on past the limit.
    truncated: bool


class Caller(Protocol):
    """The cluster's API server, asked as whoever made the request. A path starts at its root, and is escaped."""

    async def get(self, path: str, unless: Sequence[int] = ()) -> Any:
        """The JSON there, or None for a status in `unless`. Raises any other refusal."""

    async def send(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None, limit: int
    ) -> Answer:
        """One request, sent once, whatever its answer. Reads at most `limit` bytes."""


class Request(Struct, frozen=True):
    """One use of an action."""

    caller: Caller
    body: Object
    # The object, as the caller has just read it. Empty for a collection's action.
    object: Object
    # Every version of every kind that the cluster serves.
    kinds: Sequence[Resource]
    # Takes POST, PUT or PATCH (a merge patch), a type id and an object. Lists show the write once it returns.
    write: Callable[[str, str, Object], Awaitable[Object]]

    def input(self, shape: type[T]) -> T:
        """The body as a msgspec type, or a 422 that names the field."""
        try:
            return msgspec.convert(without_nulls(self.body), shape)
        except msgspec.ValidationError as error:
            raise ApiError(422, "InvalidFormat", str(error)) from error


class Action(Struct, frozen=True):
    """POST ?action=<name> on the objects of a Kubernetes kind or a computed type, or on its collection."""

    type: str
    name: str
    run: Callable[[Request], Awaitable[Object]]
    # Ids among the extension's schemas.
    input: str = ""
    output: str = ""
    collection: bool = False


class Input(Struct, frozen=True):
    """A Kubernetes kind from which a computed type is made."""

    type: str
    # Runs once for each change of an object. Gives the key of each group that the object bears on, with what the
    # group needs of it. The object lacks `managedFields`.
    read: Callable[[Object], Iterable[tuple[str, Any]]]
    # Only objects in this namespace, whose name starts with one of these, and with these labels, are read.
    namespace: str = ""
    prefixes: Sequence[str] = ("",)
    labels: Mapping[str, str] = {}
    # A caller who may not list it still gets rows, made from what they may see of it.
    optional: bool = False


class Group(Struct, frozen=True):
    """What was read under one key, from the objects that the caller may list."""

    # Empty unless the type is namespaced. Then each group also gets all that is read from cluster-wide kinds.
    namespace: str
    key: str
    # By input type, in the order of the objects' ids. A kind that the cluster lacks has an empty list.
    found: Mapping[str, Sequence[Any]]
    # The optional inputs of which some objects may be missing from `found`.
    hidden: frozenset[str]


class ComputedType(Struct, frozen=True):
    """A read-only type that is listed, counted and watched like any other."""

    # Among the extension's schemas.
    id: str
    inputs: Sequence[Input] = ()
    # Runs when a group has changed, and must leave it unchanged. Each object needs a `metadata.name`.
    compute: Callable[[Group], Iterable[Object]] = lambda group: ()


class Forward(Struct, frozen=True):
    """Has the proxy relay a request to another path, with the same method and query."""

    path: str
    # An apiVersion as the caller spells it and as the cluster does. It is changed on the way there and back.
    renaming: tuple[str, str] | None = None


class Alias(Struct, frozen=True):
    """Another spelling of part of Kubernetes' API."""

    prefix: str
    # Takes the escaped path. Gives where it leads, or a document with which to answer a GET.
    route: Callable[[Caller, str], Awaitable[Forward | Object]]


class Extension(Struct, frozen=True):
    # Its types, links and actions are there while a cluster has any of these: a type id, in which * stands for
    # anything, or <type id>/<object id>. With none they are always there.
    when: Sequence[str] = ()
    # By type id: `states` and `numbers`, as in schemas/state.yaml.
    states: Mapping[str, Object] = {}
    # By type id and name: a URL, or a path from the cluster's root, which may hold {namespace} and {name}.
    links: Mapping[str, Mapping[str, str]] = {}
    # By id: the `fields` of a computed type or of an action's input or output; also `description`, `namespaced`.
    schemas: Mapping[str, Object] = {}
    types: Sequence[ComputedType] = ()
    actions: Sequence[Action] = ()
    aliases: Sequence[Alias] = ()
    payloads: Sequence[Payload] = ()
