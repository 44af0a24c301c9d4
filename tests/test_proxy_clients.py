"""The real kubectl and helm through the proxy: at the root, under `local`, and to a second API server."""

import json
import os
import random
import re
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from bench.rig.kube import Kube, rule
from bench.rig.kubelet import Kubelet
from bench.rig.objects import named
from bench.rig.waiting import wait_for
from gateway.embedded.install import install_packages
from tests.people import ok
from tests.proxy_rig import kubeconfig, second_cluster
from tests.random_rbac import allowed

PACKAGES = {"kubectl": "kubernetes-client 1.34.3", "helm": "kubernetes-helm 4.2.0"}
NOISE = random.Random(0).randbytes(2 << 20)


@dataclass
class Route:
    """A way to a cluster, and a namespace there."""

    kube: Kube
    kubelet: Kubelet
    namespace: str
    home: Path

    @contextmanager
    def start(self, program, *args, spdy=False):
        websockets = str(not spdy).lower()
        env = {"HOME": self.home, "KUBECONFIG": self.home / "config", "PATH": os.environ["PATH"]}
        env |= {
            "KUBECTL_REMOTE_COMMAND_WEBSOCKETS": websockets,
            "KUBECTL_PORT_FORWARD_WEBSOCKETS": websockets,
        }
        command = [install_packages(PACKAGES[program]) / program, *args]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, env=env, cwd=self.home, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, program, *args, stdin=b"", code=0, spdy=False):
        with self.start(program, *args, spdy=spdy) as process:
            stdout, stderr = process.communicate(stdin, timeout=90)
        assert process.returncode == code, stderr.decode()
        return stdout, stderr

    def kubectl(self, *args, **options):
        return self.run("kubectl", *args, **options)[0]


@pytest.fixture(scope="module")
def kubelet(kube):
    with Kubelet(kube) as running:
        yield running


@pytest.fixture(scope="module")
def second(api, unique, tmp_path_factory):
    with second_cluster(api, tmp_path_factory.mktemp("second"), unique("second")) as cluster:
        yield cluster


@pytest.fixture(scope="module", params=["root", "local", "second"])
def route(request, drover, api, kube, kubelet, unique, tmp_path_factory):
    id = "local"
    if request.param == "second":
        id, kube, kubelet = request.getfixturevalue("second")
    route = Route(kube, kubelet, unique("ns"), tmp_path_factory.mktemp("home"))
    kube.namespace(route.namespace)
    config = ok(api.post(f"/v3/clusters/{id}?action=generateKubeconfig"))["config"]
    if request.param == "root":
        cluster = {"server": drover.url, "certificate-authority": str(drover.data_dir / "ca.crt")}
        config = json.dumps(kubeconfig(cluster, drover.token))
    (route.home / "config").write_text(config)
    route.kubectl("config", "set-context", "--current", f"--namespace={route.namespace}")
    return route


@pytest.fixture
def pod(route, unique):
    return route.kubelet.run(route.namespace, unique("pod"))


@pytest.fixture(params=["websocket", "spdy"])
def spdy(request):
    return request.param == "spdy"


def test_kubectl_applies_diffs_gets_and_explains(route):
    def manifest(colour):
        return json.dumps(named("v1", "ConfigMap", "paint") | {"data": {"colour": colour}}).encode()

    assert route.kubectl("apply", "-f-", stdin=manifest("red")) == b"configmap/paint created\n"
    assert b"+  colour: blue" in route.kubectl("diff", "-f-", stdin=manifest("blue"), code=1)
    assert route.kubectl("get", "configmap", "paint", "-ojsonpath={.data.colour}") == b"red"
    assert route.kube.get(named("v1", "ConfigMap", "paint", route.namespace))["data"] == {"colour": "red"}
    assert b"FIELD: nodeName <string>" in route.kubectl("explain", "pod.spec.nodeName")


