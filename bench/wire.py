"""The timing client. A full HTTP library costs more than the replies being timed, so this is a bare socket.

It reads every byte of a reply into one buffer, and parses only enough to find the status and the end.
"""

import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import httptools

from bench.dashboard import Request
from bench.rig.servers import Headers

TIMEOUT = 120


class Target(Protocol):
    """What answers on a loopback port."""

    @property
    def port(self) -> int: ...

    @property
    def headers(self) -> Callable[[str | None], Headers]: ...


@dataclass(frozen=True)
class Port:
    """A target that wants no credential in its requests."""

    port: int
    tls: ssl.SSLContext | None = None

    def headers(self, user: str | None) -> Headers:
        return []


def encode(request: Request, target: Target) -> bytes:
    headers = [("Host", f"127.0.0.1:{target.port}"), *request.headers(target.headers(request.user))]
    lines = [f"GET {request.target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers)]
    return "\r\n".join([*lines, "", ""]).encode()


class Connection:
    """One keep-alive connection with one request in flight at most."""

    def __init__(self, target: Target) -> None:
        self.received = 0
        self._socket = socket.create_connection(("127.0.0.1", target.port), TIMEOUT)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if isinstance(target, Port) and target.tls:
            self._socket = target.tls.wrap_socket(self._socket, server_hostname="127.0.0.1")
        self._buffer = memoryview(bytearray(1 << 20))
        self._parser = httptools.HttpResponseParser(self)
        self._complete = False

    def close(self) -> None:
        self._socket.close()

    def send(self, request: bytes) -> None:
        self._complete = False
        self._socket.sendall(request)

    def receive(self) -> None:
        """Read one whole reply. Any status but 200 raises."""
        while not self._complete:
            size = self._socket.recv_into(self._buffer)
            if not size:
                raise ConnectionError("the server closed the connection")
            self.received += size
            self._parser.feed_data(self._buffer[:size])
        if (status := self._parser.get_status_code()) != 200:
            raise ConnectionError(f"the server answered {status}")

    def on_message_complete(self) -> None:
        self._complete = True


def exchange(connections: list[Connection], requests: list[bytes]) -> None:
    """Send a request on every connection, then read all the replies."""
    for connection, request in zip(connections, requests, strict=True):
        connection.send(request)
    for connection in connections:
        connection.receive()
