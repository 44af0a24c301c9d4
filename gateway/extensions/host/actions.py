"""Runs an extension's action for a /v1 request."""

from functools import partial

from msgspec.json import encode
from starlette.responses import Response

from gateway.apispec.call import Call
from gateway.apispec.replies import reply
from gateway.errors import not_found
from gateway.extensions.host.caller import AsCaller
from gateway.extensions.host.faults import blaming
from gateway.extensions.interface import Action, Object, Request
from gateway.kube.client import JSON, MERGE_PATCH
from gateway.v1 import types
from gateway.v1.types import Type, Viewer


def attach(extension: str, action: Action, type: Type) -> None:
    offered = type.collection_actions if action.collection else type.resource_actions
    offered.setdefault(
        action.name, types.Action(partial(_run, extension, action), action.input, action.output)
    )


async def _run(extension: str, action: Action, call: Call, viewer: Viewer, id: str) -> Response:
    body, subject = await call.document(), {}
    if id:
        namespace, _, name = id.rpartition("/")
        row = (await _type(viewer, action.type).get(viewer, namespace, name)).row
        subject = row.decode(dict) if row else {}
    live = viewer.live
    caller = AsCaller(live.cluster.connection, viewer.identity)
    request = Request(caller, body, subject, live.cache.discovery.resources, partial(_write, viewer))
    with blaming(extension, f"in the action {action.name}"):
        result = encode(({"type": action.output} if action.output else {}) | await action.run(request))
    return await reply(call, result)


async def _write(viewer: Viewer, method: str, type_id: str, obj: Object) -> Object:
    metadata = obj["metadata"]
    reply = (
        await _type(viewer, type_id)
        .objects(viewer)
        .write(
            method,
            metadata.get("namespace", ""),
            "" if method == "POST" else metadata["name"],
            encode(obj),
            content_type=MERGE_PATCH if method == "PATCH" else JSON,
        )
    )
    written: Object = reply.json()
    return written


def _type(viewer: Viewer, id: str) -> Type:
    if (type := viewer.types.all().get(id)) is None:
        raise not_found(f"the cluster has no type {id}")
    return type