def test_kubectl_acts_as_someone_else_with_only_their_rights(route, user):
    route.kube.grant(user, [rule("list", "pods")], route.namespace)
    wait_for(lambda: allowed(route.kube, user, [], "list", "", "pods", route.namespace), "the authorizer")
    assert route.kubectl("auth", "can-i", "list", "secrets") == b"yes\n"
    assert route.kubectl("auth", "can-i", "list", "pods", f"--as={user}") == b"yes\n"
    _, refusal = route.run("kubectl", "get", "secrets", f"--as={user}", code=1)
    assert f'User "{user}" cannot list resource "secrets"' in refusal.decode()


def test_kubectl_watch_shows_each_change_as_it_happens(route):
    route.kube.create(named("v1", "Secret", "first", route.namespace))
    with route.start("kubectl", "get", "secrets", "--watch", "-oname", "-l!owner") as watch:
        assert watch.stdout.readline() == b"secret/first\n"
        route.kube.create(named("v1", "Secret", "second", route.namespace))
        assert watch.stdout.readline() == b"secret/second\n"


def test_kubectl_follows_a_log_and_leaving_reaches_the_kubelet(route, pod):
    with route.start("kubectl", "logs", "-f", pod.name) as logs:
        for line in "one", "two":
            pod.log(line)
            assert logs.stdout.readline().decode() == f"{line}\n"
    wait_for(lambda: not pod.streams, "the kubelet's stream to close")


def test_kubectl_exec_keeps_bytes_end_of_input_and_exit_code(route, pod, spdy):
    command = "exec", "-v=6", "-i", pod.name, "--", "sh", "-c", "cat; absent; exit 7"
    stdout, stderr = route.run("kubectl", *command, stdin=NOISE, code=7, spdy=spdy)
    assert stdout == NOISE
    assert b"sh: absent: not found\n" in stderr
    # kubectl falls back to SPDY without a word when a WebSocket fails.
    assert re.findall(rb'verb="(\w+)" url="\S+/exec\?', stderr) == [b"POST" if spdy else b"GET"]


def test_kubectl_attaches_and_leaving_reaches_the_kubelet(route, pod, spdy):
    with route.start("kubectl", "attach", "-i", pod.name, spdy=spdy) as attach:
        attach.stdin.write(b"hostname\n")
        attach.stdin.flush()
        assert attach.stdout.readline().decode() == f"{pod.name}\n"
    wait_for(lambda: not pod.streams, "the kubelet's session to close")


def test_kubectl_copies_a_file_both_ways(route, pod, spdy):
    (route.home / "sent").write_bytes(NOISE)
    route.kubectl("cp", "sent", f"{pod.name}:/data/noise", spdy=spdy)
    assert pod.files == {"/data/noise": NOISE}
    route.kubectl("cp", f"{pod.name}:/data/noise", pod.name, spdy=spdy)
    assert (route.home / pod.name).read_bytes() == NOISE


def test_kubectl_forwards_a_port(route, pod, spdy):
    with route.start(
        "kubectl", "port-forward", "--address=127.0.0.1", pod.name, ":8080", spdy=spdy
    ) as forward:
        port = int(re.search(rb"127.0.0.1:(\d+)", forward.stdout.readline())[1])
        for message in b"hello", NOISE[:50_000]:
            with socket.create_connection(("127.0.0.1", port), 30) as connection:
                connection.sendall(message)
                connection.shutdown(socket.SHUT_WR)
                assert connection.makefile("rb").read() == message
    wait_for(lambda: not pod.streams, "the kubelet's session to close")


def test_helm_installs_upgrades_and_uninstalls(route):
    chart = route.home / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    template = named("v1", "ConfigMap", "shop") | {"data": {"size": "{{ .Values.size }}"}}
    (chart / "templates" / "settings.yaml").write_text(json.dumps(template))
    settings = named("v1", "ConfigMap", "shop", route.namespace)
    for verb, size in ("install", "small"), ("upgrade", "large"):
        route.run("helm", verb, "shop", "./chart", f"--set=size={size}")
        assert route.kube.get(settings)["data"] == {"size": size}
    route.run("helm", "uninstall", "shop")
    assert not route.kube.exists(settings)
