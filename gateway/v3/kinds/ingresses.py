"""Ingresses, whose backends may name a workload in place of a Service."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

from gateway.errors import ApiError, invalid_body
from gateway.shapes import Object, dig, entries, gather, mapping, text
from gateway.v3.codecs import CODECS as COMMON
from gateway.v3.codecs import dump_json, local_name, parse_json
from gateway.v3.context import Context
from gateway.v3.declarations import FIELD_PREFIX, Codec, Where
from gateway.v3.kinds.derived import derive
from gateway.v3.kinds.endpoints import Exposure, balancer_addresses
from gateway.v3.kinds.targets import selector_of
from gateway.v3.mapped import Mapped
from gateway.v3.mapper import store

# The workloads behind each Service that Drover made for the ingress.
_WORKLOADS = ("metadata", "annotations", FIELD_PREFIX + "backendWorkloadIds")


def _backends(ingress: Object) -> list[Object]:
    return gather(ingress, ("spec", "defaultBackend")) + gather(
        ingress, ("spec", "rules", "http", "paths", "backend")
    )


def _workload_backends(ingress: Object) -> Iterator[tuple[Object, list[str]]]:
    noted = mapping(parse_json(dig(ingress, *_WORKLOADS)))
    for backend in _backends(ingress):
        ids = noted.get(dig(backend, "service", "name"))
        if ids and type(ids) is list and all(map(text, ids)):
            yield backend, ids


def _read(stored: Object, where: Where) -> Object:
    if dig(stored, *_WORKLOADS) is None:
        return stored
    ingress = deepcopy(stored)
    for backend, ids in _workload_backends(ingress):
        backend["workloadIds"] = ids
        del backend["service"]["name"]
    return ingress


def _write(ingress: Object, stored: Object, where: Where) -> Object:
    noted = {}
    for backend in _backends(ingress):
        if ids := backend.pop("workloadIds", None):
            service = backend.setdefault("service", {})
            if service.get("name") or not service.get("port"):
                raise invalid_body(
                    "a backend with workloadIds needs a targetPort and no serviceId", "workloadIds"
                )
            digest = hashlib.md5(ascii((where.name, ids, service["port"])).encode(), usedforsecurity=False)
            service["name"] = f"ingress-{digest.hexdigest()}"
            noted[service["name"]] = ids
    store(ingress, _WORKLOADS, dump_json(noted))
    return ingress


def _targets(ingress: Object | None) -> dict[str, tuple[list[str], Object]]:
    """The workloads and the port for each Service that the ingress needs."""
    return {
        backend["service"]["name"]: (ids, backend["service"]["port"])
        for backend, ids in _workload_backends(ingress or {})
    }


class Ingresses(Mapped):
    recomputed = ("state",)

    def extend(self, obj: Object, fields: Object, where: Where) -> Exposure:
        if fields["state"] == "active" and not balancer_addresses(obj):
            fields["state"] = "initializing"
        endpoints = [each | {"ingressId": self.identify(where)} for each in _endpoints(obj, where)]
        if endpoints:
            fields["publicEndpoints"] = endpoints
        return Exposure(endpoints, {})

    async def complete(self, context: Context, obj: Object, before: Object | None, fields: Object) -> None:
        earlier = _targets(before)
        for name, (ids, _) in _targets(obj).items():
            if name not in earlier:
                await selector_of(context, ids, obj["metadata"]["namespace"], "workloadIds")

    async def written(self, context: Context, obj: Object, before: Object | None) -> None:
        targets, earlier = _targets(obj), _targets(before)
        services: dict[str, Object | None] = dict.fromkeys(targets)
        for name, (ids, port) in targets.items():
            served = {"port": port.get("number", 80), "targetPort": _port(port)}
            served |= {"name": port["name"]} if "name" in port else {}
            metadata = {"annotations": {FIELD_PREFIX + "targetWorkloadIds": dump_json(ids)}}
            # A workload that has gone since it was named must not stand in the way of other edits.
            with suppress(*([ApiError] if name in earlier else [])):
                selector = await selector_of(context, ids, obj["metadata"]["namespace"], "workloadIds")
                services[name] = {"metadata": metadata, "spec": {"selector": selector, "ports": [served]}}
        if targets or earlier:
            essential = targets.keys() != earlier.keys()
            await derive(context, obj, "service", dict.fromkeys(earlier), services, essential)


def _endpoints(ingress: Object, where: Where) -> Iterator[Object]:
    spec, addresses = mapping(ingress.get("spec")), balancer_addresses(ingress)
    secured = {host for each in entries(spec.get("tls")) for host in each.get("hosts", ())}
    routes = [
        (rule.get("host"), path)
        for rule in entries(spec.get("rules"))
        for path in gather(rule, ("http", "paths"))
    ]
    for host, path in [*routes, (None, {"backend": spec.get("defaultBackend")})]:
        if addresses and (service := dig(path, "backend", "service", "name")):
            yield {
                "addresses": addresses,
                **(
                    {"port": 443, "protocol": "HTTPS"}
                    if {host, f"*.{text(host).partition('.')[2]}"} & secured
                    else {"port": 80, "protocol": "HTTP"}
                ),
                "hostname": host,
                "path": path.get("path"),
                "allNodes": False,
                "serviceId": f"{where.namespace}:{service}",
            }


def _port(stored: Object) -> Any:
    return stored.get("number") or stored.get("name")


def _set_port(port: int | str | None, stored: Any, where: Where) -> Object | None:
    return {"number" if type(port) is int else "name": port} if port else None


def _set_certificate(id: str | None, stored: Any, where: Where) -> str | None:
    """A project-wide certificate's id names its backing namespace, and its copy here has the same name."""
    if not id:
        return None
    return id.rpartition(":")[2] if id.startswith(f"{where.cluster}-p-") else local_name(id, where)


CODECS = {
    "certificate": Codec(COMMON["neighbour"].decode, _set_certificate),
    "ingress": Codec(_read, _write),
    "backendPort": Codec(lambda stored, _: _port(stored), _set_port),
}
