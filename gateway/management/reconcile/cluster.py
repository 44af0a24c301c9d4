"""Keeps one managed cluster in step with Drover's records. It watches only namespaces, so it wakes no cache."""

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import Any

from gateway.cache.reflector import Reflector
from gateway.cache.turns import Turns
from gateway.clusters.cluster import Cluster
from gateway.errors import ApiError
from gateway.kube.client import Client
from gateway.kube.tables import Source
from gateway.management.kinds import (
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    NAMESPACES,
    PROJECT_SECRET,
    ROLE_BINDINGS,
    SECRETS,
)
from gateway.management.model import Metadata, backing_namespace
from gateway.management.projects import assign, by_project
from gateway.management.quotas import PROJECT_ID, share_out
from gateway.management.reconcile import namespaces as inside
from gateway.management.reconcile.owned import Content, Key, Owned
from gateway.management.reconcile.rbac import wanted_rbac
from gateway.management.reconcile.secrets import ProjectSecrets
from gateway.management.service import Management
from gateway.signals import until

logger = logging.getLogger(__name__)

# What others have changed or deleted is put right this often.
SURVEY_SECONDS = 60
_MAX_RETRY_SECONDS = 15

_GUARD = (inside.POLICIES, inside.POLICY_BINDINGS)
_KINDS = (CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS, inside.QUOTAS, inside.LIMIT_RANGES, ROLE_BINDINGS, SECRETS)


async def remove_everything(client: Client, cluster_id: str) -> bool:
    """All that Drover put into a cluster, except the copies of secrets, which workloads may be using."""
    owned = Owned(client, cluster_id, (*_GUARD, *_KINDS))
    await owned.survey({})
    return await owned.converge({}, keep=lambda labels: PROJECT_SECRET in labels)


class ClusterReconciler:
    def __init__(self, management: Management, cluster: Cluster, secrets: ProjectSecrets) -> None:
        self._management = management
        self._cluster = cluster
        self._secrets = secrets
        self._guard = Owned(cluster.connection.client, cluster.id, _GUARD)
        self._owned = Owned(cluster.connection.client, cluster.id, _KINDS)
        self._survey_due = 0.0

    async def run(self) -> None:
        cluster = self._cluster
        reflector = Reflector(
            Source(cluster.connection.client, NAMESPACES), 0, Turns(), lambda type_id: False
        )
        signals = (
            self._management.state.changed,
            self._secrets.changed,
            reflector.store.changed,
            cluster.connection.changed,
        )
        retry, failure = 0.0, ""
        try:
            while True:
                seen, began = sum(signal.count for signal in signals), time.monotonic()
                try:
                    store = await reflector.ready()
                    done, failure = await self._reconcile(by_project(cluster.id, store.table.rows())), ""
                except ApiError as error:
                    if error.message != failure:
                        logger.warning("Cannot reconcile cluster %s: %s", cluster.id, error.message)
                    done, failure = False, error.message
                retry = 0 if done else min(max(2 * retry, 0.25), _MAX_RETRY_SECONDS)
                # A burst of changes is taken together, and a large cluster cannot keep the process busy.
                await asyncio.sleep(min(max(time.monotonic() - began, 0.02), 0.5))
                wait = retry or self._survey_due - time.monotonic()
                await until(signals, lambda: sum(signal.count for signal in signals) != seen, wait)  # noqa: B023
        finally:
            reflector.stop()

    async def _reconcile(self, namespaces: Mapping[str, list[Metadata]]) -> bool:
        management, cluster = self._management, self._cluster
        state, guard = management.state, inside.wanted_guard(cluster.id)
        if survey := time.monotonic() >= self._survey_due:
            await self._guard.survey(guard)
            # Before Kubernetes 1.30 this fails, and projects' roles then cannot write namespaces.
            await self._guard.converge(guard)
        wanted = wanted_rbac(
            management.access.roles, cluster.id, namespaces, all(map(self._guard.has, guard))
        )
        usage = await self._add_projects(namespaces, wanted)
        if survey:
            await self._owned.survey(wanted)
            self._survey_due = time.monotonic() + SURVEY_SECONDS

        def outlives_its_project(labels: dict[str, str]) -> bool:
            return PROJECT_SECRET in labels and not state.project(f"{cluster.id}:{labels[PROJECT_SECRET]}")

        done = await self._owned.converge(wanted, keep=outlives_its_project)
        await management.projects.seed(cluster)
        await management.projects.release_late(cluster)
        for name, used in usage.items():
            await state.projects.patch(name, {"spec": {"resourceQuota": {"usedLimit": used}}}, cluster.id)
        for project_id, members in namespaces.items():
            for each in members if project_id and state.project(project_id) else ():
                if (
                    each.labels.get(PROJECT_ID) != project_id.partition(":")[2]
                    and not each.deletion_timestamp
                ):
                    await assign(cluster.connection.client, each.name, project_id, each.resource_version)
        return done

    async def _add_projects(
        self, namespaces: Mapping[str, list[Metadata]], wanted: dict[Key, Content]
    ) -> dict[str, dict[str, Any]]:
        """Gives the changes to each project's `usedLimit`."""
        usage, secrets = {}, await self._secrets.by_namespace()
        for project in list(self._management.state.projects.by_id.values()):
            if project.metadata.namespace == self._cluster.id:
                members = namespaces.get(project.id, [])
                try:
                    shares = share_out(project, members)
                except ApiError as error:
                    logger.warning(
                        "Project %s has a quota that cannot be read: %s", project.id, error.message
                    )
                    continue
                wanted |= inside.wanted_inside(
                    project, members, shares, secrets.get(backing_namespace(project.id), [])
                )
                if shares.used != (before := project.spec.resource_quota.used_limit):
                    usage[project.name] = dict.fromkeys(before) | shares.used
        return usage
