"""Every shape of GET that the Rancher Dashboard sends for Kubernetes types, and data for them to find."""

from random import Random

from bench import agreement, dashboard, floors, measures
from bench.agreement import Check, Essence, extent, listing, members, summary
from bench.dashboard import EVERYTHING, SEARCHED, SYSTEM_NAMESPACES, Draw, Request
from bench.dataset import REPLICAS, Dataset, Pod, in_parallel
from bench.rig.kube import Kube
from bench.rig.objects import Object, absent_owner, named
from bench.rows import Row

SHAPE_SECONDS = 0.5

_VISIBLE = f"filter=metadata.namespace NOTIN ({','.join(SYSTEM_NAMESPACES)})"
_PAGE = "page=1&pagesize=100"
_BY_NAME = f"{_PAGE}&sort=metadata.name"
_LATEST = "sort=-metadata.fields[0]"
_STATES = "summary=metadata.state.name&summaryonly"
_NAMED = ("metadata.state.name", "metadata.name", "metadata.namespace")
_EVENT_TEXT = (*_NAMED, "_type", "reason", "involvedObject.kind", "message")


def _search(fields: tuple[str, ...], cells: str, word: str) -> str:
    searched = (*fields, *(f"metadata.fields[{cell}]" for cell in cells))
    return "filter=" + ",".join(f"{field}~{word}" for field in searched)


def _pods_by(sort: str) -> str:
    return f"pods?{_PAGE}&sort={sort}&{_VISIBLE}"


# A name in braces is drawn anew for each request.
_SHAPES: dict[str, tuple[str, Essence]] = {
    "schemas": (f"schemas?{EVERYTHING}", agreement.schemas),
    "counts": (f"counts?{EVERYTHING}", agreement.counts),
    "namespaces": (f"namespaces?{EVERYTHING}", members),
    "all nodes": (f"nodes?{EVERYTHING}", members),
    "all endpoints": (f"endpoints?{EVERYTHING}", members),
    "latest events": (f"events?page=1&pagesize=10&{_LATEST}&{_VISIBLE}", extent),
    "certificates": (f"secrets?filter=metadata.fields.1~kubernetes.io/tls&{EVERYTHING}", members),
    "pod states": (f"pods?{_VISIBLE}&{_STATES}&summarynamespaced", summary),
    "deployment states": (f"apps.deployments?{_VISIBLE}&{_STATES}&summarynamespaced", summary),
    "a pod in a state": (
        "pods?exclude=metadata.managedFields?page=1&pagesize=1&filter=metadata.state.name=crashLoopBackOff",
        extent,
    ),
    "pods": (_pods_by("metadata.name"), listing),
    "pods at a revision": (_pods_by("metadata.name") + "&revision=100", listing),
    "pods, a later page": (f"pods?page={{page}}&pagesize=100&sort=metadata.name&{_VISIBLE}", listing),
    "pods in a state": (
        _pods_by("metadata.name") + "&filter=metadata.state.name IN (crashLoopBackOff)",
        listing,
    ),
    "pods, searched": (f"{_pods_by('metadata.name')}&{_search(SEARCHED, '', 'crash')}", listing),
    "pods, searched in quotes": (
        _pods_by("metadata.name") + "&" + _search(SEARCHED, "", '"{typed}"'),
        listing,
    ),
    "pods by restarts": (_pods_by("-metadata.fields[3][0],-metadata.fields[3][1],-metadata.name"), extent),
    "pods by age": (_pods_by("metadata.creationTimestamp"), extent),
    "pods by state": (_pods_by("metadata.state.name,metadata.name"), listing),
    "pods by address": (_pods_by("metadata.fields[5]"), extent),
    "pods by namespace": (_pods_by("metadata.namespace,metadata.name"), listing),
    "pods by node": (_pods_by("spec.nodeName,metadata.name"), listing),
    "pods of two namespaces": (f"pods?projectsornamespaces={{namespace}},ns-0004&{_BY_NAME}", listing),
    "pods of namespaces and a project": (
        f'pods?projectsornamespaces={{namespace}},ns-0004,p-1&{_BY_NAME}&filter=metadata.namespace!="p-1"',
        listing,
    ),
    "pods of all namespaces": (f"pods?{_BY_NAME}", listing),
    "a pod": ("pods/{namespace}/{pod}?", agreement.one_object),
    "the pod's definition": ("schemaDefinitions/pod?", agreement.identity),
    "an object's events": (f'events?{_PAGE}&{_LATEST}&filter=involvedObject.uid="{{uid}}"', members),
    "deployments": (f"apps.deployments?{_BY_NAME}&{_VISIBLE}&includeAssociatedData=true", listing),
    "a deployment's pods": (
        f"pods/{{namespace}}?{EVERYTHING}&filter=metadata.labels[app] IN ({{app}})",
        members,
    ),
    "their states": (f"pods/{{namespace}}?{_STATES}=&filter=metadata.labels[app] IN ({{app}})", summary),
    "a namespace's services": (f"services/{{namespace}}?{EVERYTHING}", members),
    "all ingresses": (f"networking.k8s.io.ingresses?{EVERYTHING}", members),
    "a public node": ("nodes?pagesize=1&filter=status.addresses.type~ExternalIP", extent),
    "a namespace's ConfigMaps": ("configmaps/{namespace}", members),
    "a namespace's Secrets": ("secrets/{namespace}", members),
    "all services": (f"services?{EVERYTHING}", members),
    "worker nodes": (
        "nodes?page=1&pagesize=10&sort=metadata.name"
        + "".join(
            f'&filter=spec.taints.key!~"node-role.kubernetes.io/{role}"' for role in ("control-plane", "etcd")
        ),
        listing,
    ),
    "nodes": (f"nodes?{_BY_NAME}", listing),
    "a node's pods": (f'pods?{EVERYTHING}&sort=metadata.name&filter=spec.nodeName="{{node}}"', listing),
    "a namespace's deployments": (
        f"apps.deployments/{{namespace}}?includeAssociatedData=true&{EVERYTHING}",
        members,
    ),
    "a namespace's events": (f'events?{_PAGE}&{_LATEST}&filter=metadata.namespace="{{namespace}}"', extent),
    "ConfigMaps": (f"configmaps?{_BY_NAME}&{_VISIBLE}", listing),
    "Secrets": (f"secrets?{_BY_NAME}&{_VISIBLE}", listing),
    "events, searched": (
        f"events?{_PAGE}&{_LATEST}&{_search(_EVENT_TEXT, '04578', 'BackOff')}&{_VISIBLE}",
        extent,
    ),
    "custom resources, searched": (
        f"route.example.com.routes?{_BY_NAME}&{_search(_NAMED, '1234', '{app}')}&{_VISIBLE}",
        listing,
    ),
}


