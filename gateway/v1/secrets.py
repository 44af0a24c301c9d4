"""Secrets. The API server's audit log never sees a read from the cache, so Drover's must."""

from collections.abc import Callable, Sequence
from dataclasses import replace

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
        # A summary gives away values of rows that are not sent, so those are named too.
        unsent = query.summary_only and bool(query.summary)
        asked = replace(query, summary_only=False) if unsent else query
        listing = await super().list(viewer, asked, within, revision)
        page = listing.page
        audit.record(
            "secrets listed",
            cluster=viewer.live.cluster.id,
            count=page.count,
            secrets=[row.id for row in page.rows[:_NAMED_IN_AUDIT]],
            **({"summary": [*map(str, query.summary)]} if query.summary else {}),
        )
        return replace(listing, page=replace(page, rows=[], next_offset=None)) if unsent else listing

    async def get(self, viewer: Viewer, namespace: str, name: str) -> Outcome:
        outcome = await super().get(viewer, namespace, name)
        audit.record("secret read", cluster=viewer.live.cluster.id, secrets=[object_id(namespace, name)])
        return outcome

    async def follow(self, viewer: Callable[[], Viewer], interest: Interest) -> tuple[Stream, Sequence[Row]]:
        following = await super().follow(viewer, interest)
        watched = {"namespace": interest.namespace, "name": interest.name, "selector": interest.selector}
        audit.record("secrets watched", cluster=viewer().live.cluster.id, **watched)
        return following
