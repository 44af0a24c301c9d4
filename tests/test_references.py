import pytest
from hypothesis import given
from msgspec.structs import astuple

from gateway.state.references import Reference, references
from tests.any_json import damaged, mistypings, quick

METADATA = {"namespace": "shop"}
OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1"}
APPLIED = {
    "objectset.rio.cattle.io/owner-gvk": "/v1, Kind=Service",
    "objectset.rio.cattle.io/owner-name": "front",
    "objectset.rio.cattle.io/owner-namespace": "other",
}
SELECTOR = {
    "matchLabels": {"tier": "front", "app": "web"},
    "matchExpressions": [
        {"key": "zone", "operator": "In", "values": ["b", "a"]},
        {"key": "track", "operator": "NotIn", "values": ["canary"]},
        {"key": "app", "operator": "Exists"},
        {"key": "old", "operator": "DoesNotExist"},
    ],
}
POD_SPEC = {
    "serviceAccountName": "runner",
    "imagePullSecrets": [{"name": "registry"}],
    "volumes": [
        {"projected": {"sources": [{"configMap": {"name": "ca"}}, {"secret": {"name": "tls"}}]}},
        {"secret": {"secretName": "tls"}},
        {"configMap": {"name": "files"}},
        {"emptyDir": {}},
    ],
    "initContainers": [{"envFrom": [{"secretRef": {"name": "migrate"}}]}],
    "ephemeralContainers": [{"envFrom": [{"configMapRef": {"name": "debug"}}]}],
    "containers": [
        {
            "env": [
                {"name": "PLAIN", "value": "1"},
                {"valueFrom": {"secretKeyRef": {"name": "password"}}},
                {"valueFrom": {"configMapKeyRef": {"name": "key"}}},
            ],
            "envFrom": [{"configMapRef": {"name": "env"}}, {"configMapRef": {"name": "files"}}],
        }
    ],
}
USED = [
    ("configmap", "files"),
    ("configmap", "env"),
    ("configmap", "key"),
    ("secret", "tls"),
    ("secret", "password"),
    ("serviceaccount", "runner"),
    ("configmap", "ca"),
    ("secret", "migrate"),
    ("configmap", "debug"),
    ("secret", "registry"),
]
USES = tuple(Reference("uses", False, type_, "shop", name, "") for type_, name in USED)
TEMPLATED = {"template": {"spec": POD_SPEC}}
WORKLOAD = {"metadata": METADATA | {"ownerReferences": [OWNER]}, "spec": TEMPLATED | {"selector": SELECTOR}}


def test_a_pod_names_each_thing_it_uses_once():
    assert references("", "Pod", {"metadata": METADATA, "spec": POD_SPEC}) == USES


@pytest.mark.parametrize(
    "kind", ["apps/Deployment", "apps/ReplicaSet", "apps/StatefulSet", "apps/DaemonSet", "batch/Job"]
)
def test_a_workload_gives_selector_then_uses_then_owner(kind):
    selector = "app=web,app,!old,tier=front,track notin (canary),zone in (a,b)"
    assert references(*kind.split("/"), WORKLOAD) == (
        Reference("creates", False, "pod", "shop", "", selector),
        *USES,
        Reference("owner", True, "apps.replicaset", "shop", "web-1", ""),
    )


def test_a_cron_job_uses_what_its_pods_will():
    assert (
        references("batch", "CronJob", {"metadata": METADATA, "spec": {"jobTemplate": {"spec": TEMPLATED}}})
        == USES
    )


def test_a_replication_controller_is_a_workload_with_a_plain_selector():
    obj = {"metadata": METADATA, "spec": TEMPLATED | {"selector": {"app": "web"}}}
    assert references("", "ReplicationController", obj) == (
        Reference("creates", False, "pod", "shop", "", "app=web"),
        *USES,
    )


def test_a_service_selects_pods_only_if_it_has_a_selector():
    obj = {"metadata": METADATA, "spec": {"selector": {"b": "1", "a": ""}}}
    assert references("", "Service", obj) == (Reference("selects", False, "pod", "shop", "", "a=,b=1"),)
    assert references("", "Service", {"metadata": METADATA, "spec": {}}) == ()


def test_an_unnamed_service_account_is_still_used():
    obj = {"metadata": METADATA, "spec": {"template": {"spec": {}}}}
    assert references("batch", "Job", obj) == (Reference("uses", False, "serviceaccount", "shop", "", ""),)


def test_a_namesake_in_another_group_has_only_owners():
    assert [reference.rel for reference in references("example.test", "Deployment", WORKLOAD)] == ["owner"]


def test_an_applier_counts_only_without_owners():
    def of(**metadata):
        return references("", "ConfigMap", {"metadata": METADATA | metadata})

    assert of(annotations=APPLIED) == (Reference("applies", True, "service", "other", "front", ""),)
    assert of(annotations=APPLIED | {"objectset.rio.cattle.io/owner-namespace": ""})[0].namespace == "shop"
    assert [reference.rel for reference in of(annotations=APPLIED, ownerReferences=[OWNER])] == ["owner"]


def assert_well_formed(obj):
    found = references("apps", "Deployment", obj)
    assert len(set(found)) == len(found)
    for reference in found:
        assert [type(field) for field in astuple(reference)] == [str, bool, str, str, str, str]


@pytest.mark.parametrize("original", [WORKLOAD, {"metadata": {"annotations": APPLIED}}])
def test_any_one_field_may_have_the_wrong_type(original):
    for obj in mistypings(original):
        assert_well_formed(obj)


@quick
@given(damaged(WORKLOAD))
def test_arbitrary_json_gives_well_formed_references(obj):
    assert_well_formed(obj)
