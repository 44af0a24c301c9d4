"""Types come, change, break and go, each by itself."""

import asyncio
import base64
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from urllib.parse import parse_qsl, urlsplit

import msgspec
import pytest

from bench.rig.kube import rule
from bench.rig.listener import Listener
from bench.rig.objects import named
from bench.rig.waiting import wait_for
from gateway.cache.cache import REDISCOVER_SECONDS
from gateway.cache.catalog import Catalog
from gateway.cache.reflector import STALL_SECONDS, Reflector
from gateway.cache.row import plain_row
from gateway.cache.turns import Turns
from gateway.kube.discovery import Discovery
from gateway.kube.resources import Definition, Resource
from gateway.kube.tables import Listing, Source
from gateway.pki import LOOPBACK, Authority
from tests.checked import checked_drover
from tests.sockets import add, label, outline, shown, subscribe

# An answer that waited for a broken type would take STALL_SECONDS.
PROMPT_SECONDS = STALL_SECONDS / 2


@pytest.fixture(scope="module")
def kube(bare_kube):
    return bare_kube


@pytest.fixture(scope="module")
def drover(bare_plane, tmp_path_factory):
    with checked_drover(bare_plane.kubeconfig, tmp_path_factory.mktemp("drover")) as server:
        # Rows, descriptions and columns that came later would be changes, and would count against a time limit.
        with server.client() as api:
            wait_for(lambda: "warning" not in api.get("/v1/counts").headers, "every type to load")
        wait_for(lambda: "description" in shown(server, "pod"), "the descriptions")
        wait_for(
            lambda: "columns" in shown(server, "componentstatus")["attributes"], "a polled type's columns"
        )
        yield server


@pytest.fixture
def api(drover):
    with drover.client() as client:
        yield client


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"), "ca")


@pytest.fixture
def group(unique):
    return f"{unique('g')}.example.com"


@pytest.fixture
def bystander(drover, api, kube, ns):
    """Checks that everything else answers promptly, and that a watch on another type has kept running."""

    def check(name):
        began = time.monotonic()
        for path in "schemas", "counts", "syncstatus", "podtemplates", "namespaces":
            assert api.get(f"/v1/{path}").status_code == 200
        add(kube, ns, name)
        socket.expect("create", name)
        assert time.monotonic() - began < PROMPT_SECONDS

    with subscribe(drover) as socket:
        socket.watch("podtemplate", namespace=ns)
        yield check


def widget(group, ns, name, version="v1"):
    return named(f"{group}/{version}", "Widget", name, ns) | {"spec": {"size": 3}}


def versions(crd, *names):
    """A patch that serves these versions and stores the first."""
    [template, *_] = crd["spec"]["versions"]
    return {"spec": {"versions": [template | {"name": name, "storage": name == names[0]} for name in names]}}


def rows(api, type):
    reply = api.get(f"/v1/{type}")
    return reply.json()["data"] if reply.is_success and "warning" not in reply.headers else []


def status(api, type):
    return api.get(f"/v1/syncstatus/{type}").json()


def test_a_crd_comes_and_goes_with_its_schema_counts_and_watches(drover, api, kube, group, ns, bystander):
    type = f"{group}.widget"
    with subscribe(drover) as schemas, subscribe(drover) as socket:
        schemas.watch("schema")
        crd = kube.crd(group, "Widget")
        assert schemas.expect("create", timeout=REDISCOVER_SECONDS / 2)["data"]["id"] == type
        socket.watch(type)
        kube.create(widget(group, ns, "a"))
        socket.expect("create", "a")
        assert api.get("/v1/counts/count").json()["counts"][type]["summary"] == {"count": 1}
        assert api.get(f"/v1/apigroups/{group}").status_code == 200

        kube.delete(crd)
        # A terminating kind offers fewer verbs, which may end the watch before its objects have been deleted.
        last = socket.until(lambda frame: frame["name"] == "resource.stop")
        assert outline(last) in (["remove a", "stop"], ["stop"])
        changes = schemas.until(lambda frame: frame["name"] == "resource.remove")
        assert {frame["data"]["id"] for frame in changes} == {type}
        socket.send(type)
        assert socket.failure() == f"failed to find schema {type}"
    assert api.get(f"/v1/{type}").status_code == 404
    assert type not in api.get("/v1/counts/count").json()["counts"]
    bystander("a")


