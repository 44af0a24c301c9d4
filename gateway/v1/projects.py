"""Fields of a project that its Namespaces and Secrets can be queried by, though they are never sent.

No row holds them, since they differ between callers and change without the row. A query's field gets a lookup
of the projects that the caller may read. Equal lookups share a column, and a rename simply makes another.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from operator import attrgetter

from msgspec import structs

from gateway.access.scope import NOTHING, Scope
from gateway.cache.cache import Cache
from gateway.cache.readers import reader
from gateway.cache.row import Row
from gateway.cache.store import Store
from gateway.clusters.cluster import LOCAL
from gateway.kube.resources import Resource
from gateway.management.kinds import GROUP, PROJECT_SECRET
from gateway.management.model import Project, backing_namespace
from gateway.management.quotas import PROJECT_ID
from gateway.management.service import Management
from gateway.query.fields import Field
from gateway.query.params import Query
from gateway.query.terms import Clause
from gateway.v1.following import Following
from gateway.v1.kubetype import KubeType
from gateway.v1.types import Interest, Listing, Stream, Viewer

_DISPLAY_NAME, _CLUSTER_NAME = ("spec", "displayName"), ("spec", "clusterName")
_FIELDS: dict[str, dict[tuple[str, ...], Callable[[Project], str]]] = {
    "namespace": {_DISPLAY_NAME: attrgetter("spec.display_name")},
    "secret": {
        _DISPLAY_NAME: attrgetter("spec.display_name"),
        _CLUSTER_NAME: attrgetter("spec.cluster_name"),
    },
}
_annotation = reader(Field(("metadata", "annotations", PROJECT_ID))).read


@dataclass(frozen=True)
class _Lookup:
    type_id: str
    cluster: str
    # Each project's id and its value.
    projects: frozenset[tuple[str, str]]

    @cached_property
    def _by_id(self) -> dict[str, str]:
        return {id: text for id, text in self.projects if id.startswith(f"{self.cluster}:")}

    @cached_property
    def _by_backing_namespace(self) -> dict[str, str]:
        return {backing_namespace(id): text for id, text in self.projects}

    def __call__(self, row: Row) -> str | None:
        if self.type_id == "namespace":
            # The label of the same name only follows the annotation, a moment later.
            return self._by_id.get(_annotation(row))
        if self.cluster == LOCAL and row.namespace in self._by_backing_namespace:
            return self._by_backing_namespace[row.namespace]
        name = row.labels.get(PROJECT_SECRET)
        return self._by_id.get(f"{self.cluster}:{name}") if name else None


class WithManagement(KubeType):
    def __init__(
        self, resource: Resource, cache: Cache, description: Callable[[Resource], str], management: Management
    ) -> None:
        super().__init__(resource, cache, description)
        self._management = management


class InProjects(WithManagement):
    """Namespaces or Secrets."""

    def _readable(self, viewer: Viewer) -> Scope:
        rights = self._management.rights(viewer.identity)
        if rights is None and viewer.live is not self._management.local:
            # What RBAC says of projects counts only in the cluster that stores them.
            return NOTHING
        rights = rights or viewer.rights
        return rights.scope("get", GROUP, "projects", True) | rights.scope("list", GROUP, "projects", True)

    def field(self, viewer: Viewer, asked: Field) -> Field:
        read = _FIELDS[self.id].get(asked.path)
        if read is None:
            return asked
        cluster, readable = viewer.live.cluster.id, self._readable(viewer)
        anywhere = cluster == LOCAL and self.id == "secret"
        projects = frozenset(
            (each.id, read(each))
            for each in self._management.state.projects.by_id.values()
            if (anywhere or each.metadata.namespace == cluster)
            and readable.allows(each.metadata.namespace, each.name)
        )
        return Field(asked.path, asked.elements, _Lookup(self.id, cluster, projects))

    async def query(self, viewer: Viewer, store: Store, query: Query, within: Sequence[Clause]) -> Listing:
        clauses = *within, *query.clauses
        asked = [term.field for clause in clauses for term in clause]
        asked += [*(key.field for key in query.sort), *query.summary]
        if any(field.path in _FIELDS[self.id] for field in asked):
            await self._management.state.projects.feed.freshness.settled()
            field = cache(partial(self.field, viewer))
            query = replace(
                query,
                clauses=tuple(
                    tuple(structs.replace(term, field=field(term.field)) for term in clause)
                    for clause in clauses
                ),
                sort=tuple(structs.replace(key, field=field(key.field)) for key in query.sort),
                summary=tuple(map(field, query.summary)),
            )
            within = ()
        return await super().query(viewer, store, query, within)

    async def follow(self, viewer: Callable[[], Viewer], interest: Interest) -> tuple[Stream, Sequence[Row]]:
        stream, rows = await super().follow(viewer, interest)
        management = self._management

        def projects() -> object:
            return management.state.projects.changed.count, self._readable(viewer())

        if interest.page:
            stream = Following(stream, [management.local.authority.changed], projects)
        return stream, rows
