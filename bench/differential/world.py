"""A small cluster with awkward values in it, and users whose rights take every shape that RBAC has.

It needs a control plane without controllers, which would rewrite the statuses.
"""

import gzip
import json
import time
from base64 import b64encode
from collections.abc import Iterator
from random import Random

from bench.rig import objects
from bench.rig.kube import RBAC, Kube, group, rule, service_account
from bench.rig.objects import APPS, Object, named
from gateway.times import DAY, HOUR, format_time

GROUP = "parts.example.com"
PROJECT_LABEL = "field.cattle.io/projectId"
PROJECTS = {"alpha": "p-one", "beta": "p-one", "gamma": "p-two", "delta": ""}
NAMESPACES = tuple(PROJECTS)
# Writes go here, so that they leave the rest as it is.
SCRATCH = "scratch"
ROBOT = "system:serviceaccount:alpha:robot"
# Each user's groups.
USERS = {
    "root": (),
    "auditor": (),
    "tenant": (),
    "owner": (),
    "picker": (),
    "clerk": (),
    "member": ("team",),
    "nobody": (),
    ROBOT: (),
}
# The namespaces in which a user may read something through a RoleBinding.
INSIDE = {
    "tenant": ("alpha", "beta", SCRATCH),
    "owner": ("gamma", SCRATCH),
    "picker": ("beta",),
    "member": ("beta",),
    ROBOT: ("alpha",),
}
ODD_NAMES = ("a:b", "a+b", "a?b", "a b", "a#b", "größe")
LABELS = {
    "tier": ("web", "Web", "db", "db_1", "dbx1", ""),
    "rank": ("9", "86", "100", "7"),
    "app.kubernetes.io/part-of": ("shop", "back-office"),
}
_NOW = time.time()
_TEXTS = ("red", "Red", "dark red", "50%", "500", "a_b", "axb", "a,b", "back\\slash", 'say "hi"', "$5", "ünï")
_COLUMNS = [
    {"name": "Colour", "type": "string", "jsonPath": ".spec.colour"},
    {"name": "Size", "type": "integer", "jsonPath": ".spec.size"},
    {"name": "Weight", "type": "number", "jsonPath": ".spec.weight"},
    {"name": "Live", "type": "boolean", "jsonPath": ".spec.live"},
    {"name": "Memory", "type": "string", "jsonPath": ".spec.memory"},
    {"name": "Ready", "type": "string", "jsonPath": '.status.conditions[?(@.type=="Ready")].status'},
    {"name": "Built", "type": "date", "jsonPath": ".spec.built"},
]
_CONDITIONS = ("Ready", "Ready", "Available", "Stalled", "Reconciling", "Provisioned", "Updating", "Unheard")


def fill(kube: Kube) -> None:
    kube.crd(GROUP, "Widget", columns=_COLUMNS)
    kube.crd(GROUP, "Gadget", namespaced=False)
    for name, project in PROJECTS.items():
        kube.namespace(name, {PROJECT_LABEL: project} if project else None)
    kube.namespace(SCRATCH)
    rng = Random("world")
    for obj in _cluster_wide(rng):
        kube.create(_labelled(obj, rng))
    for namespace in NAMESPACES:
        for obj in (*_configuration(namespace), *_networking(namespace), *_custom(namespace, rng)):
            kube.create(_labelled(obj, rng))
        _workloads(kube, namespace, rng)
    _grant(kube)


def helm_release(namespace: str, name: str, kind: str = "Secret") -> Object:
    release = {"name": name, "version": 1, "info": {"status": "deployed"}, "manifest": "kind: Pod\n"}
    stored = b64encode(gzip.compress(json.dumps(release).encode(), mtime=0))
    data = {"release": (b64encode(stored) if kind == "Secret" else stored).decode()}
    return named("v1", kind, name, namespace, labels={"owner": "helm"}) | {"data": data}


def workload(kind: str, namespace: str, name: str, app: str = "billing") -> Object:
    pod = objects.pod(namespace, name, app=app)
    template = {"metadata": {"labels": {"app": app}}, "spec": pod["spec"]}
    spec = {"selector": {"matchLabels": {"app": app}}, "template": template}
    return named("apps/v1", kind, name, namespace) | {"spec": spec}


def _ago(seconds: float) -> str:
    return format_time(_NOW - seconds)


def _labelled(obj: Object, rng: Random) -> Object:
    drawn = {key: rng.choice(values) for key, values in LABELS.items() if rng.random() < 0.7}
    return obj | {"metadata": obj["metadata"] | {"labels": drawn | obj["metadata"].get("labels", {})}}


