"""Counts of one type by namespace and state, kept current by its changes."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from operator import add, sub

from msgspec.json import encode

from gateway.cache.row import Row
from gateway.signals import Signal

# Objects; those with an error; those transitioning; those transitioning without an error.
Numbers = tuple[int, ...]

_ZERO: Numbers = (0, 0, 0, 0)


def _numbers(row: Row | None) -> Numbers:
    if row is None:
        return _ZERO
    error, transitioning = (row.state.error, row.state.transitioning) if row.state else (False, False)
    return 1, error, transitioning, transitioning and not error


class Tally:
    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.by_namespace: dict[str, Numbers] = {}
        self.changed = Signal()
        for row in rows:
            self.update(None, row)

    @property
    def any_unhealthy(self) -> bool:
        return any(errors or transitioning for _, errors, transitioning, _ in self.by_namespace.values())

    def update(self, old: Row | None, new: Row | None) -> None:
        row, before, after = new or old, _numbers(old), _numbers(new)
        if row and before != after:
            numbers = tuple(map(sub, map(add, self.by_namespace.get(row.namespace, _ZERO), after), before))
            self.by_namespace[row.namespace] = numbers
            if not numbers[0]:
                del self.by_namespace[row.namespace]
            self.changed.fire()


def describe(by_namespace: Mapping[str, Numbers]) -> bytes:
    """One type's entry in /v1/counts."""
    summary = _summary(tuple(map(sum, zip(_ZERO, *by_namespace.values(), strict=True))))
    namespaces = b",".join(
        [encode(ns) + b":" + _summary(numbers) for ns, numbers in by_namespace.items() if ns]
    )
    return (
        b'{"summary":%b,"namespaces":{%b}}' % (summary, namespaces)
        if namespaces
        else b'{"summary":%b}' % summary
    )


@lru_cache(maxsize=4096)
def _summary(numbers: Numbers) -> bytes:
    count, errors, transitioning, in_progress = numbers
    states = {name: number for name, number in (("error", errors), ("in-progress", in_progress)) if number}
    fields = {"count": count, "states": states, "errors": errors, "transitioning": transitioning}
    return encode({name: value for name, value in fields.items() if value})
