"""The subscribe protocol on one running process."""

import time

import pytest

from bench.rig import objects
from bench.rig.kube import rule
from bench.rig.waiting import wait_for
from gateway.v1.counts import Counts
from tests.random_rbac import allowed
from tests.sockets import add, cached, described, label, listed_after, outline, shown, subscribe, version

TYPE = "podtemplate"
CHANGES = "resource.changes"
STUB = {"type": "subscribe", "links": {}}


@pytest.fixture
def socket(drover):
    with subscribe(drover) as opened:
        yield opened


def test_events_echo_the_watch_and_carry_the_object_as_a_list_shows_it(socket, kube, api, ns):
    echo = {"resourceType": "PodTemplates", "namespace": ns, "selector": "app=web"}
    start = socket.watch("PodTemplates", namespace=ns, selector="app=web", debounceMs=10)
    assert start == {"name": "resource.start", **echo, "access": start["access"], "data": STUB}

    created = add(kube, ns, "a", app="web")
    event = socket.next()
    [row] = api.get(f"/v1/podtemplates/{ns}").json()["data"]
    assert event == {"name": "resource.create", **echo, "revision": version(created), "data": row}

    changed = label(kube, created, edited="yes")
    kube.delete(created)
    change, removal = socket.expect("change", "a"), socket.expect("remove", "a")
    assert change["revision"] == version(changed)
    assert int(removal["revision"]) > int(change["revision"])

    socket.send("PodTemplates", namespace=ns, selector="app=web", debounceMs=10, stop=True)
    assert socket.next() == {"name": "resource.stop", **echo, "data": STUB}


def test_a_duplicate_start_and_an_unmatched_stop_get_no_reply(socket, kube, ns):
    socket.watch(TYPE, namespace=ns)
    socket.send(TYPE, namespace=ns)
    socket.send(TYPE, namespace="another", stop=True)
    socket.watch("limitrange", namespace=ns)
    add(kube, ns, "a")
    add(kube, ns, "b")
    assert outline(socket.take(2)) == ["create a", "create b"]


def test_a_start_with_a_revision_replaces_one_without(socket, kube, ns):
    socket.watch(TYPE, namespace=ns, id="b")
    listed = add(kube, ns, "a")
    add(kube, ns, "b")
    socket.expect("create", "b")
    socket.watch(TYPE, namespace=ns)
    socket.watch(TYPE, namespace=ns, resourceVersion=version(listed))
    socket.send(TYPE, namespace=ns, resourceVersion="1")
    add(kube, ns, "c")
    assert outline(socket.take(2)) == ["create b", "create c"]


def test_a_stop_followed_at_once_by_the_same_start_leaves_it_running(socket, kube, ns):
    socket.watch(TYPE, namespace=ns)
    for n in range(10):
        socket.send(TYPE, namespace=ns, stop=True)
        socket.send(TYPE, namespace=ns)
        assert outline(socket.take(2)) == ["stop", "start"]
        add(kube, ns, f"n{n}")
        socket.expect("create", f"n{n}")


@pytest.mark.parametrize("form", ["namespace and name", "whole id", "name alone"])
def test_an_id_narrows_a_watch_to_one_object(socket, kube, ns, unique, form):
    name = unique()
    fields = {
        "namespace and name": {"namespace": ns, "id": name},
        "whole id": {"id": f"{ns}/{name}"},
        "name alone": {"id": name},
    }[form]
    socket.watch(TYPE, **fields)
    add(kube, ns, "other")
    add(kube, ns, name)
    assert socket.expect("create", name)["id"] == fields["id"]


