"""One cluster's cache: a feed for each type that discovery shows, coming and going with them."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

import msgspec

from gateway.cache.catalog import Catalog
from gateway.cache.freshness import Freshness, Writers
from gateway.cache.history import History
from gateway.cache.reflector import STALL_SECONDS, Reflector
from gateway.cache.relations import Relations
from gateway.cache.store import Store
from gateway.cache.turns import Turns
from gateway.errors import ApiError, unavailable
from gateway.kube.client import Client
from gateway.kube.discovery import Discovery, discover
from gateway.kube.resources import Resource
from gateway.kube.tables import Source
from gateway.signals import Signal, Tasks

CRDS = "apiextensions.k8s.io.customresourcedefinition"
API_SERVICES = "apiregistration.k8s.io.apiservice"
ROLES = ("rbac.authorization.k8s.io.role", "rbac.authorization.k8s.io.clusterrole")
BINDINGS = ("rbac.authorization.k8s.io.rolebinding", "rbac.authorization.k8s.io.clusterrolebinding")

# No request can be answered without these, so they load before all others.
_FOUNDATION = (*ROLES, *BINDINGS, CRDS, API_SERVICES)
_LOAD_ORDER = (
    *_FOUNDATION,
    *("namespace", "pod", "node", "event"),
    *(
        "apps.deployment",
        "apps.replicaset",
        "apps.daemonset",
        "apps.statefulset",
        "batch.job",
        "batch.cronjob",
    ),
)
# Held as metadata until someone lists or watches them.
_METADATA_ONLY = ("secret",)

REDISCOVER_SECONDS = 30
_RETRY_SECONDS = 1
# Discovery trails a change of a CRD or APIService by a moment, so it is read again after each of these pauses.
_AFTER_CHANGE_SECONDS = (0.05, 0.25, 0.7, 2)


class Feed:
    """One cached type."""

    def __init__(self, reflector: Reflector, replays: Tasks, writers: Writers) -> None:
        self.reflector = reflector
        self.store = reflector.store
        self.freshness = Freshness(reflector, writers)
        self.history = History(reflector, replays)
        self._log = self.store.log
        self.store.health_changed.listen(self._start_over)

    def redefine(self, resource: Resource) -> None:
        self.reflector.redefine(replace(self.reflector.source, resource=resource))
        self.history.reset()

    def _start_over(self) -> None:
        if self._log is not self.store.log:
            self._log = self.store.log
            self.history.reset()
            self.freshness.reset()

    def stop(self) -> asyncio.Task[None]:
        self.store.log.close()
        self.history.reset()
        self.freshness.writes.cancel()
        self.store.lost(unavailable("the type is no longer served"))
        return self.reflector.stop()


class Cache:
    def __init__(self, client: Client, uncached: Collection[str] = ()) -> None:
        self.discovery = Discovery({}, ())
        # By type id. `resources` is replaced, never changed; kinds that cannot be listed have no feed.
        self.resources: dict[str, Resource] = {}
        self.feeds: dict[str, Feed] = {}
        self.relations = Relations()
        self.writers = Writers()
        # Each fires with the one before it, and also when: kinds or their columns change; a feed loads, fails
        # or recovers; a count changes.
        self.redefined = Signal()
        self.health_changed = Signal()
        self.recounted = Signal()
        self.redefined.listen(self.health_changed.fire)
        self.health_changed.listen(self.recounted.fire)
        self.started = False
        self._client = client
        self._catalog = Catalog({*uncached} - {*_FOUNDATION})
        self._error: ApiError | None = None
        self._kinds_changed = asyncio.Event()
        self._turns = Turns()
        self._tasks = Tasks()
        self._replays = Tasks()
        self._tasks.start(self._follow_discovery())

    async def close(self) -> None:
        self._error = unavailable("the cluster's cache was released")
        self.started = False
        await self._tasks.close()
        await asyncio.gather(*(feed.stop() for feed in self.feeds.values()), return_exceptions=True)
        await self._replays.close()
        self.redefined.fire()

    async def ready(self) -> None:
        """Wait until the kinds are known and RBAC has had its chance to load."""
        if not self.started:
            await self.redefined.until(lambda: self.started or self._error, 4 * STALL_SECONDS)
            if not self.started:
                raise self._error or unavailable("the cluster's API server does not answer")

    def cluster_scoped(self, type_id: str) -> bool:
        return type_id in self.resources and not self.resources[type_id].namespaced

    async def _follow_discovery(self) -> None:
        # A CRD made while the foundation loads is seen by neither the first discovery nor an event.
        pauses: list[float] = [_RETRY_SECONDS]
        while True:
            try:
                discovery, self._error = await discover(self._client), None
                if not self.started:
                    await self._lay_foundation(discovery)
                self._update(discovery)
            except (ApiError, msgspec.DecodeError) as error:
                self._error = unavailable(f"cannot discover the cluster's types: {error}")
                if not self.started:
                    self.redefined.fire()
                await asyncio.sleep(_RETRY_SECONDS)
                pauses = list(_AFTER_CHANGE_SECONDS[1:])
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(pauses.pop(0) if pauses else REDISCOVER_SECONDS):
                    await self._kinds_changed.wait()
                await asyncio.sleep(_AFTER_CHANGE_SECONDS[0])
                self._kinds_changed.clear()
                pauses = list(_AFTER_CHANGE_SECONDS[1:])

    async def _lay_foundation(self, discovery: Discovery) -> None:
        resources = self._catalog.choose(discovery, ())
        if not resources.keys() >= {*ROLES, *BINDINGS}:
            raise unavailable("its API server does not serve RBAC, or is still starting")
        self.resources = resources
        feeds = {id: self._add(resources[id]) for id in _FOUNDATION if id in resources}
        catalog = self._catalog
        for id, observer in (CRDS, catalog.crd_changed), (API_SERVICES, catalog.api_service_changed):
            if id in feeds:
                feeds[id].store.observe(observer)
                feeds[id].store.observe(lambda old, new: self._kinds_changed.set())
        await asyncio.gather(*(feed.reflector.ready() for feed in feeds.values()), return_exceptions=True)
        self._kinds_changed.clear()

    def _update(self, discovery: Discovery) -> None:
        resources = self._catalog.choose(discovery, self.resources.values())
        groups, self.discovery = self.discovery.groups, discovery
        if self.started and resources == self.resources and discovery.groups == groups:
            return
        known, self.resources = self.resources, resources
        for id, resource in resources.items():
            if id not in known or known[id].namespaced != resource.namespaced:
                self._relink(resource)
        for id in [id for id in self.feeds if id not in resources or "list" not in resources[id].verbs]:
            feed = self.feeds.pop(id)
            feed.stop()
            feed.store.clear()
        for id, resource in sorted(resources.items(), key=lambda pair: _rank(pair[1])):
            if id in self.feeds:
                if self.feeds[id].reflector.resource != resource:
                    self.feeds[id].redefine(resource)
            elif "list" in resource.verbs:
                self._add(resource)
        self.started = True
        self.redefined.fire()

    def loaded(self, type_id: str) -> Store | None:
        """A type's store, if it can be read without waiting."""
        feed = self.feeds.get(type_id)
        return feed.store if feed and feed.store.loaded else None

    def _relink(self, resource: Resource) -> None:
        """Rows that named an object of this kind before it was served could only guess at its scope."""
        misled = {
            (kinship.type, id)
            for target, referrers in self.relations.referring_to(resource.id).items()
            if ("/" in target) != resource.namespaced
            for kinship, ids in referrers.items()
            for id in ids
        }
        for type_id, id in misled:
            store = self.feeds[type_id].store
            if row := store.table.get(id):
                store.put(store.shaper.relinked(row))

    def _add(self, resource: Resource) -> Feed:
        source = Source(self._client, resource, metadata_only=resource.id in _METADATA_ONLY)
        reflector = Reflector(source, _rank(resource), self._turns, self.cluster_scoped)
        feed = self.feeds[resource.id] = Feed(reflector, self._replays, self.writers)
        feed.store.observe(partial(self.relations.update, resource.id))
        feed.store.tally.changed.listen(self.recounted.fire)
        feed.store.health_changed.listen(self.health_changed.fire)
        reflector.described.listen(self.redefined.fire)
        return feed


def _rank(resource: Resource) -> int:
    return (
        _LOAD_ORDER.index(resource.id)
        if resource.id in _LOAD_ORDER
        else len(_LOAD_ORDER) + resource.aggregated
    )
