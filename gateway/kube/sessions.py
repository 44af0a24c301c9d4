"""Pools of connections to one API server."""

import asyncio
import socket
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

CONNECT_SECONDS = 10
# Each warning is a header, and a manifest with unknown fields can earn a few hundred.
MAX_REPLY_HEADERS = 1000
# A TLS handshake takes a millisecond of the event loop. An API server that has just started answers all at once.
_HANDSHAKES = 6


def session(proxy: str | None, reuse: bool = True) -> aiohttp.ClientSession:
    if proxy and proxy.startswith("socks5:"):
        connector: _Connector = _SocksConnector(reuse, proxy)
        proxy = None
    else:
        connector = _Connector(reuse)
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        read_bufsize=1 << 18,
        max_headers=MAX_REPLY_HEADERS,
    )


class _Connector(aiohttp.TCPConnector):
    """Holds any number of connections, but makes only a few at a time."""

    def __init__(self, reuse: bool) -> None:
        super().__init__(limit=0, force_close=not reuse, socket_factory=_keepalive_socket)
        self._turn = asyncio.Semaphore(_HANDSHAKES)

    async def connect(self, *args: Any, **options: Any) -> Connection:
        async with asyncio.timeout(2 * CONNECT_SECONDS), self._turn:
            return await super().connect(*args, **options)


class _SocksConnector(_Connector):
    """aiohttp knows only HTTP proxies, and has no public way to be given a connected socket."""

    def __init__(self, reuse: bool, proxy: str) -> None:
        super().__init__(reuse)
        self._proxy = proxy

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: Any, timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        from gateway.kube.socks import dial

        host, tls = req.url.raw_host, self._get_ssl_context(req)
        assert host and req.port
        async with asyncio.timeout(timeout.sock_connect):
            try:
                sock = await dial(self._proxy, host, req.port)
            except OSError as error:
                raise aiohttp.ClientProxyConnectionError(req.connection_key, error) from error
            _, protocol = await self._wrap_existing_connection(
                self._factory,
                sock=_keep_alive(sock),
                ssl=tls,
                server_hostname=(req.server_hostname or host).rstrip(".") if tls else None,
                req=req,
                timeout=timeout,
            )
        return protocol


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, _, _ = address
    return _keep_alive(socket.socket(family, kind, protocol))


def _keep_alive(sock: socket.socket) -> socket.socket:
    """A watch may be silent for minutes, so only TCP can notice that its peer is gone."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # macOS calls the idle time TCP_KEEPALIVE.
    for name, value in ("TCP_KEEPIDLE", 10), ("TCP_KEEPALIVE", 10), ("TCP_KEEPINTVL", 3), ("TCP_KEEPCNT", 3):
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return sock
