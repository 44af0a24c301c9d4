"""What every /v3 type shares: roots, schemas, lists, validation, rights and the socket."""

import re

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from bench.rig.kube import rule
from bench.rig.objects import config_map, named
from bench.rig.waiting import wait_for
from tests.people import add_namespace, answers, bind, make_person, make_project, ok, refused
from tests.rights import allowed
from tests.v3_rig import CLUSTER, act, changes, container, new_project
from tests.v3_rig import project as project

BUILT_IN = "string password int float boolean date enum json base64 intOrString dnsLabel hostname reference"


@pytest.fixture(scope="module")
def paged(api, kube, unique):
    """A project with seven ConfigMaps and seven workloads of two kinds, and their names."""
    paged = new_project(api, kube, unique)
    names = [f"n{number}" for number in range(7)]
    for number, name in enumerate(names):
        paged.create("configmaps", name=name, immutable=number % 2 == 0 or None)
        kind = {"replicaSetConfig": {}} if number % 2 else {}
        paged.create("workloads", name=name, scale=0, containers=[container()], **kind)
    return paged, names


@pytest.fixture(scope="module")
def member(drover, api, project, unique):
    who = make_person(drover, api, unique("member"), "user")
    ok(bind(api, who, "project-member", project.id))
    allowed(who.http, "create", "configmap", project.ns)
    allowed(who.http, "create", "namespace")
    return who


def test_each_root_names_schemas_whose_types_all_resolve_and_list(api, project):
    roots = {"/v3": "/v3", "/v3/clusters/local": CLUSTER, f"/v3/projects/{project.id}": project.url()}
    for root, singular in roots.items():
        reply = api.get(root)
        assert ok(reply) and reply.headers["x-api-schemas"].endswith(f"{singular}/schemas")
        schemas = {each["id"]: each for each in ok(api.get(reply.headers["x-api-schemas"]))["data"]}
        for schema in schemas.values():
            for field in schema["resourceFields"].values():
                inner = re.sub(r"^(array\[|map\[)*(\w+).*", r"\2", field["type"])
                assert inner in schemas or inner in BUILT_IN.split(), field
            if "GET" in schema.get("collectionMethods", ()):
                assert ok(api.get(schema["links"]["collection"]))["resourceType"] == schema["id"]
    assert ok(api.get(project.url()))["links"]["workloads"].endswith(project.url("workloads"))
    assert ok(api.get(project.url("schemas/configmap")))["collectionFilters"]["immutable"] == {
        "modifiers": ["eq", "ne"]
    }


@pytest.mark.parametrize("plural", ["configmaps", "workloads"])
@pytest.mark.parametrize("query", ["", "order=desc", "sort=name", "sort=name&order=desc", "state_ne=x"])
def test_following_next_yields_every_resource_once_and_in_order(api, paged, plural, query):
    project, names = paged
    url, found = project.url(f"{plural}?limit=3&name_ne=kube-root-ca.crt&{query}"), []
    while url:
        page = ok(api.get(url))
        found += page["data"]
        url = page["pagination"].get("next")
        assert page["pagination"]["total"] == 7
    assert sorted(each["name"] for each in found) == names
    keys = [each["name" if "sort" in query else "id"] for each in found]
    assert keys == sorted(keys, reverse="desc" in query)
    previous = ok(api.get(page["pagination"]["previous"]))["data"]
    assert [each["id"] for each in previous] == [each["id"] for each in found[3:6]]


def test_a_page_starts_at_the_right_place_when_its_marker_has_gone(api, paged):
    project, _ = paged
    assert [each["name"] for each in project.list("configmaps", marker=f"{project.ns}:n4x")] == ["n5", "n6"]
    refused(api.get(project.url("configmaps?sort=name&marker=x:y")), 400)


@pytest.mark.parametrize(
    ("plural", "query", "numbers"),
    [
        ("configmaps", "name=n1", "1"),
        ("configmaps", "name_in=n1&name_in=n3&name_in=n4&name_notin=n3", "14"),
        ("configmaps", "immutable=true", "0246"),
        ("configmaps", "immutable=false&name_ne=kube-root-ca.crt", "135"),
        ("configmaps", "creatorId_ne=&nonsense=1&name_like=x&removed_null=1", "0123456"),
        ("workloads", "paused=false&scale=0&name_ne=n0&name_ne=n1", "123456"),
        ("workloads", "scale=1", ""),
    ],
)
def test_filters_narrow_a_collection(api, paged, plural, query, numbers):
    found = ok(api.get(paged[0].url(f"{plural}?{query}")))["data"]
    assert "".join(sorted(each["name"][1] for each in found)) == numbers


