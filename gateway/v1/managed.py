"""Management kinds in the local cluster's /v1, under Drover's own rights and guards.

A Kubernetes identity has no such rights: for it these are custom resources like any others.
"""

from collections.abc import Sequence
from typing import Any

from gateway import data
from gateway.access.rights import CLUSTER_WIDE, Rights, grants_of
from gateway.cache.row import Row
from gateway.clusters.writer import Objects
from gateway.management.access import READ, named
from gateway.management.admission.secrets import ProjectSecretWriter, secret_rights
from gateway.management.admission.writer import ManagedWriter
from gateway.management.kinds import GROUP
from gateway.management.records import Records
from gateway.query.table import Table
from gateway.signals import Signal
from gateway.v1.accounts import PasswordSecrets
from gateway.v1.computed import Computed, table_of
from gateway.v1.projects import WithManagement
from gateway.v1.secrets import Secrets
from gateway.v1.types import Methods, Viewer


class ManagedType(WithManagement):
    @property
    def _records(self) -> Records[Any]:
        return self._management.state.by_kind[self.resource.kind]

    def rights(self, viewer: Viewer) -> Rights:
        management, identity = self._management, viewer.identity
        if (
            self._records is management.state.tokens
            and identity.local
            and not (identity.admin or identity.limit)
        ):
            # No role reaches another user's tokens. The name "-" keeps the type in the schemas of a user with none.
            own = named(
                (*READ, "update", "patch", "delete"), "tokens", "-", *management.tokens.of(identity.user)
            )
            return management.access.share(grants_of({own: {CLUSTER_WIDE}}))
        return management.rights(identity) or viewer.rights

    def methods(self, viewer: Viewer) -> Methods:
        methods = super().methods(viewer)
        # The Dashboard takes this schema as the sign that it is talking to Rancher, whatever the user's rights.
        if self.resource.kind == "Project" and viewer.identity.local and "GET" not in methods.collection:
            return Methods(("GET", *methods.collection), ("GET", *methods.resource))
        return methods

    def objects(self, viewer: Viewer) -> Objects:
        if not viewer.identity.local:
            return super().objects(viewer)
        return ManagedWriter(self._management, viewer.identity, self._records, self.rights(viewer))


class LocalSecrets(Secrets):
    def methods(self, viewer: Viewer) -> Methods:
        methods, rights = super().methods(viewer), self._management.rights(viewer.identity)
        if "POST" not in methods.collection and rights and rights.scope("create", GROUP, "users", False):
            return Methods((*methods.collection, "POST"), methods.resource)
        return methods

    def objects(self, viewer: Viewer) -> Objects:
        return PasswordSecrets(super().objects(viewer), self._management, viewer)


class NoProvisioning(Computed):
    queryable = True

    def __init__(self) -> None:
        id = "provisioning.cattle.io.cluster"
        super().__init__(id, data.load("dashboard")[id])

    def signals(self, viewer: Viewer) -> Sequence[Signal]:
        return ()

    def compute(self, viewer: Viewer) -> Table[Row]:
        return table_of(())


class ProjectSecrets(Secrets):
    """The Secrets of projects' backing namespaces. /v3 serves them; they are not among /v1's schemas."""

    ID = f"{GROUP}.projectsecret"

    def rights(self, viewer: Viewer) -> Rights:
        return secret_rights(self._management, viewer.identity) if viewer.identity.local else viewer.rights

    def objects(self, viewer: Viewer) -> Objects:
        if not viewer.identity.local:
            return super().objects(viewer)
        return ProjectSecretWriter(self._management, viewer.identity, self.rights(viewer))
