"""kubeadm.config and joinCommand, with the real kubeadm. There is no kubelet, so the tests make its Node and Pod."""

import base64
import json
import re
import shlex
import time

import pytest
import yaml

from bench.rig import objects
from bench.rig.contexts import cluster_ids, context, write_contexts
from bench.rig.kube import rule
from bench.rig.objects import named
from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from gateway.kube.kubeconfig import inline
from gateway.pki import Authority
from gateway.times import parse_time
from tests.island import POD_NETWORK, island
from tests.people import answers, ok, refused
from tests.sockets import shown, subscribe

TYPE = "kubeadm.config"
URL = "/v1/kubeadm.configs/cluster"
JOIN = f"{URL}?action=joinCommand"
SYSTEM = "kube-system"
ENDPOINT = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with island(tmp_path_factory.mktemp("kubeadm")) as running:
        yield running


@pytest.fixture(scope="module")
def kube(cluster):
    return cluster.kube


@pytest.fixture(scope="module")
def drover(cluster):
    return cluster.drover


@pytest.fixture(scope="module")
def api(drover):
    with drover.client() as client:
        yield client


@pytest.fixture(scope="module")
def init(cluster, tmp_path_factory):
    """Runs a phase of `kubeadm init` for a version of Kubernetes."""
    root = tmp_path_factory.mktemp("root")
    (root / "admin.conf").write_text(inline(cluster.kubeconfig, None))

    def run(*phase, version="v1.34.3"):
        api = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
        node = {"name": "first", "criSocket": "unix:///run/containerd/containerd.sock"}
        documents = [
            api | {"kind": "InitConfiguration", "nodeRegistration": node},
            api | {"kind": "ClusterConfiguration", "kubernetesVersion": version},
        ]
        documents[0]["localAPIEndpoint"] = {"advertiseAddress": f"{POD_NETWORK}.1"}
        documents[1]["controlPlaneEndpoint"] = f"127.0.0.1:{cluster.port}"
        documents[1]["apiServer"] = {"extraArgs": [{"name": "v", "value": "2"}]}
        (root / "kubeadm.yaml").write_text(yaml.dump_all(documents))
        files = f"--rootfs={root}", "--config=/kubeadm.yaml", "--kubeconfig=/admin.conf"
        done = cluster.run("kubeadm", "init", "phase", *phase, *files)
        assert done.returncode == 0, done.stderr

    return run


@pytest.fixture(scope="module", autouse=True)
def initialized(kube, drover, api, init):
    assert api.get(URL).status_code == 404
    add_node(kube, "first", "10.0.0.1:6443")
    with subscribe(drover) as socket:
        socket.watch("schema")
        init("upload-config", "all")
        socket.until(lambda frame: (frame["name"], frame["data"]["id"]) == ("resource.create", TYPE))
    init("bootstrap-token")
    init("addon", "kube-proxy")


def add_node(kube, name, endpoint=None):
    node = kube.create(objects.node(name))
    if endpoint:
        pod = objects.pod(SYSTEM, f"kube-apiserver-{name}", node=name, labels={"component": "kube-apiserver"})
        pod["metadata"]["annotations"] = {ENDPOINT: endpoint}
        wait_for(lambda: kube.exists(named("v1", "ServiceAccount", "default", SYSTEM)), "its account")
        kube.create(pod)
    return node


def report(kube, name, version):
    kube.patch(objects.node(name), {"status": {"nodeInfo": {"kubeletVersion": version}}}, "status")


def config(client, condition):
    return wait_for(lambda: condition(found := ok(client.get(URL))) and found, "the configuration")


def by_node(found, field):
    return {node["name"]: node[field] for node in found["nodes"]}


@pytest.fixture
def replace(kube):
    """Sets a ConfigMap's data, or deletes it for None, until the test ends."""
    originals = {}

    def put(namespace, name, data):
        obj = named("v1", "ConfigMap", name, namespace)
        before = kube.get(obj)["data"] if kube.exists(obj) else None
        originals.setdefault((namespace, name), before)
        if before is None:
            return data is None or kube.create(obj | {"data": data})
        return kube.delete(obj) if data is None else kube.patch(obj, {"data": dict.fromkeys(before) | data})

    yield put
    for (namespace, name), data in list(originals.items()):
        put(namespace, name, data)


