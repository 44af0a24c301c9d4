"""Pools of connections to one API server."""

import asyncio
import socket
from typing import Any

import aiohttp
from aiohttp.connector import Connection

CONNECT_SECONDS = 10
# Each warning is a header, and a manifest with unknown fields can earn a few hundred.
MAX_REPLY_HEADERS = 1000
# A TLS handshake takes a millisecond of the event loop. An API server that has just started answers all at once.
_HANDSHAKES = 6


def session(reuse: bool = True) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=_Connector(reuse),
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


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A watch may be silent for minutes, so only TCP can notice that its peer is gone."""
    family, kind, protocol, _, _ = address
    sock = socket.socket(family, kind, protocol)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # macOS calls the idle time TCP_KEEPALIVE.
    for name, value in ("TCP_KEEPIDLE", 10), ("TCP_KEEPALIVE", 10), ("TCP_KEEPINTVL", 3), ("TCP_KEEPCNT", 3):
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return sock