@pytest.mark.parametrize(
    ("plural", "fields", "code", "field"),
    [
        ("configmaps", {"name": None}, "MissingRequired", "name"),
        ("configmaps", {"name": "Not A Name"}, "InvalidFormat", "name"),
        ("configmaps", {"namespaceId": "default"}, "InvalidReference", "namespaceId"),
        ("configmaps", {"data": ["a"]}, "InvalidFormat", "data"),
        ("configmaps", {"binaryData": {"a.b": "é"}}, "InvalidFormat", "binaryData"),
        ("configmaps", {"data": dict.fromkeys(map(str, range(20_001)), "")}, "InvalidBodyContent", None),
        ("workloads", {}, "MissingRequired", "containers"),
        ("workloads", {"containers": [container()], "scale": -1}, "MinLimitExceeded", "scale"),
        ("workloads", {"containers": [container(imagePullPolicy="x")]}, "InvalidOption", "imagePullPolicy"),
        (
            "workloads",
            {"containers": [container(environment={"a": "b"})]},
            "InvalidBodyContent",
            "environment",
        ),
        ("workloads", {"containers": [container()] * 1001}, "InvalidBodyContent", None),
        ("workloads", {"containers": []}, "Invalid", None),
        ("workloads", {"containers": [container()], "cronJobConfig": {}}, "MissingRequired", "schedule"),
        ("services", {"ipAddresses": ["nowhere"]}, "InvalidFormat", "ipAddresses"),
        ("namespacedcertificates", {"certs": "x", "key": "y"}, "InvalidFormat", "certs"),
    ],
)
def test_bad_input_is_refused_with_the_field_named(project, plural, fields, code, field):
    error = refused(project.post(plural, **{"name": "bad", **fields}), 422, code)
    assert (error["baseType"], error.get("fieldName")) == ("error", field)


def test_wrong_urls_methods_and_actions_get_normans_codes(api, project):
    refused(api.get(project.url("nonsense")), 404, "NotFound")
    refused(api.get(project.url("workloads/nonsense:a:b")), 404, "NotFound")
    refused(api.get("/v3/cluster/c-nope/namespaces"), 404, "NotFound")
    refused(api.get("/v3/project/local:p-nope/pods"), 404, "NotFound")
    refused(api.post("/v3/nodes", json={}), 405, "MethodNotAllow")
    refused(api.patch(f"{CLUSTER}/namespaces/default", json={}), 405, "MethodNotAllow")
    refused(api.post(f"{CLUSTER}/namespaces/default?action=nonsense"), 422, "InvalidAction")
    refused(api.get(f"{CLUSTER}/namespaces?limit=many"), 400)


def test_put_merges_and_keeps_drovers_own_labels(api, project, unique):
    made = project.create(
        "configmaps", name=unique(), data={"a": "1"}, labels={"x": "1", "cattle.io/own": "1"}
    )
    changed = project.update(made, labels={"y": "2", "cattle.io/new": "2"}, name="other", unknown=1)
    assert (changed["name"], changed["data"]) == (made["name"], {"a": "1"})
    assert changed["labels"] == {"y": "2", "cattle.io/own": "1"}
    forged = project.update(
        made, annotations={"field.cattle.io/creatorId": "someone", "field.cattle.io/x": "1"}
    )
    assert (forged["creatorId"], forged["annotations"]["field.cattle.io/x"]) == (made["creatorId"], "1")
    assert "data" not in ok(api.put(made["links"]["self"] + "?_replace=true", json={}))
    assert f"name: {made['name']}" in api.get(made["links"]["yaml"]).text
    assert api.delete(made["links"]["remove"]).status_code == 204


def test_an_annotation_of_the_wrong_shape_reads_as_missing(api, kube, unique):
    notes = {"resourceQuota": '{"limit": {"pods": 3, "secrets": "4"}}', "containerDefaultResourceLimit": "["}
    namespace = named("v1", "Namespace", unique())
    namespace["metadata"]["annotations"] = {f"field.cattle.io/{key}": value for key, value in notes.items()}
    shown = ok(api.get(f"{CLUSTER}/namespaces/{kube.create(namespace)['metadata']['name']}"))
    assert shown["resourceQuota"] == {"limit": {"secrets": "4"}}
    assert "containerDefaultResourceLimit" not in shown


