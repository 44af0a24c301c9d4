"""Writing through /v1, and what lists show afterwards."""

import json
import time
from urllib.parse import quote

import pytest
import yaml

from bench.differential.world import ODD_NAMES, helm_release
from bench.rig import objects
from bench.rig.kube import RBAC, rule
from bench.rig.objects import named
from bench.rig.waiting import wait_for
from tests.custom_kinds import followed, kinds
from tests.people import answers, ok, refused
from tests.rights import allowed

MERGE = {"Content-Type": "application/merge-patch+json"}


def names(api, path, **params):
    return [row["metadata"]["name"] for row in api.get(path, params=params).raise_for_status().json()["data"]]


@pytest.fixture
def config(kube, ns):
    """The URL of a ConfigMap."""
    kube.create(named("v1", "ConfigMap", "c", ns) | {"data": {"a": "1"}})
    return f"/v1/configmaps/{ns}/c"


@pytest.fixture(scope="module")
def things(kube, api, unique):
    """The URL of a custom type that Drover first meets while it runs."""
    group = f"{unique('g')}.example.com"
    url = f"/v1/{group}.things"
    with kinds(kube, f"{group}/Thing"):
        followed(api, f"{group}.thing")
        yield url
    answers(api, url, 404)


def create_things(api, things, ns, specs):
    for number, spec in enumerate(specs):
        api.post(f"{things}/{ns}", json={"metadata": {"name": f"n{number}"}, "spec": spec}).raise_for_status()


def test_each_list_shows_the_write_before_it(api, ns):
    url = f"/v1/configmaps/{ns}"

    def listed():
        collection = api.get(url, params={"labelSelector": "round"}).json()
        assert all(
            int(row["metadata"]["resourceVersion"]) <= int(collection["revision"])
            for row in collection["data"]
        )
        return [row["data"]["step"] for row in collection["data"]]

    for round in range(10):
        body = {"metadata": {"name": "c", "labels": {"round": str(round)}}, "data": {"step": "created"}}
        made = api.post(url, json=body)
        assert (made.status_code, listed()) == (201, ["created"])
        assert (api.put(f"{url}/c", json=made.json() | {"data": {"step": "put"}}).status_code, listed()) == (
            200,
            ["put"],
        )
        assert (api.patch(f"{url}/c", content='{"data": {"step": "patched"}}').status_code, listed()) == (
            200,
            ["patched"],
        )
        assert (api.delete(f"{url}/c").status_code, listed()) == (204, [])


def test_counts_show_the_write_before_them(api, things, ns):
    create_things(api, things, ns, [{}, {}])
    counts = api.get("/v1/counts/count").json()["counts"][things.removeprefix("/v1/")[:-1]]
    assert counts["namespaces"][ns] == {"count": 2}


def test_a_removed_label_no_longer_matches(api, config, ns):
    for value, expected in ("x", ["c"]), (None, []):
        api.patch(config, json={"metadata": {"labels": {"mark": value}}}, headers=MERGE).raise_for_status()
        assert names(api, f"/v1/configmaps/{ns}", filter="metadata.labels[mark]=x") == expected


def test_an_age_moves_on_while_the_object_stays_the_same(api, config, ns):
    def age():
        rows = api.get(f"/v1/configmaps/{ns}?filter=metadata.name=c").json()["data"]
        return rows and rows[0]["metadata"]["fields"][2]

    first = wait_for(age, "the row")
    time.sleep(1.05)
    assert int(age().rstrip("s")) > int(first.rstrip("s"))


@pytest.mark.parametrize("name", ODD_NAMES)
def test_links_reach_an_object_whatever_its_name(api, kube, ns, name):
    url = f"/v1/{RBAC}.roles/{ns}"
    for each in "a", name:
        api.post(url, json={"metadata": {"name": each}}).raise_for_status()
    [row] = api.get(url, params={"filter": f'metadata.name="{name}"'}).json()["data"]
    links = row["links"]
    assert [api.get(links[link]).json()["metadata"]["name"] for link in ("self", "view")] == [name, name]
    assert api.put(links["update"], json=row | {"rules": [rule("get", "pods")]}).status_code == 200
    assert kube.get(named(f"{RBAC}/v1", "Role", quote(name), ns))["rules"] == [rule("get", "pods")]
    assert api.delete(links["remove"]).status_code == 204
    assert names(api, url) == ["a"]


