"""The embedded control plane, its installer and its certificates, with the real programs."""

import asyncio
import http.client
import json
import platform
import socket
import ssl
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

import psutil
import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from bench.rig.waiting import wait_for
from gateway import pki
from gateway.embedded import children
from gateway.embedded.install import PROGRAMS, ensure_binaries, install_packages
from gateway.embedded.plane import ControlPlane
from gateway.errors import SetupError
from gateway.kube import kubeconfig

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"


def request(server, tls, path, body=None, headers=None):
    with closing(http.client.HTTPSConnection(urlsplit(server).netloc, context=tls, timeout=20)) as connection:
        headers = {"Content-Type": "application/json", **(headers or {})}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def as_admin(plane, path, body=None):
    tls = asyncio.run(kubeconfig.from_file(plane.kubeconfig).login()).tls
    return request(plane.server, tls, path, body)


def programs(plane):
    directory = f"{plane.kubeconfig.parent}/"
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            if child.status() != psutil.STATUS_ZOMBIE and directory in " ".join(child.cmdline()):
                found.append(child)
    return found


def listeners(process):
    return [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]


@pytest.fixture(scope="module")
def own_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("own-plane")) as plane:
        yield plane


def test_roles_are_aggregated_and_service_account_tokens_work(own_plane):
    _, admin = as_admin(own_plane, "/apis/rbac.authorization.k8s.io/v1/clusterroles/admin")
    assert {"pods", "secrets", "rolebindings"} <= {
        name for rule in admin["rules"] for name in rule["resources"]
    }

    _, issued = as_admin(own_plane, "/api/v1/namespaces/default/serviceaccounts/default/token", {"spec": {}})
    tls = kubeconfig.from_file(own_plane.kubeconfig).anonymous_tls
    headers = {"Authorization": f"Bearer {issued['status']['token']}"}
    status, answer = request(own_plane.server, tls, CONFIG_MAPS, headers=headers)
    assert status == 403
    assert "system:serviceaccount:default:default" in answer["message"]


def test_the_aggregation_layer_is_configured(own_plane):
    path = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
    wait_for(lambda: "requestheader-client-ca-file" in as_admin(own_plane, path)[1].get("data", {}), path)


def test_other_local_users_are_kept_out(own_plane):
    directory = own_plane.kubeconfig.parent
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert {stat.S_IMODE(key.stat().st_mode) for key in directory.glob("pki/*.key")} == {0o600}
    anonymous = kubeconfig.from_file(own_plane.kubeconfig).anonymous_tls
    assert request(own_plane.server, anonymous, CONFIG_MAPS)[0] == 403

    etcd, apiserver, controllers = sorted(programs(own_plane), key=psutil.Process.name)
    assert [len(listeners(each)) for each in (etcd, apiserver, controllers)] == [2, 1, 0]
    assert {address.ip for address in listeners(etcd) + listeners(apiserver)} == {"127.0.0.1"}

    def etcd_version(port, client):
        tls = ssl.create_default_context(cafile=directory / "pki/etcd-ca.crt")
        if client:
            tls.load_cert_chain(directory / f"pki/{client}.crt", directory / f"pki/{client}.key")
        return request(f"https://127.0.0.1:{port}", tls, "/version")

    for address in listeners(etcd):
        assert etcd_version(address.port, "etcd-client")[0] == 200
        for client in (None, "admin"):
            with pytest.raises(OSError):
                etcd_version(address.port, client)


def test_killed_programs_come_back_with_their_data(own_plane):
    assert as_admin(own_plane, CONFIG_MAPS, {"metadata": {"name": "kept"}})[0] == 201
    before = set(programs(own_plane))
    for name in PROGRAMS:
        own_plane.kill(name)
    own_plane.wait_ready()
    assert as_admin(own_plane, f"{CONFIG_MAPS}/kept")[0] == 200
    # The controller manager gives up on an API server that is slow to return, and is started once more.
    wait_for(lambda: len(set(programs(own_plane)) - before) == 3, "three new processes")


def test_a_stopped_program_stays_down_until_started(own_plane):
    own_plane.stop("kube-apiserver")
    time.sleep(1)
    with pytest.raises(ConnectionRefusedError):
        as_admin(own_plane, CONFIG_MAPS)
    own_plane.start("kube-apiserver")
    own_plane.wait_ready()
    assert as_admin(own_plane, CONFIG_MAPS)[0] == 200


