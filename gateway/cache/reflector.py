"""Keeps one store equal to the API server: list, then watch from the list's revision.

A dropped watch resumes; an expired one relists. A kind that cannot be watched is polled while it is in use.
Each type fails and recovers alone.
"""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import replace

from cachetools import TTLCache

from gateway.cache.log import Change
from gateway.cache.row import Row
from gateway.cache.shape import Shaper
from gateway.cache.store import Store
from gateway.cache.turns import Turns
from gateway.errors import ApiError, unavailable
from gateway.kube.resources import Resource, object_id
from gateway.kube.tables import Columns, Item, Source, revision_of
from gateway.signals import Pacer, Signal, paced

logger = logging.getLogger(__name__)

POLL_SECONDS = 5
# A polled kind that nobody has asked for in this long is dropped.
POLL_IDLE_SECONDS = 60
_FIRST_BACKOFF_SECONDS = 0.2
MAX_BACKOFF_SECONDS = 4
# A failure after this long is a new one.
_STEADY_SECONDS = 10
FORBIDDEN_BACKOFF_SECONDS = 30
# A caller stops waiting for a load that has made no progress in this long.
STALL_SECONDS = 8
# A watch's refusal comes as its first event, so it counts as working only after a moment.
_SETTLE_SECONDS = 0.25
# The API server takes up a changed CRD a moment after it has stored it, and gives no sign of that.
_UPTAKE_SECONDS = 2
# An outage fails all of a cluster's types in the same words, which are logged once.
_reported: TTLCache[tuple[str, str], None] = TTLCache(1024, ttl=60)


