"""One request under one of the three roots."""

from dataclasses import dataclass, field
from typing import Any

from gateway.apispec.call import Call
from gateway.auth.authenticator import Caller, reach
from gateway.auth.revocation import Revocations
from gateway.cache.row import Row
from gateway.clusters.cluster import LOCAL
from gateway.errors import not_found
from gateway.kube.resources import escape
from gateway.management.service import Management
from gateway.query.fields import ID, Field
from gateway.query.params import Query
from gateway.query.terms import Clause, equals
from gateway.v1.directory import Directories
from gateway.v1.types import Viewer
from gateway.v3.declarations import FIELD_PREFIX

MANAGEMENT, CLUSTER, PROJECT = "management", "cluster", "project"
PROJECT_KEY = FIELD_PREFIX + "projectId"
PROJECTS = "management.cattle.io.project"

_PROJECT_OF_NAMESPACE = Field(("metadata", "annotations", PROJECT_KEY))


async def visible_rows(viewer: Viewer, type_id: str, *within: Clause) -> list[Row]:
    """The cached objects of a /v1 type that the caller may see, by id. None if the type is hidden from them."""
    if type := viewer.types.find(viewer, type_id):
        return (await type.list(viewer, Query(), within)).page.rows
    if refusal := viewer.live.authority.refusal(viewer.identity):
        raise refusal
    return []


async def ask(viewer: Viewer, method: str, target: str, value: Any = None, **options: Any) -> Any:
    """One request to the API server as the caller, for what no /v1 type offers."""
    connection = viewer.live.cluster.connection
    return await connection.client.call(
        method, target, value, actor=connection.actor(viewer.identity), **options
    )


@dataclass
class Context:
    call: Call
    caller: Caller
    management: Management
    directories: Directories
    revocations: Revocations
    root: str = MANAGEMENT
    # The cluster that the root is in; the local one for /v3 itself.
    cluster_id: str = LOCAL
    # `<cluster>:<project>` under a project's root, and the namespaces of it that the caller sees.
    project_id: str = ""
    namespaces: frozenset[str] = frozenset()
    # By cluster id, the caller in each that has been entered, and why one was left out of a collection.
    viewers: dict[str, Viewer] = field(default_factory=dict, init=False)
    left_out: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def top(self) -> str:
        """The URL of /v3."""
        return f"{self.call.base}/v3"

    @property
    def url(self) -> str:
        """The URL of the root."""
        if self.root == MANAGEMENT:
            return self.top
        return f"{self.top}/{self.root}/{escape(self.project_id or self.cluster_id)}"

    async def enter(self, cluster_id: str = "") -> Viewer:
        """The caller in a cluster, by default the root's. The local one is always open, for management types."""
        cluster_id = cluster_id or self.cluster_id
        if cluster_id not in self.viewers:
            local = cluster_id == LOCAL
            cluster = (
                self.management.registry.local if local else reach(self.management, self.caller, cluster_id)
            )
            prefix = "" if local else f"/k8s/clusters/{cluster_id}"
            self.viewers[cluster_id] = await self.directories.enter(
                self.caller.identity, cluster, self.call.base + prefix
            )
        return self.viewers[cluster_id]

    async def project(self, id: str) -> Row | None:
        """The project `<cluster>:<project>`, if it exists for the caller."""
        rows = await visible_rows(await self.enter(LOCAL), PROJECTS, (equals(ID, [id.replace(":", "/", 1)]),))
        return rows[0] if rows and ":" in id else None

    async def open(self) -> None:
        """Check that the caller may use the root, and find a project's namespaces."""
        if self.root != MANAGEMENT:
            reach(self.management, self.caller, self.cluster_id)
        if self.root == PROJECT:
            if await self.project(self.project_id) is None:
                raise not_found(f"there is no project {self.project_id!r} that you may use")
            inside = (equals(_PROJECT_OF_NAMESPACE, [self.project_id]),)
            rows = await visible_rows(await self.enter(), "namespace", inside)
            self.namespaces = frozenset(row.name for row in rows)
