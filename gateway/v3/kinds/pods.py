"""Pods, and the workload that each belongs to."""

from collections.abc import Sequence

from gateway.query.fields import ID, NAMESPACE
from gateway.query.terms import Clause, equals
from gateway.shapes import Object, dig, gather, mapping
from gateway.v3.context import Context
from gateway.v3.declarations import Where
from gateway.v3.kinds.endpoints import Exposure
from gateway.v3.kinds.nodes import resolve_node
from gateway.v3.kinds.targets import KINDS, owning_workload
from gateway.v3.kinds.workloads import OWNER_KIND
from gateway.v3.mapped import Mapped
from gateway.v3.types import Item


class Pods(Mapped):
    def extend(self, obj: Object, fields: Object, where: Where) -> Exposure:
        address = dig(obj, "status", "hostIP")
        endpoints = [
            {
                "addresses": [address],
                "port": port["hostPort"],
                "protocol": port.get("protocol"),
                "allNodes": False,
                "nodeId": fields["nodeId"],
                "podId": self.identify(where),
            }
            for port in gather(obj, ("spec", "containers", "ports"))
            if address and port.get("hostPort")
        ]
        if endpoints:
            fields["publicEndpoints"] = endpoints
        return Exposure(endpoints, fields.get("labels", {}) if endpoints else {}, owning_workload(obj))

    async def decorate(self, context: Context, items: Sequence[Item]) -> None:
        """A ReplicaSet or a Job may itself belong to a workload, if the caller can see that."""
        owners = {item.entry.facts.workload for item in items} - {None}
        top: dict[str, str] = {}
        for prefix in "replicaset", "job":
            if ids := ["/".join(id.split(":", 2)[1:]) for id in owners if id.startswith(prefix + ":")]:
                found = await self.peer(KINDS[prefix].id).seen(
                    context, await context.enter(), (equals(ID, ids),)
                )
                top |= {each.id: each.entry.facts.workload or each.id for each in found}
        for item in items:
            owner = item.entry.facts.workload
            item.extra["workloadId"] = top.get(owner, owner)

    def narrowing(self, name: str, values: Sequence[str]) -> list[Clause]:
        if name != "workloadId":
            return []
        terms = [equals(NAMESPACE, [id.partition(":")[2].partition(":")[0] for id in values])]
        if "" in values:
            terms.append(equals(OWNER_KIND, [kind.kind for kind in KINDS.values()], negated=True))
        return [tuple(terms)]

    async def complete(self, context: Context, obj: Object, before: Object | None, fields: Object) -> None:
        await resolve_node(await self.viewer(context), mapping(obj.get("spec")))