def test_a_namespace_outside_the_project_is_invisible_to_its_urls(api, kube, project, ns):
    kube.create(config_map(ns, "outside"))
    pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container()]}}
    spec = {"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": pod}
    kube.create(named("apps/v1", "Deployment", "outside", ns) | {"spec": spec})
    assert project.list("configmaps", namespaceId=ns) == project.list("workloads", name="outside") == []
    for method in "GET", "PUT", "DELETE":
        refused(api.request(method, project.url(f"configmaps/{ns}:outside"), json={}), 404)
    refused(api.get(project.url(f"configmaps/{ns}:outside/yaml")), 404)
    refused(api.post(project.url(f"workloads/deployment:{ns}:outside?action=pause")), 404)


def test_links_actions_and_methods_follow_the_callers_rights(api, project, member, person, unique):
    reader, stranger = person("user"), person("user")
    ok(bind(api, reader, "read-only", project.id))
    allowed(reader.http, "list", "pod", project.ns)
    made = ok(project.post("workloads", member.http, name=unique(), scale=0, containers=[container()]))
    assert made["creatorId"] == member.id and "pause" in made["actions"]
    (seen,) = ok(reader.http.get(project.url(f"workloads?name={made['name']}")))["data"]
    assert not seen["actions"] and not {"update", "remove"} & seen["links"].keys()
    assert ok(reader.http.get(project.url("schemas/workload")))["collectionMethods"] == ["GET"]
    refused(reader.http.put(made["links"]["self"], json={"scale": 1}), 403)
    refused(act(reader.http, made, "redeploy"), 404, "ActionNotAvailable")
    for plural in "namespacedsecrets", "secrets":
        project.create(plural, name=unique(), stringData={"a": "b"})
        assert ok(reader.http.get(project.url(plural)))["data"] == []
        refused(project.post(plural, reader.http, name=unique()), 403)
    refused(stranger.http.get(project.url("workloads")), 404)


def test_a_member_can_use_a_namespace_as_soon_as_they_have_made_it(project, member, unique):
    made = add_namespace(member.http, project.id, unique("ns"))
    assert ok(member.http.get(made["links"]["self"]))["state"] == "active"
    ok(project.post("configmaps", member.http, name="first", namespaceId=made["id"]))


def test_a_kubernetes_identity_sees_only_its_own_namespaces(kube, as_user, user, ns):
    kube.grant(user, [rule("get list", "pods")], ns)
    found = wait_for(lambda: ok(as_user.get(f"{CLUSTER}/namespaces"))["data"], "the grant")
    assert [(each["id"], each["actions"]) for each in found] == [(ns, {})]


def test_a_namespace_moves_only_by_its_action_and_not_into_a_quota(api, kube, project, unique):
    made = add_namespace(api, make_project(api, unique()), unique("ns"))
    smuggled = {"projectId": project.id, "annotations": {"field.cattle.io/projectId": project.id}}
    assert project.update(made, **smuggled)["projectId"] == made["projectId"]
    quota = {"limit": {"pods": "5"}}
    limited = make_project(api, unique(), resourceQuota=quota, namespaceDefaultResourceQuota=quota)
    refused(act(api, made, "move", projectId=limited), 422, "InvalidState")
    refused(act(api, made, "move", projectId="local:p-nope"), 422, "InvalidReference")
    moved = ok(act(api, made, "move", projectId=project.id))
    assert moved["labels"]["field.cattle.io/projectId"] == project.id.partition(":")[2]
    assert ok(act(api, made, "move", projectId=""))["projectId"] is None
    too_much = {"name": unique(), "projectId": limited, "resourceQuota": {"limit": {"pods": "6"}}}
    refused(api.post(f"{CLUSTER}/namespaces", json=too_much), 422, "MaxLimitExceeded")


def test_import_yaml_applies_as_the_caller_and_puts_new_namespaces_in_the_project(
    api, project, member, unique
):
    url, fresh = "/v3/clusters/local?action=importYaml", unique("ns")
    yaml = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: imported}\n"
    done = ok(api.post(url, json={"yaml": yaml, "defaultNamespace": fresh, "projectId": project.id}))
    assert done["message"] == f"ConfigMap {fresh}/imported created\nNamespace {fresh} created"
    assert [each["namespaceId"] for each in project.list("configmaps", name="imported")] == [fresh]
    ok(member.http.post(url, json={"yaml": yaml, "namespace": project.ns}))
    failure = refused(member.http.post(url, json={"yaml": yaml, "namespace": "kube-system"}), 400)
    assert "Nothing was applied" in failure["message"]


