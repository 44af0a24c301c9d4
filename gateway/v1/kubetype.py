"""A Kubernetes kind as a /v1 type: lists and watches read the cache; the rest goes upstream as the caller."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from msgspec.json import encode

from gateway.access.rights import Rights
from gateway.apispec.call import Call
from gateway.cache.cache import Cache, Feed
from gateway.cache.cursor import Cursor
from gateway.cache.history import TooOld
from gateway.cache.row import Row
from gateway.cache.shape import Shaper
from gateway.cache.store import Store
from gateway.cache.tally import Tally, describe
from gateway.clusters.writer import Objects, Writer
from gateway.errors import ApiError, not_allowed
from gateway.kube.client import Reply
from gateway.kube.resources import Resource, object_id
from gateway.kube.tables import TABLE, single_item
from gateway.query.params import Query
from gateway.query.run import run_query
from gateway.query.table import Table
from gateway.query.terms import Clause
from gateway.shapes import dig, mapping
from gateway.state import helm
from gateway.times import format_time
from gateway.v1 import bodies
from gateway.v1.links import Linker
from gateway.v1.sight import Sight, sights
from gateway.v1.types import Interest, Listing, Methods, Outcome, Stream, Type, Viewer, methods_for

STRATEGIC_PATCH = "application/strategic-merge-patch+json"
# Sets of rights, and base URLs for each, for which derived answers are kept.
_KEPT_RIGHTS = 256
_KEPT_ROOTS = 4


@dataclass
class _Derived:
    """What follows from one set of rights."""

    methods: Methods
    listing: Sight
    watching: Sight
    linkers: dict[str, Linker] = field(default_factory=dict)
    # Each with the count of the signal at which it was made.
    counts: tuple[int, bytes] = -1, b""
    veiled: tuple[int, Table[Row]] | None = None


class KubeType(Type):
    def __init__(self, resource: Resource, cache: Cache, description: Callable[[Resource], str]) -> None:
        super().__init__(resource.id, resource.plural_name, resource.namespaced)
        self.resource = resource
        self.feed = cache.feeds.get(resource.id)
        self._description = description
        self._cluster_scoped = cache.cluster_scoped
        self._shaper = Shaper(resource, [], cache.cluster_scoped)
        self._derived: LRUCache[Rights, _Derived] = LRUCache(_KEPT_RIGHTS)

    def rights(self, viewer: Viewer) -> Rights:
        return viewer.rights

    def objects(self, viewer: Viewer) -> Objects:
        return Writer(viewer.live, viewer.identity, self.resource)

    def allows(self, viewer: Viewer, verb: str, namespace: str = "", name: str = "") -> bool:
        resource = self.resource
        scope = self.rights(viewer).scope(verb, resource.group, resource.plural, resource.namespaced)
        return scope.allows(namespace, name)

    def _for(self, viewer: Viewer) -> _Derived:
        rights, resource = self.rights(viewer), self.resource
        derived = self._derived.get(rights)
        if derived is None:
            verbs = {
                v
                for v in resource.verbs
                if rights.scope(v, resource.group, resource.plural, resource.namespaced)
            }
            verbs |= {"list"} if self.id == "namespace" else set()
            derived = self._derived[rights] = _Derived(methods_for(verbs), *sights(resource, rights))
        return derived

    def methods(self, viewer: Viewer) -> Methods:
        return Methods((), ()) if self.feed and self.feed.reflector.forbidden else self._for(viewer).methods

    def sight(self, viewer: Viewer) -> Sight:
        return self._for(viewer).listing

    def describe(self) -> dict[str, Any]:
        resource, definition = self.resource, self.resource.definition
        columns = self.feed.reflector.columns if self.feed else None
        optional = {
            "columns": [
                column | {"field": f"$.metadata.fields[{n}]"} for n, column in enumerate(columns or ())
            ],
            "table": "false" if columns == [] else None,
            "crd": bool(definition),
            "aggregated": resource.aggregated,
            "preferredVersion": resource.preferred_version,
            "hasObservedGeneration": definition and definition.has_observed_generation,
            "crdJSONPathParsers": definition
            and {
                "Name": "{.metadata.name}",
                **{column.name: f"{{{column.path}}}" for column in definition.columns},
            },
        }
        attributes = {
            "group": resource.group,
            "version": resource.version,
            "kind": resource.kind,
            "resource": resource.plural,
            "namespaced": resource.namespaced,
            "verbs": resource.verbs,
            **{name: value for name, value in optional.items() if value},
        }
        description = definition.description if definition else self._description(resource)
        return {
            **({"description": description} if description else {}),
            "resourceFields": None,
            "attributes": attributes,
        }

    def linker(self, viewer: Viewer) -> Callable[[Row], bytes]:
        linkers = self._for(viewer).linkers
        if viewer.root not in linkers:
            if len(linkers) >= _KEPT_ROOTS:
                linkers.clear()
            linkers[viewer.root] = Linker(
                self.resource, self.rights(viewer), viewer.root, self.resource_actions
            )
        return linkers[viewer.root]

    async def _ready(self, viewer: Viewer) -> Feed:
        if self.feed is None:
            raise not_allowed(
                f"{self.id} cannot be listed: Kubernetes does not offer that, or it is left out of the cache"
            )
        await self.feed.reflector.ready()
        await self.feed.freshness.settled()
        if refusal := viewer.live.authority.refusal(viewer.identity):
            raise refusal
        return self.feed

    async def list(
        self, viewer: Viewer, query: Query, within: Sequence[Clause] = (), revision: int = 0
    ) -> Listing:
        feed = await self._ready(viewer)
        if revision and not await feed.freshness.reach(revision):
            raise ApiError(
                400, "unknown revision", f"this type has not reached revision {revision}; try again"
            )
        return await self.query(viewer, feed.store, query, within)

    async def query(self, viewer: Viewer, store: Store, query: Query, within: Sequence[Clause]) -> Listing:
        """`list` on the rows as they are, without waiting for any."""
        derived = self._for(viewer)
        while True:
            if derived.listing.bare:
                revision = store.revision
                page = await run_query(self._veiled(derived, store), query, within)
                break
            table = store.table
            page = await run_query(table, query, (*derived.listing.within, *within))
            revision = store.revision
            if table is store.table:
                break
        lost_since = store.lost_since or viewer.live.cluster.connection.lost_since
        warning = (
            f"{self.id} may be out of date: no contact since {format_time(lost_since)}" if lost_since else ""
        )
        return Listing(page, revision or None, warning)

    def _veiled(self, derived: _Derived, store: Store) -> Table[Row]:
        """A table of only what the caller sees, so that no filter can test what is hidden."""
        if derived.veiled is None or derived.veiled[0] != store.changed.count:
            sight = derived.listing
            rows = filter(None, map(store.table.get, sorted(sight.whole.names | sight.bare.names)))
            derived.veiled = (
                store.changed.count,
                Table(store.shaper.reader, filter(None, map(sight.view, rows))),
            )
        return derived.veiled[1]

    def counts(self, viewer: Viewer) -> bytes | None:
        derived, feed = self._for(viewer), self.feed
        if feed is None or feed.reflector.polled or not feed.store.loaded:
            return describe({})
        store, sight = feed.store, derived.listing
        if derived.counts[0] != store.tally.changed.count:
            scope, by_namespace = sight.whole, store.tally.by_namespace
            if not scope.everything:
                whole = {
                    namespace: numbers
                    for namespace, numbers in by_namespace.items()
                    if namespace in scope.namespaces
                }
                names = scope.names | sight.bare.names
                ids = {
                    *scope.ids,
                    *(object_id(ns, name) for ns in by_namespace.keys() - whole.keys() for name in names),
                }
                rows = filter(None, map(store.table.get, sorted(ids)))
                by_namespace = whole | Tally(filter(None, map(sight.view, rows))).by_namespace
            derived.counts = store.tally.changed.count, describe(by_namespace)
        return derived.counts[1]

    def fingerprint(self, viewer: Viewer) -> str:
        return self._for(viewer).watching.fingerprint

    def watchable(self, viewer: Viewer) -> Sequence[Clause]:
        sight = self._for(viewer).watching
        return Sight(sight.whole | sight.bare).within

    async def follow(self, viewer: Callable[[], Viewer], interest: Interest) -> tuple[Stream, Sequence[Row]]:
        if self.feed is None or self.feed.reflector.polled:
            raise not_allowed(f"schema {self.id} does not support watching")
        sight = self._for(viewer()).watching
        feed = await self._ready(viewer())
        store, revision = feed.store, None if interest.snapshot else interest.revision

        def view(row: Row) -> Row | None:
            seen = sight.view(row)
            return seen if seen and interest.covers(seen) else None

        if revision is not None and interest.name and (interest.namespace or not self.namespaced):
            only = store.table.get(object_id(interest.namespace, interest.name))
            if only and sight.view(only) is only and only.revision <= revision <= store.revision:
                revision = None
        if revision is not None and not await feed.freshness.exists(revision):
            raise TooOld("the cluster has not reached it")
        rows = [*filter(None, map(view, store.table.rows()))] if interest.snapshot else []
        # The API server would test a selector on labels that a cut-down row hides.
        selector = "" if sight.bare else interest.selector
        start = store.revision if revision is None else revision
        return Cursor(store.log, feed.history, start, view, selector, interest.bookmarks), rows

    async def get(self, viewer: Viewer, namespace: str, name: str) -> Outcome:
        writer = self.objects(viewer)
        return self.outcome(await writer.get(namespace, name, {"includeObject": "Object"}, TABLE))

    async def write(self, call: Call, viewer: Viewer, namespace: str, name: str) -> Outcome:
        resource, method = self.resource, call.method
        writer, options = self.objects(viewer), bodies.write_options(call)
        if method == "DELETE":
            deletion = await bodies.delete_options(call)
            return self.outcome(
                await writer.delete(namespace, name, encode(deletion), bool(deletion.get("dryRun")))
            )
        if method == "PATCH":
            patch_type = call.content_type or STRATEGIC_PATCH
            if patch_type == STRATEGIC_PATCH:
                bodies.restore(patch := await call.document(), resource, object_id(namespace, name))
                body = encode(patch)
            else:
                body = await call.body()
            return self.outcome(await writer.write(method, namespace, name, body, options, patch_type))
        obj = await call.document()
        if method == "POST":
            namespace = bodies.for_create(obj, resource, namespace)
        else:
            bodies.for_update(obj, resource, namespace, name)
            await self._keep_release(writer, obj, namespace, name)
        return self.outcome(await writer.write(method, namespace, name, encode(obj), options))

    async def _keep_release(self, writer: Objects, obj: dict[str, Any], namespace: str, name: str) -> None:
        """/v1 leaves a Helm release out of what it sends, or decodes it, so neither may overwrite the real one."""
        group, kind = self.resource.group, self.resource.kind
        if not group and kind in ("Secret", "ConfigMap") and not isinstance(dig(obj, "data", "release"), str):
            try:
                current = (await writer.get(namespace, name)).json()
            except ApiError as error:
                # Whoever cannot read it did not get this body from /v1.
                if error.status != 403 or helm.is_release(group, kind, obj):
                    raise
                return
            if helm.is_release(group, kind, current) and (release := dig(current, "data", "release")):
                obj["data"] = mapping(obj.get("data")) | {"release": release}

    def outcome(self, reply: Reply) -> Outcome:
        if not reply.body:
            return Outcome(None, 204, reply.warnings)
        item, columns = single_item(reply.body)
        if item.object.get("kind") == "Status" and self.resource.kind != "Status":
            return Outcome(None, 204, reply.warnings)
        if columns and columns != self._shaper.columns:
            self._shaper = Shaper(self.resource, columns, self._cluster_scoped)
        return Outcome(self._shaper.row(item, stored=False), reply.status, reply.warnings)
