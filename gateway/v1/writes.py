"""Passes a /v1 write on to Kubernetes."""

from msgspec.json import encode

from gateway.apispec.call import Call
from gateway.cache.shape import is_unshown
from gateway.clusters.writer import Objects
from gateway.errors import ApiError
from gateway.kube.client import APPLY_PATCH, MERGE_PATCH, Reply
from gateway.kube.resources import Resource, object_id
from gateway.shapes import Object, dig, mapping, text
from gateway.state.payloads import PAYLOADS, Payload
from gateway.v1 import bodies

STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_PATCH_TYPES = (STRATEGIC_PATCH, MERGE_PATCH, "application/json-patch+json", APPLY_PATCH)


async def send_write(call: Call, objects: Objects, resource: Resource, namespace: str, name: str) -> Reply:
    """POST, PUT, PATCH or DELETE, as `call.method` says."""
    method, options = call.method, bodies.write_options(call)
    if method == "DELETE":
        return await send_delete(call, objects, namespace, name)
    payload = PAYLOADS.get(resource.id)
    if method == "PATCH":
        patch_type = _patch_type(call)
        if patch_type == STRATEGIC_PATCH or (payload and patch_type == MERGE_PATCH):
            patch = await call.document()
            if patch_type == STRATEGIC_PATCH:
                bodies.restore(patch, resource, object_id(namespace, name))
            # A patch leaves alone what it does not name, and null is its way to remove an entry.
            if payload and dig(patch, "data", payload.key) is not None:
                await _keep_payload(objects, payload, patch, namespace, name)
            body = encode(patch)
        else:
            body = await call.body()
        return await objects.write(method, namespace, name, body, options, patch_type)
    obj = await call.document()
    if method == "POST":
        namespace = bodies.for_create(obj, resource, namespace)
    else:
        bodies.for_update(obj, resource, namespace, name)
        if is_unshown(resource, obj):
            stored = (await objects.get(namespace, name)).json()
            obj["data"] = mapping(stored.get("data")) | mapping(obj.get("data"))
        elif payload:
            await _keep_payload(objects, payload, obj, namespace, name)
    return await objects.write(method, namespace, name, encode(obj), options)


async def send_delete(call: Call, objects: Objects, namespace: str, name: str) -> Reply:
    options = await bodies.delete_options(call)
    return await objects.delete(namespace, name, encode(options), bool(options.dry_run))


def _patch_type(call: Call) -> str:
    # `curl -d` calls any body a form.
    if call.content_type in ("", "application/x-www-form-urlencoded"):
        return STRATEGIC_PATCH
    if call.content_type not in _PATCH_TYPES:
        raise ApiError(
            415, "UnsupportedMediaType", f"a PATCH's Content-Type must be one of {', '.join(_PATCH_TYPES)}"
        )
    return call.content_type


async def _keep_payload(objects: Objects, payload: Payload, obj: Object, namespace: str, name: str) -> None:
    """/v1 leaves a payload out of what it sends, or decodes it, so neither may overwrite the real one."""
    # `excludeValues=data` sends it as "".
    if text(dig(obj, "data", payload.key)):
        return
    try:
        current = (await objects.get(namespace, name)).json()
    except ApiError as error:
        # With only the right to list, the caller may still have got this body from /v1.
        if error.status != 403 or payload.marks(obj):
            raise
        return
    if stored := payload.of(current):
        obj["data"] = mapping(obj.get("data")) | {payload.key: stored}