def _grant(kube: Kube) -> None:
    read, write = "get list watch", "get list watch create update patch delete"
    kube.grant("root", [rule("*", "*", "*")])
    kube.grant("auditor", [rule(read, "*", "*")])
    for namespace in "alpha", "beta", SCRATCH:
        core = rule(write, "pods pods/log configmaps secrets services events")
        kube.grant("tenant", [core, rule(write, "*", "apps"), rule(write, "widgets", GROUP)], namespace)
    kube.grant("tenant", [rule("get", "namespaces")], "alpha")
    for namespace in "gamma", SCRATCH:
        kube.grant("owner", [rule("*", "*", "*")], namespace)
    kube.grant("picker", [rule("get update", "configmaps", names=["settings", "subject"])])
    kube.grant("picker", [rule("get", "nodes", names=["node-1"]), rule("list", "gadgets", GROUP)])
    kube.grant("picker", [rule("get delete", "widgets", GROUP, ["widget-1", "widget-2"])], "beta")
    for namespace in "delta", SCRATCH:
        kube.grant("clerk", [rule("create get", "secrets"), rule("patch delete", "configmaps")], namespace)
    kube.grant("clerk", [rule("list", "namespaces"), rule("list", "pods", "apps")])
    kube.grant(group("team"), [rule("list", "*", "apps"), rule(read, "*", "batch")])
    kube.grant(group("team"), [rule("list", "pods"), rule("list", "nodes")], "beta")
    kube.grant(service_account("alpha", "robot"), [rule(read, "pods serviceaccounts")], "alpha")


def _cluster_wide(rng: Random) -> Iterator[Object]:
    for n in range(6):
        node = objects.node(f"node-{n}")
        pressure, _, _, ready = node["status"]["conditions"]
        pressure["status"] = "True" if n == 3 else "False"
        ready["status"] = {4: "False", 5: "Unknown"}.get(n, "True")
        kinds = ("InternalIP", "ExternalIP")[: n % 3]
        node["status"]["addresses"] = [{"type": kind, "address": f"10.0.0.{24 + 43 * n}"} for kind in kinds]
        taints = [{"key": key, "effect": "NoSchedule"} for key in ("dedicated", "example.com/gpu")[: n % 3]]
        yield node | {"spec": {"taints": taints}}
    for n, phase in enumerate(("Available", "Bound", "Released", "Failed")):
        spec = {
            "capacity": {"storage": ("512Mi", "1Gi", "20Gi", "3Gi")[n]},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": "/data"},
        }
        yield named("v1", "PersistentVolume", f"volume-{n}") | {"spec": spec, "status": {"phase": phase}}
    for n in range(5):
        own = {"id": n, "type": "own", "links": {"home": "x"}, "actions": ["go"]} if n % 2 else {}
        status = rng.choice([{"phase": "Failed"}, {"phase": "Ready"}, {"display": {"state": "Idle"}}, {}])
        yield named(f"{GROUP}/v1", "Gadget", f"gadget-{n}") | own | {"status": status}


def _configuration(namespace: str) -> Iterator[Object]:
    yield objects.config_map(namespace, "settings")
    for size in 0, 9, 12:
        data = {f"key-{n}": "dmFsdWU=" for n in range(size)}
        yield named("v1", "ConfigMap", f"keys-{size}", namespace) | {"data": data}
        yield named("v1", "Secret", f"keys-{size}", namespace) | {"data": data}
    tls = {"type": "kubernetes.io/tls", "data": {"tls.crt": "", "tls.key": ""}}
    yield named("v1", "Secret", "tls", namespace) | tls
    yield helm_release(namespace, "release")
    yield helm_release(namespace, "release", "ConfigMap")
    yield helm_release(namespace, "broken") | {"data": {"release": "bm90IGEgcmVsZWFzZQ=="}}
    yield named("v1", "ServiceAccount", "robot", namespace) | {"secrets": [{"name": "tls"}]}
    for name in ODD_NAMES:
        yield named(f"{RBAC}/v1", "Role", name, namespace)
    for phase in "Pending", "Bound", "Lost":
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        claim = named("v1", "PersistentVolumeClaim", phase.lower(), namespace)
        yield claim | {"spec": spec, "status": {"phase": phase}}


def _networking(namespace: str) -> Iterator[Object]:
    for app, kind in zip(APPS, ("ClusterIP", "NodePort", "LoadBalancer"), strict=False):
        spec = {"type": kind, "selector": {"app": app}, "ports": [{"port": 80}]}
        yield named("v1", "Service", app, namespace) | {"spec": spec}
    yield named("v1", "Endpoints", APPS[0], namespace)
    backend = {"defaultBackend": {"service": {"name": APPS[0], "port": {"number": 80}}}}
    yield named("networking.k8s.io/v1", "Ingress", "front", namespace) | {"spec": backend}


def _custom(namespace: str, rng: Random) -> Iterator[Object]:
    for n in range(9):
        spec = {
            "colour": rng.choice(_TEXTS),
            "size": rng.choice((-3, 0, 9, 86, 100)),
            "weight": rng.choice((0.5, 2, 10.25)),
            "live": rng.random() < 0.5,
            "memory": rng.choice(("512Mi", "1Gi", "64Mi")),
            "built": _ago(rng.choice((9, 20, 400)) * DAY + HOUR),
        }
        conditions = [
            {"type": kind, "status": rng.choice(("True", "True", "False", "Unknown")), "message": f"{kind}?"}
            for kind in dict.fromkeys(rng.choices(_CONDITIONS, k=n % 3))
        ]
        yield named(f"{GROUP}/v1", "Widget", f"widget-{n}", namespace) | {
            "spec": {key: value for key, value in spec.items() if rng.random() < 0.85},
            "status": {"conditions": conditions},
        }


