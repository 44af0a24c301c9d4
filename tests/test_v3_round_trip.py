"""For every mapped type: writing back what was read changes nothing, and an edit changes only what it names."""

import base64
import json

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from bench.rig import objects
from bench.rig.waiting import wait_for
from gateway.v3 import mapper
from gateway.v3.declarations import Where
from gateway.v3.mapped import Mapped
from gateway.v3.registry import load
from gateway.v3.validation import validated
from tests.people import bind, ok
from tests.v3_rig import CLUSTER
from tests.v3_rig import project as project

CATALOG = load()
LABELS = {"app": "specimen"}
NEVER_SCHEDULED = {"schedulerName": "none"}
NODE_TTL = "node.alpha.kubernetes.io/ttl"


def some(required=None, **optional):
    """A mapping with all of `required` and any of `optional`. Plain values stand for themselves."""

    def strategies(fields):
        return {
            key: v if isinstance(v, st.SearchStrategy) else st.just(v) for key, v in (fields or {}).items()
        }

    return st.fixed_dictionaries(strategies(required), optional=strategies(optional))


def one(*values):
    return st.sampled_from(values)


def b64(text):
    return base64.b64encode(text if isinstance(text, bytes) else text.encode()).decode()


EXPRESSIONS = st.lists(
    one(
        {"key": "zone", "operator": "In", "values": ["a"]},
        {"key": "zone", "operator": "NotIn", "values": ["b", "c"]},
        {"key": "spot", "operator": "DoesNotExist"},
        {"key": "cores", "operator": "Gt", "values": ["4"]},
    ),
    min_size=1,
    max_size=2,
    unique_by=str,
)
TERM = some(
    {"matchExpressions": EXPRESSIONS},
    matchFields=[{"key": "metadata.name", "operator": "In", "values": ["n"]}],
)
HANDLER = one(
    {"exec": {"command": ["true"]}}, {"tcpSocket": {"port": 80}}, {"httpGet": {"port": "http", "path": "/"}}
)
# seLinuxOptions, podAntiAffinity, matchFields, weights and glusterfs have no /v3 field.
CONTAINER = some(
    {
        "name": "main",
        "image": "nginx:1",
        "securityContext": {"runAsUser": 0, "seLinuxOptions": {"level": "s0"}},
    },
    ports=[{"containerPort": 80}, {"containerPort": 53, "protocol": "UDP", "hostPort": 53, "name": "dns"}],
    livenessProbe=HANDLER | st.just({"grpc": {"port": 9}}),
    lifecycle=some({"preStop": HANDLER}),
    args=["", "-v"],
    env=[{"name": "EMPTY"}],
    resources={"limits": {"cpu": "1"}},
)
POD_SPEC = some(
    {
        "containers": st.lists(CONTAINER, min_size=1, max_size=1),
        "affinity": some(
            {
                "podAntiAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]
                }
            },
            nodeAffinity=some(
                {
                    "preferredDuringSchedulingIgnoredDuringExecution": st.lists(
                        some({"weight": one(1, 50), "preference": TERM}), min_size=1, max_size=2
                    )
                },
                requiredDuringSchedulingIgnoredDuringExecution=some(
                    {"nodeSelectorTerms": st.lists(TERM, min_size=1, max_size=2)}
                ),
            ),
        ),
        "volumes": [
            {"name": "old", "glusterfs": {"endpoints": "e", "path": "p"}},
            {"name": "claim", "persistentVolumeClaim": {"claimName": "c"}},
        ],
        **NEVER_SCHEDULED,
    },
    initContainers=[{"name": "first", "image": "busybox:1"}],
    nodeSelector={"disk": "ssd", "blank": ""},
    securityContext={"fsGroup": 2, "seLinuxOptions": {"user": "u"}},
    tolerations=[{"operator": "Exists"}],
)


def template(**more):
    return POD_SPEC.map(lambda spec: {"metadata": {"labels": LABELS}, "spec": spec | more})


def spec(required, **optional):
    return some({"spec": some(required, **optional)})


def selecting(**more):
    return spec({"selector": {"matchLabels": LABELS}, "template": template(), **more}, minReadySeconds=3)


