"""What /v1 shows a caller, against what the API server lets the same caller read."""

from collections import Counter
from functools import partial
from random import Random

import pytest
from random_rbac import NAMES, RandomRbac, allowed

from bench.rig import objects
from bench.rig.kube import RBAC, group, rule, service_account
from bench.rig.objects import named
from bench.rig.servers import impersonation
from bench.rig.waiting import wait_for
from tests.people import PROMPT_SECONDS
from tests.sockets import cached, withdrawn

LINKS = {"view": "get", "update": "update", "remove": "delete", "patch": "patch"}
HIDDEN_LABEL = "access.example/hidden"


def ids(client, path, **params):
    reply = client.get(path, params=params)
    return [] if reply.status_code == 404 else [row["id"] for row in reply.raise_for_status().json()["data"]]


def id_of(obj):
    return "/".join(filter(None, (obj["metadata"].get("namespace"), obj["metadata"]["name"])))


class Stage:
    """The same names in two namespaces, with a custom kind that shares the plural `configmaps`."""

    def __init__(self, kube, drover, unique):
        self.api_group = f"{unique('access')}.example"
        self.crds = [
            kube.crd(self.api_group, "ConfigMap"),
            kube.crd(self.api_group, "Zone", namespaced=False),
        ]
        made = [kube.namespace(unique("stage"), {HIDDEN_LABEL: "yes"}) for _ in range(2)]
        self.namespaces = [each["metadata"]["name"] for each in made]
        places = [(namespace, name) for namespace in self.namespaces for name in NAMES]
        custom = f"{self.api_group}/v1"
        # By type id: the API group, the plural and the objects.
        self.types = {
            "namespace": ("", "namespaces", made),
            "pod": ("", "pods", [kube.create(objects.pod(ns, name, config=name)) for ns, name in places]),
            "configmap": ("", "configmaps", [kube.create(objects.config_map(*place)) for place in places]),
            f"{self.api_group}.configmap": (
                self.api_group,
                "configmaps",
                [kube.create(named(custom, "ConfigMap", name, ns)) for ns, name in places],
            ),
            f"{self.api_group}.zone": (
                self.api_group,
                "zones",
                [kube.create(named(custom, "Zone", name)) for name in NAMES],
            ),
        }
        for _, _, written in self.types.values():
            cached(drover, written[-1])


@pytest.fixture(scope="module")
def stage(kube, drover, unique):
    made = Stage(kube, drover, unique)
    yield made
    for crd in made.crds:
        kube.delete(crd)
    withdrawn(drover, f"{made.api_group}.configmap", f"{made.api_group}.zone")


def direct_reading(kube, headers, obj):
    """Whether a list must hold the object, and whether it may."""

    def answers(path, **params):
        return kube.http.get(path, params=params, headers=headers).status_code != 403

    path = kube.path(obj)
    collection, _, name = path.rpartition("/")
    if answers(collection, limit=1) or answers(collection, fieldSelector=f"metadata.name={name}"):
        return True, True
    # A right to get whatever one can name does not say what there is.
    may = answers(path)
    return may and not answers(f"{collection}/unguessed"), may


def check_type(kube, stage, client, caller, type):
    """Gives the stage's rows of the type that the caller is shown in full."""
    api_group, plural, made = stage.types[type]
    by_id = {id_of(obj): obj for obj in made}
    only = {"filter": ",".join(f'id="{id}"' for id in by_id)}
    reply = client.get(f"/v1/{type}", params=only | {"summary": "metadata.name"})
    assert reply.status_code in (200, 403, 404)
    listing = reply.json() if reply.is_success else {"data": []}
    rows = {row["id"]: row for row in listing["data"]}
    whole = {id: row for id, row in rows.items() if "uid" in row["metadata"]}

    assert listing.get("count", 0) == len(rows)
    summary = {
        name: each["total"] for entry in listing.get("summary", ()) for name, each in entry["counts"].items()
    }
    assert summary == Counter(row["metadata"]["name"] for row in rows.values())
    assert set(ids(client, "/v1/search", type=type, **only)) == rows.keys()

    ask, methods = partial(allowed, kube, *caller), set()
    for id, obj in by_id.items():
        must, may = direct_reading(kube, impersonation(*caller), obj)
        assert must <= (id in whole) <= may, (type, id)
        name = obj["metadata"]["name"]
        namespace = name if type == "namespace" else obj["metadata"].get("namespace", "")
        links = {link for link, verb in LINKS.items() if ask(verb, api_group, plural, namespace, name)}
        methods |= links
        if id in rows:
            assert rows[id]["links"].keys() & LINKS.keys() == links, (type, id)
        if id in rows and id not in whole:
            assert (type, rows[id]["metadata"]) == (
                "namespace",
                {"name": id, "labels": {}, "annotations": {}},
            )

    reply = client.get(f"/v1/schemas/{type}")
    schema = reply.json() if reply.is_success else {}
    for link, method in ("view", "GET"), ("update", "PUT"), ("remove", "DELETE"), ("patch", "PATCH"):
        assert link not in methods or method in schema["resourceMethods"], (type, method)
    homes = stage.namespaces if "namespace" in made[0]["metadata"] else [""]
    creates = any(ask("create", api_group, plural, namespace) for namespace in homes)
    assert ("POST" in schema.get("collectionMethods", ())) == creates, type
    return whole


