"""Nodes, read straight from each cluster, under ids that follow from their names."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from gateway.errors import ApiError
from gateway.quantities import parse_quantity
from gateway.shapes import Object, dig, entries, mapping, text
from gateway.v1.types import Methods, Viewer
from gateway.v3.context import CLUSTER, Context, visible_rows
from gateway.v3.declarations import Codec, Shape, Where
from gateway.v3.kinds import drain
from gateway.v3.mapped import Mapped, Source
from gateway.v3.mapper import store
from gateway.v3.types import Action, ApiType, Item
from gateway.v3.validation import invalid

_ROLE = "node-role.kubernetes.io/"
_CONTROL_ROLES = (_ROLE + "control-plane", _ROLE + "controlplane", _ROLE + "master")
_STATE = ("state", "transitioning", "transitioningMessage")


@lru_cache(maxsize=16384)
def node_id(cluster: str, name: str) -> str:
    """Long enough that two nodes of one cluster never share one."""
    return f"{cluster}:machine-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


async def _name_of(viewer: Viewer, id: str) -> str | None:
    cluster = viewer.live.cluster.id
    return next(
        (row.name for row in await visible_rows(viewer, "node") if node_id(cluster, row.name) == id), None
    )


async def resolve_node(viewer: Viewer, pod_spec: Object) -> None:
    """The mapper leaves a new node id where the node's name belongs. A name holds no colon."""
    if ":" in (id := text(pod_spec.get("nodeName"))):
        pod_spec["nodeName"] = await _name_of(viewer, id)
        if pod_spec["nodeName"] is None:
            raise invalid("InvalidReference", "nodeId", "must be a node of this cluster that you may see")


def address_of(node: Object, kind: str) -> str:
    addresses = entries(dig(node, "status", "addresses"))
    return next((text(each.get("address")) for each in addresses if each.get("type") == kind), "")


class _Facts(NamedTuple):
    worker: bool
    cordoned: bool
    drain: drain.Progress | None
    state: Object


