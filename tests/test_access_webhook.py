"""A cluster with an authorizer besides RBAC, as EKS and GKE have."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bench.rig import objects
from bench.rig.contexts import write_contexts
from bench.rig.kube import Kube, rule
from bench.rig.waiting import wait_for
from gateway.access.identity import Identity
from gateway.clusters import authorizers
from gateway.clusters.cluster import CachePolicy, Cluster
from gateway.clusters.connection import Connection
from gateway.embedded.plane import ControlPlane
from gateway.kube.kubeconfig import from_file
from tests.checked import checked_drover


class Webhook(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Review)
        # By user: a test of a request's attributes.
        self.policies = {}
        self.asked = []


class Review(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        user, asked = review["spec"]["user"], review["spec"].get("resourceAttributes")
        self.server.asked.append((user, asked))
        allowed = bool(asked and user in self.server.policies and self.server.policies[user](asked))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"status": {"allowed": allowed}}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def hooked_plane(webhook, tmp_path_factory):
    directory = tmp_path_factory.mktemp("hooked")
    address = {"cluster": {"server": f"http://127.0.0.1:{webhook.server_port}"}, "user": {}}
    config = write_contexts(directory / "webhook", {"hook": address})
    config.write_text(json.dumps(json.loads(config.read_text()) | {"current-context": "hook"}))
    flags = [
        "--authorization-mode=Node,RBAC,Webhook",
        f"--authorization-webhook-config-file={config}",
        "--authorization-webhook-version=v1",
        "--authorization-webhook-cache-authorized-ttl=1ms",
        "--authorization-webhook-cache-unauthorized-ttl=1ms",
    ]
    with ControlPlane(directory / "plane", apiserver_flags=flags, controllers=False) as running:
        yield running


@pytest.fixture(scope="module")
def admin(hooked_plane):
    with Kube(hooked_plane.kubeconfig) as kube:
        for namespace in "shop", "lab":
            kube.namespace(namespace)
            kube.create(objects.config_map(namespace, "settings"))
            kube.create(objects.pod(namespace, "web"))
        yield kube


@pytest.fixture(scope="module")
def gateway(hooked_plane, admin, tmp_path_factory):
    with checked_drover(hooked_plane.kubeconfig, tmp_path_factory.mktemp("drover")) as server:
        yield server


def reading(resource, namespace=None):
    return lambda asked: (
        (asked.get("group", ""), asked["resource"]) == ("", resource)
        and asked["verb"] in ("get", "list")
        and namespace in (None, asked.get("namespace"))
    )


def test_a_right_that_only_the_webhook_gives_is_found_and_nothing_more(gateway, webhook, user):
    webhook.policies[user] = reading("pods")
    with gateway.client(user) as client, gateway.client(f"{user}-other") as other:
        pods = client.get("/v1/pods").json()["data"]
        assert [pod["id"] for pod in pods] == ["lab/web", "shop/web"]
        assert pods[0]["links"].keys() == {"self", "view"}
        assert not any("state" in each for each in pods[0]["metadata"]["relationships"])
        assert {hit["resourceType"] for hit in client.get("/v1/search").json()["data"]} == {"pod"}
        assert client.get("/v1/configmaps").status_code == 404
        assert other.get("/v1/pods").status_code == 404


def test_a_right_in_one_namespace_is_found_once_a_request_names_it(gateway, admin, webhook, user):
    webhook.policies[user] = reading("configmaps", "shop")
    admin.grant(user, [rule("list", "pods")], "lab")
    with gateway.client(user) as client:
        wait_for(lambda: client.get("/v1/pods").is_success, "the binding")
        assert [row["id"] for row in client.get("/v1/configmaps/shop").json()["data"]] == ["shop/settings"]
        assert client.get("/v1/configmaps/lab").json()["data"] == []
        assert client.get("/v1/configmaps").json()["count"] == 1
        assert [row["id"] for row in client.get("/v1/pods").json()["data"]] == ["lab/web"]

        # Drover knows that a namespace does not exist only once they are loaded, which a list waits for.
        assert client.get("/v1/namespaces").is_success
        webhook.asked.clear()
        for path in "/v1/configmaps/shop", "/v1/configmaps/no-such-namespace", "/v1/counts/count":
            assert client.get(path).is_success
        assert not [asked for who, asked in webhook.asked if who == user]


def test_a_webhook_that_allows_the_wildcard_may_still_keep_secrets_back(gateway, webhook, user):
    webhook.policies[user] = lambda asked: asked["verb"] == "list" and asked["resource"] != "secrets"
    with gateway.client(user) as client:
        assert client.get("/v1/pods").json()["count"] == 2
        assert client.get("/v1/secrets").status_code == 404


@asynccontextmanager
async def woken(plane):
    cluster = Cluster("c-test", "test", Connection(from_file(plane.kubeconfig)), CachePolicy())
    try:
        yield await cluster.wake()
    finally:
        await cluster.close()


def acting_as(user):
    return Identity(user, ("system:authenticated",), "c-test", None, (("Impersonate-User", user),))


def lists_pods(authority, identity):
    return authority.rights(identity).scope("list", "", "pods", True).everything


def test_a_finding_is_renewed_while_in_use_and_lapses_with_notice(hooked_plane, webhook, user, monkeypatch):
    monkeypatch.setattr(authorizers, "FINDING_SECONDS", 0.4)
    identity = acting_as(user)

    async def scenario():
        async with woken(hooked_plane) as live, asyncio.timeout(30):
            authority = live.authority
            await authority.prepare(identity)
            assert not lists_pods(authority, identity)
            webhook.policies[user] = reading("pods")
            while not lists_pods(authority, identity):
                await authority.prepare(identity)
                await asyncio.sleep(0.02)
            await authority.changed.until(lambda: not lists_pods(authority, identity))

    asyncio.run(scenario())


def test_a_binding_that_only_the_api_server_has_seen_is_not_kept_as_a_finding(hooked_plane, admin, user):
    identity = acting_as(user)

    async def scenario():
        async with woken(hooked_plane) as live:
            await asyncio.wait(
                [live.cache.feeds["rbac.authorization.k8s.io.clusterrolebinding"].reflector.stop()]
            )
            admin.grant(user, [rule("list", "pods")])
            headers = {"Impersonate-User": user}
            wait_for(lambda: admin.http.get("/api/v1/pods", headers=headers).is_success, "the authorizer")
            await live.authority.prepare(identity)
            assert not lists_pods(live.authority, identity)

    asyncio.run(scenario())
