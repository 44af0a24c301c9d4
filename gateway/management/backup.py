"""Copies Drover's state out of the local cluster, and into one where Drover has not run.

The file's format is public (docs/operations.md): every later release must restore every earlier version.
"""

import asyncio
from typing import Any, Literal

import msgspec

from gateway import data
from gateway.cache.cache import Cache
from gateway.clusters.cluster import LOCAL
from gateway.errors import SetupError
from gateway.kube.client import MERGE_PATCH, Client, with_query
from gateway.kube.resources import Resource
from gateway.management.installation import MEMBERSHIP, installed_kinds
from gateway.management.kinds import (
    CREDENTIAL,
    NAMESPACES,
    PROJECT_SECRET,
    SECRETS,
    ensure_namespace,
    install_kinds,
    is_reserved,
    kind,
)
from gateway.management.model import Record, backing_namespace
from gateway.management.quotas import PROJECT_ID
from gateway.management.reconcile.lease import read_lease
from gateway.shapes import Object

VERSION = 1
_PARALLEL_WRITES = 8
_KEPT_METADATA = ("name", "namespace", "labels", "annotations", "finalizers")


class _Header(msgspec.Struct):
    format: Literal["drover-backup"]
    version: int


class Backup(_Header):
    objects: list[dict[str, Any]]
    # The project annotations of the local cluster's namespaces, by name.
    namespaces: dict[str, dict[str, str]]


def _resources() -> dict[str, Resource]:
    return {"Secret": SECRETS} | {name: kind(name) for name in data.load("management")}


async def take(client: Client) -> Backup:
    """Everything as it was at one revision, so Drover may be running."""
    installed = await installed_kinds(client)
    namespaces = await client.call("GET", NAMESPACES.path())
    moment = {"resourceVersion": namespaces["metadata"]["resourceVersion"], "resourceVersionMatch": "Exact"}
    lists = [(SECRETS, {"fieldSelector": f"type={CREDENTIAL}"})]
    lists += [(SECRETS, {"fieldSelector": f"type!={CREDENTIAL}", "labelSelector": PROJECT_SECRET})]
    lists += [(resource, {}) for name, resource in _resources().items() if name in installed]
    objects = []
    for resource, selector in lists:
        for obj in (await client.call("GET", with_query(resource.path(), selector | moment)))["items"]:
            metadata = obj["metadata"]
            if _belongs(resource, metadata.get("namespace", "")) and "deletionTimestamp" not in metadata:
                kept = {key: metadata[key] for key in _KEPT_METADATA if key in metadata}
                objects.append(
                    obj | {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": kept}
                )
    members = {
        metadata["name"]: {key: value for key, value in metadata["annotations"].items() if key in MEMBERSHIP}
        for metadata in (each["metadata"] for each in namespaces["items"])
        if metadata.get("annotations", {}).get(PROJECT_ID, "").startswith(f"{LOCAL}:")
    }
    return Backup("drover-backup", VERSION, objects, members)


def parse(content: bytes) -> Backup:
    try:
        version = msgspec.json.decode(content, type=_Header).version
        if version != VERSION:
            raise SetupError(f"this backup has version {version}, and this release reads version {VERSION}")
        backup = msgspec.json.decode(content, type=Backup)
        keys = [_key(obj) for obj in backup.objects]
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise SetupError(f"this is not a whole backup of Drover: {error}") from None
    resources = _resources()
    for kind_name, namespace, name in keys:
        if not (kind_name in resources and name and _belongs(resources[kind_name], namespace)):
            raise SetupError(f"the backup holds {kind_name!r} {name!r}, which is no part of Drover's state")
    return backup


async def restore(client: Client, cache: Cache, backup: Backup) -> None:
    """It can be repeated after an interruption, but never merges two states."""
    await install_kinds(client, cache)
    wanted = {_key(obj): obj for obj in backup.objects}
    if await read_lease(client) or {_key(obj) for obj in (await take(client)).objects} - wanted.keys():
        raise SetupError(
            "this cluster already holds a Drover's state. To replace it with the backup, stop Drover and run "
            "`drover uninstall --leave-clusters` first. Do not remove the registered clusters: "
            "the backup cannot put their namespaces back into projects"
        )
    resources, writing = _resources(), asyncio.Semaphore(_PARALLEL_WRITES)

    async def write(kind_name: str, namespace: str, name: str) -> None:
        async with writing:
            await client.apply(resources[kind_name].path(namespace, name), wanted[kind_name, namespace, name])

    homes = {namespace for _, namespace, _ in wanted if namespace}
    homes |= {backing_namespace(f"{cluster}:{name}") for what, cluster, name in wanted if what == "Project"}
    for namespace in sorted(homes):
        await ensure_namespace(client, namespace)
    await asyncio.gather(*(write(*key) for key in wanted))
    for name, annotations in backup.namespaces.items():
        changes = {"metadata": {"annotations": {key: annotations.get(key) for key in MEMBERSHIP}}}
        await client.attempt(
            "PATCH", NAMESPACES.path(name=name), changes, unless=404, content_type=MERGE_PATCH
        )


def _belongs(resource: Resource, namespace: str) -> bool:
    return is_reserved(namespace) if resource.namespaced else not namespace


def _key(obj: Object) -> tuple[str, str, str]:
    metadata = msgspec.convert(obj, Record).metadata
    return str(obj.get("kind")), metadata.namespace, metadata.name
