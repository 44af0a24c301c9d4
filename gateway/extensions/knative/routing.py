"""Where the API server's service proxy can reach a resolved destination.

That proxy reaches only Pods behind a Service, and does not set Host. Knative's own addresses are ExternalName
Services in front of routers that go by Host, so each kind is sent to what stands behind its address.
"""

import random
import re
from urllib.parse import quote, unquote, urlencode, urlsplit

from msgspec import Struct

from gateway.extensions.interface import Caller, Object, Resource, dig, entries, text
from gateway.extensions.knative.destinations import SERVING, Resolved, Wanted, refusal

_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_PORTS = {"http": 80, "https": 443}
_DISPATCHER = "imc-dispatcher"
# What may stand in a path or a query as it is. An escape that is there already is kept.
_SAFE = "/?%:@!$&'()*+,;="


class Target(Struct):
    namespace: str
    service: str
    # The path and query, escaped.
    rest: str
    scheme: str = "http"
    port: int = 80
    headers: dict[str, str] = {}

    @property
    def path(self) -> str:
        service = f"{self.scheme}:{self.service}:{self.port}"
        return f"/api/v1/namespaces/{self.namespace}/services/{service}/proxy{self.rest}"


async def target_of(caller: Caller, wanted: Wanted, kind: Resource, resolved: Resolved) -> Target:
    url, obj = urlsplit(resolved.url), resolved.object
    service = _service(url.hostname or "", wanted.domain)
    if not service or url.scheme not in _PORTS or url.username is not None:
        raise refusal(
            "InvalidReference", f"only http(s)://<service>.<namespace>.svc can be invoked, not {resolved.url}"
        )
    for path in url.path, urlsplit(wanted.destination.uri).path:
        if ".." in re.split(r"[/\\;]", unquote(path)):
            raise refusal("InvalidReference", 'the path may not have a ".." segment')
    if resolved.audience:
        raise refusal(
            "InvalidState", "the address wants an OIDC token, which the service proxy cannot pass on"
        )
    rest = re.sub(
        r"%(?![0-9a-fA-F]{2})", "%25", quote((url.path or "/") + (url.query and f"?{url.query}"), _SAFE)
    )

    if (kind.group, kind.kind) == (SERVING, "Service"):
        return await _revision(caller, await _draw_revision(caller, kind, obj), rest)
    if (kind.group, kind.kind) == (SERVING, "Revision"):
        return await _revision(caller, obj, rest)
    name, namespace = service
    # The right to proxy to a Service does not bring the right to read it. The proxy then gives its own verdict.
    found = await caller.get(f"/api/v1/namespaces/{namespace}/services/{name}", unless=[403, 404])
    if dig(found, "spec", "type") != "ExternalName":
        return Target(namespace, name, rest, url.scheme, url.port or _PORTS[url.scheme])
    alias = _service(found["spec"]["externalName"], wanted.domain)
    if not (alias and alias[0] == _DISPATCHER and kind.group == "messaging.knative.dev"):
        raise refusal(
            "InvalidState",
            f"Service {namespace}/{name} is an ExternalName, which the service proxy cannot reach",
        )
    channel = "/{namespace}/{name}".format_map(obj["metadata"])
    return Target(alias[1], _DISPATCHER, channel + (rest if url.path.strip("/") else rest.lstrip("/")))


def _service(host: str, domain: str) -> tuple[str, str] | None:
    """The name and namespace in a host name of the cluster's."""
    found = re.fullmatch(rf"({_LABEL})\.({_LABEL})\.svc(?:\.{re.escape(domain)}\.?)?", host)
    return (found[1], found[2]) if found else None


async def _draw_revision(caller: Caller, kind: Resource, service: Object) -> Object:
    metadata = service["metadata"]
    shares = [
        (name, percent)
        for each in entries(dig(service, "status", "traffic"))
        if re.fullmatch(_LABEL, name := text(each.get("revisionName")))
        if type(percent := each.get("percent")) is int and percent > 0
    ]
    if not shares:
        raise refusal("InvalidState", f"Service {metadata['name']} sends no traffic to any Revision yet")
    [name] = random.choices(*zip(*shares, strict=True))
    revision: Object = await caller.get(f"{kind.root}/namespaces/{metadata['namespace']}/revisions/{name}")
    return revision


async def _revision(caller: Caller, revision: Object, rest: str) -> Target:
    namespace, name = revision["metadata"]["namespace"], revision["metadata"]["name"]
    replicas = dig(revision, "status", "actualReplicas")
    if not (type(replicas) is int and replicas > 0):
        headers = {"Knative-Serving-Revision": name, "Knative-Serving-Namespace": namespace}
        return Target("knative-serving", "activator-service", rest, headers=headers)
    selector = f"{SERVING}/revision={name},networking.internal.knative.dev/serviceType=Private"
    found = await caller.get(
        f"/api/v1/namespaces/{namespace}/services?{urlencode({'labelSelector': selector})}"
    )
    if not found["items"]:
        raise refusal("InvalidState", f"Revision {name} has no private Service yet")
    return Target(namespace, found["items"][0]["metadata"]["name"], rest)
