"""Services, and DNS records, which are the same objects with fewer fields."""

import ipaddress
from collections.abc import Iterator, Sequence

from gateway.errors import denied
from gateway.shapes import Object, dig, entries, mapping
from gateway.v3.codecs import parse_json
from gateway.v3.context import Context
from gateway.v3.declarations import FIELD_PREFIX, Codec, Where
from gateway.v3.kinds.derived import derive
from gateway.v3.kinds.endpoints import Exposure, balancer_addresses, publish
from gateway.v3.kinds.targets import owning_workload, selector_of
from gateway.v3.mapped import Mapped
from gateway.v3.mapper import store
from gateway.v3.types import Item
from gateway.v3.validation import invalid

# For a Service that exists only for its name.
PLACEHOLDER_PORT = {"name": "default", "protocol": "TCP", "port": 42, "targetPort": 42}

_SLICES = "discovery.k8s.io.endpointslice"


def _listed(service: Object | None, field: str) -> list[str]:
    values = parse_json(dig(service, "metadata", "annotations", FIELD_PREFIX + field))
    return [value for value in values if type(value) is str] if type(values) is list else []


class Services(Mapped):
    def extend(self, obj: Object, fields: Object, where: Where) -> Exposure:
        fields.setdefault("clusterIp", None)
        fields["workloadId"] = owning_workload(obj)
        common = {"serviceId": self.identify(where)}
        return Exposure([each | common for each in _endpoints(obj)], mapping(obj["spec"].get("selector")))

    async def decorate(self, context: Context, items: Sequence[Item]) -> None:
        await publish(await context.enter(), [(item, item.entry.facts.endpoints) for item in items])

    async def complete(self, context: Context, obj: Object, before: Object | None, fields: Object) -> None:
        spec = obj.setdefault("spec", {})
        await _aim(context, obj, before)
        hostname = spec.get("externalName")
        if hostname != dig(before, "spec", "externalName") or "type" not in spec or not before:
            if hostname:
                spec["type"] = "ExternalName"
            elif spec.get("type") == "ExternalName" and before:
                spec["type"] = "ClusterIP"
        kind = spec.get("type", "ClusterIP")
        gaining_address = before is None or before["spec"]["type"] == "ExternalName"
        headless = self.id == "dnsRecord" or fields.get("clusterIp", "") is None
        if kind == "ClusterIP" and gaining_address and headless:
            spec["clusterIP"] = "None"
        portless = gaining_address or dig(before, "spec", "ports") == [PLACEHOLDER_PORT]
        if kind != "ExternalName" and portless and not spec.get("ports"):
            spec["ports"] = [PLACEHOLDER_PORT]

    async def written(self, context: Context, obj: Object, before: Object | None) -> None:
        addresses, earlier = _listed(obj, "ipAddresses"), _listed(before, "ipAddresses")
        if addresses or earlier:
            had = dict(_slices(before, earlier)) if before else {}
            await derive(context, obj, _SLICES, had, dict(_slices(obj, addresses)), addresses != earlier)


async def _aim(context: Context, service: Object, before: Object | None) -> None:
    """Point a Service at the targets that have just been set."""
    spec, namespace = service["spec"], service["metadata"]["namespace"]

    def changed(field: str) -> list[str] | None:
        return values if (values := _listed(service, field)) != _listed(before, field) else None

    if addresses := changed("ipAddresses"):
        await _check_addresses(context, addresses, namespace)
    if workloads := changed("targetWorkloadIds"):
        spec["selector"] = await selector_of(context, workloads, namespace, "targetWorkloadIds")
    elif workloads is not None and spec.get("selector") == dig(before, "spec", "selector"):
        spec.pop("selector", None)
    if records := changed("targetDnsRecordIds"):
        inside, _, name = records[0].partition(":")
        if len(records) > 1 or not name or inside not in context.namespaces:
            raise invalid("InvalidReference", "targetDnsRecordIds", "takes one record of this project")
        spec["externalName"] = f"{name}.{inside}.svc.cluster.local"
    elif records is not None and spec.get("externalName") == dig(before, "spec", "externalName"):
        store(spec, ("externalName",), None)
    # A replacing PUT that names the same targets has cleared what followed from them.
    for field, key in ("targetWorkloadIds", "selector"), ("targetDnsRecordIds", "externalName"):
        if _listed(service, field) and not spec.get(key):
            store(spec, (key,), dig(before, "spec", key))


async def _check_addresses(context: Context, addresses: list[str], namespace: str) -> None:
    for address in addresses:
        if not _family(address):
            raise invalid("InvalidFormat", "ipAddresses", f"holds {address!r}, which is not an IP address")
    viewer = await context.enter()
    if not viewer.types.all()[_SLICES].allows(viewer, "create", namespace):
        raise denied(f"ipAddresses needs the right to create endpointslices in {namespace}")


def _family(address: str) -> str:
    try:
        return f"IPv{ipaddress.ip_address(address).version}"
    except ValueError:
        return ""


def _slices(service: Object, addresses: list[str]) -> Iterator[tuple[str, Object]]:
    name = service["metadata"]["name"]
    labels = {"kubernetes.io/service-name": name, "endpointslice.kubernetes.io/managed-by": "drover"}
    ports = [
        {
            "name": port.get("name", ""),
            "protocol": port["protocol"],
            "port": port["targetPort"] if type(port["targetPort"]) is int else port["port"],
        }
        for port in entries(service["spec"].get("ports"))
    ]
    for family in "IPv4", "IPv6":
        if endpoints := [{"addresses": [each]} for each in addresses if _family(each) == family]:
            body = {
                "metadata": {"labels": labels},
                "addressType": family,
                "endpoints": endpoints,
                "ports": ports,
            }
            yield f"{name}-{family.lower()}", body


def _endpoints(service: Object) -> Iterator[Object]:
    kind, addresses = service["spec"].get("type"), balancer_addresses(service)
    for port in entries(service["spec"].get("ports")):
        protocol = port.get("protocol")
        if kind == "NodePort":
            yield {"port": port.get("nodePort"), "protocol": protocol, "allNodes": True}
        elif kind == "LoadBalancer" and addresses:
            yield {"addresses": addresses, "port": port["port"], "protocol": protocol, "allNodes": False}


CODECS = {
    "clusterIp": Codec(lambda address, _: None if address == "None" else address, lambda address, *_: address)
}
