"""Clusters that come and go while Drover runs. The second one is a real API server too."""

import base64
import json
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import yaml
from joserfc import jws, jwt
from joserfc.jwk import ECKey

from bench.rig import objects
from bench.rig.kube import Kube, rule, service_account
from bench.rig.kubelet import Kubelet
from bench.rig.servers import Drover, free_port
from bench.rig.waiting import wait_for
from gateway.embedded.plane import ControlPlane
from gateway.errors import ApiError
from gateway.management.admission.clusters import REMOVAL_SECONDS, SETTLE_SECONDS
from gateway.management.reconcile.renewal import renew
from tests.in_process import with_management
from tests.people import add_namespace, answers, bearer, bind, make_project, ok, refused
from tests.proxy_rig import SocksProxy
from tests.sockets import subscribe
from tests.v3_rig import changes

RBAC = "rbac.authorization.k8s.io/v1"
# Enough for the reconcilers' Lease to be lost and taken again.
PATIENCE = 90


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("remote")) as plane, Kube(plane.kubeconfig) as kube:
        yield SimpleNamespace(plane=plane, kube=kube, text=plane.kubeconfig.read_text())


def edited(text, cluster=None, user=None):
    config = yaml.safe_load(text)
    config["clusters"][0]["cluster"] |= cluster or {}
    config["users"][0]["user"] = user or config["users"][0]["user"]
    return yaml.safe_dump(config)


@pytest.fixture
def register(api, kube, unique):
    """Drover's reply waits for the cluster to be usable, up to a limit. Only past that does the test wait."""
    made = []

    def settled(id):
        cluster = ok(api.get(f"/v3/clusters/{id}"))
        usable = kube.get(record(id))["status"].get("projectsSeeded") and (
            api.get(f"/k8s/clusters/{id}/api/v1/namespaces").is_success
        )
        return cluster if cluster["state"] == ("active" if usable else "unavailable") else None

    def add(text):
        reply = api.post("/v3/clusters", json={"name": unique("cluster"), "kubeconfig": text})
        made.append(id := ok(reply)["id"])
        if reply.elapsed.total_seconds() < SETTLE_SECONDS:
            return reply.json()
        return wait_for(lambda: settled(id), "the cluster to settle", timeout=PATIENCE)

    yield add
    for id in made:
        if kube.exists(record(id)):
            remove(api, kube, id)


def record(id):
    return objects.named("management.cattle.io/v3", "Cluster", id)


def remove(api, kube, id):
    """As with `register`, the test waits only once Drover's reply has stopped waiting."""
    reply = api.delete(f"/v3/clusters/{id}")
    assert reply.status_code == 204, reply.text
    if reply.elapsed.total_seconds() >= REMOVAL_SECONDS:
        wait_for(lambda: not kube.exists(record(id)), "the cluster to go", timeout=PATIENCE)
        answers(api, f"/k8s/clusters/{id}/version", 404, PATIENCE)


def state(api, id):
    return ok(api.get(f"/v3/clusters/{id}"))["state"]


def account_token(remote, name):
    remote.kube.create(objects.named("v1", "ServiceAccount", name, "default"))
    remote.kube.grant(
        service_account("default", name), [rule("*", "*", "*"), {"verbs": ["*"], "nonResourceURLs": ["*"]}]
    )
    token = remote.kube.token("default", name)
    acting = {"Impersonate-User": f"system:serviceaccount:default:{name}"}
    wait_for(lambda: remote.kube.http.get("/api/v1/nodes", headers=acting).is_success, "the grant")
    return token


