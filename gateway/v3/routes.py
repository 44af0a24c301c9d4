"""Reads a /v3 URL and method, and has the type answer."""

import asyncio
from dataclasses import replace
from functools import cached_property

from msgspec.json import encode
from starlette.responses import Response
from starlette.types import ASGIApp, Send

from gateway.apispec.call import Call
from gateway.apispec.replies import empty, error_reply, reply
from gateway.auth.authenticator import Caller
from gateway.errors import ApiError, bad_request, denied, not_allowed, not_found
from gateway.management.service import Management
from gateway.shapes import Object
from gateway.subscribe.socket import Sockets
from gateway.v1.directory import Directories
from gateway.v3.catalog import Catalog
from gateway.v3.context import CLUSTER, MANAGEMENT, PROJECT, Context
from gateway.v3.lists import list_collection, whole_collection
from gateway.v3.mapped import Mapped
from gateway.v3.render import decorate, render
from gateway.v3.schemas import schemas, version
from gateway.v3.subscribe import subscribe
from gateway.v3.types import ApiType, Item, Result
from gateway.v3.validation import validated

_ROOTS = {"cluster": CLUSTER, "clusters": CLUSTER, "project": PROJECT, "projects": PROJECT}
_BELONGING = {CLUSTER: ("project", "clusterRoleTemplateBinding"), PROJECT: ("projectRoleTemplateBinding",)}
# What every root has besides its types.
_OWN = ("schema", "schemas", "subscribe")


def _load() -> Catalog:
    from gateway.v3.registry import load

    return load()


