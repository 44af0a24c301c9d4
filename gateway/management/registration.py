"""Registered clusters: their credentials, kept in Secrets, and this process's connections to them."""

import asyncio
import base64
import logging

from gateway.clusters.cluster import LOCAL
from gateway.clusters.registry import Registry
from gateway.errors import ApiError, SetupError, invalid_body, not_found
from gateway.kube import kubeconfig
from gateway.kube.credentials import Credentials
from gateway.management.kinds import CREDENTIAL, SECRETS, SYSTEM_NAMESPACE, manifest, random_text
from gateway.management.model import Cluster
from gateway.management.state import State
from gateway.offload import offload
from gateway.signals import Signal

logger = logging.getLogger(__name__)

CLUSTER_LABEL = "drover.cattle.io/cluster"
# Holds a removed cluster's record until what Drover put into that cluster, and its credential, are gone.
FINALIZER = "drover.cattle.io/clean-up"
MAX_KUBECONFIG_BYTES = 256 << 10
_RETRY_SECONDS = 3


async def parse_kubeconfig(text: str) -> Credentials:
    if len(text) > MAX_KUBECONFIG_BYTES:
        raise invalid_body(f"a kubeconfig may take at most {MAX_KUBECONFIG_BYTES} bytes", "kubeconfig")
    try:
        return await offload(len(text) * 20, kubeconfig.from_text, text)
    except SetupError as error:
        raise invalid_body(str(error), "kubeconfig") from error


class Registrations:
    def __init__(self, state: State, registry: Registry) -> None:
        # Why a registered cluster has no connection.
        self.failures: dict[str, str] = {}
        # Fires when `connected` may have changed.
        self.changed = Signal()
        self._state = state
        self._registry = registry
        self._secrets: dict[str, str] = {}

    def connected(self, record: Cluster) -> bool:
        """Whether this process uses the credential that the record names."""
        return self._secrets.get(record.name) == record.status.credential_secret

    async def store_credential(self, cluster_id: str, text: str) -> str:
        """Gives the name of a new Secret. Replacing a credential changes the name, which every process notices."""
        name = f"cluster-{cluster_id}-{random_text(5)}"
        metadata = {"labels": {CLUSTER_LABEL: cluster_id}}
        content = {"type": CREDENTIAL, "immutable": True, "stringData": {"kubeconfig": text}}
        secret = manifest(SECRETS, name, SYSTEM_NAMESPACE, metadata=metadata, **content)
        await self._state.client.call("POST", SECRETS.path(SYSTEM_NAMESPACE), secret)
        return name

    async def replace_credential(self, record: Cluster, text: str) -> None:
        """Refused if the cluster has been given another since `record` was read."""
        old, new = record.status.credential_secret, await self.store_credential(record.name, text)
        at = {"path": "/status/credentialSecret"}
        try:
            await self._state.clusters.patch(
                record.name, [{"op": "test", **at, "value": old}, {"op": "replace", **at, "value": new}]
            )
        except ApiError as error:
            # After a failure of any other kind the patch may have been made all the same.
            if error.status < 500:
                await self.drop_credential(new)
            raise
        await self.drop_credential(old)

    async def drop_credential(self, name: str) -> None:
        if name:
            await self._state.client.attempt("DELETE", SECRETS.path(SYSTEM_NAMESPACE, name), unless=404)

    async def kubeconfig(self, record: Cluster) -> str:
        path = SECRETS.path(SYSTEM_NAMESPACE, record.status.credential_secret or "-")
        secret = await self._state.client.attempt("GET", path, unless=404)
        # Knowing a Secret's name is no right to use it: it must have been stored for this cluster.
        if secret is None or secret["metadata"].get("labels", {}).get(CLUSTER_LABEL) != record.name:
            raise not_found("its credential is missing: register a new one")
        return base64.b64decode(secret.get("data", {}).get("kubeconfig", "")).decode(errors="replace")

    async def follow(self) -> None:
        """Keep the registry in step with the records."""
        changed = self._state.clusters.changed
        while True:
            seen = changed.count
            await self.sync()
            await changed.until(lambda: changed.count != seen, _RETRY_SECONDS if self.failures else None)  # noqa: B023

    async def sync(self) -> None:
        records = {
            id: each
            for id, each in self._state.clusters.by_id.items()
            if not each.metadata.deletion_timestamp
        }
        for id in self._secrets.keys() - records.keys():
            del self._secrets[id]
            self._registry.remove(id)
        self.failures = {id: cause for id, cause in self.failures.items() if id in records}
        await asyncio.gather(
            *(self._connect(each) for id, each in records.items() if id != LOCAL and not self.connected(each))
        )
        for id in records.keys() & self._registry.clusters.keys():
            self._registry.clusters[id].name = records[id].spec.display_name
        self.changed.fire()

    async def _connect(self, record: Cluster) -> None:
        try:
            credentials = await parse_kubeconfig(await self.kubeconfig(record))
        except ApiError as error:
            if self.failures.get(record.name) != error.message:
                logger.warning("Cannot connect to cluster %s: %s", record.name, error.message)
            self.failures[record.name] = error.message
            return
        cluster = self._registry.clusters.get(record.name)
        if cluster and cluster.connection.client.credentials.address == credentials.address:
            cluster.connection.use(credentials)
        else:
            if cluster:
                self._registry.remove(record.name)
            self._registry.add(record.name, record.spec.display_name, credentials)
        self._secrets[record.name] = record.status.credential_secret
        self.failures.pop(record.name, None)
