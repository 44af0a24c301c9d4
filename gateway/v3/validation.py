"""Checks input against a shape, and drops what cannot be written."""

import binascii
import re
from base64 import b64decode
from typing import Any

from gateway.errors import ApiError, invalid_body
from gateway.shapes import Object
from gateway.times import parse_time
from gateway.v3.declarations import TEXTS, Field, Shape, ValueType

# In one request's body. They bound the time for which mapping it holds the event loop.
MAX_OBJECTS = 1000
MAX_VALUES = 20_000

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_NAMES = {
    "dnsLabel": (re.compile(_LABEL), 63, "lower-case letters, digits and inner hyphens"),
    "hostname": (
        re.compile(rf"{_LABEL}(?:\.{_LABEL})*"),
        253,
        "lower-case letters, digits, inner hyphens and dots",
    ),
}
_INTEGER = re.compile(r"-?\d{1,18}", re.ASCII)
_BOOLEANS = {"true": True, "false": False}


def invalid(code: str, path: str, problem: str) -> ApiError:
    """`path` is such as `containers[0].image`. The error's fieldName is its last field."""
    return ApiError(422, code, f"{path} {problem}", re.sub(r"\[.*?\]", "", path).rpartition(".")[2])


def validated(shape: Shape, given: Object, creating: bool = True) -> Object:
    """The writable fields of `given`, in their declared types, and defaults for fields that are not stored."""
    return _Validator().object(shape, given, "", creating, creating)


class _Validator:
    def __init__(self) -> None:
        self._objects = self._values = 0

    def object(self, shape: Shape, given: Object, prefix: str, creating: bool, whole: bool) -> Object:
        """An object that is not `whole` will be merged into a stored one, so it may leave anything out."""
        self._objects += 1
        if self._objects > MAX_OBJECTS:
            raise invalid_body(f"the body holds more than the limit of {MAX_OBJECTS} objects")
        result = {}
        for name, field in shape.fields.items():
            value, path = given.get(name), prefix + name
            if field.refused and value:
                raise invalid_body(f"{path} is not supported: {field.refused}", name)
            if not field.writable(creating):
                continue
            if value is None and whole and field.default is not None:
                value = field.default
            if field.required and value in (None, "") and (whole or name in given):
                code = "NotNullable" if value is None and not whole else "MissingRequired"
                raise invalid(code, path, "is required")
            if value is not None:
                result[name] = self._value(field, field.type, value, path, creating, whole)
            elif name in given:
                result[name] = None
        return result

    def _value(
        self, field: Field, type_: ValueType, value: Any, path: str, creating: bool, whole: bool
    ) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise invalid_body(f"the body holds more than the limit of {MAX_VALUES} values")
        if type_.kind == "json":
            return value
        if type_.shape and type(value) is dict:
            return self.object(type_.shape, value, path + ".", creating, whole)
        if element := type_.element:
            if type_.kind == "array" and type(value) is list:
                return [
                    self._value(field, element, v, f"{path}[{n}]", True, True) for n, v in enumerate(value)
                ]
            if type_.kind == "map" and type(value) is dict:
                return {
                    key: self._value(field, element, each, f"{path}[{key}]", True, True)
                    for key, each in value.items()
                    if each is not None
                }
        elif (scalar := _scalar(type_.kind, value)) is not None:
            if scalar != "":
                _check_format(type_.kind, scalar, path)
                _check_limits(field.limits, scalar, path)
            return scalar
        raise invalid("InvalidFormat", path, f"must be of type {type_.spelling}")


def _scalar(kind: str, value: Any) -> Any:
    """Forms send everything as text, and YAML makes numbers of text, so both are converted."""
    if type(value) is float and value.is_integer() and kind != "float":
        value = int(value)
    if kind in TEXTS:
        if type(value) is bool:
            return str(value).lower()
        if type(value) is str and kind in _NAMES:
            return value.strip()
        return str(value) if type(value) in (str, int, float) else None
    if kind == "boolean":
        return value if type(value) is bool else _BOOLEANS.get(str(value).lower())
    if kind == "object":
        return None
    if type(value) is str and _INTEGER.fullmatch(value):
        return int(value)
    if type(value) is int:
        return value if abs(value) < 1 << 63 else None
    return value if (kind, type(value)) in (("intOrString", str), ("float", float)) else None


def _check_format(kind: str, value: Any, path: str) -> None:
    if kind in _NAMES:
        pattern, longest, allowed = _NAMES[kind]
        if len(value) > longest or not pattern.fullmatch(value):
            raise invalid("InvalidFormat", path, f"must be at most {longest} {allowed}")
    elif kind == "date" and parse_time(value) is None:
        raise invalid("InvalidDateFormat", path, "must be a time such as 2030-01-31T12:00:00Z")
    elif kind == "base64":
        try:
            b64decode(value.replace("\n", ""), validate=True)
        except (binascii.Error, ValueError):
            raise invalid("InvalidFormat", path, "must be base64") from None


def _check_limits(limits: Object, value: Any, path: str) -> None:
    for name, limit in limits.items():
        if name == "options" and value not in limit:
            raise invalid("InvalidOption", path, f"must be one of {', '.join(limit)}")
        if name == "min" and value < limit:
            raise invalid("MinLimitExceeded", path, f"must be at least {limit}")
        if name == "max" and value > limit:
            raise invalid("MaxLimitExceeded", path, f"must be at most {limit}")
        if name == "minLength" and len(value) < limit:
            raise invalid("MinLengthExceeded", path, f"must have at least {limit} characters")
        if name == "maxLength" and len(value) > limit:
            raise invalid("MaxLengthExceeded", path, f"must have at most {limit} characters")
        if name == "validChars" and not set(value) <= set(limit):
            raise invalid("InvalidCharacters", path, f"may hold only these characters: {limit}")
        if name == "invalidChars" and not set(value).isdisjoint(limit):
            raise invalid("InvalidCharacters", path, f"may hold none of these characters: {limit}")