def _owned(obj: Object, owner: Object) -> Object:
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    obj["metadata"]["ownerReferences"] = [
        reference | {key: owner["metadata"][key] for key in ("name", "uid")}
    ]
    return obj


def _workloads(kube: Kube, namespace: str, rng: Random) -> None:
    def create(obj: Object) -> Object:
        return kube.create(_labelled(obj, rng))

    for app in APPS[:3]:
        wanted = rng.choice((1, 3, 12))
        ready = rng.choice((wanted, wanted, 0))
        numbers = {"observedGeneration": 1, "replicas": wanted, "readyReplicas": ready}
        numbers["availableReplicas"] = ready
        conditions = [
            {"type": "Available", "status": str(bool(ready))},
            {"type": "Progressing", "status": str(rng.random() < 0.8), "reason": "NewReplicaSetAvailable"},
        ]
        deployment = workload("Deployment", namespace, app, app)
        deployment["spec"]["replicas"] = wanted
        owner = create(
            deployment | {"status": numbers | {"updatedReplicas": wanted, "conditions": conditions}}
        )
        owner = create(
            _owned(workload("ReplicaSet", namespace, f"{app}-1", app), owner) | {"status": numbers}
        )
        for n in range(4):
            _events(kube, create(_pod(namespace, f"{app}-1-{n}", app, owner, rng)), rng)
    create(workload("StatefulSet", namespace, "ledger", "ledger"))
    create(workload("DaemonSet", namespace, "agent", "catalog"))
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": APPS[0]}
    scaling = {"spec": {"scaleTargetRef": target, "maxReplicas": rng.choice((9, 20))}}
    create(named("autoscaling/v2", "HorizontalPodAutoscaler", APPS[0], namespace) | scaling)

    job = {"template": {"spec": objects.pod(namespace, "job")["spec"] | {"restartPolicy": "Never"}}}
    schedule = {"schedule": "0 * * * *", "jobTemplate": {"spec": job}}
    last = {"lastScheduleTime": _ago(rng.randrange(9, 30) * DAY + HOUR)}
    cron = create(named("batch/v1", "CronJob", "report", namespace) | {"spec": schedule, "status": last})
    began = rng.randrange(10, 20) * DAY + HOUR
    endings: dict[str, Object] = {
        "running": {"active": 1},
        "done": {"succeeded": 1, "completionTime": _ago(began - rng.choice((45, 600, 9 * HOUR)))},
        "failed": {"failed": 1},
    }
    for name, kinds in (
        ("running", ""),
        ("done", "SuccessCriteriaMet Complete"),
        ("failed", "FailureTarget Failed"),
    ):
        status = {
            "startTime": _ago(began),
            "conditions": [{"type": k, "status": "True"} for k in kinds.split()],
        }
        made = _owned(named("batch/v1", "Job", name, namespace), cron)
        create(made | {"spec": job, "status": status | endings[name]})


def _pod(namespace: str, name: str, app: str, owner: Object, rng: Random) -> Object:
    state: objects.PodState = rng.choice(("Running", "Running", "CrashLoopBackOff", "Pending", "Completed"))
    node = rng.choice((None, "node-0", "node-1", "node-2"))
    pod = objects.pod(namespace, name, state=state, app=app, node=node, owner=owner)
    spec, status = pod["spec"], pod["status"]
    match rng.randrange(8):
        case 0:
            spec["containers"].append({"name": "proxy", "image": "registry.example/proxy:2"})
        case 1:
            spec["imagePullSecrets"] = [{"name": "keys-0"}]
        case 2:
            spec["containers"][0]["envFrom"] = [{"secretRef": {"name": "tls"}}]
        case 3 if state == "Pending":
            status["containerStatuses"][0]["state"] = {"waiting": {"reason": "ImagePullBackOff"}}
        case 4 if state == "Pending":
            status |= {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."}
    return pod


def _events(kube: Kube, pod: Object, rng: Random) -> None:
    if rng.random() < 0.5:
        about = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
        kind, reason = rng.choice((("Normal", "Pulled"), ("Warning", "BackOff"), ("Warning", "Unhealthy")))
        fields = {
            "involvedObject": about,
            "type": kind,
            "reason": reason,
            "message": f"{reason}: {rng.choice(_TEXTS)}",
            "count": rng.choice((1, 9, 86)),
            "firstTimestamp": _ago(300 * DAY + HOUR),
            "lastTimestamp": _ago(rng.randrange(9, 200) * DAY + HOUR),
        }
        kube.create(named("v1", "Event", f"{about['name']}.1", about["namespace"]) | fields)