def test_init_gives_the_configuration_one_node_and_one_endpoint(api):
    found = config(api, lambda found: not found["warnings"])
    assert found["clusterConfiguration"]["apiVersion"] == "kubeadm.k8s.io/v1beta4"
    assert found["clusterConfiguration"]["apiServer"]["extraArgs"] == [{"name": "v", "value": "2"}]
    assert (found["kubelet"]["kind"], found["kubeProxy"]["kind"]) == (
        "KubeletConfiguration",
        "KubeProxyConfiguration",
    )
    assert found["endpoints"] == {"first": "10.0.0.1:6443"}
    node = {"name": "first", "ready": True, "kubeletVersion": "v1.34.3", "lagging": False, "criSocket": None}
    assert found["nodes"] == [node]
    assert [row["id"] for row in ok(api.get("/v1/kubeadm.configs"))["data"]] == ["cluster"]
    refused(api.get("/v1/kubeadm.configs/another"), 404)
    refused(api.put(URL, json=found), 405)


def test_join_adds_a_node_and_reset_leaves_it_unready(kube, drover, api):
    with subscribe(drover) as socket:
        socket.watch(TYPE)
        worker = add_node(kube, "worker")
        joined = socket.until(lambda frame: by_node(frame["data"], "ready").get("worker"))[-1]["data"]
        assert list(joined["endpoints"]) == ["first"]
    second = add_node(kube, "second", "10.0.0.2:6443")
    config(api, lambda found: by_node(found, "ready").get("second"))
    config(api, lambda found: found["endpoints"].get("second") == "10.0.0.2:6443")

    kube.delete(named("v1", "Pod", "kube-apiserver-second", SYSTEM))
    kube.patch(second, {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}, "status")
    config(api, lambda found: not by_node(found, "ready")["second"] and "second" not in found["endpoints"])
    kube.delete(second)
    kube.delete(worker)
    config(api, lambda found: len(found["nodes"]) == 1)


def test_an_upgrade_leaves_a_node_lagging_until_its_new_kubelet_runs(kube, api, init):
    init("upload-config", "all", version="v1.34.10")
    config(api, lambda found: found["kubernetesVersion"] == "v1.34.10")
    for version, lagging in ("v1.34.9", True), ("v1.34.10+x", False), ("unknown", None), ("v1.34.3", True):
        report(kube, "first", version)
        found = config(api, lambda found, version=version: found["nodes"][0]["kubeletVersion"] == version)
        assert found["nodes"][0]["lagging"] is lagging
    init("upload-config", "all")


def test_the_old_layout_reads_the_same(kube, api, replace):
    configuration = {"kubernetesVersion": "v1.13.4", "etcd": {"local": {"extraArgs": {"b": "2", "a": "1"}}}}
    listed = {"first": ("10.9.9.9", 1), "second": ("fd00::2", 6443)}

    def status():
        endpoints = {
            node: {"advertiseAddress": host, "bindPort": port} for node, (host, port) in listed.items()
        }
        return {
            "ClusterConfiguration": json.dumps(configuration),
            "ClusterStatus": json.dumps({"apiEndpoints": endpoints}),
        }

    replace(SYSTEM, "kubelet-config-1.13", {"kubelet": "maxPods: 13"})
    replace(SYSTEM, "kubelet-config-1.12", {"kubelet": "maxPods: 12"})
    replace(SYSTEM, "kube-proxy", None)
    replace(SYSTEM, "kubeproxy-config", {"config.conf": "mode: ipvs"})
    replace(SYSTEM, "kubeadm-config", status())
    socket = "kubeadm.alpha.kubernetes.io/cri-socket"
    kube.patch(objects.node("first"), {"metadata": {"annotations": {socket: "/var/run/dockershim.sock"}}})
    found = config(
        api, lambda found: found["kubernetesVersion"] == "v1.13.4" and found["nodes"][0]["criSocket"]
    )
    kube.patch(objects.node("first"), {"metadata": {"annotations": {socket: None}}})
    arguments = [{"name": "a", "value": "1"}, {"name": "b", "value": "2"}]
    assert found["clusterConfiguration"]["etcd"]["local"]["extraArgs"] == arguments
    assert (found["kubelet"], found["kubeProxy"], found["warnings"]) == (
        {"maxPods": 13},
        {"mode": "ipvs"},
        [],
    )
    assert found["endpoints"] == {"first": "10.0.0.1:6443", "second": "[fd00::2]:6443"}

    del listed["second"]
    replace(SYSTEM, "kubeadm-config", status())
    config(api, lambda found: list(found["endpoints"]) == ["first"])


