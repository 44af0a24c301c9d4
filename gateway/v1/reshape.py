"""The parameters that add to or take from each object sent. Most requests need none, and skip all this."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from gateway.apispec.call import Call
from gateway.cache.row import Row
from gateway.cache.shape import RESERVED
from gateway.errors import bad_request
from gateway.shapes import Object, dig, mapping, text
from gateway.state.payloads import PAYLOADS, Payload
from gateway.v1.associated import Associate, associator
from gateway.v1.kubetype import KubeType
from gateway.v1.links import native_url
from gateway.v1.render import Renderer
from gateway.v1.types import Type, Viewer

MAX_PATHS = 64
_PATH_PARAMETERS = ("include", "exclude", "excludeValues")
_MANAGED_FIELDS = ["metadata", "managedFields"]
_CHECKED_VERBS = ("create", "update", "delete", "list", "get", "watch", "patch")

Edit = Callable[[Object, Row], None]
Path = list[str]


def check_bounds(call: Call) -> None:
    """Comes before anything is done, so that a refusal never follows a write."""
    for name, values in call.params.items():
        named = values[0].split(",") if name == "checkPermissions" else values
        if len(named) > MAX_PATHS and name in (*_PATH_PARAMETERS, "checkPermissions"):
            raise bad_request(f"`{name}` may name at most {MAX_PATHS} things")


async def presenter(
    call: Call, viewer: Viewer, type: Type, listed: Sequence[Row] = ()
) -> Callable[[Sequence[Row]], list[bytes]]:
    """Encodes rows as the request asks. Only those that are `listed` can have associated data."""
    if not type.queryable:
        return Renderer(viewer, type).rows
    included, excluded, blanked = (_paths(call, name) for name in _PATH_PARAMETERS)
    render = Renderer(viewer, type, managed_fields=_MANAGED_FIELDS not in excluded).rows
    edits: list[Edit] = []
    payload = PAYLOADS.get(type.id)
    if payload and call.param(payload.parameter) == "true":
        edits.append(partial(_add_payload, payload))
    if (
        call.param("includeAssociatedData") == "true"
        and isinstance(type, KubeType)
        and (associate := await associator(viewer, type, listed))
    ):
        edits.append(partial(_add_associated, associate))
    if included:
        edits.append(partial(_keep_only, included))
    edits += [partial(_drop, path) for path in excluded if path != _MANAGED_FIELDS]
    edits += [partial(_blank, path, payload) for path in blanked]
    if checked := call.param("checkPermissions"):
        names = checked.split(",")
        kinds = {
            name: kind for name in names if isinstance(kind := viewer.types.find(viewer, name), KubeType)
        }
        edits.append(partial(_add_permissions, viewer, kinds))
    if not edits:
        return render

    def present(batch: Sequence[Row]) -> list[bytes]:
        encoded = []
        for row, whole in zip(batch, render(batch), strict=True):
            obj = msgspec.json.decode(whole)
            for edit in edits:
                edit(obj, row)
            encoded.append(msgspec.json.encode(obj))
        return encoded

    return present


def _paths(call: Call, name: str) -> list[Path]:
    return [value.split(".") for value in call.params.get(name, ())]


def _keep_only(paths: list[Path], obj: Object, row: Row) -> None:
    whole = dict(obj)
    obj.clear()
    obj.update({key: whole[key] for key in RESERVED if key in whole})
    for *parents, last in paths:
        source = mapping(dig(whole, *parents))
        if last in source:
            target: Any = obj
            for key in parents:
                target = target.setdefault(key, {})
            target[last] = source[last]


def _drop(path: Path, obj: Object, row: Row) -> None:
    if path[0] not in RESERVED:
        mapping(dig(obj, *path[:-1])).pop(path[-1], None)


def _blank(path: Path, payload: Payload | None, obj: Object, row: Row) -> None:
    if path[0] not in RESERVED:
        values = mapping(dig(obj, *path))
        values.update(dict.fromkeys(values, ""))
        if payload and row.payload and path == ["data"]:
            values[payload.key] = ""


def _add_payload(payload: Payload, obj: Object, row: Row) -> None:
    if row.payload:
        stored = row.unpack(row.payload).decode()
        obj["data"][payload.key] = payload.decode(obj["kind"], stored) or stored


def _add_associated(associate: Associate, obj: Object, row: Row) -> None:
    if data := associate(row):
        obj["metadata"]["associatedData"] = data


def _add_permissions(viewer: Viewer, types: dict[str, KubeType], obj: Object, row: Row) -> None:
    namespace = (text(dig(obj, "status", "backingNamespace")) or row.id).replace("/", "-")
    permissions = obj["resourcePermissions"] = {}
    for name, type in types.items():
        resource = type.resource
        if verbs := [verb for verb in _CHECKED_VERBS if type.allows(viewer, verb, namespace)]:
            permissions[name] = dict.fromkeys(verbs, native_url(viewer.root, resource, namespace))
