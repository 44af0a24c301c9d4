"""The containers of a pod or a pod template, with their ports and probes."""

from typing import Any

from gateway.shapes import Object, dig, entries, mapping, text
from gateway.v3.codecs import dump_json, parse_json
from gateway.v3.declarations import FIELD_PREFIX, Codec, Where
from gateway.v3.mapper import store

# In the order of the digit that ends a port's default name.
PORT_KINDS = ("HostPort", "NodePort", "ClusterIP", "LoadBalancer")

# What Kubernetes has no field for: a list of ports for each container.
_PORTS = ("metadata", "annotations", FIELD_PREFIX + "ports")
_PORT_EXTRAS = ("kind", "sourcePort", "dnsName")
# The key under which a container carries what is known of it from elsewhere in the pod.
_ADDED = "added"
_HANDLERS = {
    "exec": ("command",),
    "httpGet": ("path", "port", "host", "scheme", "httpHeaders"),
    "tcpSocket": ("port", "host"),
}


def service_name(workload: str, kind: str) -> str:
    return workload if kind == "ClusterIP" else f"{workload}-{kind.lower()}"


def containers(pod: Object, where: Where) -> list[Object]:
    """Ordinary containers first, since clients take the first for the main one."""
    spec, status, notes = mapping(pod.get("spec")), mapping(pod.get("status")), parse_json(dig(pod, *_PORTS))
    noted = [entries(each) for each in notes] if type(notes) is list else []
    reports = [*entries(status.get("containerStatuses")), *entries(status.get("initContainerStatuses"))]
    reported = {report.get("name"): report for report in reports}
    members = [(key, each) for key in ("containers", "initContainers") for each in entries(spec.get(key))]
    found: list[Object] = []
    for (key, container), own in zip(members, _placed(noted, [each for _, each in members]), strict=True):
        added = {"init": key == "initContainers", **_progress(reported.get(container.get("name")))}
        ports = [_port(port, own) for port in entries(container.get("ports"))]
        found.append(container | {_ADDED: added} | ({"ports": ports} if ports else {}))
    return found


def _placed(noted: list[list[Object]], members: list[Object]) -> list[list[Object]]:
    """The notes for each container. Once others have added or moved containers, any note may be its own."""
    in_place = len(noted) == len(members) and all(
        any(_describes(note, port) for port in entries(container.get("ports")))
        for notes, container in zip(noted, members, strict=True)
        for note in notes
    )
    return noted if in_place else [[note for notes in noted for note in notes]] * len(members)


def _describes(note: Object, port: Object) -> bool:
    return all(note.get(key) == port.get(key) for key in ("name", "containerPort"))


def _port(port: Object, notes: list[Object]) -> Object:
    for note in notes:
        if _describes(note, port):
            return port | {key: note[key] for key in _PORT_EXTRAS if key in note}
    on_host = port.get("hostPort")
    return port | ({"kind": "HostPort", "sourcePort": on_host} if on_host else {"kind": "ClusterIP"})


def _progress(report: Object | None) -> Object:
    if report is None:
        return {}
    state = next(iter(mapping(report.get("state"))), "waiting")
    detail = mapping(dig(report, "state", state))
    code = detail.get("exitCode")
    moving = "error" if code else "no" if state == "terminated" or report.get("ready") else "yes"
    message = ": ".join(filter(None, (detail.get("reason"), detail.get("message"))))
    return {
        "state": state,
        "restartCount": report.get("restartCount"),
        "exitCode": code,
        "transitioning": moving,
        "transitioningMessage": "" if moving == "no" else message,
    }


def _set_containers(given: list[Object] | None, stored: Object | None, where: Where) -> Object:
    pod = stored or {}
    earlier = {each["name"]: each.get("ports") for each in containers(pod, where)}
    lists: dict[str, list[Object]] = {"containers": [], "initContainers": []}
    for container in given or ():
        lists["initContainers" if dig(container.pop(_ADDED, None), "init") else "containers"].append(
            container
        )
    notes = []
    for container in (*lists["containers"], *lists["initContainers"]):
        ports = container.get("ports") or []
        if ports != (before := earlier.get(container["name"]) or []):
            for port in ports:
                _complete_port(port, where, before)
        notes.append([dict(port) for port in ports if "dnsName" in port])
        for port in ports:
            for key in _PORT_EXTRAS:
                port.pop(key, None)
    for key, members in lists.items():
        store(pod, ("spec", key), members or None)
    store(pod, _PORTS, dump_json(notes) if any(notes) else None)
    return pod


def _complete_port(port: Object, where: Where, earlier: list[Object]) -> None:
    kind = port["kind"] = port.get("kind") or ("HostPort" if port.get("hostPort") else "ClusterIP")
    source, protocol = port.get("sourcePort") or 0, port.get("protocol", "TCP").lower()
    shown = [each.get("hostPort") for each in earlier if each.get("kind") == "HostPort"]
    if kind == "HostPort":
        # A read shows one number in both fields, so the one that was edited counts.
        edited = port.get("hostPort") if source in shown and port.get("hostPort") not in shown else None
        source = port["hostPort"] = edited or source or port.get("hostPort") or port["containerPort"]
        port.pop("dnsName", None)
    else:
        if port.get("hostPort") in shown:
            port.pop("hostPort", None)
        # A default name follows a change of kind.
        defaults = [
            name
            for each in earlier
            if (name := each.get("dnsName")) == service_name(where.name, text(each.get("kind")))
        ]
        if text(port.get("dnsName")) in ("", *defaults):
            port["dnsName"] = service_name(where.name, kind)
    if not port.get("name") and kind in PORT_KINDS:
        port["name"] = f"{port['containerPort']}{protocol}{source}{PORT_KINDS.index(kind)}"


def _handler(stored: Object, where: Where) -> Object:
    flat = {key: value for key, value in stored.items() if key not in _HANDLERS}
    for key in _HANDLERS:
        flat |= mapping(stored.get(key))
    return flat | {"tcp": "tcpSocket" in stored}


def _set_handler(flat: Object, stored: Any, where: Where) -> Object:
    tcp, details = flat.pop("tcp", False), {name for names in _HANDLERS.values() for name in names}
    handler = {key: value for key, value in flat.items() if key not in details}
    kind = "exec" if flat.get("command") else "tcpSocket" if tcp else "httpGet"
    if chosen := {name: flat[name] for name in _HANDLERS[kind] if name in flat}:
        earlier = mapping(stored.get(kind))
        unknown = {key: handler.pop(key) for key in earlier if key in handler}
        handler[kind] = unknown | chosen
    return handler


def _set_account(name: str | None, spec: Object | None, where: Where) -> Object:
    """Kubernetes would restore a cleared name from its deprecated twin."""
    spec = spec or {}
    store(spec, ("serviceAccount",), None)
    store(spec, ("serviceAccountName",), name)
    return spec


CODECS = {
    "containers": Codec(containers, _set_containers),
    "handler": Codec(_handler, _set_handler),
    "serviceAccount": Codec(lambda spec, _: spec.get("serviceAccountName"), _set_account),
}
