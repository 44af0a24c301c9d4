"""The custom resources that hold Drover's state, and how they are installed."""

import hashlib
import re
import secrets
from typing import Any

import msgspec

from gateway import data
from gateway.cache.cache import CRDS, Cache
from gateway.cache.shape import UNSHOWN_SECRET
from gateway.errors import SetupError
from gateway.kube.client import Client
from gateway.kube.resources import Resource

GROUP = "management.cattle.io"
VERSION = "v3"
# On everything that Drover creates for itself in a cluster.
OURS = {"app.kubernetes.io/managed-by": "drover"}

# Holds cluster credentials, preferences and the Lease.
SYSTEM_NAMESPACE = "drover-system"
PASSWORD_NAMESPACE = "cattle-local-user-passwords"

SECRETS = Resource("", "v1", "Secret", "secrets", namespaced=True)
# The type of the Secrets that hold Drover's own credentials.
CREDENTIAL = UNSHOWN_SECRET
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", verbs=("list", "watch"))
SERVICE_ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts", namespaced=True)
RBAC = "rbac.authorization.k8s.io"
CLUSTER_ROLES = Resource(RBAC, "v1", "ClusterRole", "clusterroles")
CLUSTER_ROLE_BINDINGS = Resource(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings")
ROLE_BINDINGS = Resource(RBAC, "v1", "RoleBinding", "rolebindings", namespaced=True)

# On a project-wide secret and on its copies; the value is the project's name.
PROJECT_SECRET = "management.cattle.io/project-scoped-secret"
# Beside it, the project's cluster. The Dashboard needs both to name the project.
PROJECT_SECRET_CLUSTER = f"{PROJECT_SECRET}-cluster"
# A label with the digest of what Drover last wrote, so that an upgrade updates only what differs.
DIGEST = "drover.cattle.io/digest"
# Drover's own namespaces in the local cluster: the two above, and one for each cluster and each project.
RESERVED_NAMESPACES = (
    rf"^({SYSTEM_NAMESPACE}|{PASSWORD_NAMESPACE}|(local|c-[a-z0-9]{{5}})(-p-[a-z0-9]{{5}})?)$"
)

# No vowels, so that no name spells a word.
_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_SERVED_SECONDS = 30


def kind(name: str) -> Resource:
    declared = data.load("management")[name]
    return Resource(GROUP, VERSION, name, declared["plural"], declared.get("namespaced", False))


def is_reserved(namespace: str) -> bool:
    return bool(re.fullmatch(RESERVED_NAMESPACES, namespace))


def random_text(length: int) -> str:
    return "".join(secrets.choice(_ALPHABET) for _ in range(length))


def generated_name(resource: Resource) -> str:
    return f"{data.load('management')[resource.kind].get('prefix', '')}{random_text(5)}"


def digest(value: object, length: int = 32) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:length]


def manifest(resource: Resource, name: str, namespace: str = "", **fields: Any) -> dict[str, Any]:
    """A new object of Drover's own. `fields` may hold further `metadata`."""
    metadata: dict[str, Any] = {
        key: value for key, value in (("name", name), ("namespace", namespace)) if value
    }
    metadata |= fields.pop("metadata", {})
    metadata["labels"] = OURS | metadata.get("labels", {})
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}


async def ensure(client: Client, resource: Resource, obj: dict[str, Any]) -> Any:
    """Create an object unless one of that name exists. Gives the new object, else None."""
    return await client.attempt("POST", resource.path(obj["metadata"].get("namespace", "")), obj, unless=409)


async def ensure_namespace(client: Client, name: str) -> None:
    await ensure(client, NAMESPACES, manifest(NAMESPACES, name))


async def remove_namespace(client: Client, name: str) -> None:
    """Only if Drover made it."""
    found = await client.attempt("GET", NAMESPACES.path(name=name), unless=404)
    if found and OURS.items() <= found["metadata"].get("labels", {}).items():
        await client.attempt("DELETE", NAMESPACES.path(name=name), unless=404)


async def install_kinds(client: Client, cache: Cache) -> None:
    """Create or update the definitions, and wait until they are served. Processes may race in this."""
    feed = cache.feeds[CRDS]
    crds, existing = feed.reflector.resource, (await feed.reflector.ready(patient=True)).table
    wanted = [_definition(crds, name) for name in data.load("management")]
    found = {crd["metadata"]["name"]: existing.get(crd["metadata"]["name"]) for crd in wanted}
    if foreign := [name for name, row in found.items() if row and not OURS.items() <= row.labels.items()]:
        raise SetupError(
            f"this cluster has Rancher's own {foreign[0]} definition, so Drover cannot keep its state there. "
            "Leave it as it is and attach it instead: drover serve --attach FILE"
        )
    for crd in wanted:
        name = crd["metadata"]["name"]
        row = found[name]
        if row is None:
            await ensure(client, crds, crd)
        elif row.labels.get(DIGEST) != crd["metadata"]["labels"][DIGEST]:
            crd["metadata"]["resourceVersion"] = str(row.revision)
            await client.attempt("PUT", crds.path(name=name), crd, unless=409)
    ids = [kind(name).id for name in data.load("management")]

    def served() -> bool:
        return all(id in cache.feeds and cache.resources[id].definition for id in ids)

    if not await cache.redefined.until(served, _SERVED_SECONDS):
        raise SetupError(f"the cluster has not begun to serve Drover's {GROUP} resources")


def _definition(crds: Resource, name: str) -> dict[str, Any]:
    resource, declared = kind(name), data.load("management")[name]
    columns = [
        {"name": title, "type": "string", "jsonPath": path}
        for title, path in declared.get("columns", {}).items()
    ]
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "additionalPrinterColumns": [
            *columns,
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
    }
    spec = {
        "group": GROUP,
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "names": {"kind": name, "plural": resource.plural},
        "versions": [version],
    }
    return manifest(
        crds, f"{resource.plural}.{GROUP}", metadata={"labels": {DIGEST: digest(spec)}}, spec=spec
    )
