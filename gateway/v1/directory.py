"""The /v1 types of each cluster, following its discovery."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Protocol

from gateway.access.identity import Identity
from gateway.access.rights import Rights
from gateway.clusters.cluster import Cluster, Live
from gateway.kube.resources import Resource
from gateway.management.kinds import GROUP, NAMESPACES, SECRETS
from gateway.management.service import Management
from gateway.signals import Tasks
from gateway.v1.accounts import Kubeconfigs, PasswordChanges, SelfUsers
from gateway.v1.builtins import ApiGroups, ApiRoots, Subscribe, SyncStatuses, UserPreferences
from gateway.v1.clusters import Clusters
from gateway.v1.computed import Declared
from gateway.v1.counts import Counts
from gateway.v1.kubetype import KubeType
from gateway.v1.managed import LocalSecrets, ManagedType, NoProvisioning, ProjectSecrets
from gateway.v1.projects import InProjects
from gateway.v1.schemas import OpenAPI, SchemaDefinitions, Schemas
from gateway.v1.secrets import Secrets
from gateway.v1.types import Type, Viewer

_NO_TYPES: Mapping[str, Type] = {}


class Additions(Protocol):
    """What extensions add to one cluster. A change of it fires the cache's `redefined`."""

    # Replaced whenever anything here changes.
    types: Mapping[str, Type]
    # While any of these runs, some types may still be missing.
    probes: Tasks

    def equipment(self, type_id: str) -> object:
        """Differs when `equip` would do something else."""

    def equip(self, type: Type) -> None:
        """Give a new type its links and actions."""


class Directories:
    def __init__(self, management: Management, extend: Callable[[Live], Additions] | None = None) -> None:
        self._management = management
        self._extend = extend

    async def enter(
        self, identity: Identity, cluster: Cluster, root: str, namespace: str = "", type_name: str = ""
    ) -> Viewer:
        """Wakes the cluster's cache if need be. `namespace` and `type_name` are those that the request names."""
        live = await cluster.wake()
        types: _Directory | None = live.derived.get(self)
        if types is None:
            types = live.derived[self] = self._directory(live)
        probes = types.additions and types.additions.probes.running
        if probes and not isinstance(types.named(type_name), KubeType):
            await asyncio.wait(probes)
        await live.authority.prepare(identity, namespace)
        return Viewer(identity, live, live.authority.rights(identity), types, root)

    def _directory(self, live: Live) -> "_Directory":
        cache, openapi = live.cache, OpenAPI(live.cluster.connection.client)
        own: list[Type] = [
            ApiRoots(),
            Schemas(cache, openapi),
            SchemaDefinitions(cache, openapi),
            Counts(cache),
            Subscribe(),
            ApiGroups(),
            UserPreferences(self._management.preferences),
            SyncStatuses(),
            Clusters(self._management, self.enter),
            Declared("applyInput"),
            Declared("applyOutput"),
        ]
        if live is self._management.local:
            own += [kind(self._management) for kind in (SelfUsers, PasswordChanges, Kubeconfigs)]
            own.append(NoProvisioning())
        return _Directory(live, openapi, own, self._management, self._extend(live) if self._extend else None)


class _Directory:
    def __init__(
        self,
        live: Live,
        openapi: OpenAPI,
        own: list[Type],
        management: Management,
        additions: Additions | None,
    ) -> None:
        self.additions = additions
        self._management = management
        self._cache = live.cache
        self._local = live is management.local
        self._unlisted: dict[str, Type] = {}
        self._openapi = openapi
        self._own = {type.id: type for type in own}
        self._resources: object = None
        self._added: object = None
        self._equipment: dict[str, object] = {}
        self._types: dict[str, Type] = {}
        self._by_any_name: dict[str, Type] = {}

    def all(self) -> Mapping[str, Type]:
        resources, added = self._cache.resources, self.added()
        if self._resources is not resources or self._added is not added:
            self._resources, self._added = resources, added
            kinds = {id: self._current(resource) for id, resource in resources.items()}
            self._types = kinds | {id: type for id, type in added.items() if id not in kinds} | self._own
            types = self._types.values()
            self._by_any_name = {type.plural.lower(): type for type in types} | {
                type.id.lower(): type for type in types
            }
        return self._types

    def added(self) -> Mapping[str, Type]:
        return self.additions.types if self.additions else _NO_TYPES

    def _current(self, resource: Resource) -> Type:
        """The type that there is, unless the kind or what extensions add to it has changed."""
        id, additions = resource.id, self.additions
        kept, equipment = self._types.get(id), additions and additions.equipment(id)
        feed = self._cache.feeds.get(id)
        same = isinstance(kept, KubeType) and kept.resource == resource and kept.feed is feed
        if kept and same and self._equipment.get(id) == equipment:
            return kept
        type, self._equipment[id] = self._kind(resource), equipment
        if additions:
            additions.equip(type)
        return type

    def _kind(self, resource: Resource) -> KubeType:
        parts = resource, self._cache, self._openapi.description
        if self._local and resource.id == SECRETS.id:
            self._unlisted[ProjectSecrets.ID] = ProjectSecrets(*parts, self._management)
            return LocalSecrets(*parts, self._management)
        if self._local and resource.group == GROUP and resource.kind in self._management.state.by_kind:
            return ManagedType(*parts, self._management)
        if resource.id == SECRETS.id:
            return Secrets(*parts, self._management)
        return InProjects(*parts, self._management) if resource.id == NAMESPACES.id else KubeType(*parts)

    def management_rights(self, identity: Identity) -> Rights | None:
        return self._management.rights(identity)

    def named(self, name: str) -> Type | None:
        """By id, else by id or plural in any case."""
        return self.all().get(name) or self._by_any_name.get(name.lower()) or self._unlisted.get(name)

    def find(self, viewer: Viewer, name: str) -> Type | None:
        """None also for a type that is hidden from the caller."""
        type = self.named(name)
        return type if type and type.visible(viewer) else None
