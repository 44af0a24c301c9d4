"""Reads JSON of unknown shape: a custom resource may hold any value anywhere.

A value of the wrong type reads as an empty one.
"""

from collections.abc import Iterable
from typing import Any

Object = dict[str, Any]


def mapping(value: Any) -> Object:
    return value if type(value) is dict else {}


def text(value: Any) -> str:
    return value if type(value) is str else ""


def entries(value: Any) -> list[Object]:
    """The members of a list that are mappings."""
    return [entry for entry in value if type(entry) is dict] if type(value) is list else []


def dig(value: Any, *path: str) -> Any:
    """The value under nested keys, or None."""
    for key in path:
        if type(value) is not dict:
            return None
        value = value.get(key)
    return value


def gather(obj: Object, path: Iterable[str]) -> list[Object]:
    """The mappings under nested keys, taking every member of each list on the way."""
    found = [obj]
    for key in path:
        values = [parent.get(key) for parent in found]
        found = [entry for value in values for entry in ([value] if type(value) is dict else entries(value))]
    return found


def group_of(api_version: Any) -> str:
    return text(api_version).rpartition("/")[0]


def type_id(group: str, kind: str) -> str:
    return (f"{group}.{kind}" if group else kind).lower()


def without_nulls(value: Any) -> Any:
    """Kubernetes and its clients treat null as absent."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    return value