def test_a_registered_cluster_is_usable_at_once_and_leaves_nothing_behind(
    drover, api, kube, remote, register, unique
):
    node = objects.named("v1", "Node", unique("node"))
    remote.kube.create(node | {"status": {"capacity": {"cpu": "4", "memory": "8Gi", "pods": "110"}}})
    marker = remote.kube.create(objects.named("v1", "ConfigMap", unique(), "default"))["metadata"]["name"]
    cluster = register(remote.text)
    id, root = cluster["id"], f"/k8s/clusters/{cluster['id']}"
    assert (cluster["state"], cluster["version"]["gitVersion"][:3]) == ("active", "v1.")
    ok(api.get(f"{root}/api/v1/namespaces"))
    measured = wait_for(
        lambda: (shown := ok(api.get(f"/v3/clusters/{id}"))).get("nodeCount") and shown,
        "its nodes",
        timeout=PATIENCE,
    )
    assert measured["nodeCount"] == 1
    assert measured["capacity"] == {"cpu": "4", "memory": "8192Mi", "pods": "110"}
    answers(api, f"{root}/v1/nodes", timeout=PATIENCE)
    assert [each["nodeName"] for each in ok(api.get(f"/v3/nodes?clusterId={id}"))["data"]] == [
        node["metadata"]["name"]
    ]
    assert ok(api.get(f"/v3/nodepools?clusterId={id}"))["data"] == []
    row = ok(api.get(f"{root}/v1/configmaps/default/{marker}"))
    assert row["links"]["self"].startswith(drover.url + root)
    assert api.get(f"/v1/configmaps/default/{marker}").status_code == 404
    assert {each["name"] for each in ok(api.get(f"/v3/projects?clusterId={id}"))["data"]} == {
        "Default",
        "System",
    }

    key = yaml.safe_load(remote.text)["users"][0]["user"]["client-key-data"]
    for path in "/v3/clusters", "/v1/management.cattle.io.clusters", "/apis/management.cattle.io/v3/clusters":
        assert key[40:80] not in api.get(path).text
    secrets = f"/v1/secrets?filter=metadata.labels[drover.cattle.io/cluster]={id}"
    [stored] = wait_for(lambda: api.get(secrets).json().get("data"), "its credential", timeout=PATIENCE)
    assert "data" not in stored and "data" not in ok(api.get(stored["links"]["self"]))
    assert key[40:80] not in json.dumps(cluster) + drover.log

    assert cluster["links"]["remove"] == f"{drover.url}/v3/clusters/{id}"
    with subscribe(drover, path=f"{root}/v1/subscribe") as socket:
        remove(api, kube, id)
        assert socket.closure()[0] == []
    assert api.get(f"{root}/version").status_code == 404
    label = {"labelSelector": f"drover.cattle.io/cluster={id}"}
    assert not kube.list("v1", "Secret", "drover-system", **label)
    assert not remote.kube.list(RBAC, "ClusterRoleBinding", **label)
    assert not remote.kube.list("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", **label)
    assert ok(api.get(f"/v3/projects?clusterId={id}"))["data"] == []
    remote.kube.delete(node)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"user": {"exec": {"command": "true", "apiVersion": "client.authentication.k8s.io/v1"}}}, "exec"),
        ({"user": {"tokenFile": "/etc/hostname"}}, "tokenFile"),
        ({"cluster": {"certificate-authority": "/etc/hostname"}}, "certificate-authority"),
        ({"cluster": {"server": "nonsense"}}, "server"),
    ],
)
def test_a_submitted_kubeconfig_may_not_name_files_or_commands(api, remote, unique, change, cause):
    reply = api.post("/v3/clusters", json={"name": unique(), "kubeconfig": edited(remote.text, **change)})
    error = refused(reply, 422)
    assert error["fieldName"] == "kubeconfig" and cause in error["message"]


def test_a_cluster_registered_again_has_its_default_project(api, kube, remote, register):
    remove(api, kube, register(remote.text)["id"])
    id = register(remote.text)["id"]
    [project] = ok(api.get(f"/v3/projects?clusterId={id}&name=Default"))["data"]
    assert ok(api.get(f"/v3/cluster/{id}/namespaces/default"))["projectId"] == project["id"]


def test_a_name_is_unique_and_local_stays(api, remote):
    refused(api.post("/v3/clusters", json={"name": "local", "kubeconfig": remote.text}), 422, "NotUnique")
    refused(api.post("/v3/clusters", json={"name": "new"}), 422, "MissingRequired")
    refused(api.delete("/v3/clusters/local"), 405)


