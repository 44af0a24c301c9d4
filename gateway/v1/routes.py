"""Reads a /v1 URL and method, checks them against the caller's schemas, and has the type answer."""

from starlette.responses import Response

from gateway.apispec.call import Call
from gateway.apispec.replies import SCHEMAS_HEADER, empty, reply, reply_format
from gateway.auth.authenticator import Caller
from gateway.errors import bad_request, denied, not_allowed, not_found
from gateway.kube.resources import object_id
from gateway.v1.bodies import asks_for_dry_run
from gateway.v1.directory import Directories
from gateway.v1.kubetype import KubeType
from gateway.v1.lists import list_collection
from gateway.v1.reshape import check_bounds, presenter
from gateway.v1.types import Outcome, Type, Viewer

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


async def serve_v1(
    call: Call, caller: Caller, directories: Directories, root: str, segments: list[str]
) -> Response:
    """`segments` are those after /v1."""
    call.reply_headers.append((SCHEMAS_HEADER, f"{root}/v1/schemas"))
    _override_method(call)
    type_name, *rest = segments or ["apiRoot"]
    viewer = await directories.enter(
        caller.identity, caller.cluster, root, rest[0] if rest else "", type_name
    )
    type = viewer.types.find(viewer, type_name)
    if type is None:
        # Without RBAC, Drover cannot know that the caller has no right to the type.
        if refusal := viewer.live.authority.refusal(viewer.identity):
            raise refusal
        if reply_format(call) == "html":
            raise not_found(f"there is no type {type_name!r} that you may use")
        return empty(call, 404)
    if "" in rest or len(rest) > (3 if type.namespaced else 1):
        raise not_found(f"this is not the URL of a {type.id} or of its collection")
    # What follows a namespace and a name is a link. No link has a handler here, and an unknown one gives the object.
    namespace, name, *_ = [*rest, "", ""] if type.namespaced else ["", *rest, ""]
    if call.method != "GET" and (len(rest) == 3 or call.param("link")):
        raise not_allowed("a link cannot be written to; subresources are at their Kubernetes URLs")
    check_bounds(call)

    if call.method == "POST" and (action_name := call.param("action")):
        action = (type.resource_actions if name else type.collection_actions).get(action_name)
        if action is None:
            raise denied(f"{type.id} has no action {action_name!r}")
        await _refuse_dry_run(call, f"the action {action_name}")
        return await action.run(call, viewer, object_id(namespace, name) if name else "")
    if call.method == "GET" and not name and isinstance(type, KubeType) and type.feed is None:
        raise type.unlistable()
    if call.method != "GET" and type.read_only:
        raise not_allowed(f"{type.id} is read-only")
    methods = type.methods(viewer)
    if call.method not in (methods.resource if name else methods.collection):
        raise denied(
            f"you may not {call.method} {'an object' if name else 'the collection'} of type {type.id}"
        )
    if call.method != "GET":
        if not type.honours_dry_run:
            await _refuse_dry_run(call, type.id)
        return await send_outcome(call, viewer, type, await type.write(call, viewer, namespace, name))
    if name:
        return await send_outcome(call, viewer, type, await type.get(viewer, namespace, name))
    if type.id == "subscribe":
        raise bad_request("/v1/subscribe is a WebSocket")
    return await reply(call, await list_collection(call, viewer, type, namespace))


async def send_outcome(call: Call, viewer: Viewer, type: Type, outcome: Outcome) -> Response:
    call.warn(*outcome.warnings)
    if outcome.row is None:
        return empty(call, 204)
    present = await presenter(call, viewer, type)
    return await reply(call, present([outcome.row])[0], outcome.status)


async def _refuse_dry_run(call: Call, subject: str) -> None:
    if await asks_for_dry_run(call):
        raise bad_request(f"{subject} has no dry run; nothing was done")


def _override_method(call: Call) -> None:
    if call.method not in _METHODS:
        raise not_allowed(f"/v1 has no {call.method}")
    wanted = call.param("_method").upper() or call.method
    if wanted not in _METHODS or (call.method == "GET" and wanted != "GET"):
        raise not_allowed(f"_method cannot turn {call.method} into {wanted[:10]!r}")
    call.method = wanted