def secret(type, **data):
    return st.just({"type": type, "data": {"extra": b64(b"\xff\0"), **data}})


JOB = spec({"template": template(restartPolicy="Never"), "suspend": True}, podReplacementPolicy="Failed")
SERVICE = spec(
    {
        "ports": [{"name": "a", "port": 80, "targetPort": "http"}, {"name": "b", "port": 81}],
        "selector": LABELS,
    },
    type=one("ClusterIP", "NodePort"),
    sessionAffinity="ClientIP",
) | one({"spec": {"clusterIP": "None"}}, {"spec": {"type": "ExternalName", "externalName": "a.test"}})
BACKEND = one(
    {"service": {"name": "s", "port": {"number": 80}}},
    {"service": {"name": "s", "port": {"name": "http"}}},
    {"resource": {"apiGroup": "a.test", "kind": "Bucket", "name": "b"}},
)
PATHS = st.lists(some({"path": "/", "pathType": "Prefix", "backend": BACKEND}), min_size=1, max_size=2)
METRIC = one(
    {
        "type": "ContainerResource",
        "containerResource": {
            "name": "cpu",
            "container": "c",
            "target": {"type": "Utilization", "averageUtilization": 5},
        },
    },
    {
        "type": "External",
        "external": {
            "metric": {"name": "q", "selector": {"matchLabels": LABELS}},
            "target": {"type": "Value", "value": "1"},
        },
    },
)
STORAGE = {"storage": "1Gi"}
DOCKER = json.dumps(
    {"auths": {"r.test": {"auth": b64("me:pw"), "identitytoken": "t"}}, "credsStore": "s"}, indent=1
)
SECRETS = {
    "secret": secret("a.test/own", text=b64("a")),
    "certificate": secret("kubernetes.io/tls", **{"tls.crt": b64("not PEM"), "tls.key": b64("k")}),
    "dockerCredential": secret("kubernetes.io/dockerconfigjson", **{".dockerconfigjson": b64(DOCKER)}),
    "basicAuth": secret("kubernetes.io/basic-auth", username=b64("me"), password=b64(b"\xfe")),
    "sshAuth": secret("kubernetes.io/ssh-auth", **{"ssh-privatekey": b64("k")}),
}
SPECIMENS = {
    "deployment": ("apps/v1", "Deployment", selecting(replicas=0, strategy=one({}, {"type": "Recreate"}))),
    "daemonSet": (
        "apps/v1",
        "DaemonSet",
        selecting(updateStrategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}),
    ),
    "statefulSet": (
        "apps/v1",
        "StatefulSet",
        selecting(
            replicas=0,
            volumeClaimTemplates=[
                {
                    "metadata": {"name": "v"},
                    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": STORAGE}},
                }
            ],
        ),
    ),
    "replicaSet": ("apps/v1", "ReplicaSet", selecting(replicas=0)),
    "replicationController": ("v1", "ReplicationController", spec({"replicas": 0, "template": template()})),
    "job": ("batch/v1", "Job", JOB),
    "cronJob": ("batch/v1", "CronJob", spec({"schedule": "0 0 1 1 *", "jobTemplate": JOB})),
    "pod": ("v1", "Pod", some({"spec": POD_SPEC})),
    "service": ("v1", "Service", SERVICE),
    "dnsRecord": ("v1", "Service", SERVICE),
    "ingress": (
        "networking.k8s.io/v1",
        "Ingress",
        spec(
            {
                "rules": st.lists(
                    some({"http": some({"paths": PATHS})}, host="a.test"), min_size=1, max_size=2
                )
            },
            defaultBackend=BACKEND,
            tls=[{"secretName": "c"}],
        ),
    ),
    "configMap": (
        "v1",
        "ConfigMap",
        some(data={"release": "kept", "blank": ""}, binaryData={"b": b64(b"\xff")}),
    ),
    "persistentVolumeClaim": (
        "v1",
        "PersistentVolumeClaim",
        spec(
            {"accessModes": ["ReadWriteMany"], "resources": {"requests": STORAGE}},
            storageClassName=one("", "slow"),
        ),
    ),
    "horizontalPodAutoscaler": (
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        spec(
            {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "a.test/v1", "kind": "Rollout", "name": "r"}},
            metrics=st.lists(METRIC, min_size=1, max_size=2),
        ),
    ),
    "namespace": ("v1", "Namespace", st.just({})),
    "node": (
        "v1",
        "Node",
        spec({"unschedulable": True, "taints": [{"key": "k", "effect": "NoSchedule"}]}, providerID="p://1"),
    ),
    "persistentVolume": (
        "v1",
        "PersistentVolume",
        spec(
            {
                "accessModes": ["ReadOnlyMany"],
                "capacity": STORAGE,
                "storageClassName": "none",
                "glusterfs": {"endpoints": "e", "path": "p"},
            }
        ),
    ),
    "storageClass": (
        "storage.k8s.io/v1",
        "StorageClass",
        some({"provisioner": "a.test/p"}, parameters={"a": "b"}),
    ),
    "namespacedServiceAccountToken": ("v1", "Secret", secret("kubernetes.io/service-account-token")),
    **{id: ("v1", "Secret", specimen) for id, specimen in SECRETS.items()},
    **{f"namespaced{id[0].upper()}{id[1:]}": ("v1", "Secret", specimen) for id, specimen in SECRETS.items()},
}


