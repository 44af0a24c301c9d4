"""One management kind, decoded and kept current from the local cluster's cache."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec

from gateway.cache.cache import Cache, Feed
from gateway.cache.freshness import WRITE_SECONDS
from gateway.cache.row import Row
from gateway.errors import unavailable
from gateway.kube.client import MERGE_PATCH, Client
from gateway.kube.resources import object_id
from gateway.kube.tables import revision_of
from gateway.management.kinds import ensure, generated_name, kind, manifest
from gateway.management.model import Record
from gateway.signals import Signal

logger = logging.getLogger(__name__)

_JSON_PATCH = "application/json-patch+json"

R = TypeVar("R", bound=Record)


class Records(Generic[R]):
    """Its writes are made as Drover, and return once they show in `by_id`."""

    def __init__(self, shape: type[R], client: Client, cache: Cache) -> None:
        self.resource = kind(shape.__name__)
        self.by_id: dict[str, R] = {}
        self.changed = Signal()
        # Held from the check that a name is free until the write that takes it.
        self.naming = asyncio.Lock()
        self.shape = shape
        self._client = client
        self._cache = cache
        self._feed: Feed | None = None
        self._attach()
        cache.redefined.listen(self._attach)

    def _attach(self) -> None:
        feed = self._cache.feeds.get(self.resource.id)
        if feed and feed is not self._feed:
            self._feed = feed
            feed.store.observe(self._observe)

    def _observe(self, old: Row | None, new: Row | None) -> None:
        if old:
            self.by_id.pop(old.id, None)
        if new:
            try:
                self.by_id[new.id] = new.decode(self.shape)
            except msgspec.ValidationError as error:
                logger.warning("Ignoring %s %r: %s", self.resource.kind, new.id, error)
        self.changed.fire()

    @property
    def feed(self) -> Feed:
        if self._feed is None:
            raise unavailable(f"{self.resource.id} is not served")
        return self._feed

    async def ready(self) -> None:
        await self.feed.reflector.ready()
        await self.feed.freshness.settled()

    def exists(self, id: str) -> bool:
        """True also for an object that is stored but cannot be read."""
        return self.feed.store.table.get(id) is not None

    async def fetch(self, name: str, namespace: str = "") -> R | None:
        """From the API server, for what another process may have written a moment ago."""
        found = await self._client.attempt("GET", self.resource.path(namespace, name), unless=404)
        return None if found is None else msgspec.convert(found, self.shape)

    async def create(self, name: str, namespace: str = "", **fields: Any) -> R:
        """An empty name is generated."""
        obj = manifest(self.resource, name or generated_name(self.resource), namespace, **fields)
        return await self._written(await self._client.call("POST", self.resource.path(namespace), obj))

    async def ensure(self, name: str, namespace: str = "", **fields: Any) -> None:
        """Create the object unless it exists."""
        id = object_id(namespace, name)
        if not self.exists(id):
            await ensure(self._client, self.resource, manifest(self.resource, name, namespace, **fields))
            await self.changed.until(lambda: self.exists(id), WRITE_SECONDS)

    async def remove_all(self, unwanted: Callable[[R], object]) -> None:
        for record in [record for record in self.by_id.values() if unwanted(record)]:
            await self.delete(record.name, record.metadata.namespace)

    async def put(self, name: str, namespace: str = "", **fields: Any) -> R:
        """Create the object, or replace the fields that an earlier `put` gave it."""
        obj = manifest(self.resource, name, namespace, **fields)
        return await self._written(await self._client.apply(self.resource.path(namespace, name), obj))

    async def patch(self, name: str, changes: dict[str, Any] | list[Any], namespace: str = "") -> R:
        """A mapping is a merge patch, and a list is a JSON patch."""
        path = self.resource.path(namespace, name)
        format = _JSON_PATCH if isinstance(changes, list) else MERGE_PATCH
        return await self._written(await self._client.call("PATCH", path, changes, content_type=format))

    async def delete(self, name: str, namespace: str = "") -> None:
        reply = await self._client.attempt("DELETE", self.resource.path(namespace, name), unless=404)
        if reply and reply["kind"] == "Status":
            self.feed.freshness.expect("", object_id(namespace, name), 0, reply["details"].get("uid"))
            await self.feed.freshness.settled()
        elif reply:
            await self._written(reply)

    async def _written(self, obj: dict[str, Any]) -> R:
        record = msgspec.convert(obj, self.shape)
        metadata = record.metadata
        self.feed.freshness.expect(
            "", object_id(metadata.namespace, metadata.name), revision_of(metadata.resource_version)
        )
        await self.feed.freshness.settled()
        return record