def test_entering_a_selector_is_a_create_and_leaving_it_a_remove(socket, kube, ns):
    socket.watch(TYPE, namespace=ns, selector="tier in (web,api),!hidden")
    obj = add(kube, ns, "a", tier="db")
    versions = [
        version(label(kube, obj, **labels))
        for labels in ({"tier": "web"}, {"tier": "api"}, {"hidden": "yes"}, {"tier": "web"}, {"hidden": None})
    ]
    frames = socket.take(4)
    assert outline(frames) == ["create a", "change a", "remove a", "create a"]
    assert [frame["revision"] for frame in frames] == [*versions[:3], versions[4]]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"type": "nothing"}, "failed to find schema nothing"),
        ({"type": "authorization.k8s.io.selfsubjectaccessreview"}, "does not support watching"),
        ({"type": "componentstatus"}, "schema componentstatus does not support watching"),
        ({"type": "applyInput"}, "PermissionDenied 403: can not list applyInput"),
        ({"type": TYPE, "selector": "a in b"}, "invalid label selector"),
        ({"type": TYPE, "mode": "other"}, "mode must be"),
        ({"type": TYPE, "mode": CHANGES, "query": "sort=id"}, "either a mode or a query"),
        ({"type": TYPE, "query": "filter=(("}, "filter"),
        ({"type": TYPE, "query": "pagesize=1001"}, "at most 1000 rows"),
        ({"type": TYPE, "namespace": "a", "id": "b/c"}, "another namespace"),
        ({"type": TYPE, "cluster": "c-none"}, "watch not allowed"),
    ],
)
def test_a_watch_that_cannot_start_says_why_and_leaves_the_others_running(socket, kube, ns, fields, cause):
    socket.watch(TYPE, namespace=ns)
    socket.send(**fields)
    assert cause in socket.failure()
    add(kube, ns, "a")
    socket.expect("create", "a")


def test_a_malformed_message_gets_an_error_and_the_socket_carries_on(socket, kube, ns):
    socket.watch(TYPE, namespace=ns)
    malformed = {
        "": "truncated",
        "{not json": "malformed",
        "[]": "Expected `object`",
        "{}": "resourceType",
        '{"resourceType":"pod","resourceVersion":812}': "resourceVersion",
        '{"resourceType":"pod","debounceMs":-1}': "debounceMs",
        '{"resourceType":"\\ud800"}': "cannot read",
        '{"resourceType":"%s"}' % ("p" * 600): "length",
        '{"resourceType":"pod","x":%s' % ("[" * 60_000): "cannot read",
        b'{"resourceType":"\xff"}': "cannot read",
    }
    for message, cause in malformed.items():
        socket.connection.send(message)
        frame = socket.expect("error")
        assert cause in frame["data"]["error"]
        assert frame.keys() == {"name", "data"}
    add(kube, ns, "a")
    socket.expect("create", "a")


@pytest.mark.parametrize(
    ("message", "code"), [(b" " * 70_000, 1009), (b"\xff", 1007)], ids=["huge", "not UTF-8"]
)
def test_a_frame_that_breaks_the_rules_closes_the_socket_with_its_code(socket, drover, message, code):
    socket.begin_text(message)
    assert socket.closure()[1].code == code
    assert "UTF-8" not in drover.log


def test_a_resume_gets_every_later_change_once_and_in_order(drover, kube, api, ns):
    add(kube, ns, "old")
    revision = listed_after(api, f"/v1/podtemplates/{ns}", add(kube, ns, "listed"))
    obj = add(kube, ns, "a")
    label(kube, obj, edited="yes")
    kube.delete(obj)
    add(kube, ns, "b")
    revision, frames = revision["revision"], []
    for _ in range(4):
        with subscribe(drover) as socket:
            socket.watch(TYPE, namespace=ns, resourceVersion=revision)
            frames.append(socket.next())
            revision = frames[-1]["revision"]
    assert outline(frames) == ["create a", "change a", "remove a", "create b"]


@pytest.mark.parametrize("revision", ["0", "soon", "-5", "9" * 18, "9" * 30])
def test_a_revision_that_never_was_is_too_old(socket, revision):
    socket.watch(TYPE, resourceVersion=revision)
    assert "too old" in socket.failure()


def test_an_empty_revision_counts_as_none(socket, kube, ns):
    socket.watch(TYPE, namespace=ns, resourceVersion="")
    add(kube, ns, "a")
    socket.expect("create", "a")


def test_a_snapshot_has_no_resume_point_before_its_end_and_nothing_falls_between(socket, kube, drover, ns):
    made = [add(kube, ns, f"n{n:02}") for n in range(20)]
    cached(drover, made[-1])
    socket.send(TYPE, namespace=ns, snapshot=True)
    made += [add(kube, ns, f"n{n}") for n in range(20, 40)]
    start, *frames = socket.take(42)
    [end] = [n for n, frame in enumerate(frames) if frame["name"] == "resource.synced"]
    snapshot, synced, later = frames[:end], frames[end], frames[end + 1 :]

    assert start["name"] == "resource.start"
    assert sorted(outline(snapshot + later)) == [f"create n{n:02}" for n in range(40)]
    assert not any("revision" in frame for frame in snapshot)
    assert [frame["revision"] for frame in later] == [
        version(obj) for obj in made if int(version(obj)) > int(synced["revision"])
    ]


