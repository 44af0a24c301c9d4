"""How the three programs are wired together: their ports, certificates, kubeconfigs and flags.

Loopback is open to every local user, so each port demands a certificate from a CA in the directory.
etcd and the aggregation layer have CAs of their own: a certificate that the cluster signs for a user
must open neither.
"""

import base64
import json
import random
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gateway.pki import LOOPBACK, Authority, Pair, private_key, write_atomically

# Below the ports that Linux and macOS lend to outgoing connections, which could otherwise take one
# of ours while its program restarts.
PORT_RANGE = range(20000, 30000)
SERVICE_CIDR = "10.96.0.0/16"
_SERVICE_HOSTS = (
    "10.96.0.1",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
)
_MASTERS = "system:masters"
_FRONT_PROXY = "front-proxy-client"


@dataclass(frozen=True)
class Address:
    """Where others find an API server that is run for them."""

    host: str
    port: int
    all_interfaces: bool = False


def kubeconfig_path(directory: Path, user: str) -> Path:
    return directory / f"{user}.kubeconfig"


class Layout:
    """Prepares `directory`, whose lock the caller holds, keeping what an earlier run left."""

    def __init__(self, directory: Path, address: Address | None) -> None:
        self._directory = directory
        self._address = address
        self._pki = directory / "pki"
        self._pki.mkdir(exist_ok=True)
        port, self.etcd_port, peer_port = _ports(directory / "ports.json")
        self.port = address.port if address else port
        self.server = _url(self.port)
        self._etcd_url = _url(self.etcd_port)
        self._peer_url = _url(peer_port)

        self.ca = Authority(self._pki, "cluster-ca")
        self._etcd_ca = Authority(self._pki, "etcd-ca")
        self._token_key = self._pki / "service-account.key"
        private_key(self._token_key)
        self.admin = self.ca.issue("admin", "drover-admin", group=_MASTERS)
        self.kubeconfig = self._write_kubeconfig("admin", self.admin)

    def etcd_flags(self) -> list[str]:
        serving = self._etcd_ca.issue("etcd", "etcd", hosts=LOOPBACK)
        tls = {
            "cert-file": serving.cert,
            "key-file": serving.key,
            "trusted-ca-file": self._etcd_ca.files.cert,
            "client-cert-auth": "true",
        }
        return _flags(
            {
                "name": "drover",
                "data-dir": self._directory / "etcd",
                "listen-client-urls": self._etcd_url,
                "advertise-client-urls": self._etcd_url,
                "listen-peer-urls": self._peer_url,
                "initial-advertise-peer-urls": self._peer_url,
                "initial-cluster": f"drover={self._peer_url}",
                # The only member still waits out an election before it serves.
                "heartbeat-interval": 50,
                "election-timeout": 250,
                "logger": "zap",
                **tls,
                **{f"peer-{name}": value for name, value in tls.items()},
            }
        )

    def apiserver_flags(self, overrides: Sequence[str]) -> list[str]:
        address = self._address or Address("localhost", self.port)
        hosts = (*LOOPBACK, *_SERVICE_HOSTS, address.host)
        serving = self.ca.issue("apiserver", "kube-apiserver", hosts=hosts)
        kubelet = self.ca.issue("kubelet-client", "kube-apiserver-kubelet-client", group=_MASTERS)
        etcd = self._etcd_ca.issue("etcd-client", "kube-apiserver")
        proxy_ca = Authority(self._pki, "front-proxy-ca")
        proxy = proxy_ca.issue(_FRONT_PROXY, _FRONT_PROXY)
        ours = {
            "bind-address": "0.0.0.0" if address.all_interfaces else "127.0.0.1",
            "secure-port": self.port,
            "advertise-address": "127.0.0.1",
            # Endpoints may not hold a loopback address.
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": SERVICE_CIDR,
            "tls-cert-file": serving.cert,
            "tls-private-key-file": serving.key,
            "client-ca-file": self.ca.files.cert,
            "authorization-mode": "Node,RBAC",
            "enable-admission-plugins": "NodeRestriction",
            "enable-bootstrap-token-auth": "true",
            "allow-privileged": "true",
            "profiling": "false",
            "etcd-servers": self._etcd_url,
            "etcd-cafile": self._etcd_ca.files.cert,
            "etcd-certfile": etcd.cert,
            "etcd-keyfile": etcd.key,
            "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
            "service-account-key-file": self._token_key,
            "service-account-signing-key-file": self._token_key,
            "kubelet-client-certificate": kubelet.cert,
            "kubelet-client-key": kubelet.key,
            "kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
            "proxy-client-cert-file": proxy.cert,
            "proxy-client-key-file": proxy.key,
            "requestheader-client-ca-file": proxy_ca.files.cert,
            "requestheader-allowed-names": _FRONT_PROXY,
            "requestheader-username-headers": "X-Remote-User",
            "requestheader-group-headers": "X-Remote-Group",
            "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        }
        # A list flag given twice is joined rather than replaced, so ours must go.
        for flag in overrides:
            ours.pop(flag.removeprefix("--").partition("=")[0], None)
        # WatchList needs a newer etcd than 3.4.16, and breaks ordinary watches without one.
        return [*_flags(ours), "--feature-gates=WatchList=false", *overrides]

    def controller_manager_flags(self) -> list[str]:
        client = self.ca.issue("controller-manager", "system:kube-controller-manager", group=_MASTERS)
        return _flags(
            {
                "kubeconfig": self._write_kubeconfig("controller-manager", client),
                "secure-port": 0,
                "leader-elect": "false",
                "feature-gates": "WatchListClient=false",
                # No kubelet reports here: node lifecycle would mark every Node lost and evict its pods.
                "controllers": "*,bootstrap-signer-controller,token-cleaner-controller,"
                "-node-lifecycle-controller",
                "root-ca-file": self.ca.files.cert,
                "cluster-signing-cert-file": self.ca.files.cert,
                "cluster-signing-key-file": self.ca.files.key,
                "service-account-private-key-file": self._token_key,
                # It creates this directory, by default under /usr.
                "flex-volume-plugin-dir": self._directory / "volume-plugins",
                "kube-api-qps": 200,
                "kube-api-burst": 400,
            }
        )

    def published_kubeconfig(self, name: str) -> bytes:
        """The admin's, for use at the address that others know. `name` is its context's."""
        assert self._address
        return self._kubeconfig(name, f"https://{self._address.host}:{self.port}", "admin", self.admin)

    def _write_kubeconfig(self, user: str, client: Pair) -> Path:
        path = kubeconfig_path(self._directory, user)
        write_atomically(path, self._kubeconfig("local", self.server, user, client))
        return path

    def _kubeconfig(self, name: str, server: str, user: str, client: Pair) -> bytes:
        cluster = {"server": server, "certificate-authority-data": _encoded(self.ca.files.cert)}
        login = {"client-certificate-data": _encoded(client.cert), "client-key-data": _encoded(client.key)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": user, "user": login}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": user}}],
            "current-context": name,
        }
        return json.dumps(config, indent=2).encode()


def _flags(values: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]


def _url(port: int) -> str:
    return f"https://127.0.0.1:{port}"


def _encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def _ports(record: Path) -> list[int]:
    """The ports of the API server, etcd and etcd's peer listener: last run's, where still free."""
    try:
        earlier = msgspec.json.decode(record.read_bytes(), type=tuple[int, int, int])
    except (FileNotFoundError, msgspec.DecodeError):
        earlier = (0, 0, 0)
    spare = _spare_ports(earlier)
    ports = [port if port in PORT_RANGE and _is_free(port) else next(spare) for port in earlier]
    write_atomically(record, msgspec.json.encode(ports))
    return ports


def _spare_ports(reserved: Sequence[int]) -> Iterator[int]:
    shuffled = random.SystemRandom().sample(PORT_RANGE, 200)
    return (port for port in shuffled if port not in reserved and _is_free(port))


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