def test_a_quoted_filter_value_matches_literally(api, things, ns):
    texts = ["a b", "a,b", "a$b", "a%b", "a_b", "a\\b", 'a"b', "axb"]
    create_things(api, things, ns, [{"text": text} for text in texts])
    for number, text in enumerate(texts):
        for op in "=", "~":
            assert names(api, f"{things}/{ns}", filter=f"spec.text{op}{json.dumps(text)}") == [f"n{number}"]


def test_any_field_of_a_new_type_sorts_and_filters_by_value(api, things, ns):
    ascending = {
        "number": [9, 86],
        "digits": ["9", "86"],
        "address": ["10.0.0.24", "10.0.0.196"],
        "duration": ["23h", "7d"],
        "memory": ["512Mi", "1Gi"],
        "time": ["2024-01-01T12:00:00+09:00", "2024-01-01T04:00:00Z"],
    }
    create_things(
        api, things, ns, [{"deep": [{key: pair[n] for key, pair in ascending.items()}]} for n in (1, 0)]
    )
    for key, (low, _) in ascending.items():
        assert names(api, f"{things}/{ns}", sort=f"spec.deep[0].{key}") == ["n1", "n0"]
        assert names(api, f"{things}/{ns}", filter=f"spec.deep.{key}>{low}") == ["n0"]


def test_a_field_label_has_its_meaning_only_in_its_own_type(api, things, ns):
    def selected(url, selector, body):
        ok(api.post(f"{url}/{ns}", json={"metadata": {"name": ns}} | body))
        return names(api, f"{url}/{ns}", fieldSelector=selector) == [ns]

    assert selected(things, "source=a,spec.host=b", {"source": "a", "spec": {"host": "b"}})
    assert selected("/v1/pods", "spec.host=b", {"spec": objects.pod(ns, "p", node="b")["spec"]})
    assert selected(
        "/v1/events", "source=a", {"involvedObject": {"namespace": ns}, "reportingComponent": "a"}
    )
    ok(api.delete(f"/v1/pods/{ns}/{ns}?gracePeriodSeconds=0"))


def test_a_field_may_hold_another_type_in_each_object(api, things, ns):
    create_things(
        api, things, ns, [{"a": value} for value in ({"b": 1}, [{"b": 1}, 2, [3]], "b", 2**63 - 1, True)]
    )
    assert names(api, f"{things}/{ns}", filter="spec.a.b=1", sort="spec.a") == ["n0", "n1"]


def test_one_deeply_nested_object_does_not_fail_queries_of_its_type(api, kube, things, ns):
    create_things(api, things, ns, [{"a": {"b": 1}}, {}])
    deep = api.get(f"{things}/{ns}/n1").json()
    patch = '{"spec": {"a": ' + "[" * 700 + "]" * 700 + "}}"
    kube.http.patch(kube.path(deep), content=patch, headers=MERGE).raise_for_status()
    wait_for(lambda: "[[[" in api.get(f"{things}/{ns}").text, "the change")
    assert names(api, f"{things}/{ns}", filter="spec.a.b=1") == ["n0"]
    assert api.get(f"{things}/{ns}?_format=yaml").status_code == 406
    kube.delete(deep)


def test_a_ready_object_stays_active_beside_conditions_that_are_healthy_or_unknown(api, kube, things, ns):
    create_things(api, things, ns, [{}])
    held = {"Ready": "True", "Updating": "False", "Degraded": "False", "Unheard": "Unknown"}
    conditions = [{"type": type, "status": status} for type, status in held.items()]
    kube.patch(api.get(f"{things}/{ns}/n0").json(), {"status": {"conditions": conditions}}, "status")
    state = api.get(f"{things}/{ns}/n0").json()["metadata"]["state"]
    assert state == {"name": "active", "error": False, "transitioning": False, "message": "Resource is Ready"}