def edit_containers(shown):
    shown["containers"][0]["image"] = "nginx:2"
    return {"containers": shown["containers"]}, "containers/0/image"


def edit_scheduling(shown):
    node = shown["scheduling"].get("node", {})
    return {
        "scheduling": {"node": {"requireAll": [*node.get("requireAll", ()), "new = 1"]}}
    }, "nodeSelector/new"


def edit_volumes(shown):
    shown["volumes"][1]["persistentVolumeClaim"]["readOnly"] = True
    return {"volumes": shown["volumes"]}, "volumes/1/persistentVolumeClaim/readOnly"


def edit_rules(shown):
    shown["rules"][0]["paths"][0]["path"] = "/new"
    return {"rules": shown["rules"]}, "rules/0/http/paths/0/path"


def edit_metrics(shown):
    shown["metrics"][0]["name"] = "memory"
    return {"metrics": shown["metrics"]}, "/name"


def edit_labels(shown):
    field = "workloadLabels" if shown["baseType"] == "workload" else "labels"
    return {field: shown.get(field, {}) | {"new": "1"}}, "metadata/labels/new"


def edits(id, shown):
    """Each gives the fields to send, and the end of the one path in the Kubernetes object that may change."""
    yield edit_labels
    if "containers" in shown and id != "job":
        yield edit_containers
        yield from (edit_scheduling, edit_volumes) if id != "pod" else ()
    if "rules" in shown:
        yield edit_rules
    if "metrics" in shown:
        yield edit_metrics
    if "username" in shown:
        yield lambda _: ({"username": "you"}, "data/username")
    if id == "daemonSet":
        yield lambda _: ({"daemonSetConfig": {"minReadySeconds": 9}}, "spec/minReadySeconds")
    if id == "configMap":
        yield lambda shown: ({"data": shown.get("data", {}) | {"new": "1"}}, "data/new")


# What the API server and its controllers keep up to date by themselves.
MOVING = (
    "/status",
    "/managedFields",
    "/resourceVersion",
    "/generation",
    "kubernetes.io/revision",
    "template.generation",
)


def leaves(value, path=""):
    if path.endswith(MOVING):
        return {}
    if not (value and isinstance(value, dict | list)):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf: each for key, child in children for leaf, each in leaves(child, f"{path}/{key}").items()}


def test_every_mapped_type_outside_management_has_a_specimen():
    types = [type for root in ("cluster", "project") for type in CATALOG.under(root)]
    assert {type.id for type in types if isinstance(type, Mapped) and "PUT" in type.offered.resource} == {
        *SPECIMENS
    }