def test_what_is_missing_or_malformed_is_null_and_named(api, replace):
    replace(SYSTEM, "kubelet-config", {"other": ""})
    replace(SYSTEM, "kube-proxy", None)
    replace(SYSTEM, "kubeadm-config", {"ClusterConfiguration": "a: [", "ClusterStatus": "#" * 40_000})
    found = config(api, lambda found: found["clusterConfiguration"] is None)
    assert (found["kubelet"], found["kubeProxy"], found["nodes"][0]["lagging"]) == (None, None, None)
    assert [warning.partition(":")[0] for warning in found["warnings"]] == [
        "key ClusterConfiguration of ConfigMap kube-system/kubeadm-config is malformed",
        "key kubelet of ConfigMap kube-system/kubelet-config is missing",
        "ConfigMap kube-system/kube-proxy does not exist",
        "key ClusterStatus of ConfigMap kube-system/kubeadm-config is larger than the limit of 32768 bytes",
    ]


def test_the_type_goes_with_its_config_map(drover, api, replace):
    with subscribe(drover) as socket:
        socket.watch(TYPE)
        replace(SYSTEM, "kubeadm-config", None)
        socket.until(lambda frame: frame["name"] == "resource.stop")
    assert api.get(URL).status_code == 404
    assert not [each for each in ok(api.get("/v1/schemas"))["data"] if each["id"].startswith("kubeadm")]


def test_a_cluster_has_the_type_at_its_first_request_and_without_cached_nodes(cluster, tmp_path):
    contexts = write_contexts(tmp_path / "contexts", {"cold": context(cluster.kubeconfig)})
    with (
        Drover(cluster.kubeconfig, tmp_path, args=[f"--attach={contexts}", "--no-cache=node"]) as second,
        second.client() as api,
    ):
        found = ok(api.get(f"/k8s/clusters/{cluster_ids(second)['cold']}{URL}"))
    assert (list(found["endpoints"]), found["nodes"]) == (["first"], None)


def test_a_caller_gets_only_the_parts_that_they_may_list(kube, drover, as_user, user):
    assert as_user.get(URL).status_code == as_user.get("/v1/schemas/kubeadm.joinInput").status_code == 404
    kube.grant(user, [rule("get", "configmaps", names=["kubeadm-config"])], SYSTEM)
    shown(drover, TYPE, user)
    found = config(as_user, lambda found: found["clusterConfiguration"])
    assert [found[part] for part in ("kubelet", "kubeProxy", "endpoints", "nodes")] == [None] * 4
    assert ["may not list" in warning for warning in found["warnings"]] == [True] * 4
    assert 'cannot create resource "secrets"' in join_refusal(kube, as_user, user)


def join_refusal(kube, client, user):
    assert "cluster-info" in refused(client.post(JOIN), 403)["message"]
    kube.grant(user, [rule("get", "configmaps")], "kube-public")
    return wait_for(
        lambda: "secrets" in (text := refused(client.post(JOIN), 403)["message"]) and text, "the right"
    )


