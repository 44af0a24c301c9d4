"""The few settings that a login page reads before anyone has logged in."""

from msgspec.json import encode
from starlette.responses import Response

from gateway.apispec.call import Call
from gateway.apispec.replies import Collection, batch_of, reply
from gateway.management.model import Setting
from gateway.management.settings import Settings

_V1_TYPE = "management.cattle.io.setting"


async def serve_public_settings(call: Call, settings: Settings, segments: list[str]) -> Response | None:
    """For a caller with no valid credential. None unless the request is for these."""
    api, type_name, *names = [*segments, ""] if len(segments) < 2 else segments
    type = {"v1": _V1_TYPE, "v3": "setting"}.get(api)
    if call.method != "GET" or call.upgrading or type_name.lower() not in (type, f"{type}s"):
        return None
    url = f"{call.base}/{api}/{type}s"

    def encoded(setting: Setting) -> bytes:
        fields = {
            "value": setting.value,
            "default": setting.default,
            "links": {"self": f"{url}/{setting.name}"},
        }
        named = (
            {"metadata": {"name": setting.name}} if api == "v1" else {"name": setting.name, "baseType": type}
        )
        return encode({"id": setting.name, "type": type, **named, **fields})

    if names:
        found = next((each for each in settings.public() if [each.name] == names), None)
        return await reply(call, encoded(found)) if found else None
    if api != "v1":
        return None
    envelope = {"type": "collection", "resourceType": type, "links": {"self": url}, "actions": {}}
    return await reply(call, Collection(envelope, batch_of(map(encoded, settings.public()))))