class Nodes(Mapped):
    recomputed = ("id", "state")

    def __init__(self, shape: Shape, peers: Mapping[str, ApiType]) -> None:
        super().__init__(shape, peers)
        self.actions = {
            "cordon": Action(self._cordon, available=self._offered_when("open")),
            "uncordon": Action(self._uncordon, available=self._offered_when("cordoned", "drained")),
            "drain": Action(
                self._drain, "nodeDrainInput", available=self._offered_when("open", "cordoned", "drained")
            ),
            "stopDrain": Action(self._cordon, available=self._offered_when("draining")),
        }

    def identify(self, where: Where) -> str:
        return node_id(where.cluster, where.name)

    async def locate(self, context: Context, id: str) -> tuple[Viewer, str, str]:
        cluster = id.partition(":")[0]
        if not cluster or (context.root == CLUSTER and cluster != context.cluster_id):
            raise self.missing(id)
        viewer = await context.enter(cluster)
        if (name := await _name_of(viewer, id)) is None:
            raise self.missing(id)
        return viewer, "", name

    def watched_unasked(self, context: Context) -> bool:
        """At /v3 that would keep every cluster's cache running for as long as a Dashboard is open."""
        return context.root == CLUSTER

    async def sources(self, context: Context) -> list[Source]:
        if context.root == CLUSTER:
            return await super().sources(context)
        asked = context.call.param("clusterId")

        async def of(cluster: str) -> list[Source]:
            try:
                sources = self.source_in(context, await context.enter(cluster))
                for source in sources:
                    await source.rows()
            except ApiError as error:
                if error.status >= 500 and asked:
                    raise
                if error.status >= 500:
                    context.left_out[cluster] = (
                        f"the nodes of cluster {cluster} are left out: {error.message}"
                    )
                return []
            return sources

        found = await asyncio.gather(
            *map(of, [asked] if asked else list(context.management.registry.clusters))
        )
        return [source for sources in found for source in sources]

    async def methods(self, context: Context) -> Methods:
        return await super().methods(context) if context.root == CLUSTER else self.offered

    def extend(self, obj: Object, fields: Object, where: Where) -> _Facts:
        labels, info = fields.get("labels", {}), mapping(dig(obj, "status", "nodeInfo"))
        reserved = any(
            taint.get("key") in (*_CONTROL_ROLES, _ROLE + "etcd") for taint in fields.get("taints", ())
        )
        cpus, memory = (
            parse_quantity(fields.get("capacity", {}).get(key, "")) or 0 for key in ("cpu", "memory")
        )
        fields |= {
            "clusterId": where.cluster,
            "hostname": address_of(obj, "Hostname") or where.name,
            "ipAddress": address_of(obj, "InternalIP"),
            "externalIpAddress": address_of(obj, "ExternalIP"),
            "controlPlane": any(role in labels for role in _CONTROL_ROLES),
            "etcd": _ROLE + "etcd" in labels,
            "worker": _ROLE + "worker" in labels or not reserved,
            "info": {
                "cpu": {"count": int(cpus)},
                "memory": {"memTotalKiB": int(memory) // 1024},
                "os": {
                    "operatingSystem": info.get("osImage"),
                    "kernelVersion": info.get("kernelVersion"),
                    "dockerVersion": info.get("containerRuntimeVersion"),
                },
                "kubernetes": {key: info.get(key) for key in ("kubeletVersion", "kubeProxyVersion")},
            },
        }
        state = {key: fields.pop(key) for key in _STATE}
        return _Facts(fields["worker"], fields["unschedulable"], drain.progress(obj), state)

    async def decorate(self, context: Context, items: Sequence[Item]) -> None:
        """The state of a drain depends on the time, since the process that ran it may be gone."""
        for item in items:
            facts: _Facts = item.entry.facts
            if (
                facts.cordoned
                and facts.drain
                and item.viewer
                and await drain.undone(item.viewer, item.entry.name, facts.drain)
            ):
                facts = facts._replace(drain=None)
            item.extra |= dict(zip(_STATE, _standing(facts), strict=True)) if facts.cordoned else facts.state

    def _offered_when(self, *states: str) -> Callable[[Context, Item], bool]:
        def available(context: Context, item: Item) -> bool:
            facts: _Facts = item.entry.facts
            state = _standing(facts)[0] if facts.cordoned else "open"
            return (facts.worker or facts.cordoned) and state in states and self.may_update(context, item)

        return available

    async def _reset(self, context: Context, item: Item, cordoned: bool) -> Item:
        async def change(obj: Object, where: Where) -> Object:
            store(obj, ("spec", "unschedulable"), cordoned or None)
            store(obj, drain.PROGRESS, None)
            return obj

        return await self.edit(context, item.id, change)

    async def _cordon(self, context: Context, item: Item, input: Object) -> Item:
        return await self._reset(context, item, True)

    async def _uncordon(self, context: Context, item: Item, input: Object) -> Item:
        return await self._reset(context, item, False)

    async def _drain(self, context: Context, item: Item, input: Object) -> Item:
        assert item.viewer
        await drain.Drain(item.viewer, item.entry.name, input).start(context)
        return await self.get(context, item.id)


def _standing(facts: _Facts) -> tuple[str, str, str]:
    """Of a cordoned node."""
    match facts.drain:
        case drain.Progress(state="draining", until=until, message=message) if until > time.time():
            return "draining", "yes", message
        case drain.Progress(state="draining", message=message):
            return "cordoned", "error", f"The drain was interrupted. {message}"
        case drain.Progress(state="failed", message=message):
            return "cordoned", "error", message
        case drain.Progress(state="drained"):
            return "drained", "no", ""
    return "cordoned", facts.state["transitioning"], facts.state["transitioningMessage"]


CODECS = {"node": Codec(lambda name, where: name and node_id(where.cluster, name), lambda id, *_: id or None)}


class NodePools(ApiType):
    async def items(self, context: Context) -> Sequence[Item]:
        return []
