"""What a socket shows follows the caller's rights, and ends with their credential."""

import time

import pytest
from websockets.exceptions import InvalidStatus

from bench.rig.kube import RBAC, group, rule
from bench.rig.objects import named
from bench.rig.waiting import wait_for
from gateway.times import format_time
from tests.people import PROMPT_SECONDS
from tests.sockets import add, cached, label, listed_after, outline, shown, subscribe, version

TYPE = "podtemplate"
READ = [rule("get list watch", "podtemplates")]


@pytest.fixture
def other(kube, unique):
    return kube.namespace(unique("other"))["metadata"]["name"]


def log_in(drover):
    login = {"username": "admin", "password": drover.password}
    with drover.anonymous() as client:
        return client.post("/v1-public/login", json=login).raise_for_status().json()["token"]


def test_rights_in_several_namespaces_give_one_ordered_stream(drover, kube, user, ns, other):
    kube.grant(user, READ, ns)
    kube.grant(user, [*READ, rule("list", "limitranges")], other)
    shown(drover, "limitrange", user)
    with subscribe(drover, user) as socket:
        socket.watch(TYPE)
        made = [add(kube, (ns, other)[n % 3 % 2], f"n{n}") for n in range(30)]
        assert [frame["revision"] for frame in socket.take(30)] == [version(obj) for obj in made]


def test_no_kind_of_watch_shows_what_the_user_may_not_list(drover, kube, api, user, ns, other):
    kube.grant(user, [rule("watch", "podtemplates")], other)
    kube.grant(user, [*READ, rule("list", "limitranges")], ns)
    shown(drover, "limitrange", user)
    before = api.get("/v1/podtemplates").json()["revision"]
    hidden = add(kube, other, "a", app="web")
    with subscribe(drover, user) as socket:
        for fields in (
            {"namespace": other},
            {"namespace": other, "resourceVersion": before, "debounceMs": 1},
            {"namespace": other, "id": "a", "resourceVersion": version(hidden)},
            {"id": f"{other}/a"},
            {"selector": "app=web", "resourceVersion": before},
            {"namespace": other, "mode": "resource.changes"},
        ):
            socket.watch(TYPE, **fields)
        socket.watch(TYPE, namespace=other, snapshot=True, debounceMs=2)
        socket.expect("synced")
        socket.watch(TYPE, namespace=other, query="sort=id")
        assert socket.expect("page")["data"] == {"count": 0, "ids": [], "changed": []}

        socket.watch(TYPE)
        label(kube, hidden, edited="yes")
        kube.delete(hidden)
        add(kube, ns, "mine")
        socket.expect("create", "mine")


def test_a_type_without_any_right_looks_like_one_that_does_not_exist(drover, user):
    with subscribe(drover, user) as socket:
        socket.send("secret")
        assert socket.failure() == "failed to find schema secret"


def test_without_the_watch_verb_a_watch_starts_and_stays_silent(drover, kube, user, ns):
    kube.grant(user, [rule("list", "podtemplates"), rule("list watch", "configmaps")], ns)
    shown(drover, TYPE, user)
    with subscribe(drover, user) as socket:
        socket.watch(TYPE)
        add(kube, ns, "a")
        socket.watch("configmap", id="last")
        kube.create(named("v1", "ConfigMap", "last", ns))
        socket.expect("create", "last")


def test_a_role_for_named_objects_lists_watches_and_resumes_like_any_other(drover, kube, as_user, user, ns):
    kube.grant(user, [rule("get list watch", "podtemplates", names=["a", "b"])], ns)
    shown(drover, TYPE, user)
    made = [add(kube, ns, name) for name in "ax"]
    listed = listed_after(as_user, "/v1/podtemplates", made[1])
    assert [row["id"] for row in listed["data"]] == [f"{ns}/a"]
    for obj in made:
        label(kube, obj, edited="yes")
    add(kube, ns, "b")
    with subscribe(drover, user) as socket:
        socket.watch(TYPE, resourceVersion=listed["revision"])
        assert outline(socket.take(2)) == ["change a", "create b"]
        socket.watch(TYPE, id="a", resourceVersion="0")
        assert "too old" in socket.failure()


@pytest.mark.parametrize("mode", [{}, {"mode": "resource.changes"}], ids=["objects", "notices"])
def test_a_right_gained_or_lost_ends_only_the_watch_that_it_touches(drover, kube, user, ns, other, mode):
    kube.grant(user, [*READ, rule("list watch", "configmaps")], ns)
    shown(drover, TYPE, user)
    cached(drover, add(kube, other, "there"))
    with subscribe(drover, user) as socket:
        socket.watch("configmap", id="last")
        narrow = socket.watch(TYPE, **mode)["access"]
        with kube.grant(user, READ, other):
            assert "too old" in socket.failure(timeout=PROMPT_SECONDS)
            assert socket.watch(TYPE, snapshot=True)["access"] != narrow
            assert outline(socket.take(2)) == ["create there", "synced"]
        assert "too old" in socket.failure(timeout=PROMPT_SECONDS)

        assert socket.watch(TYPE, **mode)["access"] == narrow
        add(kube, other, "no-longer-seen")
        kube.create(named("v1", "ConfigMap", "last", ns))
        socket.expect("create", "last")


