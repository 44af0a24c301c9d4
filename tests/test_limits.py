"""Input far past each limit is refused with its cause, by a process that has little memory and time to spare."""

import base64
import gzip
import json

import httpx
import psutil
import pytest

from bench.rig.objects import named
from bench.rig.servers import Drover
from tests.people import ok
from tests.sockets import subscribe

SPARE_BYTES = 300 << 20
SECONDS = 20
YAML = {"Content-Type": "application/yaml"}
APPLY = "/v1/management.cattle.io.clusters/local?action=apply"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.fixture(scope="module")
def capped(plane, drover, tmp_path_factory):
    with Drover(plane.kubeconfig, tmp_path_factory.mktemp("capped")) as server, server.client() as client:
        ok(client.get("/v1/counts"))
        process = psutil.Process(server.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + SPARE_BYTES,) * 2)
        client.timeout = httpx.Timeout(SECONDS)
        yield server, client
        ok(client.get("/v1/namespaces"))
    assert "Traceback" not in server.log


def repeated(template, times, separator):
    return separator.join(template.format(n) for n in range(times))


QUERIES = {
    "parameters": ("/v1/pods?" + repeated("a{}=1", 5000, "&"), "1000 parameters"),
    "filter terms": ("/v1/pods?filter=" + repeated("id~{}", 3000, ","), "filter terms"),
    "fields": ("/v1/pods?filter=" + repeated("a{}=1", 99, ","), "different fields"),
    "sort keys": ("/v1/pods?sort=" + repeated("id", 5000, ","), "sort keys"),
    "path steps": ("/v1/pods?sort=" + repeated("a", 20_000, "."), "steps"),
    "excluded paths": ("/v1/pods?" + repeated("exclude=a{}", 900, "&"), "exclude"),
    "search page": ("/v1/search?pagesize=100000000", "1000 hits"),
    "search depth": ("/v1/search?sort=id&page=100000000", "10000 hits"),
}
BODIES = {
    "size": ("/v1/configmaps/default", {"content": b" " * (4 << 20)}, 413, "limit"),
    "JSON nesting": ("/v1/configmaps/default", {"content": b'{"a":' * 400_000}, 422, "200"),
    "YAML nesting": (
        "/v1/configmaps/default",
        {"content": b"[" * 2_000_000, "headers": YAML},
        422,
        "nesting",
    ),
    "YAML aliases": ("/v1/configmaps/default", {"content": LAUGHS, "headers": YAML}, 422, "alias"),
    "imported aliases": (APPLY, {"json": {"yaml": LAUGHS}}, 422, "alias"),
    "documents": (APPLY, {"json": {"yaml": "a: 1\n---\n" * 5000}}, 422, "1000"),
    "kubeconfig": ("/v3/clusters", {"json": {"name": "x", "kubeconfig": "#" * 2_000_000}}, 422, "at most"),
    "kubeconfig aliases": ("/v3/clusters", {"json": {"name": "x", "kubeconfig": LAUGHS}}, 422, "alias"),
    "password": ("/v3/users", {"json": {"username": "x", "password": "x" * 2_000_000}}, 422, "1024"),
    "description": ("/v3/tokens", {"json": {"description": "x" * 2_000_000}}, 422, "1024"),
    "objects": ("/v3/globalroles", {"json": {"name": "x", "rules": [{}] * 500_000}}, 422, "1000"),
    "rights": (
        "/v3/globalroles",
        {
            "json": {
                "name": "x",
                "rules": [{key: ["a"] * 1000 for key in ("verbs", "apiGroups", "resources")}],
            }
        },
        422,
        "10000",
    ),
}


@pytest.mark.parametrize("limit", QUERIES)
def test_a_query_past_a_limit_is_refused(capped, limit):
    path, cause = QUERIES[limit]
    reply = capped[1].get(path)
    assert reply.status_code == 400 and cause in reply.json()["message"]


@pytest.mark.parametrize("limit", BODIES)
def test_a_body_past_a_limit_is_refused(capped, limit):
    path, request, status, cause = BODIES[limit]
    reply = capped[1].post(path, **request)
    assert reply.status_code == status and cause in reply.json()["message"], reply.text[:300]


def test_a_release_that_unpacks_past_the_limit_is_sent_as_it_is(capped, kube, ns):
    release = base64.b64encode(gzip.compress(b"0" * (400 << 20), 9)).decode()
    kube.create(
        named("v1", "ConfigMap", "bomb", ns, labels={"owner": "helm"}) | {"data": {"release": release}}
    )
    assert ok(capped[1].get(f"/v1/configmaps/{ns}/bomb?includeHelmData=true"))["data"]["release"] == release


def test_a_frame_past_the_limit_closes_only_its_socket(capped):
    with subscribe(capped[0]) as socket:
        socket.begin_text(json.dumps({"resourceType": "x" * 100_000}).encode())
        assert socket.closure()[1].code == 1009
