"""OpenShift: /oapi, subresource links, and the states of its kinds."""

import json
from contextlib import ExitStack

import pytest

from bench.rig import objects
from bench.rig.contexts import cluster_ids, write_contexts
from bench.rig.kube import rule
from bench.rig.listener import Listener
from bench.rig.objects import named
from bench.rig.servers import Drover
from gateway.pki import LOOPBACK, Authority
from gateway.proxy.renaming import MAX_RENAMED_BYTES
from tests.custom_kinds import kinds
from tests.people import answers, ok, refused
from tests.sockets import shown

ROUTE = "route.openshift.io/v1"
KINDS = {"Route": "route", "DeploymentConfig": "apps", "Build": "build"}


@pytest.fixture(scope="module", autouse=True)
def openshift(kube, drover, api):
    for path in "/oapi", "/oapi/v1", "/oapi/v1/routes":
        assert refused(api.get(path), 404)["kind"] == "Status"
    names = [f"{group}.openshift.io/{kind}" for kind, group in KINDS.items()]
    with kinds(
        kube, *names, "security.openshift.io/SecurityContextConstraint", "route.openshift.io/Newcomer"
    ):
        for name in names:
            shown(drover, name.replace("/", ".").lower())
        yield


def route(ns, name="web", api_version=ROUTE, **spec):
    return named(api_version, "Route", name, ns) | {"spec": spec}


def test_a_subresource_is_a_link(kube, drover, api, ns):
    kube.create(objects.pod(ns, "web"))
    links = ok(api.get(f"/v1/pods/{ns}/web"))["links"]
    assert links["log"] == f"{drover.url}/api/v1/namespaces/{ns}/pods/web/log"


@pytest.mark.parametrize("root", ["", "/k8s/clusters/local"])
def test_an_object_is_read_as_v1_and_what_is_nested_keeps_its_version(kube, api, ns, root):
    stored = kube.create(route(ns, to={"apiVersion": ROUTE}))
    assert ok(api.get(f"{root}/oapi/v1/namespaces/{ns}/routes/web")) == stored | {"apiVersion": "v1"}


@pytest.mark.parametrize("query", ["", "&pretty=true"])
def test_a_list_and_its_items_are_v1_and_the_query_is_kept(kube, api, ns, query):
    for name in "a", "b", "c":
        kube.create(route(ns, name))
    accept = {"Accept": "application/vnd.kubernetes.protobuf, application/json"}
    listed = ok(api.get(f"/oapi/v1/namespaces/{ns}/routes?limit=2{query}", headers=accept))
    assert (listed["apiVersion"], listed["kind"]) == ("v1", "RouteList")
    assert [(each["apiVersion"], each["metadata"]["name"]) for each in listed["items"]] == [
        ("v1", "a"),
        ("v1", "b"),
    ]
    assert listed["items"][0]["metadata"]["managedFields"][0]["apiVersion"] == ROUTE


def test_writes_are_given_the_groups_version(kube, api, ns):
    url = f"/oapi/v1/namespaces/{ns}/routes"
    created = ok(api.post(url, json=route(ns, api_version="v1", to={"apiVersion": "v1"})))
    assert created["apiVersion"] == "v1"
    assert kube.get(route(ns))["spec"] == {"to": {"apiVersion": "v1"}}
    assert ok(api.put(f"{url}/web/status", json=created | {"status": {"seen": 1}}))["status"] == {"seen": 1}

    def patch(body, media_type):
        return ok(api.patch(f"{url}/web?fieldManager=t", content=body, headers={"Content-Type": media_type}))

    assert (
        patch("apiVersion: v1\nkind: Route\nspec: {host: h}", "application/apply-patch+yaml")["spec"]["host"]
        == "h"
    )
    assert (
        "host" not in patch('[{"op": "remove", "path": "/spec/host"}]', "application/json-patch+json")["spec"]
    )
    options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": "another"}}
    refused(api.request("DELETE", f"{url}/web", json=options), 409)
    assert ok(api.delete(f"{url}/web"))["kind"] == "Status"


