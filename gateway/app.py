"""The ASGI application: finds the cluster and the caller of a request, and hands it to the API that it is for."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.apispec.call import Call
from gateway.apispec.replies import error_reply
from gateway.auth import browser
from gateway.auth.authenticator import CALLER, Authenticator, Caller
from gateway.auth.credential import read_credential
from gateway.auth.login import Logins
from gateway.auth.revocation import Revocations
from gateway.clusters.cluster import LOCAL
from gateway.errors import ApiError, denied, not_allowed, not_found
from gateway.explorer.pages import Pages
from gateway.extensions.host.aliases import Aliases
from gateway.extensions.host.presence import Presence
from gateway.extensions.interface import Extension
from gateway.management.service import Management
from gateway.observe.metrics import Metrics
from gateway.observe.requests import Observed
from gateway.proxy.relay import NATIVE_ROOTS, Proxy, json_reply, status_reply
from gateway.settings import Settings
from gateway.subscribe.socket import Sockets
from gateway.v1.directory import Directories
from gateway.v1.public import serve_public_settings
from gateway.v1.routes import serve_v1
from gateway.v1.search import serve_search
from gateway.v3.routes import V3

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Address:
    """Which cluster and which API a URL is for."""

    cluster: str
    # /k8s/clusters/<id> as it was written, or empty; and what follows it.
    prefix: str
    segments: list[str]
    # For Kubernetes' own API.
    native: bool
    # The cluster that the URL belongs to, which under /v3 is not the one that authenticates it. Else empty.
    about: str

    @property
    def api(self) -> str:
        """For metrics."""
        first = self.segments[0] if self.segments else "v1"
        return "proxy" if self.native else first if first in ("v1", "v3") else "other"

    @classmethod
    def of(cls, call: Call, native_roots: Collection[str]) -> "Address":
        match call.segments:
            case ["k8s", "clusters", id, *rest]:
                return cls(id, "/".join(call.path.split("/")[:4]), rest, rest[:1] not in ([], ["v1"]), id)
            case ["v3", "cluster" | "clusters", id, *_] as segments:
                return cls(LOCAL, "", segments, False, id)
            case segments:
                return cls(LOCAL, "", segments, segments[0] in native_roots, "")


class App:
    def __init__(self, settings: Settings, management: Management, extensions: dict[str, Extension]) -> None:
        self._front = settings.front
        self._management = management
        self._authenticator = Authenticator(management)
        self._logins = Logins(management)
        self._directories = Directories(management, partial(Presence, extensions))
        self.revocations = Revocations(self._authenticator)
        self._sockets = Sockets(management, self._directories, self.revocations, settings.sockets_per_user)
        self._audit_reads = settings.audit_reads
        self.metrics = Metrics(management.registry)
        self.metrics.gauges["drover_sockets"] = "Open subscribe sockets.", self._sockets.open.total
        self._v3 = V3(management, self._directories, self._sockets)
        self._pages = Pages(settings.dashboard, settings.api_ui)
        self._proxy = Proxy(self.revocations)
        self._aliases = Aliases(extensions)
        self._native_roots = {*NATIVE_ROOTS, *self._aliases.roots}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = Call(scope, receive, self._front)
        address = Address.of(call, self._native_roots)
        observed = Observed(call, send, address.api, self.metrics, self._audit_reads)
        try:
            response = await self._route(call, observed, address)
        except Exception as error:
            response = await self._failure(call, error, address)
        if response is not None:
            await response(scope, receive, observed.send)

    async def _route(self, call: Call, observed: Observed, address: Address) -> ASGIApp | None:
        """None once a WebSocket has been served."""
        if call.from_browser and not address.native:
            browser.offer_csrf_cookie(call)
        if not (address.prefix or address.native or call.upgrading) and (
            response := await self._open(call, address.segments)
        ):
            return response
        try:
            caller = await self._authenticator.authenticate(
                read_credential(call), address.cluster, address.about
            )
        except ApiError as error:
            if error.status != 401:
                raise
            call.reply_headers.append(("x-api-cattle-auth", "false"))
            if not address.prefix and (
                response := await serve_public_settings(call, self._management.settings, address.segments)
            ):
                return response
            raise
        call.reply_headers.append(("x-api-cattle-auth", "true"))
        call.scope[CALLER] = caller
        observed.identified(lambda: caller.describe() | {"address": call.address})
        browser.guard(call, caller.credential)
        if address.native:
            return await self._native(call, caller, call.path[len(address.prefix) :])
        return await self._guarded(call, observed.send, caller, address)

    async def _native(self, call: Call, caller: Caller, path: str) -> ASGIApp:
        if not self._aliases.claims(path):
            return self._proxy.serve(call, caller, path)
        found = await self._aliases.route(caller, path)
        if not isinstance(found, bytes):
            return self._proxy.serve(call, caller, found.path, found.renaming)
        if call.method not in ("GET", "HEAD"):
            raise not_allowed("this path takes only GET")
        return json_reply(call, found)

    async def _open(self, call: Call, segments: list[str]) -> ASGIApp | None:
        """What needs no credential."""
        match segments:
            case [""] if "json" not in call.headers.get("accept", ""):
                return await self._pages.serve(call, segments)
            case ["api-ui" | "dashboard" | "favicon.png", *_] | ["v1", "uiplugins", *_]:
                return await self._pages.serve(call, segments)
            # The Dashboard asks for this before its login page. It says nothing of a cluster.
            case ["rancherversion"]:
                return JSONResponse(
                    {"Version": self._management.settings.text("server-version"), "RancherPrime": "false"}
                )
            case ["healthz"]:
                return PlainTextResponse("ok")
            case ["readyz"] if self._management.local.authority.refusal(None):
                return PlainTextResponse("the local cluster is out of contact", 503)
            case ["readyz"]:
                return PlainTextResponse("ok")
            case ["v1-public" | "v3-public", *_]:
                return await self._logins.serve(call, segments)
        return None

    async def _guarded(self, call: Call, send: Send, caller: Caller, address: Address) -> ASGIApp | None:
        root = f"{call.base}/k8s/clusters/{caller.cluster.id}" if address.prefix else call.base
        socket, post = call.scope["type"] == "websocket", call.method == "POST"
        match address.segments:
            case ["v1", "logout"] if post:
                return await self._logins.logout(call, caller, "all" in call.params)
            case ["v3", "tokens"] if post and call.param("action") in ("logout", "logoutAll"):
                return await self._logins.logout(call, caller, call.param("action") == "logoutAll")
            case ["v3", *rest]:
                return await self._v3.serve(call, send, caller, rest)
            case ["v1", "subscribe"] if socket:
                await self._sockets.serve(call, send, caller, root)
                return None
            case ["v1", "search"] if not (socket or address.prefix):
                return await serve_search(call, caller, self._management, self._directories)
            case ["metrics"] if not socket:
                if not await caller.cluster.connection.allows(caller.identity, verb="get", path="/metrics"):
                    raise denied("reading metrics needs the right to get the non-resource URL /metrics")
                return Response(self.metrics.render(), media_type=CONTENT_TYPE_LATEST)
            case [] | [""] | ["v1", *_] if not socket:
                return await serve_v1(call, caller, self._directories, root, address.segments[1:])
        raise not_found("Drover serves nothing at this URL; start at /v1")

    async def _failure(self, call: Call, error: Exception, address: Address) -> Response:
        if not isinstance(error, ApiError):
            logger.error("%s %r failed", call.method, call.path, exc_info=error)
            error = ApiError(500, "ServerError", "Drover failed on this request; its log says why")
        extra = {"baseType": "error"} if address.api == "v3" else {}
        if error.status == 401:
            call.reply_headers = [header for header in call.reply_headers if header[0] != "x-api-cattle-auth"]
            call.reply_headers.append(("x-api-cattle-auth", "false"))
            # Rancher sends this one status as a string.
            extra["status"] = "401"
        return status_reply(call, error) if address.native else await error_reply(call, error, extra)
