"""The part of kubectl's JSONPath dialect that printer columns use: keys, indexes and equality filters."""

import re
from functools import lru_cache
from typing import Any

_STEP = re.compile(
    r"""\.(?P<key>(?:[^.\[\\]|\\.)+)
      | \[(?P<quote>['"])(?P<quoted>.*?)(?P=quote)\]
      | \[(?P<index>-?\d{1,6})(?P<slice>:)?\]
      | \[(?P<all>\*)\]
      | \[\?\(\s*@(?P<test>[^=!\s]+)\s*(?P<sign>==|!=)\s*(?P<mark>['"]?)(?P<value>.*?)(?P=mark)\s*\)\]""",
    re.VERBOSE,
)


@lru_cache(maxsize=1024)
def _steps(path: str) -> tuple[re.Match[str], ...] | None:
    steps = tuple(_STEP.finditer(path))
    return steps if sum(len(step[0]) for step in steps) == len(path) else None


def first_match(value: Any, path: str) -> Any:
    """The first value at a path such as `.status.conditions[?(@.type=="Ready")].reason`, else None."""
    steps = _steps(path)
    if steps is None:
        return None
    found = [value]
    for step in steps:
        found = [child for parent in found for child in _children(parent, step) if child is not None]
    return found[0] if found else None


def _children(parent: Any, step: re.Match[str]) -> list[Any]:
    if key := step["key"] or step["quoted"]:
        return [parent.get(key.replace("\\", ""))] if isinstance(parent, dict) else []
    if not isinstance(parent, list):
        return []
    if step["index"]:
        index = int(step["index"])
        return parent[index:][: None if step["slice"] else 1] if index >= -len(parent) else []
    if step["test"]:
        wanted = step["sign"] == "=="
        return [
            item for item in parent if (_spelled(first_match(item, step["test"])) == step["value"]) == wanted
        ]
    return parent


def _spelled(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