def test_a_body_that_cannot_be_read_is_refused(api, ns):
    url = f"/oapi/v1/namespaces/{ns}/routes"
    refused(api.post(url, content=b'{"apiVersion": ', headers={"Content-Type": "application/json"}), 400)
    refused(
        api.post(url, content=b"k8s", headers={"Content-Type": "application/vnd.kubernetes.protobuf"}), 415
    )


@pytest.mark.parametrize("form", ["namespaces/{}/routes?watch=true&", "watch/namespaces/{}/routes?"])
def test_a_watch_streams_v1_objects(kube, api, ns, form):
    since = kube.create(route(ns, "before"))["metadata"]["resourceVersion"]
    with api.stream("GET", f"/oapi/v1/{form.format(ns)}resourceVersion={since}") as watch:
        lines = watch.iter_lines()
        stored = kube.create(route(ns, filler="x" * 600_000))
        assert json.loads(next(lines)) == {"type": "ADDED", "object": stored | {"apiVersion": "v1"}}
        kube.delete(stored)
        assert json.loads(next(lines))["type"] == "DELETED"


def test_a_watch_over_a_websocket_does_too(kube, drover, ns):
    since = kube.create(route(ns, "before"))["metadata"]["resourceVersion"]
    path = f"/oapi/v1/namespaces/{ns}/routes?watch=1&resourceVersion={since}"
    with drover.websocket(path, origin=drover.url) as socket:
        for name, size in ("small", 1), ("large", 600_000):
            stored = kube.create(route(ns, name, filler="x" * size))
            assert json.loads(socket.recv(30)) == {"type": "ADDED", "object": stored | {"apiVersion": "v1"}}


def test_discovery_merges_the_listed_resources(api):
    assert ok(api.get("/oapi"))["versions"] == ["v1"]
    merged = ok(api.get("/oapi/v1"))
    assert (merged["kind"], merged["groupVersion"]) == ("APIResourceList", "v1")
    plurals = "builds", "deploymentconfigs", "routes", "securitycontextconstraints"
    assert [each["name"] for each in merged["resources"]] == [n for p in plurals for n in (p, f"{p}/status")]
    refused(api.post("/oapi/v1"), 405)


@pytest.mark.parametrize(
    "path", ["v1/newcomers", "v1/templates", "v1/buildconfigs", "v1/namespaces/a", "v2", "v1x"]
)
def test_what_is_unlisted_or_unserved_is_a_404_status(as_user, path):
    status = refused(as_user.get(f"/oapi/{path}"), 404)
    assert (status["kind"], status["reason"]) == ("Status", "NotFound")


@pytest.mark.parametrize("root", ["/api/v1", "/oapi/v1"])
def test_security_context_constraints_are_at_both_old_places(api, root):
    listed = ok(api.get(f"{root}/securitycontextconstraints"))
    assert (listed["apiVersion"], listed["items"]) == ("v1", [])


def test_the_caller_needs_rights_in_the_group(kube, drover, as_user, user, ns):
    url = f"/oapi/v1/namespaces/{ns}/routes"
    with drover.anonymous() as nobody:
        assert refused(nobody.get(url), 401)["kind"] == "Status"
    assert user in refused(as_user.get(url), 403)["message"]
    with kube.grant(user, [rule("list", "routes", "route.openshift.io")], ns):
        answers(as_user, url)


class Scripted(Listener):
    """An API server that has only these documents, and notes what it is asked."""

    def __init__(self, certificate):
        super().__init__(certificate)
        self.documents = {}
        self.asked = set()

    async def serve(self, request):
        self.asked.add(request.target)
        body = self.documents.get(request.target)
        status = "200 OK" if body else "404 Not Found"
        request.answer(
            status,
            "Content-Type: application/json",
            f"Content-Length: {len(body or b'')}",
            "Connection: close",
        )
        await request.write(body or b"")


