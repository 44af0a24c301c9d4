"""The translations that many types share. A declaration names one with `as`."""

import binascii
from base64 import b64decode, b64encode
from typing import Any

import msgspec

from gateway.documents import DocumentError, load_json
from gateway.errors import ApiError
from gateway.shapes import Object, mapping, text
from gateway.state.payloads import PAYLOADS
from gateway.v3.declarations import FIELD_PREFIX, Codec, Where
from gateway.v3.mapper import store

CREATOR = FIELD_PREFIX + "creatorId"
# On a pod template, a new value starts a rollout.
REDEPLOYED = "cattle.io/timestamp"


def parse_json(stored: Any) -> Any:
    """None if it is not JSON."""
    try:
        return load_json(text(stored).encode())
    except DocumentError:
        return None


def dump_json(value: Any) -> str | None:
    return msgspec.json.encode(value, order="sorted").decode() if value else None


def from_base64(stored: Any) -> str | None:
    try:
        return b64decode(text(stored)).decode(errors="replace")
    except (binascii.Error, ValueError):
        return None


def to_base64(value: str | None) -> str | None:
    return None if value is None else b64encode(value.encode()).decode()


def local_name(id: str, where: Where) -> str:
    """The name in `<namespace>:<name>`, which must be of the same namespace. A bare name will do."""
    namespace, _, name = id.rpartition(":")
    if namespace not in ("", where.namespace):
        raise ApiError(422, "InvalidReference", f"{id!r} is not in the namespace {where.namespace}")
    return name


def _guard(given: Object | None, stored: Any, where: Where) -> Object | None:
    """Keys that hold `cattle.io/` are Drover's. An update keeps them, and can set only those that are fields."""
    if where.new:
        return {key: value for key, value in (given or {}).items() if key != CREATOR} or None
    kept = {key: value for key, value in mapping(stored).items() if "cattle.io/" in key}
    return kept | {
        key: value
        for key, value in (given or {}).items()
        if "cattle.io/" not in key or key == REDEPLOYED or (key.startswith(FIELD_PREFIX) and key != CREATOR)
    }


def _release(obj: Object) -> Any:
    payload = PAYLOADS.get(text(obj.get("kind")).lower())
    return payload and payload.of(obj)


def _data(obj: Object, where: Where) -> Any:
    """The cache leaves a Helm release out, so /v3 never shows one and never overwrites it by omission."""
    data = obj.get("data")
    return {key: value for key, value in data.items() if key != "release"} if data and _release(obj) else data


def _set_data(data: Object | None, obj: Object, where: Where) -> Object:
    release = _release(obj)
    store(obj, ("data",), {"release": release, **(data or {})} if release else data)
    return obj


CODECS = {
    "json": Codec(lambda stored, _: parse_json(stored), lambda value, *_: dump_json(value)),
    "base64": Codec(lambda stored, _: from_base64(stored), lambda value, *_: to_base64(value)),
    "neighbour": Codec(
        lambda name, where: name and f"{where.namespace}:{name}",
        lambda id, _, where: local_name(id, where) if id else None,
    ),
    "trimmed": Codec(lambda stored, _: stored, lambda value, *_: value and value.strip()),
    "guarded": Codec(lambda stored, _: stored, _guard),
    "data": Codec(_data, _set_data),
}
