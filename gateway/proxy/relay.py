"""Relays a request to a cluster's API server as the caller, and streams the reply back."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import ClientResponse, ClientTimeout
from msgspec.json import encode
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.apispec.call import Call
from gateway.auth.authenticator import Caller
from gateway.auth.revocation import Revocations
from gateway.errors import ApiError, bad_request, not_allowed, unavailable
from gateway.kube.client import JSON
from gateway.kube.sessions import CONNECT_SECONDS
from gateway.proxy import messages
from gateway.proxy.messages import RawHeaders, bad_gateway
from gateway.proxy.renaming import RenamedFrames, Renaming, is_watch
from gateway.proxy.tunnel import tunnel
from gateway.transport.http import EXTENSION, HttpProtocol

NATIVE_ROOTS = ("api", "apis", "openapi", "version")
# A body up to this size is sent whole, which lets it be sent again once Drover's credential has been renewed.
WHOLE_BODY_BYTES = 64 << 10
# Short requests finish although Drover stops or their credential goes: none is ended before it is this old.
READ_GRACE_SECONDS = 1
WRITE_GRACE_SECONDS = 5

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_TIMEOUT = ClientTimeout(total=None, connect=CONNECT_SECONDS)
# Kubernetes' words, where Drover's differ.
_REASONS = {403: "Forbidden", 422: "Invalid", 500: "InternalError", 503: "ServiceUnavailable"}


def status_reply(call: Call, error: ApiError) -> Response:
    """Drover's own refusal, in the shape that Kubernetes clients read."""
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
    reason = _REASONS.get(error.status, error.code)
    body = encode(status | {"message": error.message, "reason": reason, "code": error.status})
    return json_reply(call, body, error.status)


def json_reply(call: Call, body: bytes, status: int = 200) -> Response:
    response = Response(body, status, media_type=JSON)
    response.raw_headers += messages.reply_headers(call)
    return response


class Proxy:
    def __init__(self, revocations: Revocations) -> None:
        self._revocations = revocations

    def serve(
        self, call: Call, caller: Caller, path: str, renaming: tuple[str, str] | None = None
    ) -> ASGIApp:
        """`path` starts at the cluster's root, and is still escaped.

        `renaming` is an apiVersion as the caller spells it, and as the cluster does.
        """
        if call.method not in _METHODS:
            raise not_allowed(f"Kubernetes has no method {call.method}")
        target = messages.request_target(path, call.query)
        return _Relay(call, caller, target, self._revocations, Renaming(*renaming) if renaming else None)


