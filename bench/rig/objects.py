"""Kubernetes objects of the size and variety found in real clusters, since both decide a cache's cost.

A builder draws its details from a generator seeded by the object's name, so the same call always gives
the same object.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any, Literal
from uuid import UUID

Object = dict[str, Any]
PodState = Literal["Running", "CrashLoopBackOff", "Pending", "Completed"]

APPS = ("billing", "catalog", "checkout", "ingest", "ledger", "mailer", "profile", "reports", "search")
STATE_SHARES: dict[PodState, int] = {"Running": 90, "CrashLoopBackOff": 4, "Pending": 3, "Completed": 3}


def named(
    api_version: str,
    kind: str,
    name: str,
    namespace: str | None = None,
    *,
    labels: Mapping[str, str] | None = None,
) -> Object:
    """The least that identifies an object. Add the rest with `|`."""
    metadata = {"name": name, "namespace": namespace, "labels": dict(labels or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": {k: v for k, v in metadata.items() if v}}


def pod(
    namespace: str,
    name: str,
    *,
    state: PodState = "Running",
    app: str = "billing",
    config: str = "settings",
    node: str | None = None,
    labels: Mapping[str, str] | None = None,
    owner: Object | None = None,
) -> Object:
    """A pod with its status: about 5 KB of JSON once stored. It mounts the ConfigMap `config`.

    Running controllers delete a pod whose `node` or `owner` does not exist, and an owner that is a real
    ReplicaSet deletes the pods it has no use for.
    """
    rng = Random(name)
    container = {
        "name": app,
        "image": _image(app),
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [
            {"name": "SHARD", "value": str(rng.randrange(64))},
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ],
        "resources": {
            "requests": {"cpu": f"{rng.choice((50, 100, 250))}m", "memory": "128Mi"},
            "limits": {"memory": f"{rng.choice((256, 512))}Mi"},
        },
        "volumeMounts": [{"name": "config", "mountPath": f"/etc/{app}"}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
    }
    built = named("v1", "Pod", name, namespace, labels={"app": app, **(labels or {})})
    if owner:
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        identity = {key: owner["metadata"][key] for key in ("name", "uid")}
        built["metadata"]["ownerReferences"] = [reference | identity | {"controller": True}]
    spec = {
        "nodeName": node,
        "automountServiceAccountToken": False,
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": config}}],
    }
    return built | {"spec": spec, "status": pod_status(state, app, rng)}


def pod_state(rng: Random, among: Sequence[PodState] = tuple(STATE_SHARES)) -> PodState:
    """A state, drawn as often as a healthy cluster shows it."""
    return rng.choices(among, [STATE_SHARES[state] for state in among])[0]


def pod_status(state: PodState, app: str, rng: Random) -> Object:
    """What a kubelet reports of a `pod`. As a merge patch it replaces any earlier status."""
    since = _moment(rng)
    container_id = f"containerd://{rng.randbytes(32).hex()}"
    container: Object = {
        "name": app,
        "image": _image(app),
        "imageID": f"sha256:{Random(app).randbytes(32).hex()}",
        "containerID": container_id,
        "ready": state == "Running",
        "restartCount": 0,
    }
    ended = {"startedAt": since, "finishedAt": since}
    match state:
        case "Running":
            phase = "Running"
            container["state"] = {"running": {"startedAt": since}}
        case "CrashLoopBackOff":
            phase = "Running"
            container["state"] = {"waiting": {"reason": state, "message": "back-off 5m0s"}}
            container["lastState"] = {"terminated": ended | {"exitCode": 1, "reason": "Error"}}
            container["restartCount"] = rng.randint(1, 400)
        case "Pending":
            phase = "Pending"
            container["state"] = {"waiting": {}}
        case "Completed":
            phase = "Succeeded"
            container["state"] = {"terminated": ended | {"exitCode": 0, "reason": state}}
    ready = container["ready"]
    conditions = {"Initialized": True, "Ready": ready, "ContainersReady": ready, "PodScheduled": True}
    address = f"10.42.{rng.randrange(256)}.{rng.randrange(2, 255)}"
    return {
        "phase": phase,
        "conditions": _conditions(conditions, since),
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": since,
        "containerStatuses": [container],
    }


def config_map(namespace: str, name: str, *, labels: Mapping[str, str] | None = None) -> Object:
    """A ConfigMap with half a kilobyte of settings."""
    rng = Random(name)
    settings = "".join(f"{app}.endpoint=https://{app}.example/{rng.randbytes(6).hex()}\n" for app in APPS)
    data = {"log-level": rng.choice(("debug", "info", "warn")), "app.properties": settings}
    return named("v1", "ConfigMap", name, namespace, labels=labels) | {"data": data}


def node(name: str) -> Object:
    """A ready node, which no kubelet stands behind."""
    rng = Random(name)
    labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": f"zone-{rng.choice('abc')}"}
    capacity = {"cpu": "16", "memory": "64Gi", "pods": "250"}
    conditions = {"MemoryPressure": False, "DiskPressure": False, "PIDPressure": False, "Ready": True}
    status = {
        "capacity": capacity,
        "allocatable": capacity,
        "conditions": _conditions(conditions, _moment(rng)),
        "nodeInfo": {"kubeletVersion": "v1.34.3", "operatingSystem": "linux", "architecture": "amd64"},
    }
    return named("v1", "Node", name, labels=labels) | {"status": status}


def absent_owner(name: str) -> Object:
    """A ReplicaSet for pods to name as their owner, in a cluster that runs no garbage collector."""
    owner = named("apps/v1", "ReplicaSet", name)
    owner["metadata"]["uid"] = str(UUID(bytes=Random(name).randbytes(16), version=4))
    return owner


def _image(app: str) -> str:
    return f"registry.example/shop/{app}:1.{Random(app).randrange(30)}.0"


def _moment(rng: Random) -> str:
    moment = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(30 * 86400))
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _conditions(holds: Mapping[str, bool], since: str) -> list[Object]:
    return [{"type": kind, "status": str(held), "lastTransitionTime": since} for kind, held in holds.items()]
