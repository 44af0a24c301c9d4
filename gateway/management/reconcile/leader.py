"""Starts and stops the background work of the process that holds the Lease."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from gateway.clusters.cluster import Cluster
from gateway.errors import ApiError
from gateway.management.reconcile.cluster import ClusterReconciler
from gateway.management.reconcile.janitor import ORPHAN_SECONDS, finish_removal, sweep, sweep_hashes
from gateway.management.reconcile.lease import Lease
from gateway.management.reconcile.renewal import renew
from gateway.management.reconcile.secrets import ProjectSecrets
from gateway.management.service import Management
from gateway.signals import Tasks, until

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 30

Job = Callable[[], Awaitable[None]]


class Leader:
    def __init__(self, management: Management, holder: str) -> None:
        self.lease = Lease(management.state.client, holder)
        # Further work for the leader alone, each with the seconds between its runs.
        self.chores: list[tuple[Job, float]] = [
            (partial(sweep, management), SWEEP_SECONDS),
            (partial(sweep_hashes, management), ORPHAN_SECONDS),
        ]
        self._management = management
        self._secrets = ProjectSecrets(management.local)
        self._tasks = Tasks()

    def start(self) -> None:
        self._tasks.start(self.lease.run(self._lead))

    async def close(self) -> None:
        await self._tasks.close()
        await self.lease.release()

    async def _lead(self) -> None:
        management, tasks = self._management, Tasks()
        records, registry = management.state.clusters, management.registry
        reconciling: dict[Cluster, asyncio.Task[None]] = {}
        removing: dict[str, asyncio.Task[None]] = {}
        for job, seconds in self.chores:
            tasks.start(_repeat(job, seconds))
        try:
            while True:
                seen = records.changed.count + registry.changed.count
                leaving = {id: each for id, each in records.by_id.items() if each.metadata.deletion_timestamp}
                managed = {
                    c
                    for id, c in registry.clusters.items()
                    if not c.connection.attached and id not in leaving
                }
                for cluster in [
                    each for each, task in reconciling.items() if each not in managed or task.done()
                ]:
                    reconciling.pop(cluster).cancel()
                for cluster in managed - reconciling.keys():
                    reconciling[cluster] = tasks.start(self._manage(cluster))
                removing = {id: task for id, task in removing.items() if not task.done()}
                for id in leaving.keys() - removing.keys():
                    removing[id] = tasks.start(_attempt(partial(finish_removal, management, leaving[id])))
                signals = records.changed, registry.changed
                await until(signals, lambda: records.changed.count + registry.changed.count != seen, 5)  # noqa: B023
        finally:
            await tasks.close()

    async def _manage(self, cluster: Cluster) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(ClusterReconciler(self._management, cluster, self._secrets).run())
            group.create_task(_repeat(partial(renew, self._management, cluster), SWEEP_SECONDS))


async def _attempt(job: Job) -> None:
    try:
        await job()
    except ApiError as error:
        logger.warning("Background work will be tried again: %s", error.message)


async def _repeat(job: Job, seconds: float) -> None:
    while True:
        await _attempt(job)
        await asyncio.sleep(seconds)
