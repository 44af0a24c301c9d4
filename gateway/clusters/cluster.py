"""One cluster: always a connection, and a cache while it is in use."""

import asyncio
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gateway.cache.cache import Cache
from gateway.clusters.authority import Authority
from gateway.clusters.connection import Connection
from gateway.errors import not_found, unavailable
from gateway.signals import Signal, Tasks

LOCAL = "local"


@dataclass(frozen=True)
class CachePolicy:
    # Type ids or plural names that are left out of every cache.
    uncached: Collection[str] = ()
    # Ids or names of clusters whose cache is never released; "*" for all.
    warm: Collection[str] = ()
    idle_seconds: float = 600


@dataclass(frozen=True, eq=False)
class Live:
    """A cluster whose cache is running."""

    cluster: "Cluster"
    cache: Cache
    authority: Authority
    # What the layers above derive from this cache, by owner, so that it is released with it.
    derived: dict[object, Any] = field(default_factory=dict)


class Cluster:
    def __init__(self, id: str, name: str, connection: Connection, policy: CachePolicy) -> None:
        self.id = id
        self.name = name
        self.connection = connection
        self.live: Live | None = None
        self.closed = False
        # Fires once, when the cluster is removed or Drover stops. Streams end on it.
        self.closing = Signal()
        self._policy = policy
        self._cache: Cache | None = None
        self._holders = 0
        self._used_at = time.monotonic()
        self._tasks = Tasks()
        self._tasks.start(connection.keep_checking())
        if id == LOCAL or not {id, name, "*"}.isdisjoint(policy.warm):
            self._cache = Cache(connection.client, policy.uncached)
        else:
            self._tasks.start(self._release_when_idle())

    @property
    def awake(self) -> bool:
        return self._cache is not None

    async def wake(self) -> Live:
        self._used_at = time.monotonic()
        if self.live is None:
            if self.closed:
                raise not_found(f"cluster {self.id} has been removed")
            if self.connection.error:
                raise unavailable(f"cluster {self.id} is unavailable: {self.connection.error}")
            cache = self._cache = self._cache or Cache(self.connection.client, self._policy.uncached)
            with self.held():
                await cache.ready()
            self.live = self.live or Live(self, cache, Authority(self.connection, cache))
        return self.live

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep the cache for as long as something, such as a watch, depends on it."""
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            self._used_at = time.monotonic()

    async def close(self) -> None:
        self.closed = True
        self.closing.fire()
        await self._tasks.close()
        await self._release()
        await self.connection.client.close()

    async def _release_when_idle(self) -> None:
        idle = self._policy.idle_seconds
        while True:
            await asyncio.sleep(idle / 4)
            if not self._holders and time.monotonic() - self._used_at > idle:
                await self._release()

    async def _release(self) -> None:
        cache, self._cache, self.live = self._cache, None, None
        if cache:
            await cache.close()
