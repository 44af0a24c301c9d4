"""HTTP to one API server. aiohttp's exceptions stop here and become ApiErrors."""

import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote, urlencode

import aiohttp
import msgspec
from aiohttp import ClientResponse, ClientTimeout
from yarl import URL

from gateway.errors import ApiError, unauthorized, unavailable
from gateway.kube.credentials import CredentialError, Credentials, Login
from gateway.kube.nesting import decode_any_depth
from gateway.kube.sessions import CONNECT_SECONDS, session

Headers = Iterable[tuple[str, str]]
# The cache has its own, so that no call queues behind its watches as they reconnect. "none" keeps no connection.
Pool = Literal["calls", "cache", "none"]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
# The API server gives up on an ordinary request after 60 s.
REQUEST_TIMEOUT = ClientTimeout(total=65, sock_connect=CONNECT_SECONDS)
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
# Behind these paths a 401 comes from someone's workload, and says nothing about our credential.
_RELAYED = re.compile(r"/api/v1/(?:namespaces/[^/]+/(?:pods|services)|nodes)/[^/]+/proxy\b")


@dataclass(frozen=True, slots=True)
class Actor:
    """Whom a request is made as. The default is Drover itself."""

    # Sent in place of Drover's own credential.
    token: str | None = None
    impersonation: tuple[tuple[str, str], ...] = ()


DROVER = Actor()


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes
    warnings: list[str]

    def json(self) -> Any:
        return decode_any_depth(msgspec.json.decode, self.body)


class Status(msgspec.Struct):
    code: int = 500
    reason: str = ""
    message: str = ""

    def error(self) -> ApiError:
        return ApiError(self.code, self.reason or "ServerError", self.message)


def upstream_error(status: int, body: bytes) -> ApiError:
    try:
        parsed = msgspec.json.decode(body, type=Status)
    except msgspec.DecodeError:
        parsed = Status(
            reason="NotFound" if status == 404 else "", message=body[:500].decode(errors="replace")
        )
    parsed.code = status
    return parsed.error()


def with_query(path: str, params: Mapping[str, object]) -> str:
    """Leaves out parameters whose value is None or ""."""
    query = urlencode({name: value for name, value in params.items() if value not in (None, "")}, doseq=True)
    return f"{path}?{query}" if query else path


class Client:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        # Compression pays on a network; on loopback it only takes CPU from both sides.
        near = URL(credentials.server).host in ("127.0.0.1", "localhost", "::1")
        self._encoding = "identity" if near else "gzip"
        proxy = credentials.proxy
        self._pools = {"calls": session(proxy), "cache": session(proxy), "none": session(proxy, reuse=False)}

    async def close(self) -> None:
        for pool in self._pools.values():
            await pool.close()

    async def login(self, actor: Actor) -> Login:
        """The TLS context and headers that authenticate a request, before impersonation."""
        if actor.token is not None:
            return Login(self.credentials.anonymous_tls, {"Authorization": f"Bearer {actor.token}"})
        try:
            return await self.credentials.login()
        except CredentialError as error:
            raise unavailable(f"Drover cannot log in to the cluster: {error}") from error

    @asynccontextmanager
    async def exchange(
        self,
        method: str,
        target: str,
        *,
        actor: Actor,
        headers: Headers,
        body: Any = None,
        timeout: ClientTimeout = REQUEST_TIMEOUT,
        decompress: bool = True,
        pool: Pool = "calls",
    ) -> AsyncIterator[ClientResponse]:
        """Send a request as it is and give the reply, whatever its status. `target` is already escaped.

        An upgrade must have no `pool`: even a refused one may leave its connection joined to a kubelet or a pod.
        """
        credentials = self.credentials
        headers = [*headers, *actor.impersonation]
        try:
            for last_try in (not (body is None or isinstance(body, bytes)), True):
                login = await self.login(actor)
                async with self._pools[pool].request(
                    method,
                    URL(credentials.server + target, encoded=True),
                    headers=[*headers, *login.headers.items()],
                    data=body,
                    ssl=login.tls,
                    server_hostname=credentials.server_name,
                    timeout=timeout,
                    allow_redirects=False,
                    auto_decompress=decompress,
                ) as response:
                    if response.status != 401 or _RELAYED.match(unquote(target)):
                        yield response
                        return
                if actor.token is not None:
                    raise unauthorized()
                credentials.reject(login)
                if last_try:
                    # Not a 401: that would log the caller out of a UI for no fault of theirs.
                    raise unavailable("the cluster refuses Drover's credential")
        except (aiohttp.ClientError, TimeoutError) as error:
            raise unreachable(error) from error

    @asynccontextmanager
    async def open(
        self,
        method: str,
        target: str,
        *,
        actor: Actor = DROVER,
        accept: str = JSON,
        content_type: str = JSON,
        body: bytes | None = None,
        timeout: ClientTimeout = REQUEST_TIMEOUT,
        pool: Pool = "calls",
    ) -> AsyncIterator[ClientResponse]:
        """Give a successful reply to read from, or raise the API server's error."""
        headers = [("Accept", accept), ("Accept-Encoding", self._encoding), ("User-Agent", "drover")]
        if body is not None:
            headers.append(("Content-Type", content_type))
        async with self.exchange(
            method, target, actor=actor, headers=headers, body=body, timeout=timeout, pool=pool
        ) as response:
            if response.status >= 300:
                raise upstream_error(response.status, await response.read())
            yield response

    async def request(self, method: str, target: str, **options: Any) -> Reply:
        """Takes the options of `open`."""
        async with self.open(method, target, **options) as response:
            quoted = [
                text for header in response.headers.getall("Warning", ()) for text in _WARNING.findall(header)
            ]
            return Reply(
                response.status, await response.read(), [re.sub(r"\\(.)", r"\1", text) for text in quoted]
            )

    async def call(self, method: str, target: str, value: Any = None, **options: Any) -> Any:
        """JSON in, JSON out."""
        body = None if value is None else msgspec.json.encode(value)
        return (await self.request(method, target, body=body, **options)).json()

    async def apply(self, path: str, obj: Any) -> Any:
        """Server-side apply as Drover, which wins over other managers of the same fields."""
        target = with_query(path, {"fieldManager": "drover", "force": "true"})
        return await self.call("PATCH", target, obj, content_type=APPLY_PATCH)

    async def attempt(
        self, method: str, target: str, value: Any = None, *, unless: int, **options: Any
    ) -> Any:
        """Like `call`, but None where the API server answers with the status `unless`."""
        try:
            return await self.call(method, target, value, **options)
        except ApiError as error:
            if error.status != unless:
                raise
            return None


def unreachable(error: Exception) -> ApiError:
    return unavailable(f"cannot reach the cluster's API server: {cause_of(error)}")


def cause_of(error: Exception) -> str:
    """Says what went wrong without the URLs that aiohttp's messages hold; a proxy's may have a password."""
    if isinstance(error, TimeoutError):
        cause = "it did not answer in time"
    elif isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = str(error.certificate_error)
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        cause = f"its proxy answered {error.status}"
    elif isinstance(error, OSError):
        cause = error.strerror or type(error).__name__
    else:
        cause = "the connection broke"
    return cause
