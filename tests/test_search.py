"""/v1/search over the shared cluster as `local`, and a second one attached as `east`."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bench.rig import objects
from bench.rig.contexts import cluster_ids, context, write_contexts
from bench.rig.kube import Kube, rule, service_account
from bench.rig.objects import named
from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from gateway.v1.search import MAX_LOADING, MAX_PAGE_SIZE, MAX_SORTED_DEPTH
from tests.checked import checked_drover

PODS = {
    "local": {"web": "Running", "batch": "CrashLoopBackOff"},
    "east": {"api": "Pending", "web": "CrashLoopBackOff"},
}
WEIGHTS = {"web": "86", "batch": "9", "api": "100"}


@pytest.fixture(scope="module")
def home(kube, bare_plane, unique):
    """A namespace in both clusters. The names of the objects in it end in its own."""
    name = unique("find")
    with Kube(bare_plane.kubeconfig) as east:
        for cluster, client in ("local", kube), ("east", east):
            client.namespace(name)
            for pod, state in PODS[cluster].items():
                client.create(
                    objects.pod(name, f"{pod}-{name}", state=state, labels={"weight": WEIGHTS[pod]})
                )
            client.create(objects.config_map(name, f"conf-{name}", labels={"weight": "20"}))
        east.create(named("v1", "Secret", f"key-{name}", name, labels={"a": "b"}) | {"data": {"k": "dg=="}})
    return name


@pytest.fixture(scope="module")
def fleet(plane, bare_plane, home, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fleet")
    contexts = write_contexts(directory / "contexts", {"east": context(bare_plane.kubeconfig)})
    with checked_drover(plane.kubeconfig, directory, args=[f"--attach={contexts}"]) as server:
        with server.client() as client:
            wait_for(lambda: "east" in cluster_ids(server), "the attached cluster")
            wait_for(lambda: not client.get("/v1/search").json()["incomplete"], "both clusters to load")
        yield server


@pytest.fixture(scope="module")
def admin(fleet):
    with fleet.client() as client:
        yield client


@pytest.fixture(scope="module")
def east(fleet):
    return cluster_ids(fleet)["east"]


@pytest.fixture(scope="module")
def find(admin, home, east):
    """Gives the hits in `home` as "cluster:name" words."""

    def words(client=admin, **params):
        reply = client.get("/v1/search", params={"q": f"-{home}"} | params).raise_for_status().json()
        hits = (f"{hit['cluster']}:{hit['metadata']['name']}" for hit in reply["data"])
        return " ".join(hits).replace(east, "east").replace(f"-{home}", "")

    return words


def test_hits_come_by_cluster_type_and_id(find):
    assert find() == "east:conf east:api east:web east:key local:conf local:batch local:web"


def test_a_hit_names_its_cluster_and_links_to_its_object(admin, home, east):
    reply = admin.get("/v1/search", params={"q": f"WEB-{home.upper()}"}).json()
    assert (reply["count"], reply["incomplete"]) == (2, [])
    assert [hit["cluster"] for hit in reply["data"]] == [east, "local"]
    for hit in reply["data"]:
        whole = admin.get(hit["links"]["self"]).json()
        assert (hit["id"], hit["resourceType"]) == (whole["id"], "pod")
        fields = "name", "namespace", "labels", "creationTimestamp", "state"
        assert hit["metadata"] == {field: whole["metadata"][field] for field in fields}


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"cluster": "local"}, "local:conf local:batch local:web"),
        ({"cluster": ["east", "local"], "type": ["configmaps", "secret"]}, "east:conf east:key local:conf"),
        ({"type": ["pod", "pods"], "cluster": "east"}, "east:api east:web"),
        ({"health": "error"}, "east:web local:batch"),
        ({"health": ["error", "transitioning"], "cluster": "east"}, "east:api east:web"),
        ({"filter": "metadata.labels[weight]>20"}, "east:api east:web local:web"),
        ({"filter": "status.phase=Pending"}, "east:api"),
        ({"filter": ["cluster=local,resourceType=secret", "resourceType!=pod"]}, "east:key local:conf"),
        ({"filter": "resourceType=secret,metadata.name~batch"}, "east:key local:batch"),
        ({"filter": "cluster contains local"}, "local:conf local:batch local:web"),
        ({"filter": ["cluster notcontains local", "resourceType contains pod"]}, "east:api east:web"),
        ({"labelSelector": "a=b"}, "east:key"),
        ({"projectsornamespaces": "default"}, ""),
        ({"sort": "metadata.name"}, "east:api local:batch east:conf local:conf east:key east:web local:web"),
        (
            {"sort": "-metadata.labels[weight]", "type": ["pod", "configmap"]},
            "east:api east:web local:web east:conf local:conf local:batch",
        ),
        ({"sort": "-cluster,-metadata.name", "type": "pod"}, "local:web local:batch east:web east:api"),
    ],
)
def test_parameters_narrow_and_order_the_hits(find, params, expected):
    assert find(**params) == expected


@pytest.mark.parametrize("sort", ["", "-metadata.name", "metadata.creationTimestamp"])
def test_pages_hold_every_hit_once(admin, find, home, sort):
    whole = find(sort=sort)
    assert " ".join(find(sort=sort, pagesize=2, page=page) for page in range(1, 5)) == whole
    assert find(sort=sort, pagesize=2, page=5) == ""

    url, links = f"/v1/search?q=-{home}&sort={sort}&pagesize=3", []
    while url:
        page = admin.get(url).json()
        assert page["count"] == 7
        links += [hit["links"]["self"] for hit in page["data"]]
        url = page.get("pagination", {}).get("next")
    assert len(links) == len(set(links)) == 7


def test_a_page_holds_a_hundred_hits_by_default(admin):
    first, second = (admin.get(f"/v1/search?cluster=east&page={page}").json()["data"] for page in (1, 2))
    assert len(first) == 100
    assert first + second == admin.get("/v1/search?cluster=east&pagesize=200").json()["data"]


def test_a_search_leaves_secrets_as_metadata(admin, find, home, east):
    assert find(type="secret") == "east:key"
    assert find(type="secret", filter='data.k="dg=="') == ""
    assert admin.get(f"/k8s/clusters/{east}/v1/secrets/{home}").json()["data"][0]["data"] == {"k": "dg=="}
    assert find(type="secret", filter='data.k="dg=="') == "east:key"


def test_an_event_is_found_once_through_whichever_kind_the_caller_may_list(kube, fleet, admin, unique, user):
    name = unique("event")
    places = sorted(kube.namespace(unique("ns"))["metadata"]["name"] for _ in range(2))
    for place in places:
        kube.create(named("v1", "Event", name, place) | {"involvedObject": {"namespace": place}})

    def kinds(client, **params):
        hits = client.get("/v1/search", params={"q": name} | params).json()["data"]
        return [(hit["resourceType"], hit["metadata"]["namespace"]) for hit in hits]

    wait_for(lambda: len(kinds(admin, type="events.k8s.io.event")) == 2, "the newer kind")
    wait_for(lambda: kinds(admin) == [("event", place) for place in places], "the older kind alone")
    kube.grant(user, [rule("list", "events", "events.k8s.io")])
    kube.grant(user, [rule("list", "events")], places[0])
    with fleet.client(user) as client:
        wait_for(lambda: kinds(client) == [("event", places[0]), ("events.k8s.io.event", places[1])], "both")


def test_a_kubernetes_token_or_an_impersonation_searches_its_own_cluster_only(
    kube, bare_plane, fleet, find, home, east, user
):
    account = service_account(home, "default")
    with Kube(bare_plane.kubeconfig) as east_kube:
        for subject in account, user:
            east_kube.grant(subject, [rule("*", "*")])
            kube.grant(subject, [rule("list", "pods")], home)
    token = {"Authorization": f"Bearer {kube.token(home, 'default')}"}
    with fleet.anonymous(token) as robot, fleet.client(user) as impersonated:
        for client in robot, impersonated:
            wait_for(lambda: find(client) == "local:batch local:web", "the pods")  # noqa: B023
            for query in "cluster=east", f"cluster={east}", "type=configmap":
                assert client.get(f"/v1/search?{query}").status_code == 404


def test_a_write_through_drover_shows_in_the_next_search(admin, ns, unique):
    name = unique("fresh")
    assert admin.get("/v1/search", params={"q": name}).json()["count"] == 0
    for count, kind in enumerate(("ConfigMap", "LimitRange"), 1):
        admin.post(f"/v1/{kind.lower()}s", json=named("v1", kind, name, ns)).raise_for_status()
        assert admin.get("/v1/search", params={"q": name.upper()}).json()["count"] == count
    name = unique("second")
    admin.post("/v1/limitranges", json=named("v1", "LimitRange", name, ns)).raise_for_status()
    assert admin.get("/v1/search", params={"q": name}).json()["count"] == 1


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("health=fine", 400, "health"),
        ("filter=a%3D%22", 400, ""),
        ("summary=metadata.name", 400, "summary"),
        (f"pagesize={MAX_PAGE_SIZE + 1}", 400, str(MAX_PAGE_SIZE)),
        (f"sort=id&page={MAX_SORTED_DEPTH}", 400, str(MAX_SORTED_DEPTH)),
        ("sort=links.self", 422, "links.self"),
        ("cluster=west", 404, "west"),
        ("type=podd", 404, "podd"),
        ("type=count", 404, "count"),
    ],
)
def test_a_search_that_cannot_be_answered_says_why(admin, query, status, cause):
    reply = admin.get(f"/v1/search?{query}")
    assert reply.status_code == status
    assert cause in reply.json()["message"]


def test_a_search_is_a_get_with_a_credential(fleet, admin):
    assert admin.post("/v1/search").status_code == 405
    with fleet.anonymous() as stranger:
        assert stranger.get("/v1/search").status_code == 401


@pytest.fixture
def hanging():
    """API servers, one under each path, that answer heartbeats and never finish discovery."""
    woken, over = set(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            _, cluster, path = self.path.split("/", 2)
            if path == "version":
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n{}")
            elif path == "apis":
                woken.add(cluster)
                over.wait()
            elif path == "api":
                over.wait()

    class Server(ThreadingHTTPServer):
        # All clusters connect at once, and a connection that finds the queue full is a second late.
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", woken
        over.set()
        server.shutdown()


def test_few_clusters_wake_at_once_and_those_that_do_not_answer_are_named(plane, home, hanging, tmp_path):
    url, woken = hanging
    contexts = {f"c{n}": context(plane.kubeconfig, server=f"{url}/c{n}") for n in range(MAX_LOADING + 3)}
    attach = f"--attach={write_contexts(tmp_path / 'contexts', contexts)}"
    with Drover(plane.kubeconfig, tmp_path, args=[attach]) as server, server.client() as client:
        wait_for(lambda: contexts.keys() <= cluster_ids(server).keys(), "the attached clusters")
        wait_for(lambda: not client.get("/v1/search?cluster=local").json()["incomplete"], "the local cluster")
        assert not woken
        reply = client.get("/v1/search", params={"q": f"web-{home}", "cluster": [*contexts, "local"]})
        assert len(woken) == MAX_LOADING
        assert [hit["cluster"] for hit in reply.json()["data"]] == ["local"]
        assert reply.json()["incomplete"] == sorted(map(cluster_ids(server).get, contexts))
        assert "did not load" in reply.headers["warning"]
