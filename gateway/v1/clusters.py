"""management.cattle.io.cluster in /v1, and its `apply` action."""

from collections.abc import Callable, Sequence

import msgspec
from starlette.responses import Response

from gateway.access.rights import Rights
from gateway.access.scope import NOTHING, Scope
from gateway.apispec.call import Call
from gateway.apispec.replies import Collection, batch_of, reply
from gateway.cache.cursor import Event
from gateway.cache.row import Row, plain_row
from gateway.cache.tally import describe
from gateway.clusters.cluster import LOCAL
from gateway.clusters.importer import import_yaml
from gateway.clusters.writer import Objects
from gateway.errors import invalid_body, not_allowed, not_found
from gateway.kube.client import MERGE_PATCH
from gateway.management.access import READ
from gateway.management.admission.writer import ManagedWriter
from gateway.management.kinds import GROUP
from gateway.management.service import Management
from gateway.query.table import Table
from gateway.signals import Signal
from gateway.v1.bodies import write_options
from gateway.v1.computed import Computed, table_of
from gateway.v1.kubetype import KubeType
from gateway.v1.links import VERB_OF_LINK, template
from gateway.v1.render import Renderer
from gateway.v1.types import Action, Enter, Methods, Outcome, Viewer, methods_for
from gateway.v1.writes import send_delete


class _Import(msgspec.Struct, rename="camel"):
    yaml: str
    default_namespace: str | None = None


class Clusters(Computed):
    """For Drover's users in the local cluster, every cluster that they may see. Otherwise this one, as `local`."""

    queryable = True
    honours_dry_run = True

    def __init__(self, management: Management, enter: Enter) -> None:
        super().__init__("management.cattle.io.cluster")
        self.resource_actions["apply"] = Action(self._apply, "applyInput", "applyOutput")
        self._management = management
        self._enter = enter

    def _rights(self, viewer: Viewer) -> Rights | None:
        return self._management.rights(viewer.identity) if viewer.live is self._management.local else None

    def _scope(self, viewer: Viewer, verb: str) -> Scope:
        rights = self._rights(viewer)
        if rights is None:
            return Scope(names=frozenset([LOCAL])) if verb in READ else NOTHING
        return rights.scope(verb, GROUP, "clusters", False)

    def allows(self, viewer: Viewer, verb: str, namespace: str = "", name: str = "") -> bool:
        cluster = self._management.registry.clusters.get(name)
        if cluster and cluster.connection.attached:
            return (
                verb in READ
                and bool(self._rights(viewer))
                and self._management.may_enter(viewer.identity, cluster)
            )
        return self._scope(viewer, verb).allows("", name) and (verb, name) != ("delete", LOCAL)

    def methods(self, viewer: Viewer) -> Methods:
        return methods_for(
            {"list", *(verb for verb in ("create", "update", "delete") if self._scope(viewer, verb))}
        )

    def linker(self, viewer: Viewer) -> Callable[[Row], bytes]:
        def end(row: Row) -> bytes:
            links = [link for link, verb in VERB_OF_LINK.items() if self.allows(viewer, verb, "", row.name)]
            return row.path.join(
                template(f"{viewer.root}/v1/{self.plural}", ["view", *links], self.resource_actions)
            )

        return end

    def signals(self, viewer: Viewer) -> Sequence[Signal]:
        return (self._management.fleet.changed,)

    def _shown(self, viewer: Viewer) -> dict[str, str]:
        """The id under which each is shown, and its real one."""
        if self._rights(viewer) is None:
            return {LOCAL: viewer.live.cluster.id}
        return {id: id for id in self._management.fleet.ids() if self.allows(viewer, "get", "", id)}

    async def prepare(self, viewer: Viewer) -> str:
        await self._management.fleet.refresh(self._shown(viewer).values() if self._rights(viewer) else ())
        return ""

    def compute(self, viewer: Viewer) -> Table[Row]:
        rows = []
        for shown, id in self._shown(viewer).items():
            obj = self._management.fleet.describe(id, detailed=self._rights(viewer) is not None)
            obj["metadata"]["name"] = shown
            rows.append(plain_row(self.id, shown, obj))
        return table_of(rows)

    def greeting(self, rows: Sequence[Row]) -> list[Event]:
        return [Event("change", row, None) for row in rows]

    def counts(self, viewer: Viewer) -> bytes | None:
        """The Dashboard offers its cluster search only if this exceeds what its side bar holds."""
        return describe({"": (len(self._shown(viewer)), 0, 0, 0)} if self._rights(viewer) else {})

    def objects(self, viewer: Viewer) -> Objects:
        rights = self._rights(viewer)
        if rights is None:
            return super().objects(viewer)
        return ManagedWriter(self._management, viewer.identity, self._management.state.clusters, rights)

    async def write(self, call: Call, viewer: Viewer, namespace: str, name: str) -> Outcome:
        cluster = self._management.registry.clusters.get(name)
        if cluster and cluster.connection.attached and viewer.identity.admin:
            raise not_allowed("an attached cluster comes from --attach, and changes only with that file")
        objects, options = self.objects(viewer), write_options(call)
        if call.method == "DELETE":
            await send_delete(call, objects, "", name)
            return Outcome(None, 204)
        if call.method == "PATCH":
            written = await objects.write(
                "PATCH", "", name, await call.body(), options, call.content_type or MERGE_PATCH
            )
        else:
            written = await objects.write(
                call.method, "", name, msgspec.json.encode(await call.document()), options
            )
        stored = written.json()
        id = stored["metadata"]["name"]
        return Outcome(
            plain_row(self.id, id, stored if options.get("dryRun") else self._management.fleet.describe(id)),
            written.status,
        )

    async def _apply(self, call: Call, viewer: Viewer, id: str) -> Response:
        cluster = self._management.registry.clusters.get(self._shown(viewer).get(id, ""))
        if cluster is None or (
            cluster is not viewer.live.cluster and not self._management.may_enter(viewer.identity, cluster)
        ):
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