class Reflector:
    def __init__(
        self, source: Source, rank: int, turns: Turns, cluster_scoped: Callable[[str], bool]
    ) -> None:
        self.source = source
        self.store = Store(Shaper(source.resource, [], cluster_scoped))
        self.rank = rank, source.resource.id
        # Someone waits for the next list.
        self.wanted = False
        # The latest Table columns. None until the API server has given them.
        self.columns: Columns | None = None
        self.described = Signal()
        # When the list that the rows come from began, and when the page now under way was asked for.
        self.listed_at = 0.0
        self.asked_at: float | None = None
        self._stall_alarm: asyncio.TimerHandle | None = None
        self._turns = turns
        self._cluster_scoped = cluster_scoped
        self._stored: Source | None = None
        self._polled = "watch" not in source.resource.verbs
        self._used_at = float("-inf")
        self._nudged = Signal()
        self._poll_due = False
        # Until a list after this moment, rows may follow the CRD's former schema.
        self._uptake_at: float | None = None
        # A cancelled run may still be tidying up when the next is started.
        self._running = asyncio.Lock()
        self._task = asyncio.create_task(self._run())

    @property
    def resource(self) -> Resource:
        return self.source.resource

    @property
    def polled(self) -> bool:
        return self._polled

    @property
    def holds_objects(self) -> bool:
        """Whole ones, by the type's current definition, so that `ready` has no list to wait for."""
        return self._stored is self.source and not self.source.metadata_only

    @property
    def forbidden(self) -> bool:
        """Drover's own credential may not list the kind."""
        return not self.store.loaded and self.store.error is not None and self.store.error.status == 403

    @property
    def stall(self) -> str | None:
        stalled = self.asked_at and time.monotonic() - self.asked_at > STALL_SECONDS
        return "its API server does not answer" if stalled else None

    def stop(self) -> asyncio.Task[None]:
        self._task.cancel()
        return self._task

    def redefine(self, source: Source) -> None:
        """Load again from another version or definition. The old rows stay until that is done.

        Watches end now: if the load fails, they would otherwise stay open and silent.
        """
        self.stop()
        self.store.log.close()
        if self.resource.definition not in (None, source.resource.definition):
            self._uptake_at = time.monotonic() + _UPTAKE_SECONDS
        self.source, self.columns = source, None
        self._polled = "watch" not in source.resource.verbs
        self._task = asyncio.create_task(self._run())

    def poll_now(self) -> None:
        self._poll_due = True
        self._nudged.fire()

    async def ready(self, patient: bool = False) -> Store:
        """The store, once it holds whole objects. Raises a 503 if it cannot, or unless `patient` if it stalls."""
        store = self.store
        self._used_at = time.monotonic()
        if self.holds_objects:
            await store.settle()
            return store
        if self.source.metadata_only:
            self.redefine(replace(self.source, metadata_only=False))
        self.wanted = True
        self._nudged.fire()
        self._turns.reconsider()
        while self._stored is not self.source:
            if cause := store.error.message if store.error else not patient and self.stall:
                raise unavailable(f"{self.resource.id} cannot be loaded: {cause}")
            await store.changed.until(lambda: self._stored is self.source or store.error, 1)
        await store.settle()
        return store

    async def describe(self) -> None:
        """Learn the columns ahead of the type's turn to load."""
        source = self.source
        listing, _ = await replace(source, metadata_only=True).page(1)
        if self.columns is None and source is self.source:
            self._note(listing.column_definitions)

    def _note(self, columns: Columns | None) -> Columns:
        columns = columns or []
        if columns != self.columns:
            self.columns = columns
            self.described.fire()
        return columns

    async def _run(self) -> None:
        async with self._running:
            # Stopped in the middle of a relist, an earlier run leaves steps that must not revive its watches.
            ended = self.store.log.closed
            await self.store.settle()
            if ended:
                self.store.log.close()
            await self._follow()

    async def _follow(self) -> None:
        store, relist, backoff = self.store, True, 0.0
        while True:
            began = time.monotonic()
            try:
                if self._polled:
                    await self._poll()
                    continue
                if relist:
                    await self._list()
                    # The back-off stays: where every watch is refused, it is all that paces the lists.
                    relist = False
                    continue
                relist = await self._history_rewound() or await self._watch_and_reread()
                if not relist and (time.monotonic() - began > 1 or not store.lost_since):
                    backoff = 0
                    continue
            except ApiError as error:
                # Where the watch itself is refused, listing again at least keeps the rows recent.
                relist = relist or error.status in (403, 405, 410, 504)
                # A 429 is what every new type answers for its first moment.
                if error.status not in (410, 429) and store.error is None:
                    self._report(error)
                was_forbidden, self.wanted = self.forbidden, False
                store.lost(None if error.status == 410 else error)
                if self.forbidden != was_forbidden:
                    self.described.fire()
            except Exception as error:
                logger.exception("Cannot read what the API server sent for %s", self.resource.id)
                relist = True
                store.lost(unavailable(f"its API server sent something unreadable ({type(error).__name__})"))
            if time.monotonic() - began > _STEADY_SECONDS:
                backoff = 0
            backoff = min(backoff * 2 or _FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
            await asyncio.sleep(
                FORBIDDEN_BACKOFF_SECONDS if self.forbidden else backoff * random.uniform(0.5, 1)
            )

    def _report(self, error: ApiError) -> None:
        server = self.source.client.credentials.server
        if (server, error.message) not in _reported:
            _reported[server, error.message] = None
            logger.warning("Cannot follow %s at %s: %s", self.resource.id, server, error.message)

    def _in_use(self) -> bool:
        return time.monotonic() - self._used_at < POLL_IDLE_SECONDS

    async def _poll(self) -> None:
        if not self._in_use():
            self._stored = None
            self.store.clear()
            self.store.recovered()
            await self._nudged.until(self._in_use)
        self._poll_due = False
        await self._list()
        await self._nudged.until(lambda: self._poll_due, POLL_SECONDS)

    async def _history_rewound(self) -> bool:
        """After a restore of etcd, a watch from a revision that no longer exists would stay silent."""
        if not self.store.lost_since:
            return False
        listing, _ = await replace(self.source, metadata_only=True).page(1)
        return revision_of(listing.metadata.resource_version) < self.store.revision

    async def _watch_and_reread(self) -> bool:
        """`_watch`, broken off for a second list if the first may have come too soon after a change of the CRD."""
        if self._uptake_at is None:
            return await self._watch()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._uptake_at - time.monotonic()):
                return await self._watch()
        await self._list()
        self._uptake_at = None
        return False

    async def _watch(self) -> bool:
        """Follow one watch to its end. True if the columns have changed, so that a list is due."""
        store, pacer, began = self.store, Pacer(), time.monotonic()
        timers = []

        def connected() -> None:
            if store.lost_since:
                timers.append(asyncio.get_running_loop().call_later(_SETTLE_SECONDS, store.recovered))

        try:
            async with aclosing(self.source.watch(store.revision, connected=connected)) as events:
                async for event in events:
                    if event.columns and event.columns != store.shaper.columns:
                        return True
                    if event.item is None:
                        store.advance(event.revision)
                    else:
                        store.apply(store.shaper.row(event.item), event.type == "DELETED", event.revision)
                    if pacer.due():
                        await pacer.rest()
        finally:
            for timer in timers:
                timer.cancel()
        if time.monotonic() - began < _SETTLE_SECONDS:
            store.lost(None)
        return False

    def _asking(self) -> float:
        """Note that a page is asked for. Nothing else would tell those who watch the type's health of a stall."""
        self.asked_at = time.monotonic()
        self._stall_alarm = asyncio.get_running_loop().call_later(
            STALL_SECONDS + _SETTLE_SECONDS, self.store.health_changed.fire
        )
        return self.asked_at

    def _answered(self) -> None:
        self.asked_at = None
        if self._stall_alarm:
            self._stall_alarm.cancel()

    async def _list(self) -> None:
        store, source, pacer = self.store, self.source, Pacer()
        shaper: Shaper | None = None
        seen: set[str] = set()
        changes: list[Change] = []
        try:
            await self._turns.take(self)
            began = self._asking()
            async with aclosing(source.pages()) as pages:
                async for page in pages:
                    if shaper is None:
                        columns = self._note(page.column_definitions)
                        same = self._stored is source and columns == store.shaper.columns
                        shaper = (
                            store.shaper if same else Shaper(source.resource, columns, self._cluster_scoped)
                        )
                    for item in page.entries():
                        row = self._compare(item, shaper, changes)
                        seen.add(row.id)
                        if pacer.due():
                            await pacer.rest()
                    if page.metadata.next:
                        self._answered()
                        await self._turns.take(self)
                        self._asking()
        finally:
            self._answered()
            self._turns.leave(self)
        assert shaper
        async for held in paced(store.table.by_slot):
            if held and held.id not in seen:
                changes.append(Change(held, held, gone=True))
        revision = revision_of(page.metadata.resource_version)
        self._polled = self._polled or not revision
        self._stored, self.listed_at, self.wanted = source, began, False
        store.relisted(changes, revision, shaper)
        await store.settle()

    def _compare(self, item: Item, shaper: Shaper, changes: list[Change]) -> Row:
        """The row for a listed object. Notes how it differs from what the store holds."""
        store, metadata = self.store, item.object.get("metadata") or {}
        if not store.loaded:
            store.put(row := shaper.row(item))
            return row
        old = store.table.get(object_id(metadata.get("namespace", ""), metadata.get("name", "")))
        if old and old.uid != metadata.get("uid", ""):
            changes.append(Change(old, old, gone=True))
            old = None
        revision = revision_of(metadata.get("resourceVersion"))
        unwritten = old and shaper is store.shaper and 0 < old.revision == revision
        if old and unwritten and self._uptake_at is None:
            return old
        row = shaper.row(item)
        if old and unwritten and row.json() == old.json():
            return old
        changes.append(Change(old, row))
        return row
