"""Namespaces and Secrets are queried by fields of their project, by those who may read it."""

from types import SimpleNamespace

import pytest

from bench.rig.kube import rule
from bench.rig.objects import named
from bench.rig.waiting import wait_for
from gateway.embedded.plane import ControlPlane
from tests.people import add_namespace, answers, bind, make_project, ok
from tests.sockets import subscribe
from tests.test_clusters import remove

COPIES = "filter=metadata.name=shared"


def ids(client, path):
    return [each["id"] for each in ok(client.get(path))["data"]]


def rename(api, project, name):
    ok(api.put(f"/v3/projects/{project}", json={"name": name}))


def populate(api, tag, cluster):
    """Namespaces a and b, whose projects' names sort the other way, and c in no project."""
    made = SimpleNamespace(tag=tag, a=f"{tag}-a", b=f"{tag}-b", c=f"{tag}-c")
    made.zebra, made.apple = (make_project(api, f"{tag}-{name}", cluster) for name in ("Zebra", "apple"))
    add_namespace(api, made.zebra, made.a)
    add_namespace(api, made.apple, made.b)
    ok(api.post(f"/k8s/clusters/{cluster}/v1/namespaces", json={"metadata": {"name": made.c}}))
    made.query = f"filter=metadata.name~{tag}&sort=spec.displayName"
    return made


@pytest.fixture
def world(api, unique):
    made = populate(api, unique(), "local")
    yield made
    for project in made.zebra, made.apple:
        ok(api.delete(f"/v3/projects/{project}"))


def test_namespaces_follow_a_rename_and_a_move_in_lists_and_live_pages(drover, api, world):
    a, b, c, url = world.a, world.b, world.c, f"/v1/namespaces?{world.query}"
    with subscribe(drover) as socket:

        def shows(*order):
            assert ids(api, url) == [*order]
            assert ids(api, f"/v1/search?type=namespace&cluster=local&{world.query}") == [*order]
            socket.until(lambda frame: frame["data"]["ids"] == [*order])

        socket.watch("namespace", query=world.query, debounceMs=1)
        shows(c, b, a)
        assert ids(api, f"{url}&filter=spec.displayName~ZEBRA,metadata.name={c}") == [c, a]
        assert ids(api, f"{url}&filter=spec.displayName!={world.tag}-apple") == [c, a]
        assert ids(api, f'{url}&filter=spec.displayName=""') == [c]
        reply = ok(api.get(f"{url}&summary=spec.displayName"))
        assert {*reply["summary"][0]["counts"]} == {f"{world.tag}-Zebra", f"{world.tag}-apple"}
        assert not any("displayName" in each["spec"] for each in reply["data"])

        rename(api, world.zebra, f"{world.tag}-Ant")
        shows(c, a, b)
        ok(api.post(f"/v3/cluster/local/namespaces/{c}?action=move", json={"projectId": world.apple}))
        shows(a, b, c)


@pytest.mark.parametrize("negated", [False, True])
def test_a_live_page_of_a_project_follows_a_namespace_in_and_out(drover, api, world, negated):
    ok(api.post(f"/v1/configmaps/{world.c}", json={"metadata": {"name": world.tag}}))
    narrowing = f"projectsornamespaces{'!' * negated}={world.apple.partition(':')[2]}"
    with subscribe(drover) as socket:

        def holds_it():
            return socket.expect("page")["data"]["ids"] == [f"{world.c}/{world.tag}"]

        socket.watch("configmap", query=f"{narrowing}&filter=metadata.name={world.tag}", debounceMs=1)
        assert holds_it() == negated
        for project, inside in (world.apple, True), (world.zebra, False):
            ok(api.post(f"/v3/cluster/local/namespaces/{world.c}?action=move", json={"projectId": project}))
            assert holds_it() == (inside != negated)


def test_a_project_that_the_caller_may_not_read_is_missing(drover, api, kube, world, person, user, as_user):
    a, b, c, url = world.a, world.b, world.c, f"/v1/namespaces?{world.query}"
    outsider, listing = person("user"), [rule("list watch", "namespaces")]
    assert ids(api, url) == [c, b, a]
    with kube.grant(outsider.id, listing), kube.grant(user, listing):
        for client in outsider.http, as_user:
            assert wait_for(lambda client=client: ids(client, url), "the right to list") == [a, b, c]
            assert not ids(client, f"{url}&filter=spec.displayName~{world.tag}")
            assert not ok(client.get(f"{url}&summary=spec.displayName")).get("summary")

        one = rule("get", "projects", "management.cattle.io", [world.apple.partition(":")[2]])
        with subscribe(drover, user) as socket:
            socket.watch("namespace", query=world.query, debounceMs=1)
            assert socket.expect("page")["data"]["ids"] == [a, b, c]
            with kube.grant(user, [one]):
                socket.until(lambda frame: frame["data"]["ids"] == [a, c, b])
            socket.until(lambda frame: frame["data"]["ids"] == [a, b, c])

        ok(bind(api, outsider, "read-only", world.zebra))
        named_like = f"{url}&filter=spec.displayName~{world.tag}"
        assert wait_for(lambda: ids(outsider.http, named_like), "the role") == [a]


def test_project_secrets_and_their_copies_in_another_cluster(drover, api, kube, unique, tmp_path):
    with ControlPlane(tmp_path) as plane:
        body = {"name": unique("cluster"), "kubeconfig": plane.kubeconfig.read_text()}
        cluster = ok(api.post("/v3/clusters", json=body))["id"]
        try:
            there = f"/k8s/clusters/{cluster}"
            answers(api, f"{there}/api/v1/namespaces", timeout=90)
            world = populate(api, unique(), cluster)
            assert ids(api, f"{there}/v1/namespaces?{world.query}") == [world.c, world.b, world.a]

            zebra, apple = (project.replace(":", "-") for project in (world.zebra, world.apple))
            for backing in zebra, apple:
                answers(api, f"/v1/namespaces/{backing}")
                url = f"/v1/management.cattle.io.projectsecret/{backing}"
                ok(api.post(url, json={"metadata": {"name": "shared"}}))
            ok(api.post(f"{there}/v1/secrets", json=named("v1", "Secret", "shared", world.c)))
            wait_for(lambda: len(ids(api, f"{there}/v1/secrets?{COPIES}")) == 3, "the copies")

            query = f"{COPIES}&filter=spec.clusterName={cluster}&sort=spec.displayName"

            def holders(root):
                return [id.partition("/")[0] for id in ids(api, f"{root}/v1/secrets?{query}")]

            assert (holders(""), holders(there)) == ([apple, zebra], [world.b, world.a])
            with subscribe(drover) as socket:
                socket.watch("secret", cluster=cluster, query=query, debounceMs=1)
                socket.expect("page")
                rename(api, world.zebra, f"{world.tag}-Ant")
                assert (holders(""), holders(there)) == ([zebra, apple], [world.a, world.b])
                socket.until(lambda frame: frame["data"]["ids"][0] == f"{world.a}/shared")
        finally:
            remove(api, kube, cluster)
