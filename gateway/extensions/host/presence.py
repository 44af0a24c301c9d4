"""Which of the extensions' types one cluster has, following its kinds and the objects that switch a type on."""

import asyncio
from collections.abc import Mapping
from fnmatch import filter as matching

from gateway.cache.cache import Feed
from gateway.clusters.cluster import Live
from gateway.errors import ApiError
from gateway.extensions.host import actions
from gateway.extensions.host.derived import Derived
from gateway.extensions.host.schemas import ActionSchema
from gateway.extensions.interface import Extension
from gateway.signals import Signal, Tasks
from gateway.v1.kubetype import KubeType
from gateway.v1.links import VERB_OF_LINK
from gateway.v1.types import Type

# How long a cluster's first requests wait to learn whether an object is there.
PROBE_SECONDS = 5


class _Switch:
    """Whether one object exists. Its kind may be among the last to load, so at first the API server is asked."""

    def __init__(self, feed: Feed, id: str, flipped: Signal) -> None:
        self.feed = feed
        self.on = feed.store.table.get(id) is not None
        self._id = id
        self._flipped = flipped
        feed.store.changed.listen(self._check)

    def _check(self) -> None:
        store = self.feed.store
        if store.loaded:
            self._set(store.table.get(self._id) is not None)

    def _set(self, on: bool) -> None:
        if on != self.on:
            self.on = on
            self._flipped.fire()

    async def probe(self) -> None:
        source = self.feed.reflector.source
        namespace, _, name = self._id.rpartition("/")
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                await source.client.request("GET", source.resource.path(namespace, name))
        except (ApiError, TimeoutError):
            return
        if not self.feed.store.loaded:
            self._set(True)


class Presence:
    def __init__(self, extensions: Mapping[str, Extension], live: Live) -> None:
        self.types: Mapping[str, Type] = {}
        self.probes = Tasks()
        self._cache = live.cache
        self._extensions = extensions
        self._active: dict[str, Extension] = {}
        self._switches: dict[str, _Switch] = {}
        self._follow()
        self._cache.redefined.listen(self._follow)

    def equipment(self, type_id: str) -> object:
        return [
            name
            for name, extension in self._active.items()
            if type_id in extension.links or any(action.type == type_id for action in extension.actions)
        ]

    def equip(self, type: Type) -> None:
        """A link or an action that the type has already is kept."""
        below = dict(type.resource.subresources) if isinstance(type, KubeType) else {}
        for name, extension in self._active.items():
            for link, url in extension.links.get(type.id, {}).items():
                if link not in ("self", "view", *VERB_OF_LINK, *below):
                    type.links.setdefault(link, url)
            for action in extension.actions:
                if action.type == type.id:
                    actions.attach(name, action, type)

    def _follow(self) -> None:
        if not self._cache.started:
            self.probes.cancel()
        before, was_active, types = self.types, self._active, dict[str, Type]()
        self._active = {
            name: extension
            for name, extension in self._extensions.items()
            if self._cache.started and (not extension.when or any(map(self._holds, extension.when)))
        }
        for name, extension in self._active.items():
            for spec in extension.types:
                kept = before.get(spec.id)
                if not isinstance(kept, Derived) or kept.outdated:
                    kept = Derived(name, extension, spec, self._cache)
                    self.equip(kept)
                types[spec.id] = kept
            for id in extension.schemas.keys() - types.keys():
                owners = [each.type for each in extension.actions if id in (each.input, each.output)]
                types[id] = before.get(id) or ActionSchema(id, extension.schemas[id], owners)
        if types != before or self._active.keys() != was_active.keys():
            self.types = types
            for id, type in before.items():
                if isinstance(type, Derived) and types.get(id) is not type:
                    type.close()

    def _holds(self, condition: str) -> bool:
        type_id, _, id = condition.partition("/")
        if not id:
            kinds = self._cache.resources
            return bool(matching(kinds, type_id)) if "*" in type_id else type_id in kinds
        if (feed := self._cache.feeds.get(type_id)) is None:
            return False
        switch = self._switches.get(condition)
        if switch is None or switch.feed is not feed:
            switch = self._switches[condition] = _Switch(feed, id, self._cache.redefined)
            if not feed.store.loaded:
                self.probes.start(switch.probe())
        return switch.on
