"""Projects: making and removing what belongs to one, and its namespaces."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from gateway.cache.row import Row
from gateway.clusters.cluster import LOCAL, Cluster
from gateway.clusters.registry import Registry
from gateway.errors import ApiError, invalid_body, unavailable
from gateway.kube.client import MERGE_PATCH, Client, with_query
from gateway.management.kinds import NAMESPACES, digest, ensure_namespace, is_reserved, remove_namespace
from gateway.management.model import Metadata, Project, Record, backing_namespace
from gateway.management.quotas import (
    PROJECT_ID,
    QUOTA,
    container_limits,
    requested_quota,
    require_room,
    share_out,
)
from gateway.management.settings import Settings
from gateway.management.state import State
from gateway.shapes import without_nulls

DEFAULT_PROJECT = "authz.management.cattle.io/default-project"
SYSTEM_PROJECT = "authz.management.cattle.io/system-project"
# With a deleted project's name, an annotation on its cluster's record.
_UNRELEASED = "unreleased.drover.cattle.io/"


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
        if cluster is None:
            return
        if not cluster.connection.error:
            with suppress(ApiError):
                await release(cluster.connection.client, project_id)
                return
        await self._note(cluster, _UNRELEASED + project_id.partition(":")[2], "true")

    async def release_late(self, cluster: Cluster) -> None:
        """The namespaces of projects that were deleted while their cluster could not be reached."""
        record = self._state.clusters.by_id.get(cluster.id)
        for key in record.metadata.annotations if record else ():
            if key.startswith(_UNRELEASED):
                await release(cluster.connection.client, f"{cluster.id}:{key.removeprefix(_UNRELEASED)}")
                await self._note(cluster, key, None)

    async def _note(self, cluster: Cluster, key: str, value: str | None) -> None:
        await self._state.clusters.patch(cluster.id, {"metadata": {"annotations": {key: value}}})

    async def admit_namespaces(self, cluster_id: str, objs: Iterable[dict[str, Any]]) -> None:
        """Refuse new or changed namespaces whose quotas their projects have no room for, before they are written."""
        given: dict[str, dict[str, Metadata]] = {}
        for obj in objs:
            try:
                namespace = msgspec.convert(without_nulls(obj["metadata"]), Metadata)
            except msgspec.ValidationError as error:
                raise invalid_body(f"cannot read a namespace's metadata: {error}") from error
            given.setdefault(namespace.annotations.get(PROJECT_ID, ""), {})[namespace.name] = namespace
        for project_id, namespaces in given.items():
            project = self._state.project(project_id)
            if project is None or project.metadata.namespace != cluster_id:
                continue
            for each in namespaces.values():
                requested_quota(each)
                container_limits(each, project)
            if project.spec.resource_quota.limit:
                stored = {each.name: each for each in await self._namespaces(project)}
                before = share_out(project, stored.values())
                for name in namespaces.keys() & stored.keys():
                    if stored[name].annotations.get(QUOTA) != namespaces[name].annotations.get(QUOTA):
                        before.refused.pop(name, None)
                require_room(before, share_out(project, (stored | namespaces).values()), "resourceQuota")

    async def admit_quotas(self, old: Project, new: Project, field: str) -> None:
        """Refuse quotas under which one of the project's namespaces would lose its share."""
        namespaces = await self._namespaces(old)
        require_room(share_out(old, namespaces), share_out(new, namespaces), field)

    async def _namespaces(self, project: Project) -> list[Metadata]:
        cluster = self._registry.clusters.get(project.metadata.namespace)
        if cluster is None:
            raise unavailable(f"cluster {project.metadata.namespace} cannot be asked for its namespaces")
        feed = (await cluster.wake()).cache.feeds[NAMESPACES.id]
        store = await feed.reflector.ready()
        await feed.freshness.settled()
        return by_project(cluster.id, store.table.rows()).get(project.id, [])
