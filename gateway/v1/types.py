"""What every /v1 type offers, whether Kubernetes holds it or Drover computes it.

Queries, paging, formats and the socket are written once, above this interface.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from starlette.responses import Response

from gateway.access.identity import Identity
from gateway.access.rights import Rights
from gateway.apispec.call import Call
from gateway.cache.cursor import Event
from gateway.cache.row import Row
from gateway.clusters.cluster import Cluster, Live
from gateway.clusters.writer import Objects
from gateway.errors import not_allowed
from gateway.query.params import Query
from gateway.query.run import Page
from gateway.query.terms import Clause, Term, labels_match


class Directory(Protocol):
    """The types of one cluster."""

    def all(self) -> Mapping[str, "Type"]: ...

    def management_rights(self, identity: Identity) -> Rights | None:
        """What one of Drover's own users may do with management resources. Kubernetes does not know these."""

    def added(self) -> Mapping[str, "Type"]:
        """Those of them that are extensions'."""

    def find(self, viewer: "Viewer", name: str) -> "Type | None": ...


@dataclass(frozen=True, slots=True)
class Viewer:
    """A caller in one cluster, with the rights that they have at this moment."""

    identity: Identity
    live: Live
    rights: Rights
    types: Directory
    # What the cluster's URLs start with for this request; /v1 and /api follow it.
    root: str

    @property
    def audience(self) -> tuple[Rights, Rights | None]:
        """Equal for callers who are shown the same, so it keys what is derived for them."""
        return self.rights, self.types.management_rights(self.identity)


# Gives a caller's view of a cluster that they may enter. Takes the `root` of its URLs.
Enter = Callable[[Identity, Cluster, str], Awaitable[Viewer]]


@dataclass(slots=True)
class Listing:
    page: Page[Row]
    revision: int | None = None
    warning: str = ""


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of a GET or a write. No row means 204."""

    row: Row | None
    status: int = 200
    warnings: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Interest:
    """What a watch is for, and where it starts."""

    namespace: str = ""
    name: str = ""
    selector: str = ""
    labels: tuple[Term, ...] = ()
    revision: int | None = None
    snapshot: bool = False
    bookmarks: bool = False
    # The reader runs a query after each read, so a read may give no events to say that its answer may differ.
    page: bool = False

    def covers(self, row: Row) -> bool:
        if (self.namespace and row.namespace != self.namespace) or (self.name and row.name != self.name):
            return False
        return not self.labels or labels_match(self.labels, row.labels)


class Stream(Protocol):
    # Resuming from here misses nothing that `read` has not given yet.
    revision: int | None

    async def read(self) -> list[Event]: ...

    def skip(self) -> int | None:
        """Pass over everything up to now, for a reader who only needs to know that something changed."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Action:
    # Takes the request, the caller and the id of the object, which is empty for a collection's action.
    run: Callable[[Call, Viewer, str], Awaitable[Response]]
    input: str = ""
    output: str = ""


@dataclass(frozen=True)
class Methods:
    collection: tuple[str, ...]
    resource: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.collection or self.resource)


def methods_for(verbs: Collection[str]) -> Methods:
    def those(*pairs: tuple[str, set[str]]) -> tuple[str, ...]:
        return tuple(method for method, needed in pairs if not needed.isdisjoint(verbs))

    reading = "GET", {"get", "list"}
    writing = ("PUT", {"update"}), ("PATCH", {"update", "patch"}), ("DELETE", {"delete"})
    return Methods(those(reading, ("POST", {"create"})), those(reading, *writing))


@dataclass(eq=False)
class Type(ABC):
    id: str
    plural: str
    namespaced: bool = False
    resource_actions: dict[str, Action] = field(default_factory=dict)
    collection_actions: dict[str, Action] = field(default_factory=dict)
    # Extensions' links, by name: a URL or a path from the cluster's root, with {namespace} and {name} to fill in.
    links: dict[str, str] = field(default_factory=dict)
    # A write gets 405, where otherwise it would get 403 for want of a right.
    read_only: bool = False

    # Its collection takes list parameters and has a count.
    queryable: ClassVar[bool] = False
    # Its `write` stores nothing when asked for a dry run.
    honours_dry_run: ClassVar[bool] = False

    @abstractmethod
    def methods(self, viewer: Viewer) -> Methods:
        """What the caller may do with at least one object."""

    def visible(self, viewer: Viewer) -> bool:
        return bool(self.methods(viewer))

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The part of its schema that is the same for everyone."""

    @abstractmethod
    def linker(self, viewer: Viewer) -> Callable[[Row], bytes]:
        """Gives the JSON that ends a row: its links, its actions and the closing brace."""

    @abstractmethod
    async def list(
        self, viewer: Viewer, query: Query, within: Sequence[Clause] = (), revision: int = 0
    ) -> Listing:
        """Only rows that the caller may see, no older than `revision`."""

    @abstractmethod
    async def get(self, viewer: Viewer, namespace: str, name: str) -> Outcome: ...

    def allows(self, viewer: Viewer, verb: str, namespace: str = "", name: str = "") -> bool:
        """Whether the caller has a Kubernetes verb for one object or, without a name, a whole namespace."""
        return verb in ("get", "list", "watch")

    def objects(self, viewer: Viewer) -> Objects:
        """The objects as Kubernetes has them, without what /v1 adds."""
        raise not_allowed(f"{self.id} is read-only")

    async def write(self, call: Call, viewer: Viewer, namespace: str, name: str) -> Outcome:
        """POST, PUT, PATCH or DELETE, as `call.method` says."""
        raise not_allowed(f"{self.id} is read-only")

    @abstractmethod
    async def follow(self, viewer: Callable[[], Viewer], interest: Interest) -> tuple[Stream, Sequence[Row]]:
        """A stream of changes and, if a snapshot was asked for, the rows that it starts from.

        `viewer` gives the caller's current rights.
        """

    def fingerprint(self, viewer: Viewer) -> str:
        """Differs when a watch would show the caller other objects. Empty where watches follow rights by themselves."""
        return ""

    def watchable(self, viewer: Viewer) -> Sequence[Clause]:
        """Narrows a list to the rows that a watch would show."""
        return ()

    async def prepare_counts(self, viewer: Viewer) -> None:  # noqa: B027
        """For an extension's type, wait until `counts` is current."""

    def counts(self, viewer: Viewer) -> bytes | None:
        """Its entry in /v1/counts, or None to be left out."""
        return None
