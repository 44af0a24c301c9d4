"""Passes a /v1 write on to Kubernetes."""

from msgspec.json import encode

from gateway.apispec.call import Call
from gateway.clusters.writer import Objects
from gateway.errors import ApiError
from gateway.kube.client import Reply
from gateway.kube.resources import Resource, object_id
from gateway.shapes import Object, dig, mapping
from gateway.state import helm
from gateway.v1 import bodies

STRATEGIC_PATCH = "application/strategic-merge-patch+json"


async def send_write(call: Call, objects: Objects, resource: Resource, namespace: str, name: str) -> Reply:
    """POST, PUT, PATCH or DELETE, as `call.method` says."""
    method, options = call.method, bodies.write_options(call)
    if method == "DELETE":
        deletion = await bodies.delete_options(call)
        return await objects.delete(namespace, name, encode(deletion), bool(deletion.get("dryRun")))
    if method == "PATCH":
        patch_type = call.content_type or STRATEGIC_PATCH
        if patch_type == STRATEGIC_PATCH:
            bodies.restore(patch := await call.document(), resource, object_id(namespace, name))
            body = encode(patch)
        else:
            body = await call.body()
        return await objects.write(method, namespace, name, body, options, patch_type)
    obj = await call.document()
    if method == "POST":
        namespace = bodies.for_create(obj, resource, namespace)
    else:
        bodies.for_update(obj, resource, namespace, name)
        await _keep_release(objects, resource, obj, namespace, name)
    return await objects.write(method, namespace, name, encode(obj), options)


async def _keep_release(objects: Objects, resource: Resource, obj: Object, namespace: str, name: str) -> None:
    """/v1 leaves a Helm release out of what it sends, or decodes it, so neither may overwrite the real one."""
    group, kind = resource.group, resource.kind
    given = dig(obj, "data", "release")
    # `excludeValues=data` sends it as "".
    if not helm.may_hold_release(group, kind) or (given and isinstance(given, str)):
        return
    try:
        current = (await objects.get(namespace, name)).json()
    except ApiError as error:
        # With only the right to list, the caller may still have got this body from /v1.
        if error.status != 403 or helm.is_release(group, kind, obj):
            raise
        return
    if helm.is_release(group, kind, current) and (release := dig(current, "data", "release")):
        obj["data"] = mapping(obj.get("data")) | {"release": release}