class _Relay:
    """One request. It runs in the task that uvicorn gave it, and whatever must end it cancels that."""

    def __init__(
        self, call: Call, caller: Caller, target: str, revocations: Revocations, renaming: Renaming | None
    ) -> None:
        self._call = call
        self._caller = caller
        self._target = target
        self._renaming = renaming
        self._revocations = revocations
        self._http: HttpProtocol = call.scope["extensions"][EXTENSION]
        self._upgrade = self._http.upgrade
        self._replying = self._tunnelling = False
        self._limit = asyncio.timeout(None)
        self._reason = ""
        writes = call.method != "GET" and not self._upgrade
        grace = WRITE_GRACE_SECONDS if writes else READ_GRACE_SECONDS
        self._safe_until = asyncio.get_running_loop().time() + grace

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with self._limit:
                with (
                    self._revocations.guarding(self._caller, self._end),
                    self._caller.cluster.closing.listening(self._check),
                    self._http.interrupted.listening(self._check),
                ):
                    self._check()
                    await self._relay(send)
            return
        except TimeoutError:
            error = unavailable(f"the request was ended: {self._reason}")
        except ApiError as failure:
            error = failure
        if self._replying:
            self._http.break_off(flush=not self._reason)
        else:
            await status_reply(self._call, error)(scope, receive, send)

    def _check(self) -> None:
        if self._caller.cluster.closed:
            self._end("the cluster was removed", at_once=True)
        # A tunnel has the caller's last bytes to deliver first.
        elif self._http.gone and not self._tunnelling:
            self._end("the caller has left", at_once=True)
        elif self._http.stopping:
            self._end("Drover is stopping")

    def _end(self, reason: str, at_once: bool = False) -> None:
        if not self._limit.expired() and (at_once or not self._reason):
            self._reason = reason
            self._limit.reschedule(0 if at_once else self._safe_until)

    async def _relay(self, send: Send) -> None:
        call, cluster = self._call, self._caller.cluster
        headers = messages.request_headers(call, self._upgrade)
        if self._renaming:
            headers = self._renaming.request_headers(headers)
        body = await self._body(headers)
        if cluster.closed:
            raise unavailable(f"cluster {cluster.id} has been removed")
        async with cluster.connection.client.exchange(
            call.method,
            self._target,
            actor=cluster.connection.actor(self._caller.identity),
            headers=headers,
            body=body,
            timeout=_TIMEOUT,
            decompress=False,
            pool="none" if self._upgrade else "calls",
        ) as response:
            if response.status == 101:
                await self._switch(response)
            elif self._renaming and response.content_type == JSON:
                await self._rename(self._renaming, response, send)
            else:
                await self._stream(response, send)

    async def _body(self, headers: list[tuple[str, str]]) -> bytes | AsyncIterator[bytes] | None:
        """Adds the length to `headers` where the client cannot tell it."""
        call = self._call
        length, chunked = int(call.headers.get("content-length", 0)), "transfer-encoding" in call.headers
        if not (length or chunked):
            return None
        if self._upgrade:
            raise bad_request("a request for an upgrade may not have a body")
        if self._renaming:
            return await self._renaming.request(call)
        if not chunked:
            if length <= WHOLE_BODY_BYTES:
                return await call.body()
            headers.append(("content-length", str(length)))
        return call.chunks()

    async def _begin(self, response: ClientResponse, send: Send, resized: bool = False) -> None:
        if not 200 <= response.status < 600:
            raise bad_gateway(f"the cluster answered with the status {response.status}")
        headers = self._headers(response, resized)
        self._replying = True
        await send({"type": "http.response.start", "status": response.status, "headers": headers})

    async def _rename(self, renaming: Renaming, response: ClientResponse, send: Send) -> None:
        watch = is_watch(self._call, self._target)
        body = b"" if watch else await renaming.reply(response.content)
        await self._begin(response, send, resized=True)
        if watch:
            async for events in renaming.events(response.content):
                await send({"type": "http.response.body", "body": events, "more_body": True})
        await send({"type": "http.response.body", "body": body})

    async def _stream(self, response: ClientResponse, send: Send) -> None:
        await self._begin(response, send)
        content, more = response.content, True
        while more:
            chunk = await content.readany()
            more = not content.at_eof()
            await send({"type": "http.response.body", "body": chunk, "more_body": more})

    async def _switch(self, response: ClientResponse) -> None:
        agreed = response.headers.get("Upgrade", "")
        if not (self._upgrade and response.connection and agreed.lower() == self._upgrade.lower()):
            raise bad_gateway("the cluster switched to a protocol that was not asked for")
        headers = [(b"connection", b"Upgrade"), (b"upgrade", agreed.encode()), *self._headers(response)]
        lines = [b"HTTP/1.1 101 Switching Protocols", *(b"%b: %b" % header for header in headers), b"", b""]
        if not self._http.gone:
            self._replying = self._tunnelling = True
            watch = self._renaming and self._upgrade == "websocket" and is_watch(self._call, self._target)
            convert = RenamedFrames(self._renaming) if self._renaming and watch else bytes
            await tunnel(self._http, response, b"\r\n".join(lines), convert)

    def _headers(self, response: ClientResponse, resized: bool = False) -> RawHeaders:
        call, cluster = self._call, self._caller.cluster
        headers = messages.reply_headers(call, response.raw_headers)
        if resized or response.status in (204, 304):
            # uvicorn would expect a body of that length.
            headers = [header for header in headers if header[0] != b"content-length"]
        if (location := response.headers.get("Location")) is None:
            return headers
        headers = [header for header in headers if header[0] != b"location"]
        path = messages.relocated(location, cluster.connection.client.credentials.server, self._target)
        if path is not None:
            root = f"/k8s/clusters/{cluster.id}" if call.segments[0] == "k8s" else ""
            headers.append((b"location", f"{call.base}{root}{path}".encode(errors="surrogateescape")))
        elif 300 <= response.status < 400:
            # kubectl would follow it, and take its token along.
            raise bad_gateway("the reply redirects away from the cluster, and Drover does not pass that on")
        return headers
