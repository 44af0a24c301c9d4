"""Everything that Drover knows beyond its caches, started in the order that its parts need."""

from collections.abc import Mapping

from gateway.access.identity import Identity
from gateway.access.rights import Rights
from gateway.clusters.cluster import LOCAL, Cluster, Live
from gateway.clusters.registry import Registry
from gateway.errors import SetupError
from gateway.management.access import Access
from gateway.management.builtins import seed_builtins
from gateway.management.escalation import Escalation
from gateway.management.fleet import Fleet
from gateway.management.kinds import SYSTEM_NAMESPACE, ensure_namespace, install_kinds, kind
from gateway.management.preferences import Preferences
from gateway.management.projects import Projects
from gateway.management.registration import Registrations
from gateway.management.settings import Settings
from gateway.management.state import State
from gateway.management.tokens import Tokens
from gateway.management.users import Users


class Management:
    def __init__(self, registry: Registry, local: Live) -> None:
        self.registry = registry
        self.local = local
        # The CA that this process's certificate comes from, if it is Drover's own.
        self.authority = ""
        self.state = state = State(local.cluster.connection.client, local.cache)
        self.settings = Settings(state.settings)
        self.users = Users(state, self.settings)
        self.tokens = Tokens(state, self.settings)
        self.access = Access(state)
        self.escalation = Escalation(self.access, registry)
        self.registrations = Registrations(state, registry)
        self.fleet = Fleet(state, registry, self.registrations)
        self.projects = Projects(state, registry, self.settings)
        self.preferences = Preferences(state.preferences)
        # Watches follow management rights by the same signal as Kubernetes ones.
        state.changed.listen(local.authority.changed.fire)

    @classmethod
    async def open(cls, registry: Registry, install: bool = True) -> "Management":
        local = await registry.local.wake()
        if install:
            await install_kinds(local.cluster.connection.client, local.cache)
        elif kind("User").id not in local.cache.feeds:
            raise SetupError("Drover has never run on this cluster: run `drover serve` first")
        self = cls(registry, local)
        await self.state.ready()
        return self

    async def start(self, setting_defaults: Mapping[str, str]) -> None:
        """Store what a new or upgraded installation lacks, connect to the registered clusters and follow them."""
        self.authority = setting_defaults["cacerts"]
        await ensure_namespace(self.state.client, SYSTEM_NAMESPACE)
        await seed_builtins(self.state, setting_defaults)
        await self.state.clusters.ensure(LOCAL, spec={"displayName": LOCAL, "internal": True})
        await self.projects.seed(self.registry.local)
        await self.registrations.sync()
        self.fleet.tasks.start(self.registrations.follow())
        self.fleet.tasks.start(self.fleet.refresh_while_watched())

    async def close(self) -> None:
        await self.fleet.tasks.close()

    def rights(self, identity: Identity) -> Rights | None:
        """On management resources. None for a Kubernetes identity, which has only what its cluster's RBAC gives."""
        return self.access.rights(identity) if identity.local else None

    def may_enter(self, identity: Identity, cluster: Cluster) -> bool:
        """Whether one of Drover's users may address a cluster at all. What they may do there is up to its RBAC."""
        if cluster is self.registry.local:
            return True
        if identity.admin:
            return identity.limit in ("", cluster.id)
        return not cluster.connection.attached and cluster.id in self.access.member_of(identity)