def test_a_list_of_large_objects_is_streamed_whole(api, ns):
    for number in range(4):
        body = {"metadata": {"name": f"c{number}"}, "data": {"text": str(number) * 900_000}}
        api.post(f"/v1/configmaps/{ns}", json=body).raise_for_status()
    reply = api.get(f"/v1/configmaps/{ns}?filter=metadata.name!~kube")
    assert reply.headers["Transfer-Encoding"] == "chunked"
    assert [row["data"]["text"] for row in reply.json()["data"]] == [
        str(number) * 900_000 for number in range(4)
    ]


def test_a_create_fills_in_what_the_url_says_and_passes_warnings_on(api, ns):
    body = yaml.safe_dump({"type": "configmap", "data": {"a": "1"}})
    reply = api.post(f"/v1/configmaps/{ns}", content=body, headers={"Content-Type": "application/yaml"})
    made = reply.json()
    assert (reply.status_code, made["kind"], made["metadata"]["generateName"]) == (201, "ConfigMap", "cm-")
    assert reply.headers["Warning"] == '299 - unknown field "type"'


def test_a_review_is_answered_although_it_has_no_name(as_user):
    review = {"spec": {"resourceAttributes": {"verb": "list", "resource": "secrets"}}}
    reply = as_user.post("/v1/authorization.k8s.io.selfsubjectaccessreviews", json=review)
    assert (reply.status_code, reply.json()["status"]["allowed"]) == (201, False)


def test_putting_back_what_was_read_changes_nothing(api, kube, things, ns):
    own = {"id": 7, "type": "own", "links": {"self": "x"}, "actions": ["go"]}
    thing = api.post(f"{things}/{ns}", json={"metadata": {"name": "t"}} | own).json()
    conditions = [{"type": "Ready", "status": "True", "lastTransitionTime": "2024-01-01T00:00:00Z"}]
    kube.patch(thing, {"status": {"conditions": conditions}}, "status")
    secret = kube.create(named("v1", "Secret", "s", ns) | {"type": "example.com/key"})
    release = kube.create(helm_release(ns, "r"))
    for obj, url in (
        (thing, f"{things}/{ns}/t"),
        (secret, f"/v1/secrets/{ns}/s"),
        (release, f"/v1/secrets/{ns}/r"),
    ):
        before = kube.get(obj)
        queries = "", "includeHelmData=true", "checkPermissions=pod", "excludeValues=data"
        for body in (before, *(api.get(f"{url}?{query}").json() for query in queries)):
            reply = api.put(url, json=body)
            assert (reply.status_code, reply.headers.get("Warning")) == (200, None)
            assert kube.get(obj) == before


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_a_dry_run_writes_nothing(api, kube, config, ns, method):
    current = api.get(config).json()
    body = {"POST": {"metadata": {"name": "new"}}, "DELETE": {}}.get(method, current | {"data": {"a": "2"}})
    url = config.removesuffix("/c") if method == "POST" else config
    reply = api.request(method, url, params={"dryRun": "All"}, content=json.dumps(body))
    assert reply.is_success
    assert {
        c["metadata"]["name"]: c["data"]
        for c in kube.list("v1", "ConfigMap", ns)
        if "ca.crt" not in c["data"]
    } == {"c": {"a": "1"}}


def test_a_dry_run_is_refused_where_the_write_would_happen(api, kube, ns, person):
    someone, preferences = person("user"), "/v1/userpreferences/any"
    ok(someone.http.put(preferences, json={"data": {"theme": "dark"}}))
    config = named("v1", "ConfigMap", "new", ns)
    password = {"spec": {"userID": someone.id, "newPassword": "another long password"}}
    for client, method, url, body in (
        (api, "POST", "/v1/management.cattle.io.clusters/local?action=apply&", {"yaml": json.dumps(config)}),
        (api, "POST", "/v1/ext.cattle.io.passwordchangerequests?", password),
        (api, "POST", "/v1/ext.cattle.io.kubeconfigs?", {"spec": {"clusters": ["local"]}}),
        (someone.http, "PUT", f"{preferences}?", {"data": {}}),
        (someone.http, "DELETE", f"{preferences}?", {}),
    ):
        assert "no dry run" in refused(client.request(method, f"{url}dryRun=All", json=body), 400)["message"]
    refused(someone.http.request("DELETE", preferences, json={"dryRun": ["All"]}), 400)
    assert not kube.exists(config)
    assert ok(someone.http.get(preferences))["data"] == {"theme": "dark"}