def test_new_columns_stop_a_watch_and_show_in_schema_and_rows(drover, api, kube, group, ns, bystander):
    type, crd = f"{group}.widget", kube.crd(group, "Widget")
    obj = kube.create(widget(group, ns, "a"))
    shown(drover, type)
    with subscribe(drover) as socket:
        socket.watch(type)
        patch = versions(crd, "v1")
        column = {"name": "Size", "type": "integer", "jsonPath": ".spec.size"}
        patch["spec"]["versions"][0]["additionalPrinterColumns"] = [column]
        kube.patch(crd, patch)
        socket.expect("stop")

        wait_for(lambda: [row["metadata"]["fields"] for row in rows(api, type)] == [["a", 3]], "the new cell")
        assert [each["name"] for each in shown(drover, type)["attributes"]["columns"]] == ["Name", "Size"]
        socket.watch(type)
        kube.patch(obj, {"spec": {"size": 4}})
        assert socket.expect("change")["data"]["metadata"]["fields"] == ["a", 4]
    bystander("a")


def test_rows_follow_a_schema_that_drops_a_field_and_adds_a_default(api, kube, group, ns):
    type, crd = f"{group}.widget", kube.crd(group, "Widget")
    kube.create(widget(group, ns, "a"))
    wait_for(lambda: [row["spec"] for row in rows(api, type)] == [{"size": 3}], "the row")
    spec = {"type": "object", "properties": {"colour": {"type": "string", "default": "red"}}}
    patch, schema = versions(crd, "v1"), {"type": "object", "properties": {"spec": spec}}
    patch["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": schema}
    kube.patch(crd, patch)
    wait_for(lambda: [row["spec"] for row in rows(api, type)] == [{"colour": "red"}], "the new content")


def test_rows_follow_a_schema_that_the_api_server_takes_up_late(monkeypatch):
    monkeypatch.setattr("gateway.cache.reflector._UPTAKE_SECONDS", 0)
    specs = iter(["old", "old", "new"])

    class Late(Source):
        async def pages(self):
            item = {"metadata": {"name": "a", "resourceVersion": "1"}, "spec": next(specs)}
            listing = {"metadata": {"resourceVersion": "2"}, "items": [item]}
            yield msgspec.json.decode(json.dumps(listing), type=Listing)

        async def watch(self, revision, connected):
            yield await asyncio.Future()

    def source(digest):
        widgets = Resource("example.com", "v1", "Widget", "widgets", verbs=("list", "watch"))
        return Late(None, replace(widgets, definition=Definition("uid", (), False, "", digest)))

    async def follow():
        reflector = Reflector(source(b"old"), 0, Turns(), lambda type_id: False)
        store = await reflector.ready()
        reflector.redefine(source(b"new"))
        assert await store.changed.until(lambda: store.table.get("a").decode(dict)["spec"] == "new", 30)
        reflector.stop()

    asyncio.run(follow())


def test_an_owner_whose_kind_comes_later_is_linked_by_that_kinds_scope(api, kube, group, ns):
    owner = {"apiVersion": f"{group}/v1", "kind": "Widget", "name": "t", "uid": "1"}
    url = f"/v1/configmaps/{ns}"

    def owners(obj):
        return [each["fromId"] for each in obj["metadata"]["relationships"]]

    made = api.post(url, json={"metadata": {"name": "c", "ownerReferences": [owner]}}).json()
    assert owners(made) == owners(api.get(url).json()["data"][0]) == [f"{ns}/t"]
    kube.crd(group, "Widget", namespaced=False)
    kube.create(named(f"{group}/v1", "Widget", "t"))
    [row] = wait_for(lambda: rows(api, f"{group}.widget"), "the owner")
    assert [each["toId"] for each in row["metadata"]["relationships"]] == [f"{ns}/c"]
    assert owners(api.get(url).json()["data"][0]) == ["t"]
    assert owners(api.patch(f"{url}/c", content='{"data": {"a": "1"}}').json()) == ["t"]


