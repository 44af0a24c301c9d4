"""`publicEndpoints`: where a workload or a Service can be reached from outside, as far as the caller may see."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gateway.query.fields import ID, NAMESPACE, Field
from gateway.query.params import Query
from gateway.query.terms import equals
from gateway.shapes import Object, dig, entries
from gateway.v1.types import Viewer
from gateway.v3.context import Context
from gateway.v3.kinds.nodes import address_of
from gateway.v3.mapped import STATE, Mapped, document
from gateway.v3.types import Item

_EXPOSED = equals(Field(("spec", "type")), ["NodePort", "LoadBalancer"])
_ON_HOST = equals(Field(("spec", "containers", "ports", "hostPort")), [""], negated=True)


class Exposure(NamedTuple):
    """The facts of a Service, an ingress or a pod."""

    endpoints: list[Object]
    # A Service's selector, or a pod's labels.
    labels: Mapping[str, str]
    workload: str | None = None


class Pods(NamedTuple):
    """The facts of a workload."""

    labels: Mapping[str, str]
    selector: Mapping[str, str]
    host_ports: bool
    # The workload that owns it.
    workload: str | None


def balancer_addresses(obj: Object) -> list[str]:
    balancers = entries(dig(obj, "status", "loadBalancer", "ingress"))
    return [address for each in balancers if (address := each.get("ip") or each.get("hostname"))]


async def publish(viewer: Viewer, found: Sequence[tuple[Item, list[Object]]]) -> None:
    """Give each item its endpoints. One that every node has gets the address of a node that the caller sees."""
    addresses = await _any_node(viewer) if any(e["allNodes"] for _, each in found for e in each) else []
    for item, endpoints in found:
        if endpoints:
            item.extra["publicEndpoints"] = [
                e | {"addresses": addresses} if e["allNodes"] else e for e in endpoints
            ]


async def _any_node(viewer: Viewer) -> list[str]:
    if (nodes := viewer.types.find(viewer, "node")) is None:
        return []
    schedulable = (equals(Field(("spec", "unschedulable")), ["true"], negated=True),)
    page = (await nodes.list(viewer, Query(size=1), [schedulable, (equals(STATE, ["active"]),)])).page
    for node in map(document, page.rows):
        if address := address_of(node, "ExternalIP") or address_of(node, "InternalIP"):
            return [address]
    return []


async def publish_workloads(context: Context, type: Mapped, items: Sequence[Item]) -> None:
    viewer = await context.enter()
    nearby = (equals(NAMESPACE, {item.entry.namespace for item in items}),)
    routed: defaultdict[str, list[Object]] = defaultdict(list)
    for ingress in await type.peer("ingress").seen(context, viewer, nearby):
        for endpoint in ingress.entry.facts.endpoints:
            routed[endpoint["serviceId"]].append(endpoint)
    reachable = _EXPOSED, equals(ID, [id.replace(":", "/") for id in routed])
    # Each Service under one pair of its selector, which every workload that it selects has among its labels.
    services: defaultdict[tuple[str, tuple[str, str]], list[Item]] = defaultdict(list)
    for service in await type.peer("service").seen(context, viewer, nearby, reachable):
        if selector := service.entry.facts.labels:
            services[service.entry.namespace, next(iter(selector.items()))].append(service)
    on_hosts = {item.entry.namespace for item in items if item.entry.facts.host_ports}
    pods = (
        await type.peer("pod").seen(context, viewer, (equals(NAMESPACE, on_hosts),), (_ON_HOST,))
        if on_hosts
        else []
    )

    def endpoints(namespace: str, facts: Pods) -> Iterator[Object]:
        for pair in facts.labels.items():
            for service in services.get((namespace, pair), ()):
                if service.entry.facts.labels.items() <= facts.labels.items():
                    yield from service.entry.facts.endpoints
                    yield from routed.get(service.id, ())
        for pod in pods if facts.host_ports and facts.selector else ():
            if pod.entry.namespace == namespace and facts.selector.items() <= pod.entry.facts.labels.items():
                yield from pod.entry.facts.endpoints

    if services or pods:
        await publish(
            viewer, [(item, [*endpoints(item.entry.namespace, item.entry.facts)]) for item in items]
        )