@pytest.mark.parametrize("key", ["uid", "resourceVersion"])
def test_a_delete_of_a_management_type_keeps_to_its_preconditions(api, unique, key):
    body = {"metadata": {"name": unique("role")}, "displayName": "Role", "context": "project"}
    role = ok(api.post("/v1/management.cattle.io.roletemplates", json=body))
    url = role["links"]["self"]
    for each in url, "/v1/management.cattle.io.clusters/local":
        refused(api.request("DELETE", each, json={"preconditions": {key: "1"}}), 409, "Conflict")
    ok(api.request("DELETE", url, json={"preconditions": {key: ok(api.get(url))["metadata"][key]}}))
    refused(api.get(url), 404)


def test_a_put_keeps_the_data_of_a_secret_that_is_sent_without_it(api, kube, ns):
    hidden = {"type": "drover.cattle.io/credential", "data": {"token": "dA=="}}
    secret, url = kube.create(named("v1", "Secret", "s", ns) | hidden), f"/v1/secrets/{ns}/s"
    for added in {}, {"more": "bQ=="}:
        shown = ok(api.get(url))
        assert "data" not in shown
        assert "data" not in ok(api.put(url, json=shown | ({"data": added} if added else {})))
        assert kube.get(secret)["data"] == hidden["data"] | added


@pytest.mark.parametrize(("kind", "headers"), [("Secret", {}), ("ConfigMap", {}), ("ConfigMap", MERGE)])
def test_a_patch_made_from_a_read_keeps_a_helm_release(api, kube, ns, kind, headers):
    release, url = kube.create(helm_release(ns, "r", kind)), f"/v1/{kind}/{ns}/r"
    for query in "excludeValues=data", "includeHelmData=true":
        ok(api.patch(url, content=api.get(f"{url}?{query}").content, headers=headers))
        assert kube.get(release)["data"] == release["data"]
    ok(api.patch(url, content=json.dumps({"data": {"release": None}}), headers=headers))
    assert "data" not in kube.get(release)


def test_each_kind_of_patch_works_and_needs_only_the_right_to_patch(kube, config, ns, user, as_user):
    kube.grant(user, [rule("patch", "configmaps")], ns)
    allowed(as_user, "patch", "configmap", ns)
    patches = {
        "strategic-merge-patch+json": {"data": {"b": "1"}},
        "merge-patch+json": {"data": {"c": "1"}},
        "json-patch+json": [{"op": "remove", "path": "/data/a"}],
        "apply-patch+yaml": named("v1", "ConfigMap", "c") | {"data": {"d": "1"}},
    }
    for type, patch in patches.items():
        reply = as_user.patch(
            f"{config}?fieldManager=me", json=patch, headers={"Content-Type": f"application/{type}"}
        )
    assert list(reply.json()["data"]) == ["b", "c", "d"]
    assert "me" in [entry["manager"] for entry in reply.json()["metadata"]["managedFields"]]
    assert as_user.delete(config).json()["code"] == "PermissionDenied"


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "application/x-www-form-urlencoded"}])
def test_a_patch_of_no_type_or_curls_is_a_strategic_merge(api, config, headers):
    patch = {"data": {"$patch": "replace", "b": "x=1&y"}}
    assert api.patch(config, content=json.dumps(patch), headers=headers).json()["data"] == {"b": "x=1&y"}


@pytest.mark.parametrize("type", ["application/json", "text/plain"])
def test_a_patch_of_another_type_is_told_the_accepted_ones(api, config, type):
    reply = api.patch(config, content="{}", headers={"Content-Type": type})
    assert (reply.status_code, reply.json()["code"]) == (415, "UnsupportedMediaType")
    for accepted in "strategic-merge-patch+json", "merge-patch+json", "json-patch+json", "apply-patch+yaml":
        assert f"application/{accepted}" in reply.json()["message"]


def test_a_delete_gives_back_an_object_that_lingers(api, kube, ns):
    # It waits for its node's kubelet. A leaving pod with no node would soon be marked as failed.
    pod = kube.create(objects.pod(ns, "p", node=ns))
    reply = api.post(f"/v1/pods/{ns}/p?_method=DELETE")
    assert (reply.status_code, reply.json()["metadata"]["state"]["name"]) == (200, "terminating")
    assert "deletionTimestamp" in api.get(f"/v1/pods/{ns}").json()["data"][0]["metadata"]
    kube.delete(pod)


