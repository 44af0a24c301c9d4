"""APISIX: one upstream for each Service port that a route names, with its nodes and inherited settings.

Everything that bears on a Service is read under the Service's name.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from gateway import data
from gateway.extensions.interface import (
    ComputedType,
    Extension,
    Group,
    Input,
    Object,
    dig,
    entries,
    gather,
    mapping,
    text,
)

_ROUTE = "apisix.apache.org.apisixroute"
_UPSTREAM = "apisix.apache.org.apisixupstream"
_INGRESS = "networking.k8s.io.ingress"
_INGRESS_CLASS = "networking.k8s.io.ingressclass"
_SERVICE = "service"
_SLICE = "discovery.k8s.io.endpointslice"

_ROUTE_BACKENDS = ("http.backends", "stream.backend", "http.backend", "tcp.backend")
_INGRESS_BACKENDS = ("rules.http.paths.backend.service", "defaultBackend.service")
_DEFAULTS = {"loadbalancer": {"type": "roundrobin"}, "scheme": "http"}
_TIMEOUTS = dict.fromkeys(("connect", "send", "read"), "60s")
_SETTING_TYPES = {"loadbalancer": dict, "timeout": dict, "scheme": str, "retries": int}
_NOT_SETTINGS = ("port", "portLevelSettings", "ingressClassName")
_WEIGHT = 100

_Read = Iterator[tuple[str, Any]]


def _read_route(route: Object) -> _Read:
    for path in _ROUTE_BACKENDS:
        for backend in gather(route, f"spec.{path}".split(".")):
            yield text(backend.get("serviceName")), backend.get("servicePort")


def _read_ingress(ingress: Object) -> _Read:
    named = dig(ingress, "spec", "ingressClassName") or dig(
        ingress, "metadata", "annotations", "kubernetes.io/ingress.class"
    )
    for path in _INGRESS_BACKENDS:
        for service in gather(ingress, f"spec.{path}".split(".")):
            port = dig(service, "port", "number") or dig(service, "port", "name")
            yield service["name"], (named or "apisix", port)


def _read_class(ingress_class: Object) -> _Read:
    if text(dig(ingress_class, "spec", "controller")).startswith("apisix.apache.org/"):
        yield "", ingress_class["metadata"]["name"]


def _read_service(service: Object) -> _Read:
    spec = service["spec"]
    ports = [(port["port"], port.get("name", "")) for port in spec.get("ports") or ()]
    external = spec.get("externalName") if spec.get("type") == "ExternalName" else None
    yield service["metadata"]["name"], (ports, external)


def _read_slice(slice: Object) -> _Read:
    ports = {port.get("name") or "": port.get("port") for port in entries(slice.get("ports"))}
    ready = [
        each for each in entries(slice.get("endpoints")) if dig(each, "conditions", "ready") is not False
    ]
    if service := dig(slice, "metadata", "labels", "kubernetes.io/service-name"):
        yield service, (ports, [address for each in ready for address in each.get("addresses") or ()])


def _read_upstream(upstream: Object) -> _Read:
    yield upstream["metadata"]["name"], upstream.get("spec") or {}


def _upstreams(group: Group) -> Iterator[Object]:
    found = group.found
    classes = {"apisix", *found[_INGRESS_CLASS]}
    named = [*found[_ROUTE], *(port for ingress_class, port in found[_INGRESS] if ingress_class in classes)]
    referenced = {port for port in named if port and type(port) in (int, str)}
    for ports, external in found[_SERVICE]:
        # A number may be there once for TCP and once for UDP. The first has the row.
        chosen = {number: name for number, name in reversed(ports) if {number, name} & referenced}
        for number, name in chosen.items():
            nodes = [(external, number)] if external else _nodes(found[_SLICE], name)
            warnings: list[str] = []
            settings = _settings(next(iter(found[_UPSTREAM]), {}), number, warnings)
            yield settings | {
                "metadata": {"name": f"{group.namespace}_{group.key}_{number}"},
                "service": group.key,
                "port": number,
                "nodes": [{"host": host, "port": port, "weight": _WEIGHT} for host, port in nodes],
                "warnings": [f"ApisixUpstream {group.key}: {warning}" for warning in warnings],
            }


def _nodes(slices: Sequence[Any], port_name: str) -> list[tuple[str, int]]:
    return sorted(
        {(host, port) for ports, hosts in slices if (port := ports.get(port_name)) for host in hosts}
    )


def _settings(spec: Any, port: int, warnings: list[str]) -> Object:
    if type(spec) is not dict:
        warnings.append("spec is not an object")
        spec = {}
    settings = _DEFAULTS | _level(spec, "spec", warnings)
    listed = spec.get("portLevelSettings") or []
    if type(listed) is not list:
        warnings.append("spec.portLevelSettings is not a list")
        return settings
    for index, entry in enumerate(listed):
        where, given = f"spec.portLevelSettings[{index}]", dig(entry, "port")
        number = mapping(given).get("number", given)
        if type(number) is not int:
            warnings.append(f"{where} has no port number")
        elif number == port:
            return settings | _level(entry, where, warnings)
    return settings


def _level(given: Object, where: str, warnings: list[str]) -> Object:
    """One level's settings in the current form. One that is malformed is left to be inherited."""
    settings = {key: value for key, value in given.items() if key not in _NOT_SETTINGS and value is not None}
    if type(balancer := settings.get("loadbalancer")) is str:
        settings["loadbalancer"] = {"type": balancer}
    elif type(balancer) is dict:
        settings["loadbalancer"] = {"type": "roundrobin"} | balancer
    if type(timeout := settings.get("timeout")) is str:
        settings["timeout"] = dict.fromkeys(_TIMEOUTS, timeout)
    elif type(timeout) is dict:
        settings["timeout"] = {phase: timeout.get(phase) or default for phase, default in _TIMEOUTS.items()}
    for key, expected in _SETTING_TYPES.items():
        if key in settings and type(settings[key]) is not expected:
            warnings.append(f"{where}.{key} is malformed")
            del settings[key]
    return settings


EXTENSION = Extension(
    **data.load("extensions/apisix"),
    when=[_ROUTE, _UPSTREAM],
    types=[
        ComputedType(
            "apisix.effectiveupstream",
            inputs=[
                Input(_ROUTE, _read_route),
                Input(_UPSTREAM, _read_upstream),
                Input(_INGRESS, _read_ingress),
                Input(_INGRESS_CLASS, _read_class, optional=True),
                Input(_SERVICE, _read_service),
                Input(_SLICE, _read_slice),
            ],
            compute=_upstreams,
        )
    ],
)
