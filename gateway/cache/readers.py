"""Gets one field out of a stored row, decoding no more than it must."""

from operator import attrgetter
from typing import Any, TypedDict

import msgspec

from gateway.cache.cells import Cells
from gateway.cache.row import Row
from gateway.errors import invalid_body
from gateway.query.columns import Reader
from gateway.query.fields import ID, NAME, NAMESPACE, Field, is_index, walk
from gateway.query.values import Order

_ATTRIBUTES = {ID: "id", NAME: "name", NAMESPACE: "namespace"}
# Names sort as text even when they look like numbers.
_TEXT_STEPS = ("name", "namespace", "generateName", "uid", "displayName")
# Rows read between two pauses, where the object need not be unpacked.
_AT_HAND = 1024
_CELLS = 128


def reader(field: Field, cells: Cells | None = None) -> Reader:
    """`cells` is None for rows that are stored whole."""
    if field.lookup:
        return Reader(field.lookup, Order.TEXT)
    path = field.path
    if path[0] in ("links", "actions") or path[:2] == ("metadata", "relationships"):
        raise invalid_body(f"{'.'.join(path)} differs between callers, so it cannot be queried")
    if attribute := _ATTRIBUTES.get(field):
        return Reader(attrgetter(attribute), Order.TEXT, _AT_HAND)
    if (label := field.label) is not None:
        return Reader(lambda row: row.labels.get(label), Order.NUMBER, _AT_HAND)
    if cells and path[:2] == ("metadata", "fields"):
        return cells.reader(path[2:])._replace(batch=_CELLS)
    if cells and path[:2] == ("metadata", "state"):
        return Reader(lambda row: walk(row.state and row.state.shown, path[2:]), Order.VALUE, _AT_HAND)

    decode = msgspec.json.Decoder(_only(path)).decode
    managed_fields = path[:2] == ("metadata", "managedFields")

    def read(row: Row) -> Any:
        try:
            return walk(decode(row.json(managed_fields)), path)
        except RecursionError:
            # One tenant's absurdly nested object must not fail everyone's query.
            return None

    return Reader(read, Order.TEXT if path[-1] in _TEXT_STEPS else Order.VALUE)


def _only(path: tuple[str, ...]) -> Any:
    """A type that makes msgspec skip everything off the path, whatever the object holds along it."""
    if not path or is_index(path[0]) or not path[0].isidentifier():
        return Any
    pruned: Any = TypedDict("Pruned", {path[0]: _only(path[1:])}, total=False)  # type: ignore[misc]
    scalar = str | int | float | bool | None
    return pruned | list[pruned | list[Any] | scalar] | scalar
