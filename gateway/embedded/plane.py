"""A real Kubernetes control plane without nodes, run as child processes under one directory.

It is the `local` cluster when the operator names none, and the cluster that the tests run against.
"""

import fcntl
import http.client
import json
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Self

from gateway.embedded.children import Child, Supervisor
from gateway.embedded.install import APISERVER, CONTROLLER_MANAGER, ETCD, ensure_binaries
from gateway.embedded.layout import Address, Layout, kubeconfig_path
from gateway.errors import SetupError

READY_TIMEOUT = 120.0
# After a `kill -9`, the old children hold the lock for the moment that they take to die.
_LOCK_PATIENCE = 1.0
_POLL = 0.05
# Seconds between SIGTERM and SIGKILL. Only etcd has anything to write down.
_GRACE = {ETCD: 5.0, APISERVER: 0.25, CONTROLLER_MANAGER: 0.25}


class ControlPlane:
    """A context manager: entering returns once the cluster is ready, leaving stops every process.

    The methods take a program's name: "etcd", "kube-apiserver" or "kube-controller-manager".
    """

    kubeconfig: Path
    server: str
    binaries: Path

    def __init__(
        self,
        directory: Path,
        *,
        binaries: Path | None = None,
        apiserver_flags: Sequence[str] = (),
        controllers: bool = True,
        address: Address | None = None,
    ) -> None:
        self._directory = directory.absolute()
        self._given_binaries = binaries
        self._apiserver_flags = apiserver_flags
        self._controllers = controllers
        self._address = address
        self._children: dict[str, Child] = {}

    def __enter__(self) -> Self:
        self.binaries = ensure_binaries(self._given_binaries)
        with ExitStack() as stack:
            try:
                self._prepare(stack)
            except OSError as error:
                raise SetupError(f"cannot keep a control plane in {self._directory}: {error}") from error
            self._launch(ETCD, self._etcd_listens)
            self._launch(APISERVER, self._apiserver_ready)
            if self._controllers:
                self._launch(CONTROLLER_MANAGER, self._controllers_ready)
            supervisor = Supervisor(list(self._children.values()))
            supervisor.start()
            stack.callback(supervisor.close)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def running_elsewhere(self) -> Path | None:
        """The admin's kubeconfig, if another process is running this control plane."""
        try:
            with (self._directory / "lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return kubeconfig_path(self._directory, "admin")
        except FileNotFoundError:
            pass
        return None

    def published_kubeconfig(self, name: str) -> bytes:
        """The admin's kubeconfig for the `address` given, with a context called `name`."""
        return self._layout.published_kubeconfig(name)

    def kill(self, name: str) -> None:
        """Crash a program. It comes back by itself, on the same ports."""
        self._children[name].kill()

    def stop(self, name: str) -> None:
        """Keep a program down until `start`."""
        self._children[name].stop()

    def start(self, name: str) -> None:
        """Bring a stopped program back, without waiting for it."""
        self._children[name].start()

    def wait_ready(self) -> None:
        """Return once every program runs and the API server serves again."""
        for child in self._children.values():
            _wait(child, lambda: True, restarts=True)
        _wait(self._children[APISERVER], self._apiserver_ready, restarts=True)

    def _prepare(self, stack: ExitStack) -> None:
        logs = self._directory / "logs"
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._directory.chmod(0o700)
        logs.mkdir(exist_ok=True)
        lock = stack.enter_context((self._directory / "lock").open("w"))
        self._acquire(lock)

        self._layout = layout = Layout(self._directory, self._address)
        self.kubeconfig = layout.kubeconfig
        self.server = layout.server
        self._tls = ssl.create_default_context(cafile=layout.ca.files.cert)
        self._tls.load_cert_chain(*layout.admin)

        programs = {ETCD: layout.etcd_flags(), APISERVER: layout.apiserver_flags(self._apiserver_flags)}
        if self._controllers:
            programs[CONTROLLER_MANAGER] = layout.controller_manager_flags()
        for name, flags in programs.items():
            command = [str(self.binaries / name), *flags]
            child = Child(command, logs / f"{name}.log", lock_fd=lock.fileno(), grace=_GRACE[name])
            self._children[name] = child
            stack.callback(child.stop)

    def _acquire(self, lock: IO[str]) -> None:
        deadline = time.monotonic() + _LOCK_PATIENCE
        while time.monotonic() < deadline:
            try:
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(_POLL)
        raise SetupError(
            f"another process is using the control plane in {self._directory}. "
            f"Stop it (`lsof {lock.name}` lists it), or choose another --data-dir."
        )

    def _launch(self, name: str, is_ready: Callable[[], bool]) -> None:
        self.start(name)
        _wait(self._children[name], is_ready, restarts=False)

    def _etcd_listens(self) -> bool:
        try:
            socket.create_connection(("127.0.0.1", self._layout.etcd_port), timeout=1).close()
        except OSError:
            return False
        return True

    def _apiserver_ready(self) -> bool:
        # /readyz covers the bootstrap RBAC; the system namespaces are made a moment later.
        return bool(self._get("/readyz") and self._get("/api/v1/namespaces/default"))

    def _controllers_ready(self) -> bool:
        # Reading pods reaches `admin` last, by way of `view` and then `edit`.
        admin = json.loads(self._get("/apis/rbac.authorization.k8s.io/v1/clusterroles/admin") or "{}")
        rules = admin.get("rules") or ()
        aggregated = any("pods" in rule.get("resources", ()) and "get" in rule["verbs"] for rule in rules)
        return aggregated and bool(self._get("/api/v1/namespaces/default/serviceaccounts/default"))

    def _get(self, path: str) -> bytes | None:
        connection = http.client.HTTPSConnection("127.0.0.1", self._layout.port, timeout=5, context=self._tls)
        try:
            with closing(connection):
                connection.request("GET", path)
                response = connection.getresponse()
                body = response.read()
        except (OSError, http.client.HTTPException):
            return None
        return body if response.status == 200 else None


def _wait(child: Child, is_ready: Callable[[], bool], *, restarts: bool) -> None:
    deadline = time.monotonic() + READY_TIMEOUT
    while not (child.running and is_ready()):
        if not (restarts or child.running):
            raise child.failure("stopped while starting")
        if time.monotonic() > deadline:
            raise child.failure(f"was not ready after {READY_TIMEOUT:.0f} s")
        time.sleep(_POLL)