@pytest.mark.parametrize("seed", range(3))
def test_v1_shows_what_the_caller_can_read_directly_and_no_more(kube, drover, unique, stage, seed):
    resources = ["namespaces", "pods", "configmaps", "zones"]
    rbac = RandomRbac(kube, Random(seed), unique("v"), stage.namespaces, [stage.api_group], resources)
    rbac.grow(6, 9)
    with drover.client(rbac.settle()) as marker:
        wait_for(lambda: all(marker.get(f"/v1/{type}").is_success for type in ("pod", "node")), "the marker")

    shown_in_all = 0
    for caller in rbac.callers:
        with drover.client(*caller) as client:
            whole = {type: check_type(kube, stage, client, caller, type) for type in stage.types}
            shown_in_all += sum(map(len, whole.values()))

            for id, config_map in whole["configmap"].items():
                users = [each["fromId"] for each in config_map["metadata"]["relationships"] or ()]
                assert users == [id] * (id in whole["pod"])
            for id, pod in whole["pod"].items():
                [mounted] = [
                    each for each in pod["metadata"]["relationships"] if each["toType"] == "configmap"
                ]
                assert ("state" in mounted) == (id in whole["configmap"])

            labelled = ids(client, "/v1/namespaces", filter=f"metadata.labels[{HIDDEN_LABEL}]=yes")
            assert set(labelled) == whole["namespace"].keys()

            counts = client.get("/v1/counts/count").json()["counts"]
            for type in "pod", f"{stage.api_group}.configmap":
                counted = {
                    ns: each["count"] for ns, each in counts.get(type, {}).get("namespaces", {}).items()
                }
                listed = Counter(id.partition("/")[0] for id in whole[type])
                assert {ns: n for ns, n in counted.items() if ns in stage.namespaces} == listed
            zones = f"{stage.api_group}.zone"
            assert counts.get(zones, {}).get("summary", {}).get("count", 0) == len(whole[zones])
    assert 0 < shown_in_all < len(rbac.callers) * sum(len(made) for _, _, made in stage.types.values())


def test_a_user_with_no_rights_sees_no_kubernetes_type_but_an_empty_list_of_namespaces(as_user, stage):
    assert as_user.get("/v1/pods").status_code == 404
    assert as_user.get("/v1/schemas/pod").status_code == 404
    assert as_user.get("/v1/namespaces").json()["data"] == []
    assert "pod" not in as_user.get("/v1/counts/count").json()["counts"]


def test_a_right_inside_a_namespace_shows_its_name_and_nothing_that_a_query_could_test(
    kube, as_user, user, stage
):
    home = stage.namespaces[0]
    kube.grant(user, [rule("list", "pods")], home)
    wait_for(lambda: ids(as_user, "/v1/namespaces") == [home], "the namespace")
    assert ids(as_user, "/v1/namespaces", labelSelector=HIDDEN_LABEL) == []
    assert "summary" not in as_user.get(f"/v1/namespaces?summary=metadata.labels[{HIDDEN_LABEL}]").json()
    [hit] = as_user.get("/v1/search?type=namespace").json()["data"]
    assert hit["metadata"] == {"name": home, "labels": {}}
    assert as_user.get(f"/v1/namespaces/{home}").status_code == 403


def test_a_rule_grants_nothing_on_a_namesake_in_another_group(kube, as_user, user, stage):
    kube.grant(user, [rule("*", "configmaps", stage.api_group)])
    wait_for(lambda: ids(as_user, f"/v1/{stage.api_group}.configmaps"), "the custom kind")
    assert as_user.get("/v1/configmaps").status_code == 404


def test_a_change_of_rights_shows_promptly(kube, drover, user, unique, stage):
    home, team = stage.namespaces[0], unique("team")

    def view(client):
        counts = client.get("/v1/counts/count").json()["counts"]
        count = counts.get("pod", {}).get("summary", {}).get("count", 0)
        return client.get("/v1/schemas/pod").is_success, len(ids(client, "/v1/pods")), count

    def shows(client, expected):
        wait_for(lambda: view(client) == expected, f"the view {expected}", timeout=PROMPT_SECONDS)

    role = kube.create(named(f"{RBAC}/v1", "ClusterRole", unique("role")) | {"rules": [rule("list", "pods")]})
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role["metadata"]["name"]}
    binding = named(f"{RBAC}/v1", "RoleBinding", team, home) | {
        "roleRef": reference,
        "subjects": [group(team)],
    }
    with drover.client(user, [team]) as member, drover.client(user) as outsider:
        assert view(member) == (False, 0, 0)
        kube.create(binding)
        shows(member, (True, 2, 2))
        assert view(outsider) == (False, 0, 0)
        kube.patch(role, {"rules": [rule("get", "pods", names=["a"])]})
        shows(member, (True, 1, 1))
        kube.delete(binding)
        shows(member, (False, 0, 0))


def test_a_kubernetes_token_is_its_service_account_with_its_groups(kube, drover, ns, stage):
    home, other = stage.namespaces
    kube.grant(service_account(ns, "default"), [rule("get list", "pods")], home)
    kube.grant(group(f"system:serviceaccounts:{ns}"), [rule("get", "pods", names=["b"])], other)
    with drover.anonymous({"Authorization": f"Bearer {kube.token(ns, 'default')}"}) as robot:
        expected = {f"{home}/a", f"{home}/b", f"{other}/b"}
        wait_for(lambda: set(ids(robot, "/v1/pods")) == expected, "the account's pods")
        wait_for(lambda: robot.get(f"/v1/pods/{other}/b").is_success, "the authorizer")
        refused = robot.get(f"/v1/pods/{other}/a")
        assert refused.status_code == 403
        assert f"system:serviceaccount:{ns}:default" in refused.json()["message"]


@pytest.mark.parametrize("token", ["nonsense", "a.b.c", "x" * 5000])
def test_a_token_that_the_cluster_does_not_know_is_refused(drover, token):
    with drover.anonymous({"Authorization": f"Bearer {token}"}) as stranger:
        assert stranger.get("/v1/namespaces").status_code == 401