def test_bookmarks_keep_a_quiet_watch_resumable(socket, kube, ns):
    socket.watch(TYPE, namespace=ns, id="a", bookmarks=True)
    first = socket.expect("bookmark")
    add(kube, ns, "a")
    outside = add(kube, ns, "b")
    frames = socket.until(lambda frame: int(frame["revision"]) >= int(version(outside)))
    assert [name for name in outline(frames) if name != "bookmark"] == ["create a"]
    assert frames[-1]["name"] == "resource.bookmark"
    assert int(first["revision"]) < int(frames[0]["revision"])


def test_notices_come_at_once_after_a_quiet_spell_and_otherwise_keep_to_the_debounce(
    socket, kube, ns, unique
):
    debounce = 1.5
    socket.watch(TYPE, namespace=ns, mode=CHANGES, debounceMs=int(debounce * 1000))
    began, first = time.monotonic(), add(kube, ns, "first")
    echo = {"resourceType": TYPE, "namespace": ns, "mode": CHANGES}
    assert socket.next() == {"name": CHANGES, **echo, "revision": version(first), "data": STUB}

    burst = [add(kube, ns, f"n{n}") for n in range(3)]
    notices = socket.until(lambda frame: int(frame["revision"]) >= int(version(burst[-1])))
    assert set(outline(notices)) == {"changes"}
    assert time.monotonic() - began >= debounce * len(notices)

    def undelayed_after_quiet():
        """A busy machine may miss this once. A notice that waits for the debounce misses it every time."""
        with pytest.raises(TimeoutError):
            socket.next(debounce + 0.2)
        began = time.monotonic()
        add(kube, ns, unique())
        socket.expect("changes")
        return time.monotonic() - began < debounce / 2

    wait_for(undelayed_after_quiet, "a notice without delay")


def test_only_the_users_own_write_cuts_the_debounce_short(drover, kube, api, as_user, user, ns):
    kube.grant(user, [rule("*", "podtemplates")], ns)
    wait_for(lambda: allowed(kube, user, [], "patch", "", "podtemplates", ns), "the authorizer")
    shown(drover, TYPE, user)
    path, patch = f"/v1/podtemplates/{ns}/a", {"Content-Type": "application/merge-patch+json"}
    with subscribe(drover, user) as socket:
        socket.watch(TYPE, mode=CHANGES, debounceMs=600_000)
        add(kube, ns, "a")
        socket.expect("changes")

        api.patch(path, json={"metadata": {"labels": {"by": "admin"}}}, headers=patch).raise_for_status()
        with pytest.raises(TimeoutError):
            socket.next(0.5)

        written = as_user.patch(path, json={"metadata": {"labels": {"by": "user"}}}, headers=patch).json()
        assert int(socket.expect("changes")["revision"]) >= int(version(written))

        as_user.delete(path).raise_for_status()
        revision = socket.expect("changes")["revision"]
    assert as_user.get("/v1/podtemplates", params={"revision": revision}).json()["data"] == []


def test_a_live_page_of_a_type_that_takes_no_query_is_whole_or_refused(socket):
    for type in "schema", "count", "apiRoot", "userpreference":
        socket.send(type, query="filter=id=v1")
        assert socket.failure() == f"a live page of {type} cannot be filtered or sorted"
    socket.watch("apiRoot", query="")
    assert sorted(socket.expect("page")["data"]["ids"]) == ["proxy", "v1"]


def test_a_live_page_is_sent_again_only_when_it_or_its_count_differs(socket, kube, drover, ns):
    made = {name: add(kube, ns, name, kind="shown") for name in "bcd"}
    cached(drover, made["d"])
    query = "filter=metadata.labels[kind]=shown&sort=metadata.name&pagesize=2"

    def page():
        frame = socket.expect("page")
        assert frame["query"] == query
        data = frame["data"]
        names = "".join(id.removeprefix(f"{ns}/") for id in data["ids"])
        return data["count"], names, "".join(obj["metadata"]["name"] for obj in data["changed"])

    socket.watch(TYPE, namespace=ns, query=query, debounceMs=1)
    assert page() == (3, "bc", "bc")
    add(kube, ns, "filtered-out")
    label(kube, made["d"], off="page")
    label(kube, made["c"], on="page")
    assert page() == (3, "bc", "c")
    add(kube, ns, "e", kind="shown")
    assert page() == (4, "bc", "")
    first = add(kube, ns, "a", kind="shown")
    assert page() == (5, "ab", "a")
    kube.delete(first)
    assert page() == (4, "bc", "c")


