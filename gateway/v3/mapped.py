"""A /v3 type whose resources are the objects of a /v1 type, read from its cache and written as the caller."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from cachetools import LRUCache
from msgspec.json import encode

from gateway.cache.readers import reader
from gateway.cache.row import Row, Standing, standing
from gateway.cache.shape import RESERVED
from gateway.clusters.cluster import LOCAL
from gateway.errors import ApiError, denied
from gateway.kube.client import Reply
from gateway.query import fields as paths
from gateway.query.params import Query, SortKey
from gateway.query.terms import Clause, Term, equals
from gateway.shapes import Object, dig, group_of, mapping, text
from gateway.signals import Pacer
from gateway.state.summary import strip_conditions, summarize
from gateway.v1.types import Methods, Type, Viewer
from gateway.v3 import mapper
from gateway.v3.codecs import CREATOR
from gateway.v3.context import MANAGEMENT, PROJECT, Context
from gateway.v3.declarations import SCALARS, Shape, Where
from gateway.v3.types import ApiType, Entry, Item
from gateway.v3.validation import invalid

# Mapped resources, with the rows that they keep alive.
CACHE_BYTES = 48 << 20
# A write carries the version that it read, and starts again if another got there first.
WRITE_ATTEMPTS = 8

_VERBS = {"POST": "create", "PUT": "update", "DELETE": "delete"}
STATE = paths.Field(("metadata", "state", "name"))

# Rows never change, so a row is the key of what it maps to.
_entries: LRUCache[tuple[ApiType, Row], tuple[Entry, int]] = LRUCache(CACHE_BYTES, lambda kept: kept[1])


def document(row: Row) -> Object:
    """The Kubernetes object of a row, without what /v1 adds."""
    obj = row.decode(dict[str, Any])
    for key in RESERVED:
        obj.pop(key, None)
        if f"_{key}" in obj:
            obj[key] = obj.pop(f"_{key}")
    strip_conditions(obj)
    return obj


@dataclass(frozen=True, slots=True)
class Source:
    """Where some of a collection's resources come from."""

    type: "Mapped"
    viewer: Viewer
    backing: Type
    within: tuple[Clause, ...]

    async def rows(self, clauses: Sequence[Clause] = (), sort: tuple[SortKey, ...] = ()) -> list[Row]:
        listing = await self.backing.list(self.viewer, Query(tuple(clauses), sort), self.within)
        return listing.page.rows

    def holds(self, row: Row) -> bool:
        """Whether a row that the caller may see belongs to the collection."""
        return all(any(_passes(term, row) for term in clause) for clause in self.within)

    def item(self, row: Row) -> Item:
        try:
            entry = _entries[self.type, row][0]
        except KeyError:
            entry = self.type.mapped(self.viewer, document(row), row.state)
            _entries[self.type, row] = entry, len(entry.body) + row.size + 600
        return Item(entry, self.viewer)

    async def items(self, clauses: Sequence[Clause] = ()) -> list[Item]:
        items, pacer = [], Pacer()
        for row in await self.rows(clauses):
            items.append(self.item(row))
            if pacer.due():
                await pacer.rest()
        return items


class Stored(ApiType):
    """A type whose resources are rows of /v1 types, so that the query engine and the socket can serve it."""

    async def sources(self, context: Context) -> list[Source]:
        """In the order of their resources' ids."""
        raise NotImplementedError

    def peer(self, id: str) -> "Mapped":
        peer = self.peers[id]
        assert isinstance(peer, Mapped)
        return peer

    def watched_unasked(self, context: Context) -> bool:
        """Whether a socket that names no types gets this one's changes. A subtype's come with its base's."""
        return self.base == self.id

    async def items(self, context: Context) -> Sequence[Item]:
        return [item for source in await self.sources(context) for item in await source.items()]