def test_a_bad_write_is_refused_with_its_cause_and_changes_nothing(api, kube, config, ns):
    collection, before = "/v1/configmaps", kube.get(named("v1", "ConfigMap", "c", ns))
    current = before["metadata"]
    bad = [
        ("POST", collection, "{", 422, "invalid JSON"),
        ("POST", collection, "[]", 422, "must be an object"),
        ("POST", collection, b'{"a": "\xff"}', 422, "cannot read"),
        ("POST", collection, "[" * 100_000, 422, "cannot read"),
        ("POST", collection, " " * (4 << 20), 413, "larger than the limit"),
        ("POST", collection, {"metadata": 1}, 422, "metadata must be an object"),
        ("POST", collection, {"metadata": {"name": 1}}, 422, "metadata.name must be text"),
        ("POST", collection, {"metadata": {"name": "x"}}, 422, "metadata.namespace is required"),
        ("POST", collection, {"metadata": {"name": "x", "namespace": "../x"}}, 400, "cannot be the name"),
        ("POST", collection, {"metadata": {"name": "Not Valid", "namespace": ns}}, 422, "RFC 1123"),
        ("POST", collection, {"metadata": {"name": "c", "namespace": ns}}, 409, "already exists"),
        (
            "POST",
            collection,
            {"metadata": {"name": "x", "namespace": ns}, "data": 1},
            400,
            "cannot unmarshal",
        ),
        ("PUT", config, {"data": {}}, 422, "resourceVersion is required"),
        ("PUT", config, {"metadata": current | {"resourceVersion": "1"}}, 409, "has been modified"),
        ("PUT", config, {"metadata": current | {"name": "other"}}, 400, "but the URL names"),
        (
            "PUT",
            config,
            {"metadata": current, "links": 1, "data": 1, "status": {"conditions": 1}},
            400,
            "cannot unmarshal",
        ),
        ("PATCH", config, "nonsense", 422, "invalid JSON"),
        ("DELETE", f"{config}?gracePeriodSeconds=soon", "", 400, "whole number"),
        ("DELETE", f"{config}?gracePeriodSeconds={'9' * 23}", "", 400, "gracePeriodSeconds"),
        ("DELETE", config, {"gracePeriodSeconds": 10**23}, 422, "gracePeriodSeconds"),
        ("DELETE", config, {"gracePeriodSeconds": "0"}, 422, "gracePeriodSeconds"),
        ("DELETE", config, {"dryRun": "All"}, 422, "dryRun"),
        ("DELETE", config, {"preconditions": {"uid": 1}}, 422, "preconditions.uid"),
        ("DELETE", config, {"preconditions": {"uid": "other"}}, 409, "precondition"),
        ("DELETE", f"{config}/anything", "", 405, "link"),
        ("DELETE", f"{config}?link=anything", "", 405, "link"),
        ("PATCH", f"{config}/status", {"data": {"a": "2"}}, 405, "link"),
        ("PATCH", f"{config}?{'exclude=a&' * 65}", {"data": {"a": "2"}}, 400, "at most 64"),
        ("DELETE", f"{config}?checkPermissions={'pod,' * 65}", "", 400, "at most 64"),
    ]
    for method, url, body, status, cause in bad:
        error = api.request(method, url, content=json.dumps(body) if isinstance(body, dict) else body).json()
        assert (error["status"], cause in error["message"]) == (status, True), error
    assert kube.get(before) == before


def test_preferences_belong_to_each_user(drover, as_user, user, unique):
    assert as_user.put("/v1/userpreferences/any", json={"data": {"theme": "dark"}}).status_code == 200
    [row] = as_user.get("/v1/userpreferences").json()["data"]
    assert (row["id"], row["data"]) == (user, {"theme": "dark"})
    with drover.client(unique("user")) as other:
        assert other.get(f"/v1/userpreferences/{user}").json()["data"] is None
    assert as_user.put("/v1/userpreferences/any", json={"data": {"theme": 1}}).status_code == 422
    assert as_user.delete("/v1/userpreferences/any").json()["data"] is None