def test_data_survives_a_move_to_a_free_port_and_flags_can_be_replaced(tmp_path):
    with ControlPlane(tmp_path, controllers=False) as first:
        assert as_admin(first, CONFIG_MAPS, {"metadata": {"name": "kept"}})[0] == 201
    assert programs(first) == []

    squatter = socket.create_server(("127.0.0.1", urlsplit(first.server).port))
    flags = ["--authorization-mode=AlwaysAllow"]
    with squatter, ControlPlane(tmp_path, controllers=False, apiserver_flags=flags) as moved:
        assert moved.server != first.server
        assert as_admin(moved, f"{CONFIG_MAPS}/kept")[0] == 200
        arguments = [argument for each in programs(moved) for argument in each.cmdline()]
        assert [argument for argument in arguments if "authorization-mode" in argument] == flags


def test_a_program_that_cannot_start_is_quoted(tmp_path):
    plane = ControlPlane(tmp_path, apiserver_flags=["--no-such-flag"])
    with pytest.raises(SetupError, match=r"(?s)kube-apiserver stopped.*unknown flag: --no-such-flag"), plane:
        pass
    assert programs(plane) == []


def test_logs_stay_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(children, "MAX_LOG_BYTES", 3)
    log = tmp_path / "log"
    log.write_text("earlier run\n")
    with (tmp_path / "lock").open("w") as lock:
        command = ["/bin/sh", "-c", "echo this run; exec sleep 60"]
        child = children.Child(command, log, lock_fd=lock.fileno(), grace=1)
        child.start()
        wait_for(lambda: log.read_text() == "this run\n", "the output")
        child.tend()
        child.stop()
    assert {path.name: path.read_text() for path in tmp_path.glob("log*")} == {
        "log": "",
        "log.1": "this run\n",
    }


def test_a_directory_of_binaries_is_checked(tmp_path):
    (tmp_path / "etcd").touch(0o700)
    with pytest.raises(
        SetupError, match=r"no executable kube-apiserver, kube-controller-manager.*--binaries"
    ):
        ensure_binaries(tmp_path)
    for name in PROGRAMS:
        (tmp_path / name).touch(0o700)
    assert ensure_binaries(tmp_path) == tmp_path


def test_a_platform_without_packages_is_told_what_to_do(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(SetupError, match=r"riscv64.*--binaries DIR.*--kubeconfig FILE"):
        ensure_binaries(None)


def test_a_failed_install_leaves_nothing_that_looks_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(SetupError, match="could not install"):
        install_packages("etcd >=<malformed")
    assert [path.suffix for path in (tmp_path / "drover").iterdir()] == [".lock"]


def certificate(path):
    return x509.load_pem_x509_certificate(path.read_bytes())


def test_the_serving_certificate_passes_strict_checks_for_every_host(tmp_path):
    cert, key = pki.serving_certificate(tmp_path, ["drover.example", "192.0.2.7"])
    leaf = certificate(cert)
    policy = PolicyBuilder().store(Store([certificate(tmp_path / "ca.crt")]))
    names = [x509.DNSName(name) for name in ("localhost", "drover.example")]
    names += [x509.IPAddress(ip_address(address)) for address in ("127.0.0.1", "::1", "192.0.2.7")]
    for name in names:
        assert policy.build_server_verifier(name).verify(leaf, [])[0] == leaf
    assert leaf.not_valid_after_utc - leaf.not_valid_before_utc <= timedelta(days=825)
    assert stat.S_IMODE(key.stat().st_mode) == 0o600


def test_the_leaf_is_reissued_only_when_needed_and_the_ca_is_kept(tmp_path, monkeypatch):
    def leaf(*hosts):
        return certificate(pki.serving_certificate(tmp_path, hosts)[0])

    first, ca = leaf(), certificate(tmp_path / "ca.crt")
    assert leaf() == first
    assert leaf("drover.example") != first
    monkeypatch.setattr(pki, "RENEW_BEFORE", pki.LEAF_LIFETIME)
    assert leaf() != first
    assert certificate(tmp_path / "ca.crt") == ca


def test_racing_starts_agree_on_one_ca(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        pairs = list(pool.map(lambda n: pki.serving_certificate(tmp_path, [f"host-{n % 2}"]), range(8)))
    assert len(set(pairs)) == 2
    for cert, key in pairs:
        certificate(cert).verify_directly_issued_by(certificate(tmp_path / "ca.crt"))
        assert certificate(cert).public_key() == pki.private_key(key).public_key()


def test_a_damaged_ca_is_reported_not_replaced(tmp_path):
    (tmp_path / "ca.crt").write_text("damaged")
    with pytest.raises(SetupError, match=r"ca\.crt is damaged"):
        pki.serving_certificate(tmp_path, [])
