"""The ASGI application: finds the cluster and the caller of a request, and hands it to the API that it is for."""

import logging

from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.apispec.call import Call
from gateway.apispec.replies import error_reply
from gateway.auth import browser
from gateway.auth.authenticator import Authenticator, Caller
from gateway.auth.credential import read_credential
from gateway.auth.login import Logins
from gateway.auth.revocation import Revocations
from gateway.clusters.cluster import LOCAL
from gateway.errors import ApiError, not_found
from gateway.explorer.pages import Pages
from gateway.management.service import Management
from gateway.proxy.relay import NATIVE_ROOTS, Proxy, status_reply
from gateway.settings import Settings
from gateway.subscribe.socket import Sockets
from gateway.v1.directory import Directories
from gateway.v1.routes import serve_v1
from gateway.v1.search import serve_search
from gateway.v3.routes import V3

logger = logging.getLogger(__name__)


class App:
    def __init__(self, settings: Settings, management: Management) -> None:
        self._front = settings.front
        self._management = management
        self._authenticator = Authenticator(management)
        self._logins = Logins(management)
        self._directories = Directories(management)
        self.revocations = Revocations(self._authenticator)
        self._sockets = Sockets(management, self._directories, self.revocations, settings.sockets_per_user)
        self._v3 = V3(management, self._directories, self._sockets)
        self._pages = Pages(settings.dashboard, settings.api_ui)
        self._proxy = Proxy(self.revocations)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = Call(scope, receive, self._front)
        segments = call.segments
        cluster_id, prefix = LOCAL, ""
        if segments[:2] == ["k8s", "clusters"] and len(segments) > 2:
            cluster_id, segments = segments[2], segments[3:]
            prefix = "/".join(call.path.split("/")[:4])
        native = bool(segments) and (segments[0] in NATIVE_ROOTS or (bool(prefix) and segments[0] != "v1"))
        try:
            if native:
                caller = await self._caller(call, cluster_id, bool(prefix))
                response = await self._proxy.serve(call, caller, call.path[len(prefix) :])
            else:
                response = await self._route(call, send, cluster_id, prefix, segments)
        except Exception as error:
            response = await self._failure(call, error, native)
        if response is not None:
            await response(scope, receive, send)

    async def _route(
        self, call: Call, send: Send, cluster_id: str, prefix: str, segments: list[str]
    ) -> ASGIApp | None:
        if call.from_browser:
            browser.offer_csrf_cookie(call)
        socket = call.scope["type"] == "websocket"
        match segments:
            case ["v1", "subscribe"] if socket:
                caller = await self._caller(call, cluster_id, bool(prefix))
                await self._sockets.serve(call, send, caller, self._root(call, caller, prefix))
                return None
            case ["v3", *rest] if not (call.method == "POST" and rest == ["tokens"] and _logs_out(call)):
                return await self._v3.serve(call, send, await self._caller(call, LOCAL, False), rest)
            case _ if socket:
                raise not_found("there is no WebSocket at this URL")
            case ["v1", "logout"] if call.method == "POST":
                return await self._logins.logout(
                    call, await self._caller(call, cluster_id, bool(prefix)), "all" in call.params
                )
            case ["v1", "search"] if not prefix:
                return await serve_search(
                    call, await self._caller(call, LOCAL, False), self._management, self._directories
                )
            case ["v1", *rest]:
                caller = await self._caller(call, cluster_id, bool(prefix))
                return await serve_v1(call, caller, self._directories, self._root(call, caller, prefix), rest)
            case [] | [""] if prefix or "json" in call.headers.get("accept", ""):
                caller = await self._caller(call, cluster_id, bool(prefix))
                return await serve_v1(call, caller, self._directories, self._root(call, caller, prefix), [])
            case [""] | ["api-ui" | "dashboard" | "favicon.png", *_]:
                return await self._pages.serve(call, segments)
            case ["healthz"]:
                return PlainTextResponse("ok")
            case ["readyz"]:
                refusal = self._management.local.authority.refusal(None)
                return (
                    PlainTextResponse("the local cluster is out of contact", 503)
                    if refusal
                    else PlainTextResponse("ok")
                )
            case ["v1-public" | "v3-public", *_]:
                return await self._logins.serve(call, segments)
        caller = await self._caller(call, cluster_id, False)
        if segments == ["v3", "tokens"]:
            return await self._logins.logout(call, caller, call.param("action") == "logoutAll")
        raise not_found("Drover serves nothing at this URL; start at /v1")

    def _root(self, call: Call, caller: Caller, prefix: str) -> str:
        return f"{call.base}/k8s/clusters/{caller.cluster.id}" if prefix else call.base

    async def _caller(self, call: Call, cluster_id: str, in_cluster: bool) -> Caller:
        credential = read_credential(call)
        caller = await self._authenticator.authenticate(credential, cluster_id, in_cluster)
        call.reply_headers.append(("x-api-cattle-auth", "true"))
        browser.guard(call, caller.credential)
        return caller

    async def _failure(self, call: Call, error: Exception, native: bool) -> Response:
        if not isinstance(error, ApiError):
            logger.error("%s %r failed", call.method, call.path, exc_info=error)
            error = ApiError(500, "ServerError", "Drover failed on this request; its log says why")
        extra = {}
        if error.status == 401:
            call.reply_headers = [header for header in call.reply_headers if header[0] != "x-api-cattle-auth"]
            call.reply_headers.append(("x-api-cattle-auth", "false"))
            # Rancher sends this one status as a string.
            extra = {"status": "401"}
        return status_reply(call, error) if native else await error_reply(call, error, extra)


def _logs_out(call: Call) -> bool:
    return call.param("action") in ("logout", "logoutAll")