@pytest.mark.parametrize("id", SPECIMENS)
@settings(max_examples=4, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_a_write_changes_only_what_differs_from_a_read(api, kube, project, unique, id, data):
    api_version, kind, specimen = SPECIMENS[id]
    in_project = CATALOG.find("project", id)
    namespace, labels = project.ns if in_project else None, {"owner": "helm", "cattle.io/own": "1"}
    if id in SECRETS:
        namespace = project.id.replace(":", "-")
        labels["management.cattle.io/project-scoped-secret"] = project.id.partition(":")[2]
        labels["management.cattle.io/project-scoped-secret-cluster"] = project.id.partition(":")[0]
    stored = objects.named(api_version, kind, unique(), namespace, labels=labels) | data.draw(specimen)
    stored["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "default"}
    if kind == "Secret":
        stored["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = "hunter2"
    name = kube.create(stored)["metadata"]["name"]
    if id == "namespacedServiceAccountToken":
        wait_for(lambda: "token" in kube.get(stored)["data"], "the token")
    if id == "node":
        wait_for(
            lambda: NODE_TTL in kube.get(stored)["metadata"]["annotations"], "the controller's annotation"
        )
    collection = project.url(id) if in_project else f"{CLUSTER}/{id}"
    (listed,) = wait_for(lambda: ok(api.get(collection, params={"name": name}))["data"], name)
    assert "hunter2" not in str(listed)

    url = listed["links"]["self"]
    before = leaves(kube.get(stored))
    for query in "", "?_replace=true":
        ok(api.put(url + query, json=ok(api.get(url))))
        assert leaves(kube.get(stored)) == before
    for edit in edits(id, listed):
        fields, path = edit(ok(api.get(url)))
        ok(api.put(url, json=fields))
        after = leaves(kube.get(stored))
        changed = [leaf for leaf in before | after if before.get(leaf) != after.get(leaf)]
        assert len(changed) == 1 and changed[0].endswith(path), changed
        ok(api.put(url, json=fields))
        assert leaves(kube.get(stored)) == after
        before = after
    kube.delete(stored)


def test_management_types_are_written_back_unchanged_too(api, kube, project, person, unique):
    who, rules = person("user"), [{"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]}]
    made = [
        ok(api.get(f"/v3/users/{who.id}")),
        ok(api.get(project.url())),
        ok(api.get("/v3/clusters/local")),
        ok(api.get(f"/v3/globalrolebindings?userId={who.id}"))["data"][0],
        ok(api.post("/v3/globalroles", json={"name": unique(), "rules": rules})),
        ok(api.post("/v3/roletemplates", json={"name": unique(), "context": "project", "rules": rules})),
        ok(api.post("/v3/tokens", json={"description": "kept"})),
        ok(api.get("/v3/settings/password-min-length")),
        ok(bind(api, who, "read-only", project.id)),
        ok(bind(api, who, "nodes-view", "local")),
    ]
    for each in made:
        namespace, _, name = each["id"].rpartition(":")
        stored = objects.named(
            "management.cattle.io/v3", each["type"][0].upper() + each["type"][1:], name, namespace
        )
        before = leaves(kube.get(stored))
        for query in "", "?_replace=true":
            ok(api.put(each["links"]["self"] + query, json=each))
            # Drover's own records spell out their empty fields when they are written.
            after = leaves(kube.get(stored))
            assert [
                leaf for leaf in before | after if (before.get(leaf) or None) != (after.get(leaf) or None)
            ] == []


@settings(max_examples=100)
@given(POD_SPEC, POD_SPEC)
def test_one_pods_fields_written_over_another_read_back_as_given(first, second):
    shape, where = CATALOG.shapes["podTemplate"], Where("local", "ns", "name")
    shown = mapper.read(shape, {"spec": first}, where)
    assert mapper.write(shape, {"spec": first}, validated(shape, shown, False), where, True) == {
        "spec": first
    }
    again = mapper.read(
        shape, mapper.write(shape, {"spec": second}, validated(shape, shown, False), where, True), where
    )
    for fields in shown, again:
        # Ports gain a kind and a name when they are written, and expressions may move between the lists.
        fields["containers"][0].pop("ports", None)
        fields.pop("annotations", None)
        node = fields["scheduling"].pop("node", {})
        fields["required"] = {
            part
            for key in ("requireAll", "requireAny")
            for text in node.get(key, ())
            for part in text.split(" && ")
        }
        fields["preferred"] = node.get("preferred")
    assert again == shown
