"""Waits for a store to be as recent as a caller needs: after a write, or up to a revision they name."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace

from cachetools import LRUCache

from gateway.cache.reflector import STALL_SECONDS, Reflector
from gateway.errors import ApiError, unavailable
from gateway.kube.client import unreachable
from gateway.kube.resources import object_id
from gateway.kube.tables import METADATA_LIST, revision_of
from gateway.signals import Pacer, Signal, Tasks

# How long a list waits for an earlier write to come back through the watch.
WRITE_SECONDS = 3
# How long a list waits for the watch to reach a revision before it asks whether anything changed at all.
REVISION_SECONDS = 0.3


class _Probe:
    """An upstream check that gives a revision. It is paced, and callers who arrive together share its result."""

    def __init__(self, ask: Callable[[], Awaitable[int]], gap_seconds: float) -> None:
        self.revision = 0
        self._ask = ask
        self._gap = gap_seconds
        self._asked = float("-inf")
        self._failure: ApiError | None = None
        self._lock = asyncio.Lock()

    async def reaches(self, revision: int) -> bool:
        arrived = time.monotonic()
        if revision <= self.revision:
            return True
        async with self._lock:
            if revision > self.revision and self._asked < arrived:
                await asyncio.sleep(self._asked + self._gap - time.monotonic())
                await self._check()
        if revision > self.revision and self._failure:
            raise unavailable(f"cannot check a revision: {self._failure.message}")
        return revision <= self.revision

    async def _check(self) -> None:
        asked = time.monotonic()
        try:
            async with asyncio.timeout(STALL_SECONDS):
                self.revision, self._failure = await self._ask(), None
        except ApiError as error:
            self._failure = error
        except TimeoutError as error:
            self._failure = unreachable(error)
        self._asked = time.monotonic() if self._failure else asked


class Writers:
    """Who has lately written what through this process, so that they can be told without delay."""

    def __init__(self) -> None:
        self.changed = Signal()
        # Writes of any type that the cache does not show yet.
        self.pending: set[asyncio.Task[None]] = set()
        self._revisions: LRUCache[tuple[str, str | None], int] = LRUCache(4096)

    async def settled(self) -> None:
        if self.pending:
            await asyncio.wait(self.pending, timeout=WRITE_SECONDS)

    def arrived(self, user: str, type_id: str, revision: int) -> None:
        self._revisions[user, type_id] = self._revisions[user, None] = revision
        self.changed.fire()

    def last(self, user: str, type_id: str | None = None) -> int:
        """The revision at which the user's last write, of one type or any, showed in the cache."""
        return self._revisions.get((user, type_id), 0)


class Freshness:
    def __init__(self, reflector: Reflector, writers: Writers) -> None:
        self.writes = Tasks()
        self._writers = writers
        self._reflector = reflector
        self._store = reflector.store
        self._head = _Probe(self._upstream_revision, 0.1)
        self._confirmed = _Probe(self._unchanged_up_to, 1)

    def expect(self, user: str, id: str, revision: int, gone_uid: str | None = None) -> None:
        """Note a write that the API server has accepted. A delete's reply may have no revision."""
        reflector, store, now = self._reflector, self._store, time.monotonic()
        if reflector.polled:
            if not store.loaded:
                return
            reflector.poll_now()

        def arrived() -> bool:
            if reflector.polled:
                return reflector.listed_at > now
            row = store.table.get(id)
            return store.revision >= revision and not (row and row.uid == gone_uid)

        async def follow() -> None:
            await store.changed.until(lambda: store.loaded or store.error)
            if await store.changed.until(lambda: arrived() or store.error, WRITE_SECONDS):
                self._writers.arrived(user, reflector.resource.id, store.revision)

        task = self.writes.start(follow())
        # A type that is not loaded may be broken, and must not hold up what covers all types.
        if store.loaded:
            self._writers.pending.add(task)
            task.add_done_callback(self._writers.pending.discard)

    def reset(self) -> None:
        """Forget what the API server has said, since its revisions may have started over."""
        self._head.revision = self._confirmed.revision = 0

    async def settled(self) -> None:
        """Wait for the writes noted so far."""
        if self.writes.running and self._store.loaded:
            await asyncio.wait(self.writes.running)

    async def exists(self, revision: int) -> bool:
        """Whether the API server has reached a revision."""
        return revision <= self._store.revision or await self._head.reaches(revision)

    async def reach(self, revision: int) -> bool:
        """Whether the rows are now at least as recent as a revision.

        Revisions count all types' changes, so a quiet type's watch may never report one that it has in fact
        reached. Then only comparing with the API server can tell.
        """
        store = self._store

        def reached() -> bool:
            return revision <= max(store.revision, self._confirmed.revision)

        if reached() or self._reflector.polled:
            return True
        if not await self.exists(revision):
            return False
        return (
            await store.changed.until(reached, REVISION_SECONDS)
            or await self._confirmed.reaches(revision)
            or reached()
        )

    async def _upstream_revision(self) -> int:
        listing, _ = await replace(self._reflector.source, metadata_only=True).page(1, accept=METADATA_LIST)
        return revision_of(listing.metadata.resource_version)

    async def _unchanged_up_to(self) -> int:
        """The API server's revision if it holds exactly the objects that the store does, else 0."""
        count, pacer = 0, Pacer()
        async with aclosing(self._reflector.source.pages(METADATA_LIST)) as pages:
            async for page in pages:
                for item in page.entries():
                    metadata = item.object["metadata"]
                    row = self._store.table.get(object_id(metadata.get("namespace", ""), metadata["name"]))
                    if row is None or row.revision != revision_of(metadata.get("resourceVersion")):
                        return 0
                    count += 1
                    if pacer.due():
                        await pacer.rest()
        return revision_of(page.metadata.resource_version) if count == len(self._store.table) else 0
