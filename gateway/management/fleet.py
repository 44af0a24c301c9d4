"""Each cluster as a management.cattle.io/v3 Cluster object: its record, with what this process sees of it."""

import asyncio
import itertools
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from gateway.clusters.cluster import LOCAL, Cluster
from gateway.clusters.registry import Registry
from gateway.errors import ApiError
from gateway.management.capacity import can_tell_more, measure
from gateway.management.registration import Registrations
from gateway.management.state import State
from gateway.quantities import parse_quantity
from gateway.signals import Signal, Tasks
from gateway.times import format_time

# Nodes and capacity are measured when someone reads a cluster, at most this often.
MEASURE_SECONDS = 5
# And this often for as long as clusters are watched, but sooner for one whose cache has just started.
WATCHED_SECONDS = 30
_FIRST_MEASURE_SECONDS = 1
_PARALLEL_MEASURES = 8


class Fleet:
    def __init__(self, state: State, registry: Registry, registrations: Registrations) -> None:
        self.changed = Signal()
        self.tasks = Tasks()
        self._state = state
        self._registry = registry
        self._registrations = registrations
        self._started = format_time(time.time())
        self._measured: WeakKeyDictionary[Cluster, dict[str, Any]] = WeakKeyDictionary()
        self._due: WeakKeyDictionary[Cluster, float] = WeakKeyDictionary()
        self._measuring = asyncio.Semaphore(_PARALLEL_MEASURES)
        for signal in registry.changed, registrations.changed, state.changed:
            signal.listen(self.changed.fire)

    def ids(self) -> list[str]:
        records = (
            id for id, each in self._state.clusters.by_id.items() if not each.metadata.deletion_timestamp
        )
        attached = (id for id, cluster in self._registry.clusters.items() if cluster.connection.attached)
        return list(dict.fromkeys([LOCAL, *records, *attached]))

    def title(self, id: str) -> str:
        record, cluster = self._state.clusters.by_id.get(id), self._registry.clusters.get(id)
        return record.spec.display_name if record else cluster.name if cluster else id

    async def refresh(self, ids: Iterable[str]) -> None:
        """Measure those that are due, in the background. Only a cluster's first measure is waited for, briefly."""
        first = []
        for cluster in filter(None, map(self._registry.clusters.get, ids)):
            if time.monotonic() >= self._due.get(cluster, 0) and not cluster.connection.error:
                is_first = cluster not in self._due
                self._due[cluster] = float("inf")
                task = self.tasks.start(self._measure(cluster))
                first += [task] if is_first else []
        if first:
            await asyncio.wait(first, timeout=_FIRST_MEASURE_SECONDS)

    async def refresh_while_watched(self) -> None:
        idle = self.changed.listeners
        for second in itertools.count(MEASURE_SECONDS, MEASURE_SECONDS):
            await asyncio.sleep(MEASURE_SECONDS)
            if self.changed.listeners > idle:
                woken = [each.id for each, known in self._measured.items() if can_tell_more(each, known)]
                await self.refresh(woken if second % WATCHED_SECONDS else self.ids())

    async def _measure(self, cluster: Cluster) -> None:
        try:
            with suppress(ApiError, msgspec.DecodeError):
                async with self._measuring:
                    measured = await measure(cluster)
                if measured != self._measured.get(cluster):
                    self._measured[cluster] = measured
                    self.changed.fire()
        finally:
            self._due[cluster] = time.monotonic() + MEASURE_SECONDS

    def describe(self, id: str, detailed: bool = True) -> dict[str, Any]:
        """Without details it says only what anyone who can reach the cluster can learn from it."""
        record, cluster = self._state.clusters.by_id.get(id), self._registry.clusters.get(id)
        connection = cluster.connection if cluster else None
        version = connection and connection.version
        error = connection.error if connection else self._registrations.failures.get(id)
        name = "unavailable" if error else "active" if version else "pending"
        message = (error or "") if detailed else ""
        condition = {
            "status": "True" if name == "active" else "False" if error else "Unknown",
            "message": message,
        }
        state = {"name": name, "error": bool(error), "transitioning": name == "pending", "message": message}
        driver = "local" if id == LOCAL else "attached" if connection and connection.attached else "imported"
        status: dict[str, Any] = {
            "conditions": [{"type": type, **condition} for type in ("Ready", "Connected")],
            "connected": name == "active",
            "driver": driver,
            "provider": "" if id == LOCAL else "imported",
            "version": version,
        }
        metadata: dict[str, Any] = {
            "name": id,
            "labels": {},
            "annotations": {},
            "creationTimestamp": self._started,
        }
        spec = {"displayName": self.title(id), "internal": id == LOCAL, "description": ""}
        if detailed:
            status |= (
                {key: _with_numbers(value) for key, value in self._measured.get(cluster, {}).items()}
                if cluster
                else {}
            )
            info = {"kubernetesVersion": version["gitVersion"] if version else "", "machineProvider": driver}
            status["info"] = status.get("info", {}) | info
        if record and detailed:
            metadata |= {key: value for key, value in msgspec.to_builtins(record.metadata).items() if value}
            spec["description"] = record.spec.description
        resource = self._state.clusters.resource
        metadata |= {"state": state, "relationships": []}
        return {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": metadata,
            "spec": spec,
            "status": status,
        }


def _with_numbers(value: Any) -> Any:
    """The Dashboard sorts clusters by these."""
    if not (isinstance(value, dict) and "cpu" in value):
        return value
    return value | {f"{key}Raw": float(parse_quantity(value[key]) or 0) for key in ("cpu", "memory")}