def test_an_edit_that_changes_no_column_leaves_a_watch_running(drover, kube, group, ns):
    type, crd = f"{group}.widget", kube.crd(group, "Widget")
    shown(drover, type)
    with subscribe(drover) as socket:
        socket.watch(type)
        kube.patch(crd, {"spec": {"names": {"shortNames": ["wd"]}}})
        for name in "ab":
            # The API server refuses writes for a moment while it swaps the type's storage.
            post = partial(
                kube.http.post, f"/apis/{group}/v1/namespaces/{ns}/widgets", json=widget(group, ns, name)
            )
            wait_for(lambda post=post: post().is_success, "the write")
            socket.expect("create", name)


def test_v1_follows_the_preferred_version_and_the_others_stay_reachable(drover, api, kube, group, ns):
    type, crd = f"{group}.widget", kube.crd(group, "Widget")
    kube.create(widget(group, ns, "a"))
    shown(drover, type)

    def serves(version):
        wait_for(lambda: [row["apiVersion"] for row in rows(api, type)] == [f"{group}/{version}"], version)
        assert shown(drover, type)["attributes"]["version"] == version
        assert api.get(f"/v1/{type}/{ns}/a").json()["apiVersion"] == f"{group}/{version}"

    with subscribe(drover) as socket:
        socket.watch(type)
        kube.patch(crd, versions(crd, "v1", "v2"))
        socket.expect("stop")
        serves("v2")
        for version in "v1", "v2":
            assert api.get(f"/apis/{group}/{version}/namespaces/{ns}/widgets/a").status_code == 200
        socket.watch(type)
        kube.patch(crd, versions(crd, "v1"))
        socket.expect("stop")
        serves("v1")


async def answer(request, value, status="200 OK"):
    body = json.dumps(value).encode()
    request.answer(
        status, "Content-Type: application/json", f"Content-Length: {len(body)}", "Connection: close"
    )
    await request.write(body)


class Converter(Listener):
    alive = False

    async def serve(self, request):
        if self.alive:
            review = json.loads(await request.reader.readexactly(int(request.headers["content-length"])))
            asked = review.pop("request")
            converted = [obj | {"apiVersion": asked["desiredAPIVersion"]} for obj in asked["objects"]]
            response = {"uid": asked["uid"], "result": {"status": "Success"}, "convertedObjects": converted}
            await answer(request, review | {"response": response})


def test_a_dead_conversion_webhook_fails_only_its_type_until_repaired(
    drover, api, kube, authority, group, ns, user, as_user, bystander
):
    type, crd = f"{group}.widget", kube.crd(group, "Widget")
    obj = kube.create(widget(group, ns, "a"))
    kube.grant(user, [rule("list", "widgets", group)], ns)
    shown(drover, type, user)
    with (
        Converter(authority.issue("webhook", "webhook", hosts=LOOPBACK)) as webhook,
        subscribe(drover) as socket,
    ):
        socket.watch(type)
        config = {
            "url": f"https://127.0.0.1:{webhook.port}/",
            "caBundle": base64.b64encode(authority.files.cert.read_bytes()).decode(),
        }
        patch = versions(crd, "v1", "v2")
        patch["spec"]["conversion"] = {
            "strategy": "Webhook",
            "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config},
        }
        kube.patch(crd, patch)
        socket.expect("stop")

        wait_for(lambda: "conversion webhook" in (status(api, type)["lastError"] or ""), "the failure")
        began, reply = time.monotonic(), api.get(f"/v1/{type}")
        assert time.monotonic() - began < PROMPT_SECONDS
        assert (reply.status_code, "conversion webhook" in reply.json()["message"]) == (503, True)
        assert status(api, type)["status"] == "failing"
        assert status(as_user, type)["lastError"] == "the type cannot be read"
        assert type in api.get("/v1/counts").headers["warning"]
        socket.send(type)
        bystander("a")
        assert "conversion webhook" in socket.failure()

        webhook.alive = True
        wait_for(lambda: status(api, type)["status"] == "synced" and rows(api, type), "the repair")
        socket.watch(type)
        label(kube, obj, edited="yes")
        assert socket.expect("change", "a")["data"]["apiVersion"] == f"{group}/v2"


