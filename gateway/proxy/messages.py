"""What of a request may go to the cluster, and what of a reply may come back. No I/O.

Workloads behind the API server's own proxy use headers that nobody can list, so everything passes but what is
named here. Identity is added after this, by the client, where no header of the caller's can reach it.
"""

import re
from collections.abc import Iterable
from urllib.parse import unquote, unquote_plus, urljoin, urlsplit

from gateway.apispec.call import Call
from gateway.errors import ApiError, bad_request

_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "http2-settings"}
_NOT_SENT = _HOP_BY_HOP | {
    *("host", "content-length", "expect"),
    *("authorization", "cookie", "x-api-csrf"),
    *("forwarded", "x-real-ip", "x-api-host", "x-api-url-prefix"),
}
# The API server believes X-Remote-* from a certificate of its front proxy's authority.
_NOT_SENT_PREFIXES = ("impersonate-", "x-remote-", "x-forwarded-", "proxy-")
_BEARER_SUBPROTOCOL = "base64url.bearer.authorization.k8s.io."

# A reply may be a tenant's. It gets no say over Drover's origin, nor over a balancer in front.
_NOT_RETURNED = _HOP_BY_HOP | {
    *("date", "x-content-type-options", "x-api-cattle-auth"),
    *("set-cookie", "set-cookie2", "clear-site-data", "www-authenticate", "service-worker-allowed"),
    *("strict-transport-security", "alt-svc", "nel", "report-to", "refresh"),
}
_NOT_RETURNED_PREFIXES = ("access-control-", "x-accel-", "proxy-")
_CONFINEMENT = [(b"content-security-policy", b"sandbox"), (b"x-content-type-options", b"nosniff")]
_CONTROLS = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_HEADER_NAME = re.compile(rb"[\w!#$%&'*+.^`|~-]+")

# In every spelling that some server or browser resolves.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?(?:[/\\;]|$)")
_DEFAULT_PORTS = {"http": 80, "https": 443}

RawHeaders = list[tuple[bytes, bytes]]


def request_target(path: str, query: str) -> str:
    """Byte for byte what the caller wrote, without Drover's CSRF token."""
    if _DOT_SEGMENT.search(unquote(path)):
        raise bad_request('a path may not have a "." or ".." segment')
    if "CSRF" in query or "%" in query:
        query = "&".join(part for part in query.split("&") if unquote_plus(part.partition("=")[0]) != "CSRF")
    return f"{path}?{query}" if query else path


def request_headers(call: Call, upgrade: str | None) -> list[tuple[str, str]]:
    given = call.all_headers()
    local = {
        each.strip().lower() for name, value in given if name == "connection" for each in value.split(",")
    }
    headers = [("x-forwarded-for", call.address)]
    for name, value in given:
        if name in _NOT_SENT or name in local or name.startswith(_NOT_SENT_PREFIXES):
            continue
        if name == "sec-websocket-protocol":
            # The API server would take a token from here, and act as its owner.
            value = ",".join(each for each in value.split(",") if _BEARER_SUBPROTOCOL not in each.lower())
            if not value.strip():
                continue
        headers.append((name, value))
    return [*headers, ("connection", "Upgrade"), ("upgrade", upgrade)] if upgrade else headers


def reply_headers(call: Call, upstream: Iterable[tuple[bytes, bytes]] = ()) -> RawHeaders:
    """Those that may be returned, with their names in lower case, and then Drover's own."""
    headers = []
    for raw_name, value in upstream:
        name = raw_name.decode("latin-1").lower()
        if name not in _NOT_RETURNED and not name.startswith(_NOT_RETURNED_PREFIXES):
            if _CONTROLS.search(value) or not _HEADER_NAME.fullmatch(raw_name):
                raise bad_gateway("the cluster's reply has a malformed header")
            headers.append((raw_name.lower(), value))
    own = [(name.encode(), value.encode(errors="replace")) for name, value in call.reply_headers]
    return headers + _CONFINEMENT + own


def relocated(location: str, server: str, target: str) -> str | None:
    """A Location in the reply to `target`, as a path from the cluster's root. None if it leads elsewhere."""
    try:
        home, there = urlsplit(server), urlsplit(urljoin(server + target, location))
        hosts = {(url.hostname, url.port or _DEFAULT_PORTS.get(url.scheme)) for url in (home, there)}
    except ValueError:
        return None
    if len(hosts) > 1 or _DOT_SEGMENT.search(unquote(there.path)):
        return None
    # Whatever serves the cluster under a prefix may or may not have put the prefix back.
    path = there.path.removeprefix(home.path) if f"{there.path}/".startswith(f"{home.path}/") else there.path
    return (path or "/") + (there.query and f"?{there.query}") + (there.fragment and f"#{there.fragment}")


def bad_gateway(message: str) -> ApiError:
    return ApiError(502, "BadGateway", message)