@pytest.fixture
def counted(drover, kube, as_user, user, ns):
    """Gives the user two types in `ns`, and the count of one object there."""
    kube.grant(user, [rule("*", "podtemplates pods")], ns)
    wait_for(lambda: allowed(kube, user, [], "delete", "", "podtemplates", ns), "the authorizer")
    wait_for(lambda: as_user.get("/v1/namespaces").json()["data"], "the namespace")
    return {"summary": {"count": 1}, "namespaces": {ns: {"count": 1}}}


def next_counts(socket):
    return socket.expect("change")["data"]["counts"]


def test_a_count_watch_starts_whole_and_then_sends_batches_of_the_types_that_changed(
    drover, kube, as_user, user, ns, counted
):
    with subscribe(drover, user) as socket:
        socket.watch("count")
        counts = next_counts(socket)
        assert counts == as_user.get("/v1/counts/count").json()["counts"]
        assert counts[TYPE] == {"summary": {}}
        assert "secret" not in counts

        began, hidden = time.monotonic(), add(kube, "default", ns)
        add(kube, ns, "a")
        assert next_counts(socket) == {TYPE: counted}

        kube.create(objects.pod(ns, "crashing", state="CrashLoopBackOff"))
        counts = next_counts(socket)
        assert time.monotonic() - began >= Counts.batch_seconds
        assert counts.keys() == {"pod"}
        # The pod's status is a second write, which may miss the batch.
        assert (
            counts["pod"]["summary"].get("errors") or next_counts(socket)["pod"]["summary"]["errors"]
        ) == 1
    kube.delete(hidden)


def test_a_count_watch_holds_back_neither_its_first_change_nor_the_users_own(
    drover, kube, as_user, user, ns, counted
):
    def both_within_one_batch():
        """A busy machine may miss this once. A change that waits for its batch misses it every time."""
        with subscribe(drover, user) as socket:
            began = time.monotonic()
            socket.watch("count")
            next_counts(socket)
            add(kube, ns, "a")
            assert next_counts(socket) == {TYPE: counted}
            as_user.delete(f"/v1/podtemplates/{ns}/a").raise_for_status()
            assert next_counts(socket) == {TYPE: {"summary": {}}}
            return time.monotonic() - began < Counts.batch_seconds

    wait_for(both_within_one_batch, "counts without delay")


def test_a_schema_watch_follows_rights_and_sends_only_real_changes(drover, kube, as_user, user, ns):
    kube.grant(user, [rule("list", "limitranges")], ns)
    described(drover, "limitrange", user)
    # Counts wait for every type to be loaded, and so to have its columns.
    as_user.get("/v1/counts").raise_for_status()

    def event():
        frame = socket.next()
        assert "revision" not in frame
        return frame["name"], frame["data"]["id"], frame["data"]["collectionMethods"]

    with subscribe(drover, user) as socket:
        socket.watch("schema")
        with kube.grant(user, [rule("list", "podtemplates")], ns):
            assert event() == ("resource.create", TYPE, ["GET"])
            with kube.grant(user, [rule("create", "podtemplates")], ns):
                assert event() == ("resource.change", TYPE, ["GET", "POST"])
            assert event() == ("resource.change", TYPE, ["GET"])
        assert event() == ("resource.remove", TYPE, ["GET"])


def test_a_clusters_own_url_serves_the_socket_and_roots_its_links(drover, kube, ns):
    with subscribe(drover, path="/k8s/clusters/local/v1/subscribe?sockId=1") as socket:
        socket.watch(TYPE, namespace=ns)
        add(kube, ns, "a")
        link = socket.expect("create")["data"]["links"]["self"]
    assert link == f"{drover.url}/k8s/clusters/local/v1/podtemplates/{ns}/a"