def test_kubeadms_discovery_accepts_the_command(cluster, kube, drover, api, tmp_path):
    answers(api, URL)
    made = ok(api.post(JOIN, json={"ttl": "1h30m"}))
    id, secret = re.fullmatch(r"([a-z0-9]{6})\.([a-z0-9]{16})", made["token"]).groups()
    pin = "--discovery-token-ca-cert-hash sha256:[0-9a-f]{64}"
    assert re.fullmatch(
        f"kubeadm join 127.0.0.1:{cluster.port} --token {made['token']} {pin}", made["command"]
    )
    assert parse_time(made["expiration"]) - time.time() == pytest.approx(5400, abs=60)
    stored = kube.get(named("v1", "Secret", f"bootstrap-token-{id}", SYSTEM))
    assert stored["type"] == "bootstrap.kubernetes.io/token"
    assert {key: base64.b64decode(value).decode() for key, value in stored["data"].items()} == {
        "token-id": id,
        "token-secret": secret,
        "expiration": made["expiration"],
        "usage-bootstrap-authentication": "true",
        "usage-bootstrap-signing": "true",
        "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
    }
    info = named("v1", "ConfigMap", "cluster-info", "kube-public")
    wait_for(lambda: f"jws-kubeconfig-{id}" in kube.get(info)["data"], "the token's signature")

    # This phase needs no kubelet. It discovers the cluster and reads its configuration with the token, and then
    # stops for want of a network card.
    as_control_plane = "--control-plane", f"--apiserver-advertise-address={POD_NETWORK}.2"

    def discover(command):
        phase = "join", "phase", "control-plane-prepare", "certs", f"--rootfs={tmp_path}", "--node-name=new"
        return cluster.run("kubeadm", *phase, *shlex.split(command)[2:], *as_control_plane, "-v=1")

    joined = discover(made["command"])
    assert "validates against pinned roots" in joined.stderr
    assert "download the KubeletConfiguration" in joined.stderr
    assert "none of the public keys" in discover(made["command"][:-64] + "0" * 64).stderr
    assert secret not in drover.log


def test_a_token_lasts_a_day_by_default(api):
    assert parse_time(ok(api.post(JOIN))["expiration"]) - time.time() == pytest.approx(86400, abs=60)


@pytest.mark.parametrize("ttl", ["0s", "-1h", "", "1", "soon", "1d", "9999999999h", 3600, "1h" * 5000])
def test_a_ttl_must_be_a_positive_duration(api, ttl):
    assert "ttl" in refused(api.post(JOIN, json={"ttl": ttl}), 422)["message"]


def cluster_info(server, *authorities):
    data = base64.b64encode(b"".join(authorities)).decode()
    return {
        "kubeconfig": json.dumps(
            {"clusters": [{"cluster": {"server": server, "certificate-authority-data": data}}]}
        )
    }


def test_each_authority_is_pinned(api, replace, tmp_path):
    authorities = [Authority(tmp_path, name).files.cert.read_bytes() for name in ("old", "new")]
    replace("kube-public", "cluster-info", cluster_info("https://[fd00::1]:6443", *authorities))
    words = shlex.split(ok(api.post(JOIN))["command"])
    assert words[2] == "[fd00::1]:6443"
    assert words[5::2] == ["--discovery-token-ca-cert-hash"] * 2
    assert len(set(words[6::2])) == 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "does not exist"),
        ({"other": ""}, "is missing"),
        ({"kubeconfig": "["}, "is malformed"),
        ({"kubeconfig": "clusters: 5"}, "no server"),
        (cluster_info("https://host:6443; echo more"), "no server"),
        (cluster_info("https://host:6443", b"no certificate"), "no PEM"),
    ],
)
def test_unusable_cluster_info_is_named_and_no_token_is_made(kube, api, replace, data, cause):
    replace("kube-public", "cluster-info", data)
    before = kube.list("v1", "Secret", SYSTEM)
    assert cause in refused(api.post(JOIN), 422, "InvalidState")["message"]
    assert kube.list("v1", "Secret", SYSTEM) == before
