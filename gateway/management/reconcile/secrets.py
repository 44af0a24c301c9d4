"""The project-wide secrets, read again only when the local cluster's cache shows that one has changed."""

from typing import Any

from gateway.cache.row import Row
from gateway.clusters.cluster import Live
from gateway.kube.client import with_query
from gateway.management.kinds import DIGEST, PROJECT_SECRET, SECRETS
from gateway.signals import Answers, Signal

ByNamespace = dict[str, list[dict[str, Any]]]


class ProjectSecrets:
    def __init__(self, local: Live) -> None:
        self.changed = Signal()
        self._client = local.cluster.connection.client
        self._reads: Answers[ByNamespace] = Answers(60)
        if feed := local.cache.feeds.get(SECRETS.id):
            feed.store.observe(self._observe)

    def _observe(self, old: Row | None, new: Row | None) -> None:
        if any(row and PROJECT_SECRET in row.labels and DIGEST not in row.labels for row in (old, new)):
            self.changed.fire()

    async def by_namespace(self) -> ByNamespace:
        return await self._reads.get(self.changed.count, self._read)

    async def _read(self) -> ByNamespace:
        found = await self._client.call(
            "GET", with_query(SECRETS.path(), {"labelSelector": f"{PROJECT_SECRET},!{DIGEST}"})
        )
        secrets: ByNamespace = {}
        for secret in found["items"]:
            secrets.setdefault(secret["metadata"]["namespace"], []).append(secret)
        return secrets
