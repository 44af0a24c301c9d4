"""The clusters that this process serves."""

import asyncio

from gateway.clusters.cluster import LOCAL, CachePolicy, Cluster
from gateway.clusters.connection import Connection
from gateway.kube.credentials import Credentials
from gateway.signals import Signal, Tasks


class Registry:
    def __init__(self, local: Credentials, policy: CachePolicy) -> None:
        self.clusters: dict[str, Cluster] = {}
        # Fires when a cluster comes or goes, or its health changes.
        self.changed = Signal()
        self._policy = policy
        self._closing = Tasks()
        self.local = self.add(LOCAL, LOCAL, local)

    def add(self, id: str, name: str, credentials: Credentials, attached: bool = False) -> Cluster:
        cluster = self.clusters[id] = Cluster(id, name, Connection(credentials, attached), self._policy)
        cluster.connection.changed.listen(self.changed.fire)
        self.changed.fire()
        return cluster

    def remove(self, id: str) -> None:
        self._closing.start(self.clusters.pop(id).close())
        self.changed.fire()

    async def close(self) -> None:
        for id in list(self.clusters):
            self.remove(id)
        await asyncio.gather(*self._closing.running)
