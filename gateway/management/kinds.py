"""The custom resources that hold Drover's state, and how they are installed."""

import hashlib
from typing import Any

import msgspec

from gateway import data
from gateway.cache.cache import CRDS, Cache
from gateway.errors import SetupError
from gateway.kube.client import Client
from gateway.kube.resources import Resource

GROUP = "management.cattle.io"
VERSION = "v3"
# On everything that Drover creates for itself in a cluster.
OURS = {"app.kubernetes.io/managed-by": "drover"}

# Holds cluster credentials, preferences and the Lease.
SYSTEM_NAMESPACE = "drover-system"

SECRETS = Resource("", "v1", "Secret", "secrets", namespaced=True)
NAMESPACES = Resource("", "v1", "Namespace", "namespaces")

_DIGEST = "drover.cattle.io/digest"
_SERVED_SECONDS = 30


def kind(name: str) -> Resource:
    declared = data.load("management")[name]
    return Resource(GROUP, VERSION, name, declared["plural"], declared.get("namespaced", False))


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


async def install_kinds(client: Client, cache: Cache) -> None:
    """Create or update the definitions, and wait until they are served. Processes may race in this."""
    feed = cache.feeds[CRDS]
    crds, existing = feed.reflector.resource, (await feed.reflector.ready()).table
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
        elif row.labels.get(_DIGEST) != crd["metadata"]["labels"][_DIGEST]:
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
    digest = hashlib.sha256(msgspec.json.encode(spec)).hexdigest()[:32]
    return manifest(crds, f"{resource.plural}.{GROUP}", metadata={"labels": {_DIGEST: digest}}, spec=spec)
