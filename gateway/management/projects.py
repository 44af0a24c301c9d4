"""Projects: making and removing what belongs to one, and its namespaces."""

from collections.abc import Iterable
from typing import Any

import msgspec

from gateway.cache.row import Row
from gateway.clusters.cluster import LOCAL, Cluster
from gateway.clusters.registry import Registry
from gateway.errors import ApiError
from gateway.kube.client import MERGE_PATCH, Client, with_query
from gateway.management.kinds import NAMESPACES, digest, ensure_namespace, is_reserved, remove_namespace
from gateway.management.model import Metadata, Record, backing_namespace
from gateway.management.quotas import PROJECT_ID, container_limits, requested_quota, share_out
from gateway.management.settings import Settings
from gateway.management.state import State

DEFAULT_PROJECT = "authz.management.cattle.io/default-project"
SYSTEM_PROJECT = "authz.management.cattle.io/system-project"


def by_project(cluster_id: str, rows: Iterable[Row]) -> dict[str, list[Metadata]]:
    """A cluster's namespaces by project id, oldest first. Those in no project are under ""."""
    found: dict[str, list[Metadata]] = {}
    for namespace in sorted(
        (row.decode(Record).metadata for row in rows), key=lambda m: (m.creation_timestamp, m.name)
    ):
        project_id = namespace.annotations.get(PROJECT_ID, "")
        ours = project_id.startswith(f"{cluster_id}:") and not (
            cluster_id == LOCAL and is_reserved(namespace.name)
        )
        found.setdefault(project_id if ours else "", []).append(namespace)
    return found


async def assign(client: Client, namespace: str, project_id: str | None, version: str) -> None:
    """Put a namespace into a project or, with None, into none, unless it has changed since `version`."""
    label = project_id and project_id.partition(":")[2]
    metadata = {
        "annotations": {PROJECT_ID: project_id},
        "labels": {PROJECT_ID: label},
        "resourceVersion": version,
    }
    path = NAMESPACES.path(name=namespace)
    await client.attempt("PATCH", path, {"metadata": metadata}, unless=404, content_type=MERGE_PATCH)


async def release(client: Client, project_id: str) -> None:
    """Take all of a project's namespaces out of it."""
    selector = f"{PROJECT_ID}={project_id.partition(':')[2]}"
    found = await client.call("GET", with_query(NAMESPACES.path(), {"labelSelector": selector}))
    for namespace in (item["metadata"] for item in found["items"]):
        if namespace.get("annotations", {}).get(PROJECT_ID) == project_id:
            await assign(client, namespace["name"], None, "")


class Projects:
    def __init__(self, state: State, registry: Registry, settings: Settings) -> None:
        self._state = state
        self._registry = registry
        self._settings = settings

    async def seed(self, cluster: Cluster) -> None:
        """Give a cluster its Default and System projects, once. Processes may race in this."""
        state, record = self._state, self._state.clusters.by_id.get(cluster.id)
        if record is None or record.status.projects_seeded:
            return
        await ensure_namespace(state.client, cluster.id)
        system = [name.strip() for name in self._settings.text("system-namespaces").split(",")]
        for title, label, namespaces in (
            ("Default", DEFAULT_PROJECT, ["default"]),
            ("System", SYSTEM_PROJECT, system),
        ):
            name = f"p-{digest([record.metadata.uid, title], 5)}"
            project_id = f"{cluster.id}:{name}"
            await ensure_namespace(state.client, backing_namespace(project_id))
            await state.projects.ensure(
                name,
                cluster.id,
                metadata={"labels": {label: "true"}},
                spec={"clusterName": cluster.id, "displayName": title},
                status={"backingNamespace": backing_namespace(project_id)},
            )
            for each in filter(None, namespaces):
                found = await cluster.connection.client.attempt("GET", NAMESPACES.path(name=each), unless=404)
                if found and PROJECT_ID not in found["metadata"].get("annotations", {}):
                    await assign(cluster.connection.client, each, project_id, "")
        await state.clusters.patch(cluster.id, {"status": {"projectsSeeded": True}})

    async def purge(self, project_id: str, cluster: Cluster | None) -> None:
        """Remove what belonged to a project that has been deleted. Its namespaces stay, in no project."""
        await self._state.project_bindings.remove_all(lambda binding: binding.project_name == project_id)
        await remove_namespace(self._state.client, backing_namespace(project_id))
        if cluster and not cluster.connection.error:
            await release(cluster.connection.client, project_id)

    async def admit_namespace(self, cluster_id: str, obj: dict[str, Any]) -> None:
        """Refuse a namespace whose quota its project has no room for, before it is written."""
        namespace = msgspec.convert(obj["metadata"], Metadata)
        project = self._state.project(namespace.annotations.get(PROJECT_ID, ""))
        if project is None or project.metadata.namespace != cluster_id:
            return
        requested_quota(namespace)
        container_limits(namespace, project)
        if project.spec.resource_quota.limit:
            feed = (await self._registry.clusters[cluster_id].wake()).cache.feeds[NAMESPACES.id]
            store = await feed.reflector.ready()
            await feed.freshness.settled()
            others = [
                m
                for m in by_project(cluster_id, store.table.rows()).get(project.id, ())
                if m.name != namespace.name
            ]
            if refused := share_out(project, [*others, namespace]).refused.get(namespace.name):
                message = f"the project's quota has no room for this namespace's {', '.join(refused)}"
                raise ApiError(422, "MaxLimitExceeded", message, "resourceQuota")
