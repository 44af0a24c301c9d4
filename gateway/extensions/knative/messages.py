"""The headers and body that `invoke` sends: plain JSON, or a CloudEvent 1.0 in binary mode."""

import re
import uuid
from typing import Any
from urllib.parse import quote

from msgspec.json import encode

from gateway.extensions.interface import Object
from gateway.extensions.knative.destinations import refusal

# Of all attributes together, as headers.
MAX_ATTRIBUTE_BYTES = 32 << 10

_JSON = "application/json"
_UNESCAPED = "".join(chr(code) for code in range(0x21, 0x7F) if chr(code) not in '"%')

Message = tuple[dict[str, str], bytes | None]


def plain(data: Any) -> Message:
    return ({}, None) if data is None else ({"Content-Type": _JSON}, encode(data))


def cloud_event(event: Object, data: Any) -> Message:
    attributes = {"id": str(uuid.uuid4()), "specversion": "1.0"}
    attributes |= {name: value for name, value in event.items() if value is not None}
    data, content_type = attributes.pop("data", data), attributes.pop("datacontenttype", _JSON)
    for name in "type", "source", "id":
        if not attributes.get(name):
            raise refusal("MissingRequired", f"event needs {name}")
    if attributes["specversion"] != "1.0":
        raise refusal("InvalidFormat", "event.specversion must be 1.0")
    if not (isinstance(content_type, str) and re.fullmatch(r"[!-.0-~]+/[ -~]+", content_type)):
        raise refusal("InvalidFormat", "event.datacontenttype must be a media type")
    headers, size = {"Content-Type": content_type}, len(content_type)
    for name, value in attributes.items():
        headers[f"ce-{name}"] = spelled = _attribute(name, value)
        if (size := size + len(f"ce-{name}: {spelled}")) > MAX_ATTRIBUTE_BYTES:
            raise refusal(
                "InvalidFormat", f"an event's attributes may take at most {MAX_ATTRIBUTE_BYTES} bytes"
            )
    return headers, _body(data, content_type)


def _attribute(name: str, value: Any) -> str:
    if not re.fullmatch("[a-z0-9]+", name):
        raise refusal("InvalidFormat", f"an attribute's name has only a-z and 0-9, unlike {name[:100]!r}")
    if type(value) not in (str, int, bool):
        raise refusal("InvalidFormat", f"event.{name[:100]} must be text, an integer or a boolean")
    return quote(value[: MAX_ATTRIBUTE_BYTES + 1], _UNESCAPED) if type(value) is str else str(value).lower()


def _body(data: Any, content_type: str) -> bytes | None:
    if data is None:
        return None
    if content_type.partition(";")[0].strip().lower().endswith(("/json", "+json")):
        return encode(data)
    if not isinstance(data, str):
        raise refusal("InvalidFormat", "data must be text, since event.datacontenttype is not JSON")
    return data.encode()
