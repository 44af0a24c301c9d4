"""/v1/counts: how many objects of each type the caller may list, by namespace and state."""

import time
from collections.abc import Sequence

import msgspec
from cachetools import LRUCache
from msgspec import Raw

from gateway.cache.cache import Cache
from gateway.cache.cursor import Event
from gateway.cache.reflector import STALL_SECONDS, Reflector
from gateway.cache.row import Row, plain_row
from gateway.cache.tally import describe
from gateway.query.table import Table
from gateway.signals import Signal
from gateway.v1.computed import Computed, table_of
from gateway.v1.types import Type, Viewer

# A load that is silent for this long is not waited for.
_SILENCE_SECONDS = 2
_LOAD_SECONDS = 4 * STALL_SECONDS


class _Entries(msgspec.Struct):
    counts: dict[str, Raw]


class Counts(Computed):
    batch_seconds = 5
    single = True

    def __init__(self, cache: Cache) -> None:
        super().__init__("count")
        self._cache = cache
        self._complete_at = -1
        self._counted: LRUCache[object, tuple[int, list[Type]]] = LRUCache(256)
        self._tables: LRUCache[object, tuple[int, Table[Row]]] = LRUCache(256)

    def signals(self, viewer: Viewer) -> Sequence[Signal]:
        return (self._cache.recounted,)

    def urgency(self, viewer: Viewer) -> object:
        return viewer.audience, self._cache.writers.last(viewer.identity.user)

    async def prepare(self, viewer: Viewer) -> str:
        cache = self._cache
        if refusal := viewer.live.authority.refusal(viewer.identity):
            raise refusal
        await cache.writers.settled()
        warning = await self._loaded(viewer)
        for type in viewer.types.added().values():
            await type.prepare_counts(viewer)
        return warning

    async def _loaded(self, viewer: Viewer) -> str:
        cache = self._cache
        if self._complete_at == cache.health_changed.count and not viewer.live.cluster.connection.lost_since:
            return ""
        deadline = time.monotonic() + _LOAD_SECONDS
        while (
            any(_worth_waiting_for(feed.reflector) for feed in cache.feeds.values())
            and time.monotonic() < deadline
        ):
            seen = cache.health_changed.count
            await cache.health_changed.until(lambda: cache.health_changed.count != seen, 0.25)  # noqa: B023
        watched = {
            id: feed
            for id, feed in cache.feeds.items()
            if not (feed.reflector.polled or feed.reflector.forbidden)
        }
        behind = [id for id, feed in watched.items() if feed.store.lost_since or not feed.store.loaded]
        if not behind:
            self._complete_at = cache.health_changed.count
        if viewer.live.cluster.connection.lost_since:
            return "the counts may be out of date: the cluster cannot be reached"
        shown = [id for id in behind if viewer.types.find(viewer, id)]
        return (
            f"counts are missing or out of date for {len(shown)} types: {', '.join(shown[:5])}"
            if shown
            else ""
        )

    def compute(self, viewer: Viewer) -> Table[Row]:
        audience, cache = viewer.audience, self._cache
        made_at, table = self._tables.get(audience, (-1, None))
        if table is None or made_at != cache.recounted.count:
            listed_at, types = self._counted.get(audience, (-1, []))
            if listed_at != cache.redefined.count:
                types = [type for type in viewer.types.all().values() if type.methods(viewer).collection]
                self._counted[audience] = cache.redefined.count, types
            table = table_of(
                [_row({type.id: Raw(entry) for type in types if (entry := type.counts(viewer))})]
            )
            self._tables[audience] = cache.recounted.count, table
        return table

    def greeting(self, rows: Sequence[Row]) -> list[Event]:
        return [Event("change", row, None) for row in rows]

    def difference(self, viewer: Viewer, known: dict[str, Row], rows: dict[str, Row]) -> list[Event]:
        """Only the types that changed. Clients merge by type, so one that is gone is sent as empty."""
        if not rows or known[self.id].body == rows[self.id].body:
            return []
        before, after = (each[self.id].decode(_Entries).counts for each in (known, rows))
        changed = dict.fromkeys(before.keys() - after.keys(), Raw(describe({})))
        changed |= {id: entry for id, entry in after.items() if before.get(id) != entry}
        return [Event("change", _row(changed), None)] if changed else []


def _row(entries: dict[str, Raw]) -> Row:
    return plain_row("count", "count", {"counts": entries})


def _worth_waiting_for(reflector: Reflector) -> bool:
    if reflector.store.loaded or reflector.store.error or reflector.polled or reflector.resource.aggregated:
        return False
    return reflector.asked_at is None or time.monotonic() - reflector.asked_at < _SILENCE_SECONDS
