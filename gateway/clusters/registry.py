"""The clusters that this process serves."""

import asyncio
import hashlib
import logging
from pathlib import Path

from gateway.clusters.cluster import LOCAL, CachePolicy, Cluster
from gateway.clusters.connection import Connection
from gateway.errors import SetupError
from gateway.kube import kubeconfig
from gateway.kube.credentials import Credentials
from gateway.signals import Signal, Tasks

logger = logging.getLogger(__name__)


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

    def attach(self, file: Path) -> None:
        """Serve each context of a kubeconfig with its own credential. One that cannot be used is left out."""
        failures: dict[str, SetupError] = {}
        for name in (names := kubeconfig.contexts(file)):
            # The same in every process that attaches the context, and from one run to the next.
            id = "c-" + hashlib.sha256(name.encode()).hexdigest()[:5]
            if id in self.clusters:
                raise SetupError(f"the contexts {self.clusters[id].name!r} and {name!r} collide: rename one")
            try:
                self.add(id, name, kubeconfig.from_file(file, name), attached=True)
            except SetupError as error:
                failures[name] = error
        if failures.keys() == set(names):
            raise failures[names[0]] if names else SetupError(f"{file} has no contexts to attach")
        for name, failure in failures.items():
            logger.warning("Leaving out the context %r: %s", name, failure)

    def remove(self, id: str) -> None:
        self._closing.start(self.clusters.pop(id).close())
        self.changed.fire()

    async def close(self) -> None:
        for id in list(self.clusters):
            self.remove(id)
        await asyncio.gather(*self._closing.running)
