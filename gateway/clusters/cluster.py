"""One cluster: always a connection, and a cache while it is in use."""

import asyncio
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gateway.cache.cache import API_SERVICES, BINDINGS, CRDS, ROLES, Cache
from gateway.cache.reflector import STALL_SECONDS, Reflector
from gateway.clusters.authority import Authority
from gateway.clusters.connection import Connection
from gateway.errors import SetupError, not_found, unavailable
from gateway.memory import reclaim
from gateway.signals import Signal, Tasks

LOCAL = "local"

_INDISPENSABLE = (*ROLES, *BINDINGS, CRDS, API_SERVICES)
# Requests and timers let go of a released cache within this long.
_UNWIND_SECONDS = 1


@dataclass(frozen=True)
class CachePolicy:
    # Type ids or plural names that are left out of every cache.
    uncached: Collection[str] = ()
    # Ids or names of clusters whose cache is never released; "*" for all.
    warm: Collection[str] = ()
    idle_seconds: float = 600

    def __post_init__(self) -> None:
        for name in self.uncached:
            if name.removesuffix("s") in _INDISPENSABLE or name.startswith("management.cattle.io."):
                raise SetupError(f"{name} cannot be left out of the cache: Drover itself depends on it")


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
        # Set once the kinds are known and RBAC has had its chance to load.
        self.live: Live | None = None
        self.closed = False
        # Fires once, when the cluster is removed or Drover stops. Streams end on it.
        self.closing = Signal()
        self._policy = policy
        self._running: Live | None = None
        self._holders = 0
        self._used_at = self._started_at = time.monotonic()
        self._tasks = Tasks()
        self._tasks.start(connection.keep_checking())
        if id == LOCAL or not {id, name, "*"}.isdisjoint(policy.warm):
            self._start()
        else:
            self._tasks.start(self._release_when_idle())

    @property
    def awake(self) -> bool:
        return self._running is not None

    @property
    def loading(self) -> bool:
        """Its cache is being filled, and that is worth waiting for."""
        if self._running is None or self.connection.error:
            return False
        cache = self._running.cache
        if not cache.started:
            return time.monotonic() - self._started_at < STALL_SECONDS
        return any(_on_its_way(feed.reflector) for feed in cache.feeds.values() if not feed.store.loaded)

    async def wake(self) -> Live:
        self._used_at = time.monotonic()
        if self.live is not None:
            return self.live
        if self.closed:
            raise not_found(f"cluster {self.id} has been removed")
        if self.connection.error:
            raise unavailable(f"cluster {self.id} is unavailable: {self.connection.error}")
        live = self._running or self._start()
        with self.held():
            await live.cache.ready()
        if live is not self._running:
            raise not_found(f"cluster {self.id} has been removed")
        self.live = live
        return live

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

    def _start(self) -> Live:
        cache = Cache(self.connection.client, self._policy.uncached)
        self._running = Live(self, cache, Authority(self.connection, cache))
        self._started_at = time.monotonic()
        return self._running

    async def _release_when_idle(self) -> None:
        idle = self._policy.idle_seconds
        while True:
            await asyncio.sleep(idle / 4)
            if self.loading:
                self._used_at = time.monotonic()
            elif self.awake and not self._holders and time.monotonic() - self._used_at > idle:
                await self._release()

    async def _release(self) -> None:
        live, self._running, self.live = self._running, None, None
        if live:
            live.authority.close()
            await live.cache.close()
            asyncio.get_running_loop().call_later(_UNWIND_SECONDS, reclaim)


def _on_its_way(reflector: Reflector) -> bool:
    """An aggregated API may hang, so nobody waits for one."""
    return not (reflector.store.error or reflector.polled or reflector.resource.aggregated or reflector.stall)