def test_a_stored_credential_cannot_be_borrowed(api, kube, remote, register):
    real, dead = (
        register(remote.text),
        register(edited(remote.text, {"server": f"https://127.0.0.1:{free_port()}"})),
    )
    assert dead["state"] == "unavailable" and "cannot reach" in dead["transitioningMessage"]
    stored = kube.get(record(real["id"]))["status"]
    merge = {"Content-Type": "application/merge-patch+json"}
    ok(api.patch(f"/v1/management.cattle.io.clusters/{dead['id']}", json={"status": stored}, headers=merge))
    assert api.get(f"/k8s/clusters/{dead['id']}/version").status_code == 503


def test_an_unverifiable_certificate_is_refused(plane, api, remote, register):
    authority = yaml.safe_load(plane.kubeconfig.read_text())["clusters"][0]["cluster"][
        "certificate-authority-data"
    ]
    cluster = register(edited(remote.text, {"certificate-authority-data": authority}))
    assert cluster["state"] == "unavailable" and "certificate" in cluster["transitioningMessage"]


def test_a_credential_is_replaced_under_the_same_id(api, kube, remote, register, unique):
    cluster = register(edited(remote.text, user={"token": "not-a-valid-token"}))
    assert cluster["state"] == "unavailable" and "refuses" in cluster["transitioningMessage"]
    working = edited(remote.text, user={"token": account_token(remote, unique())})
    assert ok(api.put(cluster["links"]["update"], json={"kubeconfig": working}))["id"] == cluster["id"]
    answers(api, f"/k8s/clusters/{cluster['id']}/v1/namespaces/default", timeout=PATIENCE)
    assert (
        len(
            kube.list(
                "v1", "Secret", "drover-system", labelSelector=f"drover.cattle.io/cluster={cluster['id']}"
            )
        )
        == 1
    )


def stored_tokens(kube, id):
    """Of a cluster's stored kubeconfigs."""
    secrets = kube.list("v1", "Secret", "drover-system", labelSelector=f"drover.cattle.io/cluster={id}")
    configs = (yaml.safe_load(base64.b64decode(each["data"]["kubeconfig"])) for each in secrets)
    return [config["users"][0]["user"]["token"] for config in configs]


def claims_of(token):
    return json.loads(jws.extract_compact(token.encode()).payload)


def aged(remote, token, seconds):
    """The token as the cluster would have issued it that much earlier."""
    header, claims = jws.extract_compact(token.encode()).protected, claims_of(token)
    pem = (remote.plane.kubeconfig.parent / "pki/service-account.key").read_bytes()
    earlier = {name: claims[name] - seconds for name in ("iat", "nbf", "exp")}
    return jwt.encode(header, claims | earlier, ECKey.import_key(pem))


def test_a_token_is_renewed_after_a_third_of_its_life_on_the_same_terms(api, kube, remote, register, unique):
    name = unique()
    account_token(remote, name)
    anchor = remote.kube.create(objects.named("v1", "Secret", name, "default"))
    spec = {"expirationSeconds": 7200, "boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": name}}
    issued = remote.kube.http.post(
        f"/api/v1/namespaces/default/serviceaccounts/{name}/token", json={"spec": spec}
    )
    old = aged(remote, ok(issued)["status"]["token"], 2500)
    id = register(edited(remote.text, user={"token": old}))["id"]

    [new] = wait_for(
        lambda: old not in (tokens := stored_tokens(kube, id)) and len(tokens) == 1 and tokens,
        "a new token",
        timeout=PATIENCE,
    )
    before, after = claims_of(old), claims_of(new)
    assert after["exp"] - after["iat"] == 7200 and after["iat"] >= before["iat"] + 2500
    assert (after["sub"], after["aud"]) == (before["sub"], before["aud"])
    assert after["kubernetes.io"]["secret"] == {"name": name, "uid": anchor["metadata"]["uid"]}
    answers(api, f"/k8s/clusters/{id}/api/v1/namespaces/default", timeout=PATIENCE)


