"""Writes to the local cluster for a user whom Drover has authorized itself."""

from typing import Any

from gateway.clusters.writer import Writer
from gateway.kube.client import Reply


class OwnWriter(Writer):
    """Goes upstream with Drover's own credential. The identity only says whose write the cache waits for."""

    async def _send(self, method: str, target: str, **options: Any) -> Reply:
        return await self.live.cluster.connection.client.request(method, target, **options)
