"""How /v3 knows a Helm release."""

from gateway.shapes import Object, type_id
from gateway.state.payloads import PAYLOADS


def is_release(group: str, kind: str, obj: Object) -> bool:
    payload = PAYLOADS.get(type_id(group, kind))
    return bool(payload and payload.marks(obj))
