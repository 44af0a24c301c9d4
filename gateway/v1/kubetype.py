"""A Kubernetes kind as a /v1 type: lists and watches read the cache; the rest goes upstream as the caller."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache

from gateway.access.rights import Rights
from gateway.apispec.call import Call
from gateway.cache.cache import Cache, Feed
from gateway.cache.cursor import Cursor
from gateway.cache.history import TooOld
from gateway.cache.row import Row
from gateway.cache.shape import Shaper
from gateway.cache.store import Store
from gateway.cache.tally import describe
from gateway.clusters.writer import Objects, Writer
from gateway.errors import ApiError, not_allowed
from gateway.kube.client import JSON, Reply
from gateway.kube.resources import Resource, object_id
from gateway.kube.tables import TABLE, revision_of, single_item
from gateway.query.fields import Field
from gateway.query.params import Query
from gateway.query.run import run_query
from gateway.query.terms import Clause
from gateway.signals import paced
from gateway.times import format_time
from gateway.v1.attributes import attributes_of
from gateway.v1.links import Linker
from gateway.v1.sight import Holdings, Sight, sights
from gateway.v1.types import Interest, Listing, Methods, Outcome, Stream, Type, Viewer, methods_for
from gateway.v1.writes import send_write

# Sets of rights, and base URLs for each, for which derived answers are kept.
_KEPT_RIGHTS = 256
_KEPT_ROOTS = 4
_METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"


@dataclass
class _Derived:
    """What follows from one set of rights."""

    methods: Methods
    listing: Sight
    watching: Sight
    holdings: Holdings
    linkers: dict[str, Linker] = field(default_factory=dict)


class KubeType(Type):
    queryable = True
    honours_dry_run = True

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
            listing, watching = sights(resource, rights)
            methods = methods_for(verbs | {"list"} if listing.bare else verbs)
            if self.id == "namespace" and "GET" not in methods.collection:
                # Everyone may list namespaces, if only to get none.
                methods = replace(methods, collection=("GET", *methods.collection))
            derived = self._derived[rights] = _Derived(methods, listing, watching, Holdings(listing))
        return derived

    def methods(self, viewer: Viewer) -> Methods:
        return Methods((), ()) if self.feed and self.feed.reflector.forbidden else self._for(viewer).methods

    def sight(self, viewer: Viewer) -> Sight:
        return self._for(viewer).listing

    def describe(self) -> dict[str, Any]:
        resource, definition = self.resource, self.resource.definition
        description = definition.description if definition else self._description(resource)
        return {
            **({"description": description} if description else {}),
            "resourceFields": None,
            "attributes": attributes_of(resource, self.feed.reflector.columns if self.feed else None),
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

    def unlistable(self) -> ApiError:
        return not_allowed(
            f"{self.id} cannot be listed: Kubernetes does not offer that, or it is left out of the cache"
        )

    async def _ready(self, viewer: Viewer) -> Feed:
        if self.feed is None:
            raise self.unlistable()
        await self.feed.reflector.ready()
        await self.feed.freshness.settled()
        if refusal := viewer.live.authority.refusal(viewer.identity):
            raise refusal
        return self.feed

    def field(self, viewer: Viewer, asked: Field) -> Field:
        """What a field of a query stands for."""
        return asked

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
                page = await run_query(derived.holdings.veiled(store), query, within)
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

    def counts(self, viewer: Viewer) -> bytes | None:
        feed = self.feed
        if feed is None or feed.reflector.polled or not feed.store.loaded:
            return describe({})
        return self._for(viewer).holdings.counts(feed.store)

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
        held = store.table.rows() if interest.snapshot else []
        # The API server would test a selector on labels that a cut-down row hides.
        selector = "" if sight.bare else interest.selector
        start = store.revision if revision is None else revision
        cursor = Cursor(store.log, feed.history, start, view, selector, interest.bookmarks)
        return cursor, [seen async for row in paced(held) if (seen := view(row))]

    async def get(self, viewer: Viewer, namespace: str, name: str) -> Outcome:
        """The API server always judges the caller. It need not send an object that the cache has unchanged."""
        writer = self.objects(viewer)
        if row := await self._cached(namespace, name):
            reply = await writer.get(namespace, name, accept=_METADATA)
            metadata = reply.json()["metadata"]
            if (metadata.get("uid"), revision_of(metadata.get("resourceVersion"))) == (row.uid, row.revision):
                return Outcome(row, reply.status, reply.warnings)
        return self.outcome(await writer.get(namespace, name, {"includeObject": "Object"}, TABLE))

    async def _cached(self, namespace: str, name: str) -> Row | None:
        """A GET prints a custom resource's dates otherwise than a list, and an aggregated API may vary by caller."""
        feed, resource = self.feed, self.resource
        if feed and feed.reflector.holds_objects and not (resource.definition or resource.aggregated):
            return (await feed.reflector.ready()).table.get(object_id(namespace, name))
        return None

    async def write(self, call: Call, viewer: Viewer, namespace: str, name: str) -> Outcome:
        reply = await send_write(call, self.objects(viewer), self.resource, namespace, name)
        if call.method != "DELETE" or not reply.body:
            return self.outcome(reply)
        # An object that lingers is sent as a GET would, with the cells that name a pod's state.
        try:
            return replace(await self.get(viewer, namespace, name), warnings=reply.warnings)
        except ApiError:
            return Outcome(None, 204, reply.warnings)

    def outcome(self, reply: Reply) -> Outcome:
        if not reply.body:
            return Outcome(None, 204, reply.warnings)
        item, columns = single_item(reply.body)
        if item.object.get("kind") == "Status" and self.resource.kind != "Status":
            return Outcome(None, 204, reply.warnings)
        if columns and columns != self._shaper.columns:
            self._shaper = Shaper(self.resource, columns, self._cluster_scoped)
        return Outcome(self._shaper.row(item, stored=False), reply.status, reply.warnings)
