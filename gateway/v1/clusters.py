"""management.cattle.io.cluster in /v1, and its `apply` action."""

from collections.abc import Sequence

import msgspec
from starlette.responses import Response

from gateway.apispec.call import Call
from gateway.apispec.replies import Collection, batch_of, reply
from gateway.cache.cursor import Event
from gateway.cache.row import Row, plain_row
from gateway.cache.tally import describe
from gateway.clusters.cluster import LOCAL, Cluster
from gateway.clusters.importer import import_yaml
from gateway.errors import invalid_body, not_found
from gateway.management.service import Management
from gateway.query.table import Table
from gateway.signals import Signal
from gateway.v1.computed import Computed, table_of
from gateway.v1.kubetype import KubeType
from gateway.v1.render import Renderer
from gateway.v1.types import Action, Enter, Viewer


class _Import(msgspec.Struct, rename="camel"):
    yaml: str
    default_namespace: str | None = None


class Clusters(Computed):
    """In the local cluster, every cluster that the caller may enter. In any other, that one, as `local`."""

    queryable = True

    def __init__(self, management: Management, enter: Enter) -> None:
        super().__init__("management.cattle.io.cluster")
        self.resource_actions["apply"] = Action(self._apply, "applyInput", "applyOutput")
        self._management = management
        self._enter = enter

    def signals(self, viewer: Viewer) -> Sequence[Signal]:
        return (self._management.registry.changed,)

    def _shown(self, viewer: Viewer) -> dict[str, Cluster]:
        here, management = viewer.live.cluster, self._management
        if here.id != LOCAL or not viewer.identity.local:
            return {LOCAL: here}
        clusters = management.registry.clusters
        return {
            id: cluster for id, cluster in clusters.items() if management.may_enter(viewer.identity, cluster)
        }

    def compute(self, viewer: Viewer) -> Table[Row]:
        describe_cluster = self._management.fleet.describe
        return table_of(
            plain_row(self.id, id, describe_cluster(each, id)) for id, each in self._shown(viewer).items()
        )

    def greeting(self, rows: Sequence[Row]) -> list[Event]:
        return [Event("change", row, None) for row in rows]

    def counts(self, viewer: Viewer) -> bytes | None:
        return describe({})

    async def _apply(self, call: Call, viewer: Viewer, id: str) -> Response:
        cluster = self._shown(viewer).get(id)
        if cluster is None:
            raise not_found(f"there is no cluster {id!r}")
        try:
            given = msgspec.convert(await call.document(), _Import)
        except msgspec.ValidationError as error:
            raise invalid_body(str(error), "yaml") from error
        if cluster is not viewer.live.cluster:
            viewer = await self._enter(viewer.identity, cluster, f"{call.base}/k8s/clusters/{id}")
        resources = []
        for resource, result in await import_yaml(
            viewer.live, viewer.identity, given.yaml, given.default_namespace or ""
        ):
            type = KubeType(resource, viewer.live.cache, lambda resource: "")
            call.warn(*result.warnings)
            resources += Renderer(viewer, type).rows(filter(None, [type.outcome(result).row]))
        envelope = {
            "type": "collection",
            "resourceType": self.id,
            "links": {"self": call.base + call.path},
            "actions": {},
        }
        return await reply(call, Collection(envelope, batch_of(resources)))
