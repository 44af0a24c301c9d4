"""Workloads: one type over the seven kinds that run pods."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from gateway.errors import ApiError
from gateway.query.fields import Field
from gateway.query.terms import Clause, equals
from gateway.shapes import Object, dig, entries, gather, mapping, text
from gateway.v1.types import Methods, Viewer
from gateway.v3.codecs import CREATOR, REDEPLOYED, dump_json
from gateway.v3.context import Context
from gateway.v3.declarations import FIELD_PREFIX, Codec, Shape, Where
from gateway.v3.kinds.containers import PORT_KINDS, containers
from gateway.v3.kinds.derived import derive, owned_by
from gateway.v3.kinds.endpoints import Pods, publish_workloads
from gateway.v3.kinds.nodes import resolve_node
from gateway.v3.kinds.pulling import add_pull_secrets
from gateway.v3.kinds.services import PLACEHOLDER_PORT
from gateway.v3.kinds.targets import KINDS, owning_workload, pod_labels, pod_selector, template_path
from gateway.v3.mapped import Mapped, Source, Stored
from gateway.v3.mapper import store
from gateway.v3.types import Action, ApiType, Item
from gateway.v3.validation import invalid

SELECTOR_LABEL = "workload.user.cattle.io/workloadselector"
OWNER_KIND = Field(("metadata", "ownerReferences", "kind"))

_JOBS = ("job", "cronJob")
_LONGEST_LABEL = 63


class Workload(Mapped):
    """One of the seven kinds."""

    recomputed = ("state",)

    def __init__(self, shape: Shape, peers: Mapping[str, ApiType]) -> None:
        super().__init__(shape, peers)
        if self.id not in _JOBS:
            self.actions["redeploy"] = Action(self._redeploy, available=self.may_update)

    def home(self, context: Context) -> str:
        return self.peers["workload"].url(context)

    def identify(self, where: Where) -> str:
        return f"{self.id.lower()}:{where.namespace}:{where.name}"

    async def locate(self, context: Context, id: str) -> tuple[Viewer, str, str]:
        prefix, _, rest = id.partition(":")
        if prefix != self.id.lower():
            raise self.missing(id)
        return await super().locate(context, rest)

    def within(self, context: Context) -> list[Clause]:
        return [*super().within(context), (equals(OWNER_KIND, ["Deployment", "CronJob"], negated=True),)]

    def extend(self, obj: Object, fields: Object, where: Where) -> Pods:
        paused = bool(fields.get("paused"))
        if self.id not in _JOBS and fields["transitioning"] != "error" and "removed" not in fields:
            fields |= _progress(obj, fields, paused)
        ports = gather(obj, (*template_path(obj), "spec", "containers", "ports"))
        on_host = any(port.get("hostPort") for port in ports)
        return Pods(pod_labels(obj), pod_selector(obj), on_host, owning_workload(obj))

    async def decorate(self, context: Context, items: Sequence[Item]) -> None:
        await publish_workloads(context, self, items)

    async def complete(self, context: Context, obj: Object, before: Object | None, fields: Object) -> None:
        viewer, path, metadata = await self.viewer(context), template_path(obj), obj["metadata"]
        spec = mapping(dig(obj, *path, "spec"))
        await resolve_node(viewer, spec)
        if before is None or (not fields.get("imagePullSecrets") and self.id != "job"):
            await add_pull_secrets(context, metadata["namespace"], spec, mapping(dig(before, *path, "spec")))
        if before is None and self.id not in _JOBS and not _has_selector(obj):
            self._select(obj)
        if before is None and self.id == "statefulSet":
            obj["spec"].setdefault("serviceName", metadata["name"])
        kinds: dict[str, str] = {}
        for port in _served_ports(obj):
            if kinds.setdefault(port["dnsName"], port["kind"]) != port["kind"]:
                raise invalid(
                    "NotUnique", "ports.dnsName", f"{port['dnsName']} is used for two kinds of port"
                )

    def _select(self, obj: Object) -> None:
        value = f"{self.id.lower()}-{obj['metadata']['namespace']}-{obj['metadata']['name']}"
        if len(value) > _LONGEST_LABEL:
            value = f"{value[:50]}-{hashlib.sha256(value.encode()).hexdigest()[:12]}"
        labels = {SELECTOR_LABEL: value}
        obj["spec"]["selector"] = labels if self.id == "replicationController" else {"matchLabels": labels}
        for place in (), template_path(obj):
            store(obj, (*place, "metadata", "labels", SELECTOR_LABEL), value)

    async def written(self, context: Context, obj: Object, before: Object | None) -> None:
        ports = _served_ports(obj)
        essential = ports != (_served_ports(before) if before else [])
        # Only workloads that were made here, and not the ReplicaSets that inherit their annotations.
        if self.id in _JOBS or not dig(obj, "metadata", "annotations", CREATOR) or owning_workload(obj):
            if essential and ports:
                context.call.warn(
                    "ports make Services only for a workload that was made through /v3 and is no job"
                )
            return
        earlier = self._services(before) if before else {}
        await derive(context, obj, "service", earlier, self._services(obj), essential)

    def _services(self, obj: Object) -> dict[str, Object]:
        name, specs = obj["metadata"]["name"], dict[str, Object]()
        for port in _served_ports(obj):
            kind, source, target = port["kind"], port.get("sourcePort"), port["containerPort"]
            served = {"name": port["name"], "protocol": port.get("protocol", "TCP"), "targetPort": target}
            served["port"] = target if kind == "NodePort" else source or target
            if kind == "NodePort" and source:
                served["nodePort"] = source
            specs.setdefault(port["dnsName"], {"type": kind, "ports": []})["ports"].append(served)
        # A name that is not a DNS label cannot be a Service's.
        if (
            all(spec["type"] != "ClusterIP" for spec in specs.values())
            and name[0].isalpha()
            and "." not in name
        ):
            specs.setdefault(name, {"type": "ClusterIP", "clusterIP": "None", "ports": [PLACEHOLDER_PORT]})
        id = self.identify(Where("", obj["metadata"]["namespace"], name))
        metadata = {"annotations": {FIELD_PREFIX + "targetWorkloadIds": dump_json([id])}}
        selector = {"selector": pod_selector(obj)}
        return {dns_name: {"metadata": metadata, "spec": spec | selector} for dns_name, spec in specs.items()}

    async def _redeploy(self, context: Context, item: Item, input: Object) -> Item:
        async def change(obj: Object, where: Where) -> Object:
            path = (*template_path(obj), "metadata", "annotations", REDEPLOYED)
            # Finer than seconds, so that each call is a change.
            store(obj, path, datetime.now(UTC).isoformat().replace("+00:00", "Z"))
            return obj

        return await self.edit(context, item.id, change)


def _has_selector(obj: Object) -> bool:
    return any(mapping(dig(obj, "spec", "selector")).values())


def _served_ports(obj: Object) -> list[Object]:
    """The ports that need a Service."""
    return [
        port
        for container in containers(mapping(dig(obj, *template_path(obj))), Where("", ""))
        for port in entries(container.get("ports"))
        if port.get("kind") in PORT_KINDS[1:] and text(port.get("dnsName")) and port.get("name")
    ]


def _progress(obj: Object, fields: Object, paused: bool) -> Object:
    status = mapping(obj.get("status"))
    if obj["kind"] == "DaemonSet":
        ready, wanted = status.get("numberReady", 0), status.get("desiredNumberScheduled", 0)
    else:
        ready, wanted = status.get("readyReplicas", 0), obj["spec"].get("replicas", 1)
    unseen = status.get("observedGeneration", 0) < obj["metadata"].get("generation", 0)
    if paused or not (unseen or ready != wanted or fields["transitioning"] == "yes"):
        return {"state": "paused" if paused else "active", "transitioning": "no", "transitioningMessage": ""}
    message = fields["transitioningMessage"] or f"{ready} of {wanted} pods are ready"
    return {"state": "updating", "transitioning": "yes", "transitioningMessage": message}


class Deployment(Workload):
    def __init__(self, shape: Shape, peers: Mapping[str, ApiType]) -> None:
        super().__init__(shape, peers)
        self.actions |= {
            "pause": self._pausing(True),
            "resume": self._pausing(False),
            "rollback": Action(self._rollback, "deploymentRollbackInput", available=self.may_update),
        }
        self.related["revisions"] = self._revisions

    def _pausing(self, paused: bool) -> Action:
        async def run(context: Context, item: Item, input: Object) -> Item:
            if item.fields["paused"] == paused:
                raise ApiError(
                    422, "InvalidAction", f"the deployment is {'already' if paused else 'not'} paused"
                )
            return await self.update(context, item.id, {"paused": paused})

        return Action(run, available=self.may_update)

    async def _revisions(self, context: Context, item: Item) -> list[Item]:
        owned = owned_by(item.entry.namespace, item.fields["uuid"])
        return await self.peer("replicaSet").seen(context, await self.viewer(context), *owned)

    async def _rollback(self, context: Context, item: Item, input: Object) -> Item:
        id = input["replicaSetId"]
        if id not in (revision.id for revision in await self._revisions(context, item)):
            raise invalid("InvalidReference", "replicaSetId", "must be one of this deployment's revisions")
        template = (await self.peer("replicaSet").stored(context, id))["spec"]["template"]
        store(template, ("metadata", "labels", "pod-template-hash"), None)

        async def change(obj: Object, where: Where) -> Object:
            obj["spec"]["template"] = template
            return obj

        return await self.edit(context, item.id, change)


class Workloads(Stored):
    """Hands each request to the kind that it is for."""

    def __init__(self, shape: Shape, peers: Mapping[str, ApiType]) -> None:
        super().__init__(shape, peers)
        self._members = {prefix: self.peer(kind.id) for prefix, kind in KINDS.items()}
        self.actions = self._members["deployment"].actions

    def _member(self, id: str) -> Mapped:
        if (member := self._members.get(id.partition(":")[0])) is None:
            raise self.missing(id)
        return member

    async def concrete(self, context: Context, id: str, body: Object) -> ApiType:
        if id:
            return self._member(id)
        configured = (each for each in self._members.values() if body.get(f"{each.id}Config") is not None)
        return next(configured, self._members["deployment"])

    async def sources(self, context: Context) -> list[Source]:
        return [source for member in self._members.values() for source in await member.sources(context)]

    async def methods(self, context: Context) -> Methods:
        held = [await member.methods(context) for member in self._members.values()]
        return self.offering({method for each in held for method in (*each.collection, *each.resource)})

    async def decorate(self, context: Context, items: Sequence[Item]) -> None:
        await publish_workloads(context, self._members["deployment"], items)

    async def get(self, context: Context, id: str) -> Item:
        return await self._member(id).get(context, id)

    async def delete(self, context: Context, id: str) -> Item | None:
        return await self._member(id).delete(context, id)


def _set_strategy(name: str | None, stored: Object | None, where: Where) -> Object | None:
    """Only a rolling update may have parameters."""
    return (stored or {}) | {"type": name} if name == "RollingUpdate" else {"type": name} if name else None


CODECS = {
    "strategy": Codec(lambda stored, _: stored.get("type"), _set_strategy),
    "plainSelector": Codec(
        lambda labels, _: {"matchLabels": labels}, lambda given, *_: dig(given, "matchLabels")
    ),
}