def test_an_attached_cluster_is_aliased_or_passed_through_without_its_cache(plane, tmp_path):
    authority = Authority(tmp_path, "ca")
    with ExitStack() as stack:
        cluster = stack.enter_context(Scripted(authority.issue("server", "server", hosts=LOOPBACK)))
        builds = "/apis/build.openshift.io/v1"
        log = b'{"apiVersion": "build.openshift.io/v1"}'
        cluster.documents = {
            "/version": b"{}",
            builds: b'{"resources": [{"name": "builds"}]}',
            f"{builds}/namespaces/a/builds/b/log": log,
            f"{builds}/builds": b" " * (MAX_RENAMED_BYTES + 1),
        }
        entry = {
            "server": f"https://127.0.0.1:{cluster.port}",
            "certificate-authority": str(authority.files.cert),
        }
        contexts = write_contexts(tmp_path / "contexts", {"old": {"cluster": entry, "user": {"token": "t"}}})
        drover = stack.enter_context(Drover(plane.kubeconfig, tmp_path, args=[f"--attach={contexts}"]))
        api = stack.enter_context(drover.client())
        root = f"/k8s/clusters/{cluster_ids(drover)['old']}/oapi/v1"

        assert api.get(f"{root}/namespaces/a/builds/b/log").content == log
        assert "limit" in refused(api.get(f"{root}/builds"), 502)["message"]
        cluster.documents |= {"/oapi/v1": b'{"resources": []}', "/oapi/v1/builds": log}
        assert api.get(f"{root}/builds").content == log
        assert cluster.asked.isdisjoint(["/api", "/apis"])


def admitted(*statuses):
    conditions = [{"type": "Admitted", "status": status, "message": f"it is {status}"} for status in statuses]
    return {"status": {"ingress": [{"conditions": [each]} for each in conditions]}}


def deployment(condition=None, paused=False, **changes):
    status = {"observedGeneration": 1, "updatedReplicas": 2, "availableReplicas": 2, **changes}
    if condition:
        status["conditions"] = [dict(zip(("type", "status", "message"), (*condition, "why"), strict=True))]
    return {"spec": {"replicas": 2, "paused": paused}, "status": status}


def build(phase):
    return {"status": {"phase": phase, "message": "why"}}


@pytest.mark.parametrize(
    ("kind", "fields", "expected", "message"),
    [
        ("Route", admitted("False", "True"), "active", "it is True"),
        ("Route", admitted("Unknown", "False"), "rejected E", "it is False"),
        ("Route", admitted("Unknown"), "pending T", None),
        ("Route", {"status": {"ingress": "malformed"}}, "pending T", None),
        ("DeploymentConfig", deployment(("Progressing", "False"), paused=True), "paused", ""),
        ("DeploymentConfig", deployment(("Progressing", "False"), updatedReplicas=0), "failed E", "why"),
        ("DeploymentConfig", deployment(("ReplicaFailure", "True")), "failed E", "why"),
        ("DeploymentConfig", deployment(observedGeneration=0), "updating T", None),
        ("DeploymentConfig", deployment(updatedReplicas=1), "updating T", "Updated: 1/2"),
        ("DeploymentConfig", deployment(availableReplicas=1), "updating T", "Available: 1/2"),
        ("DeploymentConfig", deployment(("Progressing", "True")), "active", ""),
        *[("Build", build(phase), f"{phase.lower()} T", "why") for phase in ("New", "Pending", "Running")],
        *[("Build", build(phase), f"{phase.lower()} E", "why") for phase in ("Failed", "Error")],
        *[("Build", build(phase), phase.lower(), "why") for phase in ("Complete", "Cancelled")],
    ],
)
def test_states(kube, api, unique, kind, fields, expected, message):
    group, name = f"{KINDS[kind]}.openshift.io", unique()
    kube.create(named(f"{group}/v1", kind, name, "default") | fields)
    state = ok(api.get(f"/v1/{group}.{kind.lower()}/default/{name}"))["metadata"]["state"]
    assert " ".join([state["name"], *"E" * state["error"], *"T" * state["transitioning"]]) == expected
    assert message in (None, state["message"])
