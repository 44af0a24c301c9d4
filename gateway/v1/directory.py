"""The /v1 types of each cluster, following its discovery."""

from collections.abc import Mapping

from gateway.access.identity import Identity
from gateway.access.rights import Rights
from gateway.clusters.cluster import Cluster, Live
from gateway.kube.resources import Resource
from gateway.management.kinds import GROUP, SECRETS
from gateway.management.service import Management
from gateway.v1.accounts import Kubeconfigs, PasswordChanges, SelfUsers
from gateway.v1.builtins import ApiGroups, ApiRoots, Subscribe, SyncStatuses, UserPreferences
from gateway.v1.clusters import Clusters
from gateway.v1.computed import Declared
from gateway.v1.counts import Counts
from gateway.v1.kubetype import KubeType
from gateway.v1.managed import LocalSecrets, ManagedType, NoProvisioning, ProjectSecrets
from gateway.v1.schemas import OpenAPI, SchemaDefinitions, Schemas
from gateway.v1.secrets import Secrets
from gateway.v1.types import Type, Viewer


class Directories:
    def __init__(self, management: Management) -> None:
        self._management = management

    async def enter(self, identity: Identity, cluster: Cluster, root: str, namespace: str = "") -> Viewer:
        """Wakes the cluster's cache if need be. `namespace` is the one that the request names, if any."""
        live = await cluster.wake()
        await live.authority.prepare(identity, namespace)
        types = live.derived.get(self)
        if types is None:
            types = live.derived[self] = self._directory(live)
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
        return _Directory(live, openapi, own, self._management)


class _Directory:
    def __init__(self, live: Live, openapi: OpenAPI, own: list[Type], management: Management) -> None:
        self._management = management
        self._cache = live.cache
        self._local = live is management.local
        self._unlisted: dict[str, Type] = {}
        self._openapi = openapi
        self._own = {type.id: type for type in own}
        self._resources: object = None
        self._types: dict[str, Type] = {}
        self._by_any_name: dict[str, Type] = {}

    def all(self) -> Mapping[str, Type]:
        cache = self._cache
        if self._resources is not cache.resources:
            self._resources, before, self._types = cache.resources, self._types, {}
            for id, resource in cache.resources.items():
                kept = before.get(id)
                unchanged = (
                    isinstance(kept, KubeType)
                    and kept.resource == resource
                    and kept.feed is cache.feeds.get(id)
                )
                self._types[id] = kept if kept and unchanged else self._kind(resource)
            self._types |= self._own
            types = self._types.values()
            self._by_any_name = {type.plural.lower(): type for type in types} | {
                type.id.lower(): type for type in types
            }
        return self._types

    def _kind(self, resource: Resource) -> KubeType:
        parts = resource, self._cache, self._openapi.description
        if self._local and resource.id == SECRETS.id:
            self._unlisted[ProjectSecrets.ID] = ProjectSecrets(*parts, self._management)
            return LocalSecrets(*parts, self._management)
        if self._local and resource.group == GROUP and resource.kind in self._management.state.by_kind:
            return ManagedType(*parts, self._management)
        return Secrets(*parts) if resource.id == SECRETS.id else KubeType(*parts)

    def management_rights(self, identity: Identity) -> Rights | None:
        return self._management.rights(identity)

    def find(self, viewer: Viewer, name: str) -> Type | None:
        """By id, else by id or plural in any case. None also for a type that is hidden from the caller."""
        type = self.all().get(name) or self._by_any_name.get(name.lower()) or self._unlisted.get(name)
        return type if type and type.visible(viewer) else None