def test_renewal_spares_a_young_token_and_one_given_meanwhile(plane, api, kube, remote, register, unique):
    young, given = account_token(remote, unique()), account_token(remote, unique())
    cluster = register(edited(remote.text, user={"token": young}))
    id = cluster["id"]

    async def work(management):
        await management.registrations.sync()
        await renew(management, management.registry.clusters[id])
        assert stored_tokens(kube, id) == [young]
        read = management.state.clusters.by_id[id]
        ok(
            api.put(
                cluster["links"]["update"], json={"kubeconfig": edited(remote.text, user={"token": given})}
            )
        )
        with pytest.raises(ApiError):
            await management.registrations.replace_credential(
                read, edited(remote.text, user={"token": young})
            )

    with_management(plane, work)
    assert stored_tokens(kube, id) == [given]


def test_an_owner_replaces_the_credential_but_not_the_address(api, remote, register, person):
    cluster, owner = register(remote.text), person("user")
    ok(bind(api, owner, "cluster-owner", cluster["id"]))
    for key, scheme in ("server", "https"), ("proxy-url", "http"):
        text = edited(remote.text, cluster={key: f"{scheme}://127.0.0.1:{free_port()}"})
        refused(owner.http.put(cluster["links"]["update"], json={"kubeconfig": text}), 403)
    ok(owner.http.put(cluster["links"]["update"], json={"kubeconfig": remote.text}))


def test_a_cluster_is_reached_through_a_socks_proxy_and_then_through_another(
    drover, api, kube, remote, register, unique
):
    port = urlsplit(yaml.safe_load(remote.text)["clusters"][0]["cluster"]["server"]).port
    namespace = remote.kube.namespace(unique("ns"))["metadata"]["name"]

    def through(proxy):
        hidden = {"server": "https://api.invalid:6443", "tls-server-name": "localhost"}
        return edited(remote.text, cluster=hidden | {"proxy-url": proxy.url})

    def lists_watches_and_execs():
        answers(api, f"{root}/v1/pods/{namespace}", timeout=PATIENCE)
        pod = kubelet.run(namespace, unique("pod"))
        wait_for(lambda: pod.name in api.get(f"{root}/v1/pods/{namespace}").text, "the pod", timeout=PATIENCE)
        path = f"{root}{pod.path}/exec?command=hostname&stdout=1"
        with drover.websocket(path, subprotocols=["v4.channel.k8s.io"], open_timeout=PATIENCE) as shell:
            assert b"".join(frame[1:] for frame in shell if frame[0] == 1) == f"{pod.name}\n".encode()

    with SocksProxy(port) as first, SocksProxy(port, login=None) as second, Kubelet(remote.kube) as kubelet:
        cluster = register(through(first))
        root = f"/k8s/clusters/{cluster['id']}"
        lists_watches_and_execs()
        ok(api.put(cluster["links"]["update"], json={"kubeconfig": through(second)}))
        wait_for(lambda: not first.open, "the first proxy to be left", timeout=PATIENCE)
        lists_watches_and_execs()
        remove(api, kube, cluster["id"])
    assert first.asked == second.asked == {("api.invalid", 6443)}


def test_a_right_in_one_cluster_gives_nothing_in_another(drover, api, kube, remote, register, person, unique):
    id, name = register(remote.text)["id"], unique("ns")
    root, member, stranger = f"/k8s/clusters/{id}", person("user"), person("user")
    project = make_project(api, unique(), id)
    add_namespace(api, project, name)
    kube.namespace(name)
    ok(bind(api, member, "project-member", project))
    answers(member.http, f"{root}/api/v1/namespaces/{name}/pods", timeout=PATIENCE)
    assert member.http.get(f"/api/v1/namespaces/{name}/pods").status_code == 403
    assert [each["id"] for each in ok(member.http.get("/v3/clusters"))["data"]] == [id]
    assert (
        stranger.http.get(f"{root}/version").status_code
        == stranger.http.get("/k8s/clusters/c-none0/version").status_code
        == 403
    )

    config = yaml.safe_load(ok(member.http.post(f"/v3/clusters/{id}?action=generateKubeconfig"))["config"])
    assert config["clusters"][0]["cluster"]["server"] == drover.url + root
    scoped = bearer(drover, config["users"][0]["user"]["token"])
    assert (
        scoped.get(f"{root}/version").status_code,
        scoped.get("/k8s/clusters/local/version").status_code,
    ) == (200, 401)

    theirs = bearer(drover, account_token(remote, unique()))
    assert (theirs.get(f"{root}/v1/namespaces").status_code, theirs.get("/v1/namespaces").status_code) == (
        200,
        401,
    )
    with kube.grant(member.id, [rule("impersonate", "users")]):
        wait_for(
            lambda: member.http.get("/version", headers={"Impersonate-User": "x"}).is_success, "the grant"
        )
        assert member.http.get(f"{root}/version", headers={"Impersonate-User": "x"}).status_code == 403