def test_a_watch_on_one_namespace_outlives_a_change_of_rights_in_another(drover, kube, user, ns, other):
    kube.grant(user, READ, ns)
    shown(drover, TYPE, user)
    with subscribe(drover, user) as socket:
        socket.watch(TYPE, namespace=ns)
        socket.watch(TYPE)
        kube.grant(user, READ, other)
        assert "namespace" not in socket.expect("error")
        socket.expect("stop")
        add(kube, ns, "a")
        assert socket.expect("create", "a")["namespace"] == ns


def test_editing_a_cluster_role_ends_the_watches_of_those_bound_to_it(drover, kube, unique, user, ns):
    team = unique("team")
    role = kube.create(named(f"{RBAC}/v1", "ClusterRole", team) | {"rules": READ})
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": team}
    kube.create(
        named(f"{RBAC}/v1", "RoleBinding", team, ns) | {"roleRef": reference, "subjects": [group(team)]}
    )
    with drover.client(user, [team]) as client, subscribe(drover, user, groups=[team]) as socket:
        wait_for(lambda: client.get("/v1/podtemplates").is_success, "the binding")
        socket.watch(TYPE)
        kube.patch(role, {"rules": [rule("list", "limitranges")]})
        assert "too old" in socket.failure(timeout=PROMPT_SECONDS)
        socket.send(TYPE)
        assert socket.failure() == f"failed to find schema {TYPE}"
    kube.delete(role)


def test_unrelated_bindings_come_and_go_without_disturbing_a_watch(drover, kube, unique, user, ns, other):
    kube.grant(user, READ, ns)
    shown(drover, TYPE, user)
    with subscribe(drover, user) as socket:
        socket.watch(TYPE)
        made = []
        for n in range(5):
            with kube.grant(unique("stranger"), READ, ns), kube.grant(user, [rule("*", "services")], other):
                made.append(add(kube, ns, f"n{n}"))
        frames = socket.take(5)
        with kube.grant(user, [*READ, rule("delete", "podtemplates"), rule("list", "limitranges")], ns):
            shown(drover, "limitrange", user)
            made.append(add(kube, ns, "last"))
            frames.append(socket.next())
    assert [frame["revision"] for frame in frames] == [version(obj) for obj in made]
    assert ["remove" in frame["data"]["links"] for frame in (frames[0], frames[-1])] == [False, True]


def test_a_resume_is_too_old_if_rights_changed_while_the_client_was_away(drover, kube, user, ns, other):
    kube.grant(user, READ, ns)
    shown(drover, TYPE, user)
    with subscribe(drover, user) as socket:
        access = socket.watch(TYPE, snapshot=True)["access"]
        place = {"access": access, "resourceVersion": socket.expect("synced")["revision"]}
    add(kube, ns, "a")
    with subscribe(drover, user) as socket:
        socket.watch(TYPE, **place)
        socket.expect("create", "a")

    kube.grant(user, [*READ, rule("list", "limitranges")], other)
    shown(drover, "limitrange", user)
    with subscribe(drover, user) as socket:
        socket.watch(TYPE, **place)
        assert "too old" in socket.failure()


def test_a_namespace_that_the_user_cannot_get_shows_only_its_name(drover, kube, user, ns):
    cached(drover, kube.get(named("v1", "Namespace", ns)))
    kube.grant(user, READ, ns)
    shown(drover, TYPE, user)
    with subscribe(drover, user) as socket:
        socket.watch("namespace", selector="secret=yes")
        socket.watch("namespace", snapshot=True)
        assert socket.expect("create", ns)["data"]["metadata"]["labels"] == {}
        socket.expect("synced")
        label(kube, named("v1", "Namespace", ns), secret="yes")
        socket.watch(TYPE)
        add(kube, ns, "last")
        socket.expect("create", "last")


@pytest.mark.parametrize("ending", ["logout", "deletion", "expiry"])
def test_the_end_of_a_token_closes_its_socket_and_no_other(drover, kube, ns, ending):
    token = log_in(drover)
    headers = {"Authorization": f"Bearer {token}"}
    record = named("management.cattle.io/v3", "Token", token.partition(":")[0])
    with subscribe(drover, additional_headers=headers) as socket, subscribe(drover) as bystander:
        for each in socket, bystander:
            each.watch(TYPE, namespace=ns)
        if ending == "logout":
            with drover.anonymous(headers) as client:
                client.post("/v1/logout").raise_for_status()
        elif ending == "deletion":
            kube.delete(record)
        else:
            kube.patch(record, {"expiresAt": format_time(time.time() + 1)})
        began = time.monotonic()
        frames, close = socket.closure()
        assert time.monotonic() - began < PROMPT_SECONDS
        assert (frames, close.code, close.reason) == ([], 1008, "the credential is no longer valid")
        add(kube, ns, "a")
        bystander.expect("create", "a")
    assert refusal(drover, additional_headers=headers) == 401


def refusal(drover, **options):
    with pytest.raises(InvalidStatus) as refused, subscribe(drover, **options):
        pass
    return refused.value.response.status_code


def test_a_cookie_opens_a_socket_only_from_drovers_own_origin(drover):
    cookie = {"Cookie": f"R_SESS={drover.token}"}
    for origin in "https://elsewhere.example", "null", f"https://127.0.0.1:{drover.port - 1}":
        assert refusal(drover, additional_headers=cookie, origin=origin) == 403
    assert refusal(drover, additional_headers={}, origin=drover.url) == 401
    with subscribe(drover, additional_headers=cookie, origin=drover.url) as socket:
        socket.watch(TYPE)
    with subscribe(drover, origin="https://elsewhere.example") as socket:
        socket.watch(TYPE)
