"""The resume promise across processes, restarts and outages, on a control plane that may be broken."""

import json
import os
import signal
import time
from contextlib import contextmanager

import pytest

from bench.rig.objects import named
from bench.rig.waiting import wait_for
from gateway.cache.history import MAX_REPLAYS
from gateway.clusters.authority import MAX_STALE_SECONDS
from gateway.clusters.connection import HEARTBEAT_SECONDS
from gateway.embedded.install import APISERVER
from gateway.subscribe.socket import PING_SECONDS
from tests.checked import checked_drover
from tests.people import PROMPT_SECONDS
from tests.sockets import PATIENCE, add, label, listed_after, outline, subscribe, upstream_watches, version

TYPE = "podtemplate"


@pytest.fixture(scope="module")
def kube(bare_kube):
    return bare_kube


@pytest.fixture(scope="module")
def first(bare_plane, tmp_path_factory):
    with checked_drover(bare_plane.kubeconfig, tmp_path_factory.mktemp("replica")) as server:
        yield server


@pytest.fixture(scope="module")
def second(bare_plane, tmp_path_factory):
    with checked_drover(bare_plane.kubeconfig, tmp_path_factory.mktemp("replica")) as server:
        yield server


def get(server, path, **params):
    with server.client() as client:
        return client.get(path, params=params)


def listed(server, ns, after=None):
    path = f"/v1/podtemplates/{ns}"
    with server.client() as client:
        return listed_after(client, path, after) if after else client.get(path).raise_for_status().json()


def current(server, path):
    """Whether it is neither refused nor marked as out of date."""
    reply = get(server, path)
    return reply.is_success and "warning" not in reply.headers


def names(collection):
    return [row["metadata"]["name"] for row in collection["data"]]


def watches_settle_at(kube, count):
    wait_for(lambda: upstream_watches(kube, "podtemplates") == count, f"{count} watches", interval=0.2)


def restart_api_server(cluster):
    cluster.stop(APISERVER)
    cluster.start(APISERVER)
    cluster.wait_ready()


@contextmanager
def frozen(server):
    os.kill(server.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)


def test_a_watch_resumes_on_another_process(first, second, kube, ns):
    with subscribe(first) as socket:
        socket.watch(TYPE, namespace=ns)
        obj = add(kube, ns, "a")
        revision = socket.expect("create")["revision"]
    label(kube, obj, edited="yes")
    kube.delete(obj)
    with subscribe(second) as socket:
        socket.watch(TYPE, namespace=ns, resourceVersion=revision)
        add(kube, ns, "b")
        assert outline(socket.take(3)) == ["change a", "remove a", "create b"]


def test_after_a_kill_watches_catch_up_on_one_extra_upstream_watch_that_then_ends(first, second, kube, ns):
    made = [add(kube, ns, "gone")]
    second.kill()
    made += [add(kube, ns, f"n{n}") for n in range(5)]
    kube.delete(made[0])
    second.start()
    with subscribe(second) as socket:
        for done in 3, 0, 5, 1:
            socket.watch(TYPE, namespace=ns, resourceVersion=version(made[done]), debounceMs=done)
            assert outline(socket.take(6 - done)) == [
                *(f"create n{n}" for n in range(done, 5)),
                "remove gone",
            ]
        # The API server goes on counting a cancelled watch for a moment.
        wait_for(lambda: upstream_watches(kube, "podtemplates") <= 3, "one catch-up", timeout=PROMPT_SECONDS)

        add(kube, ns, "live")
        add(kube, ns, "last")
        assert sorted(outline(socket.take(8))) == ["create last"] * 4 + ["create live"] * 4
        watches_settle_at(kube, 2)


def test_a_catch_up_sees_objects_enter_and_leave_a_selector(second, kube, ns):
    stays, leaves, enters = (
        add(kube, ns, "stays", on="y"),
        add(kube, ns, "leaves", on="y"),
        add(kube, ns, "enters"),
    )
    revision = listed(second, ns, enters)["revision"]
    second.kill()
    label(kube, leaves, on="n")
    label(kube, leaves, edited="outside")
    label(kube, enters, edited="outside")
    label(kube, enters, on="y")
    label(kube, stays, edited="inside")
    kube.delete(leaves)
    kube.delete(enters)
    second.start()
    with subscribe(second) as socket:
        socket.watch(TYPE, namespace=ns, selector="on=y", resourceVersion=revision)
        assert outline(socket.take(4)) == ["remove leaves", "create enters", "change stays", "remove enters"]
        label(kube, stays, on="n")
        socket.expect("remove", "stays")

        socket.watch(TYPE, namespace=ns, mode="resource.changes", resourceVersion=revision)
        assert int(socket.expect("changes")["revision"]) > int(revision)

        # Drover reads this selector and Kubernetes does not, so only the catch-up can fail.
        socket.watch(TYPE, namespace=ns, selector="a..b/on", resourceVersion=revision)
        assert "too old" in socket.failure()