class V3:
    def __init__(self, management: Management, directories: Directories, sockets: Sockets) -> None:
        self._management = management
        self._directories = directories
        self._sockets = sockets

    @cached_property
    def _loading(self) -> asyncio.Future[Catalog]:
        """Importing and building the types takes a tenth of a second, which start-up is spared."""
        return asyncio.ensure_future(asyncio.to_thread(_load))

    @property
    def _catalog(self) -> Catalog:
        return self._loading.result()

    async def serve(self, call: Call, send: Send, caller: Caller, segments: list[str]) -> ASGIApp | None:
        """`segments` are those after /v3. None once a WebSocket has been served."""
        if not self._loading.done():
            await asyncio.shield(self._loading)
        context = top = Context(call, caller, self._management, self._directories, self._sockets.revocations)
        rest = segments
        if len(segments) > 1 and (root := _ROOTS.get(segments[0].lower())):
            id, rest = segments[1], segments[2:]
            cluster_id, project_id = (id, "") if root == CLUSTER else (id.partition(":")[0], id)
            context = replace(top, root=root, cluster_id=cluster_id, project_id=project_id)
        call.reply_headers.append(("x-api-schemas", f"{context.url}/schemas"))
        try:
            if call.scope["type"] == "websocket":
                if rest != ["subscribe"]:
                    raise not_found("there is no WebSocket at this URL")
                await subscribe(context, send, self._catalog, self._sockets)
                return None
            if rest and (parent := self._parent(context, rest[0])):
                call.params |= {field: [id] for field, id in parent.items()}
                return await self._route(top, rest, parent)
            if not rest or not (rest[0].lower() in _OWN or self._catalog.find(context.root, rest[0])):
                # A cluster's or a project's root is itself a resource of /v3.
                return await self._route(top, segments)
            await context.open()
            return await self._route(context, rest)
        except ApiError as error:
            if error.status == 401:
                raise
            spelling = {"code": "MethodNotAllow"} if error.code == "MethodNotAllowed" else {}
            return await error_reply(call, error, {"baseType": "error", **spelling})

    def _parent(self, context: Context, name: str) -> Object:
        """Where a type of /v3 is addressed below the cluster or project that it belongs to, the field that says so."""
        type = self._catalog.find(MANAGEMENT, name)
        if type and type.id in _BELONGING.get(context.root, ()):
            return {f"{context.root}Id": context.project_id or context.cluster_id}
        return {}

    async def _route(self, context: Context, segments: list[str], parent: Object | None = None) -> Response:
        call = context.call
        name, id, link, *beyond = [*segments, "", "", ""][: max(len(segments), 3)]
        type = self._catalog.find(context.root, name)
        if beyond or "" in segments or (name and not type and (link or name.lower() not in _OWN)):
            raise not_found("there is nothing at this URL; /v3/schemas lists the types")
        if type is None:
            if call.method != "GET":
                raise not_allowed(f"this URL has no {call.method}")
            if name.lower() == "subscribe":
                raise bad_request("subscribe is a WebSocket")
            return await reply(
                call, await schemas(context, self._catalog, id) if name else await self._top(context)
            )
        if call.method == "POST" and not link and (action := call.param("action")):
            return await self._act(context, type, id, action)
        if link:
            return await _follow_link(context, type, id, link)
        if call.method not in (type.offered.resource if id else type.offered.collection):
            raise not_allowed(
                f"{'a resource' if id else 'the collection'} of type {type.id} has no {call.method}"
            )
        if call.method == "GET" and not id:
            if "GET" not in (await type.methods(context)).collection:
                raise denied(f"you may not list {type.plural}")
            return await reply(call, await list_collection(context, type))
        if call.method == "GET":
            return await _send(context, await type.get(context, id))
        if call.method == "DELETE":
            lingering = await type.delete(context, id)
            return await _send(context, lingering) if lingering else empty(call, 204)
        body = await call.document() | (parent or {})
        type = await type.concrete(context, id, body)
        fields = validated(type.shape, body, creating=not id)
        if id:
            return await _send(
                context, await type.update(context, id, fields, call.param("_replace") == "true")
            )
        return await _send(context, await type.create(context, fields), 201)

    async def _top(self, context: Context) -> bytes:
        links = {"self": context.top, **{name: f"{context.top}/{name}" for name in ("schemas", "subscribe")}}
        for type in self._catalog.under(MANAGEMENT):
            if "GET" in (await type.methods(context)).collection:
                links[type.plural] = type.url(context)
        return encode(
            {"type": "apiRoot", "baseType": "apiRoot", "apiVersion": version(MANAGEMENT), "links": links}
        )

    async def _act(self, context: Context, type: ApiType, id: str, name: str) -> Response:
        unknown = ApiError(422, "InvalidAction", f"{type.id} has no action {name!r}")
        unavailable = f"the action {name} is not available to you now"
        if not id:
            if (collective := type.collection_actions.get(name)) is None:
                raise unknown
            if not collective.available(context):
                raise ApiError(404, "ActionNotAvailable", unavailable)
            result = await collective.run(context, await self._input(context, collective.input))
            return await _send_result(context, type, result, collective.output)
        item = await type.get(context, id)
        type = item.entry.type
        if (action := type.actions.get(name)) is None:
            raise unknown
        await decorate(context, type, [item])
        if not action.available(context, item):
            raise ApiError(404, "ActionNotAvailable", unavailable)
        result = await action.run(context, item, await self._input(context, action.input))
        return await _send_result(context, type, result, action.output)

    async def _input(self, context: Context, shape: str) -> Object:
        return validated(self._catalog.shapes[shape], await context.call.document()) if shape else {}


async def _follow_link(context: Context, type: ApiType, id: str, link: str) -> Response:
    call = context.call
    if call.method not in (("GET", "PUT") if link == "yaml" else ("GET",)):
        raise not_allowed(f"this link has no {call.method}")
    item = await type.get(context, id)
    type = item.entry.type
    if link in type.related:
        items = await type.related[link](context, item)
        return await reply(
            call, await whole_collection(context, items[0].entry.type if items else type, items)
        )
    if link == "yaml" and isinstance(type, Mapped) and MANAGEMENT not in type.roots:
        obj = await (
            type.store(context, id, await call.document())
            if call.method == "PUT"
            else type.stored(context, id)
        )
        obj["metadata"].pop("managedFields", None)
        if "json" not in call.headers.get("accept", ""):
            call.params.setdefault("_format", ["yaml"])
        return await reply(call, encode(obj))
    raise not_found(f"a {type.id} has no link {link!r}")


async def _send(context: Context, item: Item, status: int = 200) -> Response:
    await decorate(context, item.entry.type, [item])
    return await reply(context.call, render(context, [item])[0], status)


async def _send_result(context: Context, type: ApiType, result: Result, output: str) -> Response:
    match result:
        case None:
            return empty(context.call, 200)
        case Item():
            return await _send(context, result)
        case list():
            return await reply(context.call, await whole_collection(context, type, result))
        case dict():
            return await reply(
                context.call, encode({"type": output, "baseType": output, "links": {}, **result})
            )
    return result
