"""Asks an API server which kinds it serves, in the two requests of aggregated discovery."""

import asyncio
import re
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from gateway.errors import unavailable
from gateway.kube.client import Client
from gateway.kube.resources import Resource

_ACCEPT = ",".join(
    [
        *(
            f"application/json;g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList"
            for v in ("v2", "v2beta1")
        ),
        "*/*",
    ]
)
# An aggregated API may call its kinds anything. These names go into URLs and JSON unescaped.
_plain = re.compile(r"[A-Za-z0-9][-A-Za-z0-9._]*").fullmatch


class _Kind(Struct):
    kind: str = ""


class _Subresource(Struct):
    subresource: str
    verbs: tuple[str, ...] | None = None


class _Resource(Struct, rename="camel"):
    resource: str
    response_kind: _Kind | None = None
    scope: str = ""
    verbs: tuple[str, ...] | None = None
    subresources: tuple[_Subresource, ...] = ()


class _Version(Struct):
    version: str
    resources: tuple[_Resource, ...] = ()


class _Name(Struct):
    name: str = ""


class _Group(Struct):
    metadata: _Name = msgspec.field(default_factory=_Name)
    # The preferred version comes first.
    versions: tuple[_Version, ...] = ()


class _Groups(Struct):
    kind: str = ""
    items: tuple[_Group, ...] = ()


@dataclass(frozen=True)
class Discovery:
    # Each group's versions, the preferred one first.
    groups: dict[str, tuple[str, ...]]
    # Every version of every kind, in order of preference.
    resources: tuple[Resource, ...]


async def discover(client: Client) -> Discovery:
    replies = await asyncio.gather(
        *(client.request("GET", path, accept=_ACCEPT) for path in ("/api", "/apis"))
    )
    lists = [msgspec.json.decode(reply.body, type=_Groups) for reply in replies]
    if any(groups.kind != "APIGroupDiscoveryList" for groups in lists):
        raise unavailable("the cluster has no aggregated discovery: Drover needs Kubernetes 1.27 or newer")
    groups = [group for groups in lists for group in groups.items if group.versions]
    return Discovery(
        {group.metadata.name: tuple(version.version for version in group.versions) for group in groups},
        tuple(resource for group in groups for resource in _resources(group)),
    )


def _resources(group: _Group) -> list[Resource]:
    preferred = group.versions[0].version
    return [
        Resource(
            group=group.metadata.name,
            version=version.version,
            kind=found.response_kind.kind,
            plural=found.resource,
            namespaced=found.scope == "Namespaced",
            verbs=found.verbs or (),
            subresources=tuple(
                (sub.subresource, sub.verbs or ()) for sub in found.subresources if _plain(sub.subresource)
            ),
            preferred_version="" if version.version == preferred else preferred,
        )
        for version in group.versions
        for found in version.resources
        if found.response_kind and _plain(f"{group.metadata.name}{version.version}")
        if _plain(found.resource) and _plain(found.response_kind.kind)
    ]
