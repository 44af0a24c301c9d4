"""Everything that Drover knows beyond its caches, started in the order that its parts need."""

import asyncio

from gateway.access.identity import Identity
from gateway.access.rights import Rights
from gateway.cache.freshness import WRITE_SECONDS
from gateway.clusters.cluster import Cluster, Live
from gateway.clusters.registry import Registry
from gateway.management.bootstrap import bootstrap
from gateway.management.fleet import Fleet
from gateway.management.grants import grant_admins
from gateway.management.kinds import NAMESPACES, SYSTEM_NAMESPACE, ensure, install_kinds, manifest
from gateway.management.preferences import Preferences
from gateway.management.tokens import Tokens
from gateway.management.users import Users


class Management:
    def __init__(self, registry: Registry, local: Live) -> None:
        self.registry = registry
        self.local = local
        self.client = client = local.cluster.connection.client
        self.users = Users(client, local.cache)
        self.tokens = Tokens(client, local.cache, self.users)
        self.fleet = Fleet(registry)
        self.preferences = Preferences(client, local.cache)

    @classmethod
    async def open(cls, registry: Registry) -> "Management":
        local = await registry.local.wake()
        await install_kinds(local.cluster.connection.client, local.cache)
        self = cls(registry, local)
        await asyncio.gather(
            ensure(self.client, NAMESPACES, manifest(NAMESPACES, SYSTEM_NAMESPACE)),
            *(records.ready() for records in (self.users.records, self.users.bindings, self.tokens.records)),
        )
        return self

    def rights(self, identity: Identity) -> Rights | None:
        return self.local.authority.rights(identity) if identity.local else None

    def may_enter(self, identity: Identity, cluster: Cluster) -> bool:
        """Whether one of Drover's users may address a cluster at all. What they may do there is up to its RBAC."""
        return identity.admin or cluster is self.registry.local

    async def bootstrap(self, password: str | None) -> str | None:
        """Make sure that an admin can log in and act. Gives a password that was made up for them."""
        made_up = await bootstrap(self.client, self.users, password)
        await grant_admins(self.local.cluster, self.users)
        authority = self.local.authority
        admins = [self.users.identity(user) for user in self.users.records.by_id.values()]

        def granted() -> bool:
            return all(authority.rights(each).scope("*", "*", "*", False) for each in admins if each.admin)

        await authority.changed.until(granted, WRITE_SECONDS)
        return made_up