class Aggregated(Listener):
    """Serves Gadgets, without Tables. Lists hang until `answering` is set; watches stay silent."""

    def __init__(self, certificate, group, count):
        super().__init__(certificate)
        self.group, self.count = group, count
        self.answering = threading.Event()
        self.discoverable = self.watchable = True
        # When each began.
        self.loads = []

    async def serve(self, request):
        url = urlsplit(request.target)
        query, root = dict(parse_qsl(url.query)), f"/apis/{self.group}/v1"
        if url.path == root and self.discoverable:
            gadgets = {"name": "gadgets", "kind": "Gadget", "namespaced": False, "verbs": ["list", "watch"]}
            found = {"kind": "APIResourceList", "groupVersion": f"{self.group}/v1", "resources": [gadgets]}
            await answer(request, found | {"apiVersion": "v1"})
        elif url.path != f"{root}/gadgets":
            await answer(request, {}, "404 Not Found")
        elif "watch" not in query:
            await self.list(request, int(query.get("continue", 0)), int(query["limit"]))
        elif self.watchable:
            request.answer("200 OK", "Content-Type: application/json", "Transfer-Encoding: chunked")
            await request.reader.read()
        else:
            await answer(request, {"message": "no watching"}, "405 Method Not Allowed")

    async def list(self, request, start, limit):
        # Drover asks for one row to learn columns and revisions.
        if not start and limit > 1:
            self.loads.append(time.monotonic())
        while not self.answering.is_set():
            await asyncio.sleep(0.02)
        end = min(start + limit, self.count)
        items = [
            {"metadata": {"name": f"n{n}", "uid": str(n), "resourceVersion": "1"}} for n in range(start, end)
        ]
        metadata = {"resourceVersion": "1", "continue": str(end) if end < self.count else ""}
        await answer(request, {"kind": "GadgetList", "metadata": metadata, "items": items})


@contextmanager
def registered(kube, mock, ns):
    with mock:
        spec = {"type": "ExternalName", "externalName": "localhost"}
        kube.create(named("v1", "Service", "mock", ns) | {"spec": spec})
        spec = {
            "group": mock.group,
            "version": "v1",
            "service": {"namespace": ns, "name": "mock", "port": mock.port},
            "insecureSkipTLSVerify": True,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        }
        service = kube.create(
            named("apiregistration.k8s.io/v1", "APIService", f"v1.{mock.group}") | {"spec": spec}
        )
        try:
            yield f"{mock.group}.gadget"
        finally:
            kube.delete(service)


@pytest.fixture
def mock(authority, group):
    return Aggregated(authority.issue("mock", "mock", hosts=LOOPBACK), group, 5000)


def test_ten_first_requests_for_a_cold_type_make_one_load(drover, api, kube, mock, ns, bystander):
    with registered(kube, mock, ns) as type, ThreadPoolExecutor(10) as pool:
        shown(drover, type)
        replies = [pool.submit(api.get, f"/v1/{type}") for _ in range(10)]
        bystander("a")
        assert status(api, type)["status"] == "loading"
        assert not any(reply.done() for reply in replies)
        mock.answering.set()
        assert [len(reply.result().json()["data"]) for reply in replies] == [5000] * 10
        assert len(mock.loads) == 1
        assert (status(api, type)["status"], status(api, type)["count"]) == ("synced", 5000)
    wait_for(lambda: api.get(f"/v1/{type}").status_code == 404, "the type to go")