def test_a_projects_socket_streams_its_own_changes_once_and_follows_new_namespaces(
    drover, api, kube, project, member, ns, unique
):
    path = project.url("subscribe?resourceTypes=configMap")
    with drover.websocket(path, additional_headers={"Authorization": f"Bearer {member.token}"}) as socket:
        socket.send('{"resourceType": "anything"}')
        frames = changes(socket)
        kube.create(config_map(ns, "outside"))
        made = project.create("configmaps", name=unique())
        assert next(frames) == ("change", ok(member.http.get(made["links"]["self"])))
        added = add_namespace(api, project.id, unique("ns"))["id"]
        answers(member.http, f"/api/v1/namespaces/{added}/pods")
        wait_for(
            lambda: ok(member.http.get(project.url("configmaps"), params={"namespaceId": added}))["data"],
            "it",
        )
        project.create("configmaps", name="inside", namespaceId=added)
        api.delete(made["links"]["self"])
        seen = [(name, data["id"]) for name, data in (next(frames), next(frames))]
        assert seen == [("change", f"{added}:inside"), ("remove", made["id"])]


def test_a_socket_streams_every_type_and_closes_when_its_project_is_lost(
    drover, api, project, person, unique
):
    who = person("user")
    binding = ok(bind(api, who, "read-only", project.id))
    allowed(who.http, "list", "pod", project.ns)
    with drover.websocket(
        project.url("subscribe"), additional_headers={"Authorization": f"Bearer {who.token}"}
    ) as socket:
        project.create("namespacedsecrets", name=(name := unique()))
        project.create("workloads", name=name, scale=0, containers=[container()])
        types = set()
        for _, data in changes(socket):
            if types.add(data["type"]) or types >= {"deployment", "service", "dnsRecord"}:
                break
        assert not types & {"namespacedSecret", "replicaSet"}
        api.delete(binding["links"]["self"])
        with pytest.raises(ConnectionClosed) as closed:
            list(changes(socket))
    assert closed.value.rcvd.code == 1008


def test_a_socket_tells_what_comes_into_view_and_what_leaves_it(drover, api, kube, person, unique):
    who, theirs = person("user"), new_project(api, kube, unique)
    options = {"additional_headers": {"Authorization": f"Bearer {who.token}"}}

    def told(socket, id, kind):
        assert any(frame == kind and data["id"] == id for frame, data in changes(socket))

    with drover.websocket("/v3/subscribe?resourceTypes=project", **options) as socket:
        ok(bind(api, who, "project-owner", theirs.id))
        told(socket, theirs.id, "change")
        with drover.websocket(theirs.url("subscribe?resourceTypes=configMap"), **options) as inside:
            kube.namespace(moved := unique("ns"))
            kube.create(config_map(moved, "carried"))
            for target, kind in (theirs.id, "change"), ("", "remove"):
                ok(api.post(f"{CLUSTER}/namespaces/{moved}?action=move", json={"projectId": target}))
                told(inside, f"{moved}:carried", kind)
        ok(api.delete(f"/v3/projects/{theirs.id}"))
        told(socket, theirs.id, "remove")


def test_a_socket_outlasts_the_loss_of_one_type(drover, api, project, person, unique):
    who, secret = person(), project.create("secrets", name=unique())
    ok(bind(api, who, "read-only", project.id))
    binding = ok(bind(api, who, "secrets-view", project.id))
    url = project.url("subscribe?resourceTypes=secret&resourceTypes=configMap")
    with drover.websocket(url, additional_headers={"Authorization": f"Bearer {who.token}"}) as socket:
        ok(api.delete(binding["links"]["self"]))
        assert ("remove", secret["id"]) in ((kind, data["id"]) for kind, data in changes(socket))
        made = project.create("configmaps", name=unique())
        assert ("change", made["id"]) in ((kind, data["id"]) for kind, data in changes(socket))


def test_a_member_can_use_a_project_as_soon_as_they_are_bound(api, project, person, unique):
    who, made = person(), project.create("configmaps", name=unique())
    ok(bind(api, who, "project-member", project.id))
    assert made["id"] in [each["id"] for each in ok(who.http.get(project.url("configmaps")))["data"]]


def test_the_top_socket_streams_management_types_and_refuses_unknown_ones(drover, api, unique):
    with drover.websocket("/v3/subscribe") as socket:
        id = make_project(api, unique())
        assert next(data for _, data in changes(socket) if data["id"] == id)["type"] == "project"
    with pytest.raises(InvalidStatus, match="404"):
        drover.websocket("/v3/subscribe?resourceTypes=nonsense")
