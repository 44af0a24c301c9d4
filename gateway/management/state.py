"""All of Drover's stored records."""

import asyncio
from typing import Any

from gateway.cache.cache import Cache
from gateway.kube.client import Client
from gateway.management import model
from gateway.management.hashes import TokenRecords
from gateway.management.records import Records
from gateway.signals import Signal


class State:
    def __init__(self, client: Client, cache: Cache) -> None:
        # The local cluster, as Drover.
        self.client = client
        self.users = Records(model.User, client, cache)
        self.tokens = TokenRecords(client, cache)
        self.global_roles = Records(model.GlobalRole, client, cache)
        self.global_bindings = Records(model.GlobalRoleBinding, client, cache)
        self.templates = Records(model.RoleTemplate, client, cache)
        self.clusters = Records(model.Cluster, client, cache)
        self.cluster_bindings = Records(model.ClusterRoleTemplateBinding, client, cache)
        self.projects = Records(model.Project, client, cache)
        self.project_bindings = Records(model.ProjectRoleTemplateBinding, client, cache)
        self.settings = Records(model.Setting, client, cache)
        self.features = Records(model.Feature, client, cache)
        self.preferences = Records(model.Preference, client, cache)
        self.by_kind: dict[str, Records[Any]] = {
            each.resource.kind: each for each in vars(self).values() if isinstance(each, Records)
        }
        self.bindings: tuple[Records[Any], ...] = (
            self.global_bindings,
            self.cluster_bindings,
            self.project_bindings,
        )
        # Fires when anything that rights follow from changes.
        self.changed = Signal()
        for records in (
            self.users,
            self.global_roles,
            self.templates,
            self.clusters,
            self.projects,
            *self.bindings,
        ):
            records.changed.listen(self.changed.fire)

    async def ready(self) -> None:
        """A busy API server takes its time over the first list of a kind that is new to it."""
        await asyncio.gather(
            *(records.feed.reflector.ready(patient=True) for records in self.by_kind.values())
        )

    def is_managed(self, cluster_id: str) -> bool:
        """Attached clusters have no record, and so no projects or members."""
        record = self.clusters.by_id.get(cluster_id)
        return record is not None and not record.metadata.deletion_timestamp

    def project(self, project_id: str) -> model.Project | None:
        """By `<cluster>:<project>`."""
        return self.projects.by_id.get(project_id.replace(":", "/", 1))
