"""One request, as the rest of Drover sees it."""

import ipaddress
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from starlette.requests import cookie_parser
from starlette.types import Receive, Scope

from gateway.documents import DocumentError, load_json, load_yaml
from gateway.errors import ApiError, bad_request, invalid_body
from gateway.offload import offload

# The API server's own limit.
MAX_BODY_BYTES = 3 << 20
MAX_PARAMS = 1000

_HOST = re.compile(r"(?:[\w.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\])(?::\d{1,5})?", re.ASCII)
_PREFIX = re.compile(r"(?:/[\w.~%-]{1,100}){0,10}", re.ASCII)
_SCHEMES = {"http": "http", "ws": "http", "https": "https", "wss": "https"}

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True)
class Front:
    """What the operator has said stands between Drover and its callers."""

    public_url: str = ""
    trusted_proxies: Sequence[Network] = ()
    allowed_origins: frozenset[str] = frozenset()
    # Rancher's api-ui puts its event handlers in attributes.
    inline_handlers: bool = False

    def trusts(self, address: str) -> bool:
        try:
            return any(ipaddress.ip_address(address) in network for network in self.trusted_proxies)
        except ValueError:
            return False


class Call:
    def __init__(self, scope: Scope, receive: Receive, front: Front) -> None:
        self.scope = scope
        self.receive = receive
        self.front: Front = front
        self.method: str = scope.get("method", "GET")
        # Still escaped, so that a name holding "/" or "?" is decoded once, and only after splitting.
        self.path: str = scope["raw_path"].decode("latin-1")
        self.query: str = scope["query_string"].decode(errors="replace")
        # By lower-case name. Of a repeated header this holds the first.
        self.headers: dict[str, str] = {
            n.decode().lower(): v.decode(errors="replace") for n, v in reversed(scope["headers"])
        }
        # Sent with whatever reply the request gets.
        self.reply_headers: list[tuple[str, str]] = []
        self._peer: str = scope["client"][0] if scope.get("client") else ""
        self._forwarded = bool(front.trusted_proxies) and front.trusts(self._peer)

    @property
    def segments(self) -> list[str]:
        parts = self.path[1:].removesuffix("/").split("/")
        return [unquote(part) for part in parts] if "%" in self.path else parts

    def all_headers(self) -> list[tuple[str, str]]:
        return [(n.decode().lower(), v.decode(errors="replace")) for n, v in self.scope["headers"]]

    @cached_property
    def params(self) -> dict[str, list[str]]:
        try:
            return parse_qs(self.query, keep_blank_values=True, max_num_fields=MAX_PARAMS)
        except ValueError:
            self.params = {}
            raise bad_request(f"a URL may have at most {MAX_PARAMS} parameters") from None

    def param(self, name: str) -> str:
        values = self.params.get(name)
        return values[0] if values else ""

    @cached_property
    def cookies(self) -> dict[str, str]:
        return cookie_parser(self.headers.get("cookie", ""))

    @property
    def from_browser(self) -> bool:
        return "mozilla" in self.headers.get("user-agent", "").lower()

    @property
    def upgrading(self) -> bool:
        return "upgrade" in self.headers

    @property
    def address(self) -> str:
        """The caller's own address: the last one that no trusted proxy has."""
        if not self._forwarded:
            return self._peer
        hops = [hop.strip() for n, v in self.all_headers() if n == "x-forwarded-for" for hop in v.split(",")]
        return next((hop for hop in reversed(hops) if not self.front.trusts(hop)), self._peer)

    @cached_property
    def origin(self) -> str:
        """The scheme and host by which the caller addressed Drover."""
        scheme, host = self.scope["scheme"], self.headers.get("host") or "{}:{}".format(*self.scope["server"])
        if self._forwarded:
            scheme = self._first("x-forwarded-proto").lower() or scheme
            host = self._first("x-api-host") or self._first("x-forwarded-host") or host
        if scheme not in _SCHEMES or not _HOST.fullmatch(host):
            raise bad_request("the request's host or forwarded scheme is malformed")
        return f"{_SCHEMES[scheme]}://{host}"

    @cached_property
    def base(self) -> str:
        """What links start with. It needs no escaping in JSON, HTML or a header."""
        if self.front.public_url:
            return self.front.public_url
        prefix = self._first("x-api-url-prefix").rstrip("/") if self._forwarded else ""
        if not _PREFIX.fullmatch(prefix):
            raise bad_request("X-API-URL-Prefix is malformed")
        return self.origin + prefix

    @property
    def foreign_origin(self) -> bool:
        """A page of another site, which the operator has not named, sent the request."""
        sender = self.headers.get("origin")
        if sender is None or sender in self.front.allowed_origins:
            return False
        base = urlsplit(self.base)
        return sender.lower() not in (self.origin.lower(), f"{base.scheme}://{base.netloc}".lower())

    def warn(self, *warnings: str) -> None:
        """Add Warning headers, unquoted as Rancher's clients expect them."""
        self.reply_headers += [("warning", "299 - " + " ".join(text.split())) for text in warnings if text]

    def _first(self, header: str) -> str:
        return self.headers.get(header, "").partition(",")[0].strip()

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    async def chunks(self) -> AsyncIterator[bytes]:
        while True:
            message = await self.receive()
            if message["type"] != "http.request":
                raise bad_request("the connection closed before the body was complete")
            yield message.get("body", b"")
            if not message.get("more_body"):
                return

    async def body(self, limit: int = MAX_BODY_BYTES) -> bytes:
        parts, size = [], int(self.headers.get("content-length", 0))
        if size <= limit:
            size = 0
            async for part in self.chunks():
                parts.append(part)
                if (size := size + len(part)) > limit:
                    break
        if size > limit:
            raise ApiError(
                413, "RequestEntityTooLarge", f"the body is larger than the limit of {limit} bytes"
            )
        return b"".join(parts)

    async def document(self, limit: int = MAX_BODY_BYTES) -> dict[str, Any]:
        """The body as one JSON or YAML object, or a form's fields. An empty body is an empty object."""
        body = await self.body(limit)
        if not body.strip():
            return {}
        try:
            if self.content_type.endswith("yaml"):
                documents = await offload(len(body) * 20, load_yaml, body)
            # `curl -d` calls any body a form.
            elif self.content_type == "application/x-www-form-urlencoded" and body.lstrip()[:1] not in b"{[":
                fields = parse_qs(body.decode(errors="replace"), max_num_fields=MAX_PARAMS)
                documents = [
                    {name: values[0] if len(values) == 1 else values for name, values in fields.items()}
                ]
            else:
                documents = [load_json(body)]
        except (DocumentError, ValueError) as error:
            raise invalid_body(f"cannot read the body: {error}") from error
        if len(documents) != 1:
            raise invalid_body(f"the body holds {len(documents)} YAML documents; it must hold one")
        if not isinstance(documents[0], dict):
            raise invalid_body("the body must be an object, with named fields")
        return documents[0]