def test_two_processes_accept_each_others_revisions_of_a_quiet_type(first, second, kube, ns):
    older = listed(first, ns, add(kube, ns, "a"))["revision"]
    kube.create(named("v1", "ConfigMap", "moves-the-revision", ns))
    second.kill()
    second.start()
    newer = listed(second, ns)["revision"]
    assert int(newer) > int(older)

    assert names(get(first, f"/v1/podtemplates/{ns}", revision=newer).json()) == ["a"]
    assert names(get(second, f"/v1/podtemplates/{ns}", revision=older).json()) == ["a"]
    ahead = get(first, "/v1/podtemplates", revision=int(newer) + 10**6)
    assert (ahead.status_code, ahead.json()["code"]) == (400, "unknown revision")

    with subscribe(first) as one, subscribe(second) as other:
        one.watch(TYPE, namespace=ns, resourceVersion=newer)
        other.watch(TYPE, namespace=ns, resourceVersion=older)
        add(kube, ns, "b")
        add(kube, ns, "c")
        assert outline(one.take(2)) == outline(other.take(2)) == ["create b", "create c"]


def test_a_list_is_never_older_than_the_revision_that_it_names(first, kube, ns):
    obj = add(kube, ns, "a")
    for n in range(20):
        obj = label(kube, obj, n=str(n))
        collection = listed(first, ns, obj)
        assert version(collection["data"][0]) == version(obj)
        assert int(collection["revision"]) >= int(version(obj))


def test_past_the_cap_on_catch_ups_a_resume_is_too_old(first, second, kube):
    before_start = version(kube.get(named("v1", "Namespace", "default")))
    watches_settle_at(kube, 2)
    with subscribe(second) as socket:
        for n in range(MAX_REPLAYS + 1):
            socket.watch(TYPE, selector=f"never={n}", resourceVersion=before_start)
        assert socket.failure() == "resourceversion too old: too many watches are catching up"
    watches_settle_at(kube, 2)


def test_events_go_on_across_a_restart_of_the_api_server_and_a_410_gives_the_net_difference(
    bare_plane, first, second, kube, ns
):
    made = {name: add(kube, ns, name, on="y") for name in ("same", "edited", "deleted", "remade", "leaves")}
    before = listed(first, ns, made["leaves"])["revision"]
    with subscribe(first) as socket, subscribe(first) as selecting:
        socket.watch(TYPE, namespace=ns)
        selecting.watch(TYPE, namespace=ns, selector="on=y")
        with frozen(first):
            kube.create(named("v1", "ConfigMap", "moves-the-revision", ns))
            restart_api_server(bare_plane)
            label(kube, made["edited"], once="yes")
            between = label(kube, made["edited"], twice="yes")
            label(kube, made["leaves"], on="n")
            kube.delete(made["deleted"])
            kube.delete(made["remade"])
            kube.delete(add(kube, ns, "fleeting"))
            add(kube, ns, "remade")
            last = add(kube, ns, "new")
        net = socket.take(6)
        selected = selecting.take(4)
        after = add(kube, ns, "after", on="y")
        socket.expect("create", "after")
        selecting.expect("create", "after")

    remade = ["remove remade", "create remade"]
    assert sorted(outline(net)) == sorted(
        ["change edited", "change leaves", "create new", "remove deleted", *remade]
    )
    assert [name for name in outline(net) if name in remade] == remade
    assert sorted(outline(selected)) == ["change edited", "remove deleted", "remove leaves", "remove remade"]
    for frames in net, selected:
        assert all(int(before) <= int(frame["revision"]) < int(version(between)) for frame in frames[:-1])
        assert int(frames[-1]["revision"]) >= int(version(last))

    with subscribe(first) as socket:
        socket.watch(TYPE, namespace=ns, resourceVersion=net[2]["revision"])
        assert outline(socket.take(7)) == [*outline(net), "create after"]
    with subscribe(first) as socket:
        # The log knows nothing of the inside of the relist, so this comes from the API server.
        socket.watch(TYPE, namespace=ns, resourceVersion=version(between))
        assert outline(socket.take(8)) == [
            *("change leaves", "remove deleted", "remove remade", "create fleeting", "remove fleeting"),
            *("create remade", "create new", "create after"),
        ]
    assert names(listed(first, ns)) == ["after", "edited", "leaves", "new", "remade", "same"]
    for server in first, second:
        wait_for(lambda: current(server, "/v1/counts"), "every type to recover")  # noqa: B023
        listed(server, ns, after)
        counts = get(server, "/v1/counts/count").json()["counts"]
        assert counts[TYPE]["namespaces"][ns] == {"count": 6}


