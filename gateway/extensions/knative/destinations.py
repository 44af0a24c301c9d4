"""From a Destination, or an operation's URI, to the object that it names and that object's URL."""

import re
from urllib.parse import SplitResult, urljoin, urlsplit

from msgspec import Struct, field

from gateway.extensions.interface import ApiError, Object, Request, Resource, dig, entries, mapping, text

MAX_URI_CHARACTERS = 8192

SERVING = "serving.knative.dev"

_OPERATION = r"knative:([a-z0-9-]+)\.([a-z0-9]+)(?:\.([a-z0-9.-]+))?/([^?#]+)(?:\?asCloudEvent=(true|false))?"
_OPERATION_FORM = "knative:<plural>.<version>[.<group>]/[<namespace>/]<name>[/<path>][?asCloudEvent=true]"
_NAME = r"[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?"


class _Ref(Struct, rename="camel"):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    namespace: str = ""
    address: str = ""


class _Destination(Struct):
    ref: _Ref | None = None
    uri: str = ""
    ca_certs: str = field(name="CACerts", default="")
    audience: str = ""


class _Input(Struct, rename="camel"):
    namespace: str = ""
    destination: _Destination | None = None
    operation: str = ""
    path: str | None = None
    as_cloud_event: bool | None = None
    cluster_domain: str = "cluster.local"


class Wanted(Struct):
    """What a request asks for, in either form."""

    destination: _Destination
    domain: str
    as_cloud_event: bool | None
    # That of the ref, if there is one.
    kind: Resource | None


class Resolved(Struct):
    url: str
    # What the ref names, or empty.
    object: Object = {}
    audience: str = ""


def refusal(code: str, message: str) -> ApiError:
    return ApiError(422, code, message)


async def resolve(request: Request) -> Object:
    return {"url": (await look_up(request, wanted_by(request))).url}


def wanted_by(request: Request) -> Wanted:
    given = request.input(_Input)
    if given.operation and given.destination:
        raise refusal("InvalidFormat", "give either a destination or an operation")
    destination, as_event = given.destination or _Destination(), None
    if given.operation:
        destination, as_event = _operation(request, given.operation)
    if given.path is not None:
        destination.uri = given.path and "/" + given.path.removeprefix("/")
    _check(destination)
    kind = None
    if ref := destination.ref:
        ref.namespace = ref.namespace or given.namespace or "default"
        for name, value in ("namespace", ref.namespace), ("name", ref.name), ("domain", given.cluster_domain):
            if not re.fullmatch(_NAME, value):
                raise refusal("InvalidFormat", f"{value[:100]!r} cannot be a {name}")
        named = ref.api_version, ref.kind
        kind = next((each for each in request.kinds if (each.api_version, each.kind) == named), None)
        if kind is None:
            raise refusal("InvalidReference", f"the cluster does not serve {ref.kind} in {ref.api_version}")
    as_event = as_event if given.as_cloud_event is None else given.as_cloud_event
    return Wanted(destination, given.cluster_domain, as_event, kind)


def _operation(request: Request, operation: str) -> tuple[_Destination, bool | None]:
    parsed = len(operation) <= MAX_URI_CHARACTERS and re.fullmatch(_OPERATION, operation)
    if not parsed:
        raise refusal("InvalidFormat", f"an operation has the form {_OPERATION_FORM}")
    plural, version, group, rest, as_event = parsed.groups("")
    namespace, name, *path = rest.split("/", 2) if "/" in rest else ["", rest]
    if not name or rest.startswith("/"):
        raise refusal("InvalidFormat", f"an operation has the form {_OPERATION_FORM}")
    named = plural, version, group
    kind = next((each for each in request.kinds if (each.plural, each.version, each.group) == named), None)
    if kind is None:
        raise refusal("InvalidReference", f"the cluster does not serve {'.'.join(filter(None, named))}")
    ref = _Ref(kind.api_version, kind.kind, name, namespace.removeprefix("[").removesuffix("]"))
    return _Destination(ref, f"/{path[0]}" if path else ""), as_event == "true" if as_event else None


def _check(destination: _Destination) -> None:
    ref, uri = destination.ref, destination.uri
    if not (ref or uri):
        raise refusal("MissingRequired", "give an operation, or a destination with a ref or a uri")
    if ref:
        for name, value in ("apiVersion", ref.api_version), ("kind", ref.kind), ("name", ref.name):
            if not value:
                raise refusal("MissingRequired", f"destination.ref needs {name}")
    parts = split(uri)
    if parts is None:
        raise refusal("InvalidFormat", f"uri must be a URI of at most {MAX_URI_CHARACTERS} characters")
    if ref and (parts.scheme or uri.startswith("//")):
        raise refusal("InvalidFormat", "beside a ref, uri may have neither a scheme nor a host")
    if not (ref or (parts.scheme and parts.hostname)):
        raise refusal("InvalidFormat", "without a ref, uri needs a scheme and a host")


def split(uri: str) -> SplitResult | None:
    """None for what is not a URI. `urlsplit` alone would drop blanks and line breaks, and pass a bad port."""
    if len(uri) > MAX_URI_CHARACTERS or not uri.isprintable() or uri != uri.strip():
        return None
    try:
        parts = urlsplit(uri)
        return parts if parts.port != 0 else None
    except ValueError:
        return None


async def look_up(request: Request, wanted: Wanted) -> Resolved:
    destination, ref, kind = wanted.destination, wanted.destination.ref, wanted.kind
    if not (ref and kind):
        return Resolved(destination.uri)
    obj = await request.caller.get(kind.path(ref.namespace, ref.name))
    if (kind.group, kind.kind) in (("", "Service"), (SERVING, "Revision")):
        scheme = "https" if destination.ca_certs else "http"
        address = {"url": f"{scheme}://{ref.name}.{ref.namespace}.svc.{wanted.domain}"}
    else:
        address = _address(obj, ref)
    url = text(address.get("url"))
    if not ((parts := split(url)) and parts.scheme and parts.hostname):
        raise refusal("InvalidState", f"{ref.kind} {ref.namespace}/{ref.name} has no address with a host yet")
    return Resolved(_joined(url, destination.uri), obj, destination.audience or text(address.get("audience")))


def _joined(url: str, uri: str) -> str:
    """As Go's ResolveReference. `urljoin` keeps empty segments only in an absolute path, so it is given one."""
    if urlsplit(uri).path and not uri.startswith("/"):
        # The dot keeps a leading "//" from being read as a host.
        uri = f"/.{urlsplit(url).path.rpartition('/')[0]}/{uri}"
    return urljoin(url, uri)


def _address(obj: Object, ref: _Ref) -> Object:
    addresses = entries(dig(obj, "status", "addresses"))
    if not addresses:
        return mapping(dig(obj, "status", "address"))
    for address in addresses:
        if ref.address in ("", address.get("name")):
            return address
    raise refusal("InvalidReference", f"{ref.kind} {ref.name} has no address named {ref.address[:100]!r}")