def test_a_token_for_local_does_not_reach_another_cluster(drover, api, remote, register, person, unique):
    id, owner = register(remote.text)["id"], person("user")
    ok(bind(api, owner, "cluster-owner", id))
    root = "/k8s/clusters/local/v1/management.cattle.io"
    source = {"yaml": yaml.safe_dump(objects.named("v1", "ConfigMap", unique(), "default"))}
    for client in api, owner.http:
        scoped = bearer(drover, ok(client.post("/v3/tokens", json={"clusterId": "local"}))["token"])
        refused(scoped.post(f"{root}.clusters/{id}?action=apply", json=source), 404)
        refused(scoped.delete(f"{root}.clusters/{id}?dryRun=All"), 404 if client is api else 403)
        there = bearer(drover, ok(client.post("/v3/tokens", json={"clusterId": id}))["token"])
        for path in f"/v3/clusters/{id}", f"/v3/cluster/{id}/namespaces/default":
            answers(there, path, timeout=PATIENCE)
    binding = {"clusterName": id, "roleTemplateName": "cluster-owner", "userName": person().id}
    url = f"{root}.clusterroletemplatebindings/{id}"
    assert scoped.post(url, json=binding).status_code in (403, 404)
    ok(owner.http.post(url, json=binding))


def current(reply):
    return reply.is_success and "warning" not in reply.headers


def test_a_lost_cluster_affects_no_other_and_recovers(api, remote, register):
    id = register(remote.text)["id"]
    url = f"/k8s/clusters/{id}/v1/namespaces"
    answers(api, url, timeout=PATIENCE)
    remote.plane.stop("kube-apiserver")
    try:
        wait_for(lambda: state(api, id) == "unavailable", "the loss to show", timeout=15)
        assert "no contact since" in api.get(url).headers["warning"]
        assert current(api.get("/v1/namespaces")) and state(api, "local") == "active"
    finally:
        remote.plane.start("kube-apiserver")
        remote.plane.wait_ready()
    wait_for(lambda: state(api, id) == "active" and current(api.get(url)), "recovery", timeout=PATIENCE)


def test_management_goes_on_while_a_cluster_is_lost_and_catches_up(
    drover, api, remote, register, person, unique
):
    owner, member = person(), person()
    node = remote.kube.create(objects.node(unique("node")))
    options = {"additional_headers": {"Authorization": f"Bearer {owner.token}"}}

    def hears_of_the_node(socket):
        assert any(data["nodeName"] == node["metadata"]["name"] for _, data in changes(socket, PATIENCE))

    id = register(remote.text)["id"]
    with drover.websocket("/v3/subscribe?resourceTypes=node", **options) as socket:
        ok(bind(api, owner, "cluster-owner", id))
        hears_of_the_node(socket)
    remote.kube.delete(node)
    kept, deleted = (make_project(api, unique(), id) for _ in range(2))
    binding, namespace = (
        ok(bind(api, member, "project-member", kept)),
        add_namespace(api, deleted, unique("ns")),
    )

    remote.plane.stop("kube-apiserver")
    try:
        wait_for(lambda: state(api, id) == "unavailable", "the loss to show", timeout=PATIENCE)
        ok(owner.http.delete(binding["links"]["self"]))
        ok(owner.http.delete(f"/v3/projects/{deleted}"))
    finally:
        remote.plane.start("kube-apiserver")
        remote.plane.wait_ready()
    wait_for(
        lambda: (
            (reply := api.get(namespace["links"]["self"])).is_success and reply.json()["projectId"] is None
        ),
        "the namespace to leave the project",
        timeout=PATIENCE,
    )