def test_an_expired_revision_is_too_old_and_retries_add_no_upstream_watches(
    bare_plane, first, second, kube, ns
):
    quiet = add(kube, ns, "quiet")
    kube.create(named("v1", "ConfigMap", "moves-the-revision", ns))
    second.stop()
    restart_api_server(bare_plane)
    second.start()
    # A process that is still recovering would add requests of its own to those counted below.
    recent = add(kube, ns, "recent")
    for server in first, second:
        listed(server, ns, recent)
    watches_settle_at(kube, 2)
    with subscribe(second) as socket:
        socket.watch(TYPE, resourceVersion=version(quiet))
        assert "too old" in socket.failure()
        watches_settle_at(kube, 2)
        ended = upstream_requests(kube)
        for _ in range(20):
            socket.watch(TYPE, resourceVersion=version(quiet))
            assert "too old" in socket.failure()
        assert (upstream_requests(kube), upstream_watches(kube, "podtemplates")) == (ended, 2)

        socket.watch(TYPE, namespace=ns, id="quiet", resourceVersion=version(quiet))
        socket.watch(TYPE, namespace=ns, resourceVersion=listed(second, ns)["revision"])
        label(kube, quiet, edited="yes")
        assert outline(socket.take(2)) == ["change quiet"] * 2


def upstream_requests(kube):
    lines = kube.http.get("/metrics").text.splitlines()
    return [line for line in lines if line.startswith("apiserver_request_total") and '"podtemplates"' in line]


def test_an_outage_marks_answers_then_refuses_them_and_loses_no_event(bare_plane, first, second, kube, ns):
    second.stop()
    obj = add(kube, ns, "a")
    listed(first, ns, obj)
    wait_for(lambda: current(first, "/v1/counts"), "every type to be loaded")
    with first.client() as api, subscribe(first) as socket:
        socket.watch(TYPE, namespace=ns)
        began = time.monotonic()
        bare_plane.stop(APISERVER)

        path = f"/v1/podtemplates/{ns}"
        wait_for(lambda: "warning" in api.get(path).headers, "a warning")
        stale = api.get(path)
        assert names(stale.json()) == ["a"]
        assert "podtemplate may be out of date: no contact since 20" in stale.headers["warning"]
        assert "out of date" in api.get("/v1/counts").headers["warning"]
        status = f"/v1/syncstatus/{TYPE}"
        wait_for(lambda: "cannot reach" in (api.get(status).json().get("lastError") or ""), "the cause")
        assert api.get(status).json()["status"] == "failing"
        assert api.get(path, params={"revision": 10**9}).status_code == 503
        # Secrets are loaded whole only on first use.
        assert api.get("/v1/secrets").status_code == 503

        wait_for(lambda: api.get(path).status_code == 503, "a refusal", timeout=45, interval=0.2)
        # It counts from the last heartbeat that was answered.
        assert -2 * HEARTBEAT_SECONDS < time.monotonic() - began - MAX_STALE_SECONDS < PROMPT_SECONDS
        for refused in path, "/v1/counts", "/v1/schemas", "/readyz":
            assert api.get(refused).status_code == 503

        bare_plane.start(APISERVER)
        bare_plane.wait_ready()
        ping = json.loads(socket.connection.recv(PING_SECONDS + PATIENCE))
        assert (ping["name"], ping["data"].keys()) == ("ping", {"type", "links", "version"})
        kube.delete(obj)
        socket.expect("remove", "a")
        wait_for(lambda: current(first, path), "recovery")
        assert api.get(status).json()["status"] == "synced"