class Mapped(Stored):
    # Fields that `extend` may change, so that the cache's columns cannot answer for them.
    recomputed: tuple[str, ...] = ()

    def __init__(self, shape: Shape, peers: Mapping[str, ApiType]) -> None:
        super().__init__(shape, peers)
        self.source: str = shape.declaration["source"]
        # The values at some paths that make an object one of this type. New objects get the first of each.
        self._only = {
            paths.parse_field(at).path: values for at, values in shape.declaration.get("only", {}).items()
        }

    # What a subclass adds

    def extend(self, obj: Object, fields: Object, where: Where) -> Any:
        """Add computed fields that are the same for every caller. What it gives is kept as the entry's facts."""

    async def complete(self, context: Context, obj: Object, before: Object | None, fields: Object) -> None:
        """Check or change an object that is about to be written. `before` is None for a new one."""

    async def written(self, context: Context, obj: Object, before: Object | None) -> None:
        """Do what follows from a write."""

    def variant(self, obj: Object) -> "Mapped":
        """The subtype that shows an object."""
        return self

    def within(self, context: Context) -> list[Clause]:
        """What narrows the rows that the caller may see to those of this collection."""
        clauses: list[Clause] = [(equals(_column(path), values),) for path, values in self._only.items()]
        if context.root == PROJECT:
            clauses.append((equals(paths.NAMESPACE, self.namespaces(context)),))
        return clauses

    def namespaces(self, context: Context) -> frozenset[str]:
        """Those that hold a project's resources of this type."""
        return context.namespaces

    def narrowing(self, name: str, values: Sequence[str]) -> list[Clause]:
        """Clauses that every row passes whose computed field has one of these values, to map fewer rows."""
        return []

    def identify(self, where: Where) -> str:
        return f"{where.namespace}:{where.name}" if where.namespace else where.name

    async def locate(self, context: Context, id: str) -> tuple[Viewer, str, str]:
        """The cluster, namespace and name that an id stands for."""
        viewer = await self.viewer(context)
        namespace, name = id.partition(":")[::2] if self.backing(viewer).namespaced else ("", id)
        if not name or "/" in id or (context.root == PROJECT and namespace not in self.namespaces(context)):
            raise self.missing(id)
        return viewer, namespace, name

    def placed(self, context: Context, fields: Object) -> str:
        """The namespace of a new object, if the root decides or limits it."""
        namespace = text(fields.get("namespaceId"))
        if context.root == PROJECT and namespace not in context.namespaces:
            raise invalid("InvalidReference", "namespaceId", f"must be a namespace of {context.project_id}")
        return namespace

    # Reading

    async def viewer(self, context: Context) -> Viewer:
        return await context.enter(LOCAL if self.roots == [MANAGEMENT] else "")

    def backing(self, viewer: Viewer) -> Type:
        if (type := self._served(viewer)) is None:
            raise denied(f"there are no {self.plural} here that you may use")
        return type

    def _served(self, viewer: Viewer) -> Type | None:
        return viewer.types.all().get(self.source) or viewer.types.find(viewer, self.source)

    def source_in(self, context: Context, viewer: Viewer) -> list[Source]:
        if backing := viewer.types.find(viewer, self.source):
            return [Source(self, viewer, backing, tuple(self.within(context)))]
        if refusal := viewer.live.authority.refusal(viewer.identity):
            raise refusal
        return []

    async def sources(self, context: Context) -> list[Source]:
        return self.source_in(context, await self.viewer(context))

    async def seen(self, context: Context, viewer: Viewer, *clauses: Clause) -> list[Item]:
        """The resources that the caller may see and that pass some clauses, in any collection."""
        sources = self.source_in(context, viewer)
        return await Source(self, viewer, sources[0].backing, clauses).items() if sources else []

    def column(self, name: str) -> paths.Field | None:
        """The cache's column that holds just what a field shows, if there is one."""
        field = self.shape.fields.get(name)
        if field is None or name in self.recomputed or field.write_only:
            return None
        if name == "state" and field.path is None:
            return STATE
        if not field.path or field.codec or field.type.kind not in SCALARS:
            return None
        if field.path[:2] == ("metadata", "labels") or (self.shape.codec and field.path[0] != "metadata"):
            return None
        return _column(field.path)

    def mapped(self, viewer: Viewer, obj: Object, state: Standing | None, reveal: bool = False) -> Entry:
        type, metadata = self.variant(obj), obj["metadata"]
        where = Where(viewer.live.cluster.id, metadata.get("namespace", ""), metadata["name"])
        fields = mapper.read(type.shape, obj, where, reveal)
        if "transitioning" in type.shape.fields:
            fields |= _state_fields(state or _standing(obj))
        facts = type.extend(obj, fields, where)
        return type.entry(type.identify(where), fields, where.namespace, where.name, facts)

    def _check(self, id: str, obj: Object) -> Object:
        if any(dig(obj, *path) not in values for path, values in self._only.items()):
            raise self.missing(id)
        return obj

    async def stored(self, context: Context, id: str) -> Object:
        """The whole Kubernetes object, read as the caller."""
        viewer, namespace, name = await self.locate(context, id)
        return self._check(id, (await self.backing(viewer).objects(viewer).get(namespace, name)).json())

    async def get(self, context: Context, id: str) -> Item:
        viewer, namespace, name = await self.locate(context, id)
        row = (await self.backing(viewer).get(viewer, namespace, name)).row
        if row is None:
            raise self.missing(id)
        return Item(self.mapped(viewer, self._check(id, document(row)), row.state), viewer)

    async def methods(self, context: Context) -> Methods:
        viewer = await self.viewer(context)
        # Whoever may use a cluster or a project may list what is in it, if only to get nothing.
        allowed = set() if context.root == MANAGEMENT else {"GET"}
        if (backing := self._served(viewer)) and context.root == PROJECT:
            allowed |= self._project_methods(context, viewer, backing)
        elif backing:
            held = backing.methods(viewer)
            allowed |= {*held.collection, *held.resource}
        return self.offering(allowed)

    def _project_methods(self, context: Context, viewer: Viewer, backing: Type) -> set[str]:
        """Clients read schemas once, and a project with no namespace yet has nowhere to show a right."""
        namespaces = self.namespaces(context)
        return {
            method
            for method, verb in _VERBS.items()
            if not namespaces or any(backing.allows(viewer, verb, namespace) for namespace in namespaces)
        }

    def allows(self, context: Context, item: Item, verb: str) -> bool:
        viewer, entry = item.viewer, item.entry
        assert viewer
        backing = self._served(viewer)
        return bool(
            backing
            and super().allows(context, item, verb)
            and backing.allows(viewer, verb, entry.namespace, entry.name)
        )

    # Writing

    async def create(self, context: Context, fields: Object) -> Item:
        viewer = await self.viewer(context)
        backing, namespace = self.backing(viewer), self.placed(context, fields)
        where = Where(viewer.live.cluster.id, namespace, text(fields.get("name")), new=True)
        obj = mapper.write(self.shape, None, fields, where)
        served = backing.describe()["attributes"]
        obj["apiVersion"] = "/".join(filter(None, (served["group"], served["version"])))
        obj["kind"] = served["kind"]
        for path, values in self._only.items():
            mapper.store(obj, path, values[0])
        mapper.store(obj, ("metadata", "annotations", CREATOR), viewer.identity.user)
        metadata = obj["metadata"]
        if namespace:
            metadata["namespace"] = namespace
        if not metadata.get("name"):
            initials = self.id[0] + "".join(filter(str.isupper, self.id)).lower()
            metadata["generateName"] = self.shape.declaration.get("generateName", initials + "-")
        await self.complete(context, obj, None, fields)
        namespace = obj["metadata"].get("namespace", "")
        if backing.namespaced and not namespace:
            raise invalid("MissingRequired", "namespaceId", "is required")
        reply = await backing.objects(viewer).write("POST", namespace, "", encode(obj))
        return await self._done(context, viewer, reply, None)

    async def update(self, context: Context, id: str, fields: Object, replace: bool = False) -> Item:
        async def change(obj: Object, where: Where) -> Object:
            changed = mapper.write(self.shape, obj, fields, where, replace)
            await self.complete(context, changed, obj, fields)
            return changed

        return await self.edit(context, id, change)

    async def store(self, context: Context, id: str, obj: Object) -> Object:
        """Replace the whole Kubernetes object, as the caller. Nothing follows from it."""
        viewer, namespace, name = await self.locate(context, id)
        reply = await self.backing(viewer).objects(viewer).write("PUT", namespace, name, encode(obj))
        context.call.warn(*reply.warnings)
        return mapping(reply.json())

    async def edit(
        self, context: Context, id: str, change: Callable[[Object, Where], Awaitable[Object]]
    ) -> Item:
        """Read an object as the caller, and write what `change` makes of it."""
        viewer, namespace, name = await self.locate(context, id)
        objects, attempts = self.backing(viewer).objects(viewer), WRITE_ATTEMPTS
        while True:
            before = await self.stored(context, id)
            changed = await change(deepcopy(before), Where(viewer.live.cluster.id, namespace, name))
            try:
                reply = await objects.write("PUT", namespace, name, encode(changed))
            except ApiError as error:
                if error.code != "Conflict" or not (attempts := attempts - 1):
                    raise
            else:
                return await self._done(context, viewer, reply, before)

    async def _done(self, context: Context, viewer: Viewer, reply: Reply, before: Object | None) -> Item:
        context.call.warn(*reply.warnings)
        obj = reply.json()
        await self.written(context, obj, before)
        return Item(self.mapped(viewer, obj, None, reveal=before is None), viewer)

    async def delete(self, context: Context, id: str) -> Item | None:
        viewer, namespace, name = await self.locate(context, id)
        objects = self.backing(viewer).objects(viewer)
        # Without it, Kubernetes leaves the pods of a Job or a ReplicationController behind.
        options: Object = {"propagationPolicy": "Background"}
        if self._only:
            options["preconditions"] = {"uid": (await self.stored(context, id))["metadata"]["uid"]}
        reply = await objects.delete(namespace, name, encode(options))
        context.call.warn(*reply.warnings)
        return Item(self.mapped(viewer, reply.json(), None), viewer) if reply.body else None


_reader = lru_cache(maxsize=64)(reader)


def _passes(term: Term, row: Row) -> bool:
    value = term.field.text(_reader(term.field).read(row))
    return (term.passes_missing if value is None else next(term.test([value]))) != term.negated


def _column(path: tuple[str, ...]) -> paths.Field:
    return paths.Field((f"_{path[0]}", *path[1:]) if path[0] in RESERVED else path)


def _standing(obj: Object) -> Standing:
    state = summarize(group_of(obj.get("apiVersion")), text(obj.get("kind")), obj)
    return standing(state, state.name)


def _state_fields(state: Standing) -> Object:
    moving = "error" if state.error else "yes" if state.transitioning else "no"
    message = "" if moving == "no" else state.shown["message"]
    return {"state": state.shown["name"], "transitioning": moving, "transitioningMessage": message}