def test_an_attached_cluster_is_for_admins_and_gets_nothing_installed(
    plane, drover, remote, person, tmp_path, unique
):
    """Its login is a plugin whose first token the cluster refuses, as it would an expired one."""
    token, plugin = tmp_path / "token", tmp_path / "plugin"
    token.write_text("expired")
    status = (
        '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}'
    )
    plugin.write_text(f"#!/bin/sh\nprintf '{status}' $(cat {token})\n")
    plugin.chmod(0o700)
    login = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin"}}
    (tmp_path / "config").write_text(edited(remote.text, user=login))
    valid, who = account_token(remote, unique()), person("user", "clusters-create")
    before = remote.kube.list(RBAC, "ClusterRoleBinding"), remote.kube.list("v1", "Namespace")

    with (
        Drover(plane.kubeconfig, tmp_path, args=[f"--attach={tmp_path / 'config'}"]) as server,
        server.client() as api,
    ):
        [cluster] = ok(api.get("/v3/clusters?driver=attached"))["data"]
        root = f"/k8s/clusters/{cluster['id']}"
        assert api.get(f"{root}/version").status_code == 503
        token.write_text(valid)
        answers(api, f"{root}/v1/namespaces", timeout=PATIENCE)
        assert "remove" not in cluster["links"]
        refused(api.delete(cluster["links"]["self"]), 405)
        refused(api.post("/v3/projects", json={"name": "p", "clusterId": cluster["id"]}), 422)
        assert bearer(server, who.token).get(f"{root}/version").status_code == 403
        assert ok(bearer(server, who.token).get("/v3/clusters"))["data"] == []
        assert bearer(server, valid).get(f"{root}/version").status_code == 401
        limited = bearer(server, ok(api.post("/v3/tokens", json={"clusterId": "local"}))["token"])
        listed = ok(limited.get("/k8s/clusters/local/v1/management.cattle.io.clusters"))["data"]
        assert [each["id"] for each in listed] == ["local"]
    assert before == (remote.kube.list(RBAC, "ClusterRoleBinding"), remote.kube.list("v1", "Namespace"))


def test_an_idle_cluster_counts_its_pods_and_a_cached_one_sums_their_requests(
    drover, api, remote, register, unique
):
    ns, node = unique("ns"), remote.kube.create(objects.node(unique("node")))
    remote.kube.namespace(ns)
    for earlier in remote.kube.list("v1", "Pod"):
        remote.kube.http.delete(remote.kube.path(earlier), params={"gracePeriodSeconds": 0})
    for name, phase, placed in (
        ("running", "Running", True),
        ("starting", "Pending", True),
        ("waiting", "Pending", False),
        ("done", "Succeeded", True),
        ("failed", "Failed", True),
    ):
        container = {
            "name": "main",
            "image": "image",
            "resources": {"requests": {"cpu": "100m", "memory": "1Mi"}},
        }
        spec = {"containers": [container], "nodeName": node["metadata"]["name"] if placed else ""}
        remote.kube.create(objects.named("v1", "Pod", name, ns) | {"spec": spec, "status": {"phase": phase}})
    id = register(remote.text)["id"]

    def requested():
        return ok(api.get(f"/v3/clusters/{id}")).get("requested")

    wait_for(lambda: requested() == {"pods": "2"}, "the count", timeout=PATIENCE)
    with subscribe(drover) as socket:
        socket.watch("management.cattle.io.cluster", id=id)
        answers(api, f"/k8s/clusters/{id}/v1/pods", timeout=PATIENCE)
        socket.until(lambda frame: "cpu" in frame["data"].get("status", {}).get("requested", {}))
    assert requested() == {"cpu": "200m", "memory": "2Mi", "pods": "2"}
