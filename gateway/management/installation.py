"""Finds what Drover has put into the local cluster, and takes it out again.

The definitions go last, so a removal that was interrupted can be run again.
"""

import asyncio
import time
from typing import Any

from gateway.clusters.cluster import LOCAL
from gateway.errors import SetupError
from gateway.kube.client import MERGE_PATCH, Client, with_query
from gateway.kube.resources import Resource
from gateway.management.kinds import (
    CREDENTIAL,
    GROUP,
    NAMESPACES,
    OURS,
    SECRETS,
    SYSTEM_NAMESPACE,
    is_reserved,
    kind,
)
from gateway.management.quotas import CONTAINER_LIMITS, PROJECT_ID, QUOTA
from gateway.management.reconcile.cluster import remove_everything
from gateway.management.reconcile.lease import delete_lease, in_use

GONE_SECONDS = 120
# The annotations by which a namespace is in a project.
MEMBERSHIP = (PROJECT_ID, QUOTA, CONTAINER_LIMITS)

_CRDS = Resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions")
_OURS = ",".join(f"{key}={value}" for key, value in OURS.items())


async def installed_kinds(client: Client) -> dict[str, str]:
    """The name of each definition, by kind. Rancher's have the same names, and are left out."""
    found = await _items(client, _CRDS.path(), labelSelector=_OURS)
    ours = {
        each["spec"]["names"]["kind"]: each["metadata"]["name"]
        for each in found
        if each["spec"]["group"] == GROUP
    }
    if not ours:
        raise SetupError(f"Drover keeps no state in the cluster at {client.credentials.server}")
    return ours


async def uninstall(client: Client, leave_clusters: bool) -> None:
    definitions = await installed_kinds(client)
    clusters = [each["metadata"]["name"] for each in await _items(client, kind("Cluster").path())]
    if (registered := [id for id in clusters if id != LOCAL]) and not leave_clusters:
        raise SetupError(
            f"these clusters are still registered: {', '.join(registered)}. If you will restore a backup, or "
            "another Drover has them now, pass --leave-clusters, which changes nothing in them. To give them up "
            "for good, run `drover cluster remove` on each: it takes back its users' rights and takes its "
            "namespaces out of their projects, which no backup undoes"
        )
    if await in_use(client):
        raise SetupError("Drover is running on this cluster and would put everything back. Stop it first")

    if not await remove_everything(client, LOCAL):
        raise SetupError("some of Drover's roles, quotas or policies could not be deleted")
    for id in registered:
        await _patch(client, kind("Cluster").path(name=id), {"finalizers": None})
    for metadata in (each["metadata"] for each in await _items(client, NAMESPACES.path())):
        if metadata.get("annotations", {}).get(PROJECT_ID, "").startswith(f"{LOCAL}:"):
            changes = {"annotations": dict.fromkeys(MEMBERSHIP), "labels": {PROJECT_ID: None}}
            await _patch(client, NAMESPACES.path(name=metadata["name"]), changes)

    # Some may be in a namespace that stays.
    for each in await _items(client, SECRETS.path(), fieldSelector=f"type={CREDENTIAL}", labelSelector=_OURS):
        if is_reserved(namespace := each["metadata"]["namespace"]):
            await client.attempt("DELETE", SECRETS.path(namespace, each["metadata"]["name"]), unless=404)
    await delete_lease(client)
    doomed = [NAMESPACES.path(name=name) for name in await _own_namespaces(client)]
    doomed += [_CRDS.path(name=name) for name in definitions.values()]
    for path in doomed:
        await client.attempt("DELETE", path, unless=404)
    await _gone(client, doomed)


async def _own_namespaces(client: Client) -> set[str]:
    labelled = await _items(client, NAMESPACES.path(), labelSelector=_OURS)
    names = {name for each in labelled if is_reserved(name := each["metadata"]["name"])}
    # An account there is the chart's, or that of another Drover, which has this cluster registered.
    accounts = f"{NAMESPACES.path(name=SYSTEM_NAMESPACE)}/serviceaccounts"
    shared = await _items(client, accounts, fieldSelector="metadata.name!=default")
    return names - {SYSTEM_NAMESPACE} if shared else names


async def _gone(client: Client, paths: list[str]) -> None:
    deadline = time.monotonic() + GONE_SECONDS
    for path in paths:
        while await client.attempt("GET", path, unless=404):
            if time.monotonic() > deadline:
                raise SetupError(f"all is deleted, but {path} is still terminating; its status says why")
            await asyncio.sleep(0.2)


async def _items(client: Client, path: str, **selectors: str) -> list[Any]:
    found = await client.attempt("GET", with_query(path, selectors), unless=404)
    return found["items"] if found else []


async def _patch(client: Client, path: str, metadata: dict[str, Any]) -> None:
    await client.attempt("PATCH", path, {"metadata": metadata}, unless=404, content_type=MERGE_PATCH)