def test_nothing_waits_for_an_aggregated_api_that_hangs_or_fails_discovery(
    drover, api, kube, authority, mock, ns, unique
):
    silent = Aggregated(authority.issue("mock", "mock", hosts=LOOPBACK), f"{unique('g')}.example.com", 0)
    silent.discoverable = False
    elsewhere = kube.namespace(unique("ns"))["metadata"]["name"]
    with registered(kube, mock, ns) as type, registered(kube, silent, elsewhere):
        shown(drover, type)
        drover.stop()
        drover.start()
        assert type in [schema["id"] for schema in api.get("/v1/schemas").json()["data"]]
        counts = api.get("/v1/counts")
        assert type in counts.headers["warning"]
        assert counts.json()["data"][0]["counts"]["namespace"]["summary"]["count"] == len(
            rows(api, "namespace")
        )
        # An answer that had waited for the type would have waited until it was failing.
        assert status(api, type)["status"] == "loading"

        with subscribe(drover) as socket:
            socket.watch("syncstatus", id=type)
            reply = api.get(f"/v1/{type}")
            assert (reply.status_code, "does not answer" in reply.json()["message"]) == (503, True)
            assert socket.expect("change", timeout=STALL_SECONDS)["data"]["status"] == "failing"
            mock.answering.set()
            socket.until(lambda frame: frame["data"]["status"] == "synced")
        assert len(rows(api, type)) == 5000


def test_a_type_whose_watch_is_refused_is_listed_again_at_a_slowing_pace(drover, api, kube, mock, ns):
    mock.watchable, mock.count = False, 1
    mock.answering.set()
    with registered(kube, mock, ns) as type:
        shown(drover, type)
        wait_for(lambda: len(mock.loads) >= 5, "five lists")
        assert mock.loads[4] - mock.loads[3] > 0.7
        assert api.get(f"/v1/{type}").json()["count"] == 1


def test_sync_status_has_a_row_for_each_type_that_the_caller_may_list(drover, kube, as_user, user, ns):
    add(kube, "default", ns)
    add(kube, ns, "a")
    kube.grant(user, [rule("list", "podtemplates"), rule("create", "limitranges")], ns)
    wait_for(lambda: rows(as_user, "podtemplate"), "the right and the row")
    found = {row["id"]: row for row in as_user.get("/v1/syncstatus").json()["data"]}
    assert found.keys() == {"namespace", "podtemplate"}
    row = found["podtemplate"]
    assert (row["status"], row["count"], row["lastError"]) == ("synced", 1, None)
    assert row["lastContact"].endswith("Z")


def test_a_kind_missing_from_a_starting_servers_discovery_stays_while_it_is_declared():
    catalog = Catalog(())
    deployments = Resource("apps", "v1", "Deployment", "deployments", verbs=("list",))
    widgets = Resource("example.com", "v1", "Widget", "widgets", verbs=("list",))
    service = plain_row("apiservice", "v1.apps", {"spec": {}})
    crd = plain_row("crd", "widgets.example.com", {"spec": {"versions": [{"name": "v1"}]}})
    catalog.api_service_changed(None, service)
    catalog.crd_changed(None, crd)
    known = catalog.choose(Discovery({}, (deployments, widgets)), ())

    assert catalog.choose(Discovery({}, ()), known.values()) == known
    catalog.crd_changed(crd, None)
    assert catalog.choose(Discovery({}, ()), known.values()).keys() == {"apps.deployment"}
    catalog.api_service_changed(service, None)
    assert catalog.choose(Discovery({}, ()), known.values()) == {}
