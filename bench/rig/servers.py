"""Drover and Steve as real processes behind one interface, so that the same code can drive either."""

import os
import random
import socket
import ssl
import subprocess
import sys
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Self

import httpx
import psutil
from websockets.sync.client import ClientConnection, connect

from bench.rig.waiting import wait_for

Headers = list[tuple[str, str]]

# Below the embedded control plane's ports, and those that the system lends to whoever names none.
_PORTS = range(11000, 20000)
_claims = ExitStack()


class ServerError(Exception):
    """A server did not start, did not stop, or is not safe to run."""


def free_port() -> int:
    """A TCP port that stays free, however long its server takes to start or restart.

    Holding the UDP port of the same number keeps the rig's other processes from choosing it.
    """
    for port in random.SystemRandom().sample(_PORTS, 200):
        with suppress(OSError), ExitStack() as stack:
            stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            _claims.enter_context(stack.pop_all())
            return port
    raise ServerError(f"found no free port in {_PORTS}")


def impersonation(user: str | None, groups: Sequence[str]) -> Headers:
    users = [("Impersonate-User", user)] if user else []
    return users + [("Impersonate-Group", group) for group in groups]


class Server(ABC):
    """A process on a loopback port of its own, which it keeps across restarts.

    Wherever a `user` is asked for, none means the admin.
    """

    ready_path: str
    _process: subprocess.Popen[bytes]

    def __init__(self, *, tls: bool = False, env: Mapping[str, str] | None = None) -> None:
        self.name = type(self).__name__
        self.tls = tls
        self.env = dict(env or {})
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._running = ExitStack()
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        weakref.finalize(self, self._output.close)

    @abstractmethod
    def command(self) -> list[str | Path]: ...

    @abstractmethod
    def headers(self, user: str | None = None, groups: Sequence[str] = ()) -> Headers:
        """What a request must carry to act as someone. Pairs, since a name repeats for each group."""

    @property
    def ssl(self) -> ssl.SSLContext:
        """A client context that trusts this server's authority, if it has one, and no other."""
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def log(self) -> str:
        """Everything printed so far, earlier runs included."""
        self._output.seek(0)
        return self._output.read().decode(errors="replace")

    def processes(self) -> list[psutil.Process]:
        """The server and its descendants."""
        process = psutil.Process(self.pid)
        return [process, *process.children(recursive=True)]

    def start(self, timeout: float = 120) -> None:
        """Run the server in an empty directory and wait until it is ready."""
        with ExitStack() as stack:
            self._process = subprocess.Popen(
                self.command(),
                cwd=stack.enter_context(tempfile.TemporaryDirectory(prefix="rig-")),
                env=os.environ | self.env,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
            )
            stack.callback(self._terminate)
            try:
                wait_for(self._is_listening, f"{self.name} to listen", timeout=timeout)
                with self.anonymous(self._probe_headers()) as client:
                    wait_for(
                        lambda: self._is_listening() and client.get(self.ready_path).is_success,
                        f"{self.name} to be ready",
                        timeout=timeout,
                    )
            except (TimeoutError, httpx.TransportError) as error:
                raise self._failure(f"did not start ({error})") from error
            self._running = stack.pop_all()

    def stop(self) -> int:
        """Send SIGTERM, unless the server has already ended, and return its exit status."""
        self._running.close()
        return self._process.returncode

    def kill(self) -> None:
        self._process.kill()
        self.stop()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def client(self, user: str | None = None, groups: Sequence[str] = ()) -> httpx.Client:
        return self.anonymous(self.headers(user, groups))

    def anonymous(self, headers: Headers | Mapping[str, str] | None = None) -> httpx.Client:
        """A client with no credential but what `headers` holds."""
        return httpx.Client(base_url=self.url, headers=headers, verify=self.ssl, timeout=120, trust_env=False)

    def websocket(
        self, path: str = "/v1/subscribe", user: str | None = None, groups: Sequence[str] = (), **options: Any
    ) -> ClientConnection:
        """Open a socket. `options` go to `connect`; its `additional_headers` replaces the credential."""
        # The blocking client reads and writes from two threads, and now and then hangs on TLS 1.3's late tickets.
        tls = self.ssl
        tls.maximum_version = ssl.TLSVersion.TLSv1_2
        defaults: dict[str, Any] = {
            "additional_headers": self.headers(user, groups),
            "ssl": tls if self.tls else None,
            "proxy": None,
            "max_size": None,
            "open_timeout": 60,
        }
        opened: ClientConnection = connect(self.url.replace("http", "ws", 1) + path, **defaults | options)
        return opened

    def _probe_headers(self) -> Headers:
        return []

    def _is_listening(self) -> bool:
        """Whether the port is open. Listening anywhere but on loopback gets the server killed."""
        if self._process.poll() is not None:
            raise self._failure(f"exited with status {self._process.returncode}")
        processes = self.processes()
        addresses = []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                sockets = process.net_connections("tcp")
                addresses += [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
        for host, port in addresses:
            if not ip_address(host).is_loopback:
                for process in processes:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                raise ServerError(
                    f"{self.name} was killed: it listened on {host} port {port}, which would offer the "
                    "cluster's admin rights to the network. Use a build that listens on loopback only."
                )
        return any(port == self.port for _, port in addresses)

    def _terminate(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
            raise self._failure("outlived SIGTERM and was killed") from None

    def _failure(self, what: str) -> ServerError:
        return ServerError(f"{self.name} {what}. Its log ends:\n{self.log[-4000:]}")


class Drover(Server):
    """`drover serve` for the cluster in `kubeconfig`, or with none, for its embedded one."""

    ready_path = "/readyz"

    def __init__(
        self,
        kubeconfig: Path | None,
        data_dir: Path,
        *,
        tls: bool = False,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        # A cluster remembers its first password, so every Drover that may meet it again needs the same one.
        defaults = {"DROVER_BOOTSTRAP_PASSWORD": "loopback-rig-password"}
        # An installed Drover has its bytecode, and does not compile itself at each start.
        defaults["PYTHONDONTWRITEBYTECODE"] = ""
        super().__init__(tls=tls, env={**defaults, **(env or {})})
        self.password = self.env["DROVER_BOOTSTRAP_PASSWORD"]
        self.kubeconfig = kubeconfig
        self.data_dir = data_dir.absolute()
        self.args = args

    def command(self) -> list[str | Path]:
        return [
            Path(sys.executable).with_name("drover"),
            "serve",
            f"--listen=127.0.0.1:{self.port}",
            f"--data-dir={self.data_dir}",
            *([f"--kubeconfig={self.kubeconfig.absolute()}"] if self.kubeconfig else []),
            *([] if self.tls else ["--no-tls"]),
            *self.args,
        ]

    @property
    def ssl(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.data_dir / "ca.crt") if self.tls else super().ssl

    @cached_property
    def token(self) -> str:
        """The admin's bearer token, from one login on first use."""
        login = {"type": "localProvider", "username": "admin", "password": self.password}
        with self.anonymous() as client:
            return str(client.post("/v1-public/login", json=login).raise_for_status().json()["token"])

    def headers(self, user: str | None = None, groups: Sequence[str] = ()) -> Headers:
        return [("Authorization", f"Bearer {self.token}"), *impersonation(user, groups)]


class Steve(Server):
    """rancher/steve with its SQL cache.

    It believes whatever a request says about its sender, and a stock build listens on every interface.
    `start` kills such a build as soon as it is seen listening.
    """

    ready_path = "/v1/schemas/pod"

    def __init__(self, binary: Path, kubeconfig: Path) -> None:
        super().__init__()
        self.binary = binary
        self.kubeconfig = kubeconfig

    def command(self) -> list[str | Path]:
        return [
            self.binary.absolute(),
            f"--kubeconfig={self.kubeconfig.absolute()}",
            "--sql-cache",
            "--enable-header-auth",
            "--https-listen-port=0",
            f"--http-listen-port={self.port}",
        ]

    def headers(self, user: str | None = None, groups: Sequence[str] = ()) -> Headers:
        if user is None:
            return impersonation("admin", ["system:masters", "system:authenticated"])
        return impersonation(user, [*groups, "system:authenticated"])

    def _probe_headers(self) -> Headers:
        return self.headers()
