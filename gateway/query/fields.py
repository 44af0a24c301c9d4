"""Paths into an object, and the text that a path yields."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from gateway.errors import bad_request

MAX_PATH_STEPS = 32

_NAME = r"[^\s=!(),<>~\[\].\"']+"
PATH = rf"{_NAME}(?:\.{_NAME}|\[[^\[\]]+\])*"
_STEP = re.compile(rf"({_NAME})|\[([^\[\]]+)\]")

# Stands on both sides of each element in a column that keeps an array's elements apart.
ELEMENT_MARK = "\0"


class Field(msgspec.Struct, frozen=True, cache_hash=True):
    path: tuple[str, ...]
    # Arrays keep their elements apart instead of being joined by "|".
    elements: bool = False
    # Gives a row's value where the row does not hold it. Equal lookups must give the same, for ever.
    lookup: Callable[[Any], str | None] | None = None
    # Named in a field selector, where some types give the path another meaning.
    selected: bool = False

    def __str__(self) -> str:
        """As summaries name it: an index, or a key that is not one word, goes in brackets."""
        return self.path[0] + "".join(
            f".{step}" if step.isidentifier() else f"[{step}]" for step in self.path[1:]
        )

    @property
    def label(self) -> str | None:
        path = self.path
        return path[2] if len(path) == 3 and path[:2] == ("metadata", "labels") else None

    def text(self, value: Any) -> str | None:
        """What filters and sorts see of a value. None if it is missing."""
        if value is None:
            return None
        items = value if isinstance(value, list) else (value,)
        if self.elements:
            return ELEMENT_MARK.join(["", *map(_scalar, items), ""])
        return "|".join(map(_scalar, items))


ID = Field(("id",))
NAME = Field(("metadata", "name"))
NAMESPACE = Field(("metadata", "namespace"))


def label_field(key: str) -> Field:
    return Field(("metadata", "labels", key))


def parse_field(text: str) -> Field:
    if not re.fullmatch(PATH, text):
        raise bad_request(f"{text!r} is not a field path such as spec.nodeName or metadata.labels[app]")
    path = tuple(name or key.strip("\"'") for name, key in _STEP.findall(text))
    if len(path) > 3 and path[0] == "metadata" and path[1] in ("labels", "annotations"):
        path = (*path[:2], ".".join(path[2:]))
    if len(path) > MAX_PATH_STEPS:
        raise bad_request(f"a field path may have at most {MAX_PATH_STEPS} steps")
    return Field(path)


def is_index(step: str) -> bool:
    return step.isascii() and step.isdigit() and len(step) < 10


def walk(value: Any, path: tuple[str, ...]) -> Any:
    """The value at a path. A number picks from an array; a name is looked up in each of its elements."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif not isinstance(value, list):
            return None
        elif is_index(step):
            value = value[int(step)] if int(step) < len(value) else None
        else:
            found = (walk(item, (step,)) for item in value)
            value = [part for item in found if item is not None for part in _spread(item)] or None
    return value


def _spread(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _scalar(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else msgspec.json.encode(value).decode()