def shape(template: str) -> Draw:
    """Requests that leave out managed fields, unless the template has no query."""

    def draw(rng: Random, data: Dataset) -> Request:
        pod = rng.choice(data.pods)
        path = template.format(
            namespace=pod.namespace,
            pod=pod.name,
            app=pod.app,
            node=pod.node,
            uid=absent_owner(pod.owner)["metadata"]["uid"],
            typed=pod.owner[: rng.randint(3, len(pod.owner))],
            page=rng.randint(1, data.pod_count // dashboard.PAGE_SIZE),
        )
        return Request(f"/v1/{path}{'&exclude=metadata.managedFields' if '?' in path else ''}", gzip=True)

    return draw


def untargeted(name: str, draw: Draw, essence: Essence = listing) -> Row:
    def measure(run: measures.Run) -> measures.Samples:
        # The first request may load the type, and would then be the only one that there is time for.
        measures.requests(draw, count=1)(run)
        return measures.requests(draw, seconds=SHAPE_SECONDS)(run)

    return Row(name, measure, check=Check(draw, essence), floor=floors.same_bytes)


ROWS = [
    *(untargeted(name, shape(template), essence) for name, (template, essence) in _SHAPES.items()),
    untargeted("pods of 100 nodes", dashboard.pods_of_nodes),
]


def add_workloads(kube: Kube, data: Dataset) -> None:
    """Around each ten pods, what a running application has."""
    columns = [{"name": name, "type": "string", "jsonPath": f".spec.{name}"} for name in _route(data.pods[0])]
    kube.crd("route.example.com", "Route", columns=columns)
    in_parallel(kube.create, [obj for pod in data.pods[::REPLICAS] for obj in _workload(pod)])


def _route(pod: Pod) -> Object:
    return {"host": f"{pod.owner}.example", "service": pod.owner, "port": "http", "tls": "edge"}


def _workload(pod: Pod) -> list[Object]:
    def make(api_version: str, kind: str, suffix: str = "") -> Object:
        return named(api_version, kind, pod.owner + suffix, pod.namespace, labels=labels)

    labels, port = {"app": pod.app}, {"name": "http", "port": 8080}
    spec = {key: value for key, value in pod.build()["spec"].items() if key != "nodeName"}
    template = {"metadata": {"labels": labels}, "spec": spec}
    owner = {"kind": "ReplicaSet", "namespace": pod.namespace, **absent_owner(pod.owner)["metadata"]}
    event = {"involvedObject": owner, "type": "Normal", "lastTimestamp": pod.build()["status"]["startTime"]}
    return [
        make("apps/v1", "Deployment") | {"spec": {"selector": {"matchLabels": labels}, "template": template}},
        make("v1", "Service") | {"spec": {"selector": labels, "ports": [port]}},
        make("v1", "Endpoints") | {"subsets": [{"addresses": [{"ip": "10.42.0.9"}], "ports": [port]}]},
        make("networking.k8s.io/v1", "Ingress")
        | {"spec": {"defaultBackend": {"service": {"name": pod.owner, "port": {"name": "http"}}}}},
        make("v1", "Secret")
        | {"type": "kubernetes.io/tls", "stringData": dict.fromkeys(("tls.crt", "tls.key"), pod.name * 40)},
        make("route.example.com/v1", "Route") | {"spec": _route(pod)},
        *(
            make("v1", "Event", f".{reason.lower()}")
            | event
            | {"reason": reason, "message": f"{reason}: {pod.name}"}
            for reason in ("Scheduled", "Pulled", "Started", "BackOff")
        ),
    ]
