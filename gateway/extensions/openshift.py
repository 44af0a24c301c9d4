"""OpenShift: states, and /oapi/v1, where its kinds were served before they had groups."""

import asyncio

from gateway import data
from gateway.extensions.interface import Alias, ApiError, Caller, Extension, Forward, Object, entries, text

_DATA = data.load("extensions/openshift")
_GROUPS = {
    resource: f"{group}.openshift.io/v1"
    for group, resources in _DATA["oapi"].items()
    for resource in resources
}
_ROOT = "/oapi/v1"
# Kubernetes answers 403 for a path that no rule of the caller's names, whether or not it exists.
_ABSENT = (403, 404)
# These carry a build's output, its input or another system's event.
_OPAQUE = ("log", "instantiatebinary", "webhooks")


async def _oapi(caller: Caller, path: str) -> Forward | Object:
    native, aliased = await asyncio.gather(caller.get(_ROOT, _ABSENT), _alias(caller, path))
    if found := Forward(path) if native else aliased:
        return found
    raise ApiError(404, "NotFound", f"the cluster serves no OpenShift resource at {path[:200]}")


async def _constraints(caller: Caller, path: str) -> Forward:
    """SecurityContextConstraints were the one kind that OpenShift added to /api."""
    return await _forward(caller, path.removeprefix("/api/v1")) or Forward(path)


async def _alias(caller: Caller, path: str) -> Forward | Object | None:
    if path.removesuffix("/") not in ("/oapi", _ROOT):
        return await _forward(caller, path.removeprefix(_ROOT)) if path.startswith(f"{_ROOT}/") else None
    served = {
        each["groupVersion"] for group in (await caller.get("/apis"))["groups"] for each in group["versions"]
    }
    groups = sorted(served.intersection(_GROUPS.values()))
    if not groups:
        return None
    if not path.startswith(_ROOT):
        return {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}
    # An aggregated API that is down leaves out only its own resources.
    found = await asyncio.gather(*(_resources(caller, group, (*_ABSENT, 503)) for group in groups))
    resources = sorted((each for some in found for each in some), key=lambda each: each["name"])
    return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "v1", "resources": resources}


async def _forward(caller: Caller, rest: str) -> Forward | None:
    """`rest` is what follows the version in a path."""
    segments = rest.removeprefix("/watch").split("/")[1:]
    resource, *below = segments[2:] if segments[:1] == ["namespaces"] and segments[2:] else segments or [""]
    group = _GROUPS.get(resource)
    if not (group and any(each["name"] == resource for each in await _resources(caller, group, _ABSENT))):
        return None
    opaque = len(below) > 1 and below[1] in _OPAQUE
    return Forward(f"/apis/{group}{rest}", None if opaque else ("v1", group))


async def _resources(caller: Caller, group: str, unless: tuple[int, ...]) -> list[Object]:
    """The group's discovery entries, subresources included, that /oapi had."""
    listed = entries((await caller.get(f"/apis/{group}", unless) or {}).get("resources"))
    return [each for each in listed if _GROUPS.get(text(each.get("name")).partition("/")[0]) == group]


EXTENSION = Extension(
    states=_DATA["states"],
    aliases=[
        Alias("/oapi", _oapi),
        Alias("/api/v1/securitycontextconstraints", _constraints),
        Alias("/api/v1/watch/securitycontextconstraints", _constraints),
    ],
)
