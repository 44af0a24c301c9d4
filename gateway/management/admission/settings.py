"""Guards settings, features and stored preferences."""

from gateway import data
from gateway.errors import invalid_body, not_allowed
from gateway.management.admission.guard import Guard, Request
from gateway.management.model import Feature, Record, Setting
from gateway.management.settings import is_number

MAX_VALUE_BYTES = 256 << 10


class SettingGuard(Guard[Setting]):
    async def check(self, request: Request, old: Setting | None, new: Setting) -> None:
        declared = data.load("settings")
        if new.name in declared["readOnly"]:
            raise not_allowed(f"the setting {new.name} follows from how Drover was started")
        if len(new.value) + len(new.default) > MAX_VALUE_BYTES:
            raise invalid_body(f"a setting may take at most {MAX_VALUE_BYTES} bytes", "value")
        new.default = old.default if old else new.default
        new.value = new.value or new.default
        if is_number(declared["Setting"].get(new.name, "")) and not is_number(new.value):
            raise invalid_body(f"the setting {new.name} takes a whole number", "value")
        new.customized = new.value != new.default
        new.source = "db" if new.customized else "default"

    async def delete(self, request: Request, old: Setting) -> None:
        if old.name in data.load("settings")["Setting"]:
            raise not_allowed("a built-in setting cannot be deleted; an empty value restores its default")


class FeatureGuard(Guard[Feature]):
    async def check(self, request: Request, old: Feature | None, new: Feature) -> None:
        if old is None or new.spec != old.spec:
            raise not_allowed("features are locked: they say what Drover has")
        new.status = old.status

    async def delete(self, request: Request, old: Feature) -> None:
        raise not_allowed("a feature cannot be deleted")


class PreferenceGuard(Guard[Record]):
    async def check(self, request: Request, old: Record | None, new: Record) -> None:
        raise not_allowed("each user writes their own preferences, at /v1/userpreferences")
