"""Secrets. The API server's audit log never sees a read from the cache, so Drover's must."""

from collections.abc import Callable, Sequence

from gateway.cache.row import Row
from gateway.kube.resources import object_id
from gateway.observe import audit
from gateway.query.params import Query
from gateway.query.terms import Clause
from gateway.v1.projects import InProjects
from gateway.v1.types import Interest, Listing, Outcome, Stream, Viewer

_NAMED_IN_AUDIT = 100


class Secrets(InProjects):
    async def list(
        self, viewer: Viewer, query: Query, within: Sequence[Clause] = (), revision: int = 0
    ) -> Listing:
        listing = await super().list(viewer, query, within, revision)
        ids = [row.id for row in listing.page.rows[:_NAMED_IN_AUDIT]]
        audit.record("secrets listed", cluster=viewer.live.cluster.id, count=listing.page.count, secrets=ids)
        return listing

    async def get(self, viewer: Viewer, namespace: str, name: str) -> Outcome:
        outcome = await super().get(viewer, namespace, name)
        audit.record("secret read", cluster=viewer.live.cluster.id, secrets=[object_id(namespace, name)])
        return outcome

    async def follow(self, viewer: Callable[[], Viewer], interest: Interest) -> tuple[Stream, Sequence[Row]]:
        following = await super().follow(viewer, interest)
        watched = {"namespace": interest.namespace, "name": interest.name, "selector": interest.selector}
        audit.record("secrets watched", cluster=viewer().live.cluster.id, **watched)
        return following
