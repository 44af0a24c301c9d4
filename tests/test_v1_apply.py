"""The `apply` action, which is how the Dashboard imports YAML."""

import pytest
import yaml

from bench.differential.world import workload
from bench.rig import objects
from bench.rig.kube import rule
from bench.rig.objects import named
from tests.people import answers
from tests.rights import allowed


def apply(client, documents, namespace=None):
    text = documents if isinstance(documents, str) else yaml.safe_dump_all(documents)
    body = {"yaml": text, "defaultNamespace": namespace}
    return client.post("/v1/management.cattle.io.clusters/local?action=apply", json=body)


def config(name, namespace=None, **data):
    return named("v1", "ConfigMap", name, namespace) | {"data": data}


def test_documents_are_created_then_updated_and_come_back_as_rows(api, kube, ns):
    listing = {"apiVersion": "v1", "kind": "List", "items": [config("b", a="1")]}
    rows = apply(api, [workload("Deployment", "", "a"), None, listing], ns).json()["data"]
    assert [(row["type"], row["id"]) for row in rows] == [
        ("apps.deployment", f"{ns}/a"),
        ("configmap", f"{ns}/b"),
    ]
    assert rows[1]["metadata"]["fields"][:2] == ["b", 1]
    assert api.get(f"/v1/configmaps/{ns}?filter=metadata.name=b").json()["count"] == 1

    kube.patch(config("b", ns), {"data": {"theirs": "1"}})
    assert apply(api, [config("b", ns, c="2")]).json()["data"][0]["data"] == {"c": "2", "theirs": "1"}


def test_an_exported_object_can_be_imported_elsewhere(api, kube, ns):
    exported = kube.create(config("a", ns, a="1"))
    exported["metadata"]["name"] = "b"
    assert apply(api, [exported]).json()["data"][0]["id"] == f"{ns}/b"


def test_a_file_may_use_what_it_defines_further_down(api, kube, unique):
    namespace, group, priority = unique("ns"), f"{unique('g')}.example.com", unique("priority")

    def definition(*fields):
        spec = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
        return named("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"things.{group}") | {
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": "Thing", "plural": "things"},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            }
        }

    thing = named(f"{group}/v1", "Thing", "t", namespace) | {"spec": {"a": "1"}}
    reply = apply(api, [thing, named("v1", "Namespace", namespace), definition("a")])
    assert reply.json()["data"][0]["spec"] == {"a": "1"}
    reply = apply(api, [thing | {"spec": {"b": "2"}}, definition("a", "b")])
    assert reply.json()["data"][0]["spec"] == {"b": "2"}

    pod = objects.pod(namespace, "p")
    pod["spec"] |= {"priorityClassName": priority, "serviceAccountName": "robot"}
    ranking = named("scheduling.k8s.io/v1", "PriorityClass", priority) | {"value": 7}
    reply = apply(api, [pod, ranking, named("v1", "ServiceAccount", "robot", namespace)])
    assert reply.json()["data"][0]["spec"]["priority"] == 7
    for made in definition(), ranking:
        kube.delete(made)
    answers(api, f"/v1/schemas/{group}.thing", 404)


@pytest.mark.parametrize(
    ("second", "status", "cause"),
    [
        ("kind: [", 422, "invalid YAML at line"),
        ("just text", 422, "document 2 needs text for apiVersion and kind and metadata.name"),
        (
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: 1}}",
            422,
            "document 2 needs text for metadata.name",
        ),
        ("{apiVersion: v9, kind: ConfigMap, metadata: {name: b}}", 422, "serves no kind ConfigMap in v9"),
        ("{apiVersion: v1, kind: ConfigMap, metadata: {name: B}}", 422, "RFC 1123"),
        ("{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: none}}", 404, '"none" not found'),
        (
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {a: 1}}",
            422,
            ".data.a: expected string",
        ),
        ("{apiVersion: v1, kind: ConfigMap, metadata: {name: b}, dta: {}}", 422, ".dta: field not declared"),
        ("{apiVersion: v1, kind: List, items: [" + "{}," * 1000 + "]}", 422, "1 to 1000"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_one_bad_document_stops_the_whole_file(api, kube, ns, second, status, cause):
    error = apply(api, f"{yaml.safe_dump(config('a'))}---\n{second}\n", ns).json()
    assert (error["status"], cause in error["message"]) == (status, True), error
    assert not kube.exists(config("a", ns))


def test_a_failure_part_way_names_what_was_applied_and_what_was_not(api, unique):
    namespace = unique("ns")
    documents = [named("v1", "Namespace", namespace), config("a"), config("B"), config("c")]
    message = apply(api, documents, namespace).json()["message"]
    assert f"Applied: Namespace {namespace}, ConfigMap {namespace}/a." in message
    assert f"Not applied: ConfigMap {namespace}/B, ConfigMap {namespace}/c." in message


def test_a_file_is_applied_with_the_callers_rights(kube, ns, user, as_user):
    kube.grant(user, [rule("create", "configmaps")], ns)
    allowed(as_user, "create", "configmap", ns)
    refused = apply(as_user, [config("a"), named("v1", "Secret", "s")], ns)
    assert (refused.status_code, kube.exists(config("a", ns))) == (403, False)
    assert apply(as_user, [config("a", a="1")], ns).status_code == 200
    assert apply(as_user, [config("a", a="2")], ns).status_code == 403
    assert kube.get(config("a", ns))["data"] == {"a": "1"}
