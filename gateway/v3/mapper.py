"""Turns a Kubernetes object into /v3 fields, and lays changed fields back over the object.

A write never rebuilds an object. It compares each given field with what a read shows and touches only those
that differ, so writing back what was read changes nothing, and what /v3 does not show is kept.
"""

from collections import defaultdict, deque
from copy import deepcopy
from typing import Any

from gateway.shapes import Object, dig, entries, mapping, text
from gateway.times import parse_time
from gateway.v3.declarations import TEXTS, Field, Path, Shape, ValueType, Where

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(TEXTS, (str,)),
    "int": (int,),
    "float": (int, float),
    "boolean": (bool,),
    "intOrString": (int, str),
}


def read(shape: Shape, source: Object, where: Where, reveal: bool = False) -> Object:
    """`reveal` adds the write-only fields, though never passwords."""
    return _fields(shape, shape.codec.decode(source, where) if shape.codec else source, where, reveal)


def _fields(shape: Shape, source: Object, where: Where, reveal: bool) -> Object:
    shown: Object = {}
    for name, field in shape.fields.items():
        path, kind = field.path, field.type.kind
        if path is None or (field.write_only and (kind == "password" or not reveal)):
            continue
        value = source.get(path[0]) if len(path) == 1 else dig(source, *path)
        if value is not None and field.codec:
            value = field.codec.decode(value, where)
        if value is not None:
            value = _value(field.type, value, where, reveal)
            if field.group and all(each is None for each in mapping(value).values()):
                value = None
        if value is None or (kind == "reference" and not value):
            value = field.default
        if value is not None or kind == "reference":
            shown[name] = value
        if kind == "date" and (moment := parse_time(value)) is not None:
            shown[name + "TS"] = int(moment * 1000)
    return shown


def _value(type_: ValueType, value: Any, where: Where, reveal: bool) -> Any:
    """None for a value of the wrong type, which anyone can put in an annotation and which breaks Go clients."""
    if allowed := _PYTHON_TYPES.get(type_.kind):
        return value if type(value) in allowed else None
    if type_.shape:
        return read(type_.shape, value, where, reveal) if type(value) is dict else None
    if (element := type_.element) is None:
        return value
    if type_.kind == "array" and type(value) is list:
        return [shown for each in value if (shown := _value(element, each, where, reveal)) is not None]
    if type_.kind == "map" and type(value) is dict:
        pairs = ((key, _value(element, each, where, reveal)) for key, each in value.items())
        return {key: shown for key, shown in pairs if shown is not None}
    return None


def write(shape: Shape, source: Object | None, given: Object, where: Where, replace: bool = False) -> Object:
    """A changed copy of `source`, or a new object if it is None. `replace` clears the fields that are not given."""
    return _object(shape, deepcopy(source), given, where, replace, source is None)


def _object(
    shape: Shape, stored: Object | None, given: Object, where: Where, replace: bool, creating: bool
) -> Object:
    stored = stored or {}
    decoded = shape.codec.decode(stored, where) if shape.codec else stored
    source = deepcopy(decoded) if shape.codec else stored
    before = {} if creating else _fields(shape, source, where, False)
    # Some fields are kept in annotations. A body that has both may have edited only the field, so that comes last.
    for name, field in sorted(shape.fields.items(), key=lambda item: not _is_annotations(item[1])):
        if field.path is None or not field.writable(creating):
            continue
        if name not in given and not (creating or (replace and not field.write_only)):
            continue
        value = field.default if given.get(name) is None else given[name]
        if value != before.get(name) and (value or not field.write_only):
            _put(field, field.path, source, value, where, replace, creating)
            if _is_annotations(field) and not creating:
                before = _fields(shape, source, where, False)
    if not shape.codec:
        return source
    encoded: Object = shape.codec.encode(source, stored, where) if source != decoded else stored
    return encoded


def _is_annotations(field: Field) -> bool:
    return (field.path or ())[-1:] == ("annotations",)


def _put(
    field: Field, path: Path, source: Object, value: Any, where: Where, replace: bool, creating: bool
) -> None:
    stored, codec = dig(source, *path), field.codec
    old = codec.decode(stored, where) if codec and stored is not None else stored
    if value is None and field.group:
        value, replace = {}, True
    new = _merged(field.type, deepcopy(old), value, where, replace, creating)
    if new == old:
        return
    if codec:
        new = codec.encode(new, stored, where)
    if path:
        store(source, path, new)
    elif new is not source:
        source.clear()
        source.update(new)


def _merged(type_: ValueType, old: Any, value: Any, where: Where, replace: bool, creating: bool) -> Any:
    if value is None:
        return None
    if type_.shape:
        return _object(type_.shape, mapping(old), value, where, replace, creating or old is None)
    element = type_.element
    if element is None or element.shape is None:
        return value
    if type_.kind == "map":
        return {
            key: _merged(element, mapping(old).get(key), each, where, True, False)
            for key, each in value.items()
        }
    return [
        _merged(element, earlier, each, where, True, False)
        for earlier, each in zip(_counterparts(entries(old), value), value, strict=True)
    ]


def _counterparts(old: list[Object], new: list[Object]) -> list[Object | None]:
    """The stored element that each given one stands for: by name or, in a list of the same length, by place.

    A container with another name and another image is a new one, and inherits nothing.
    """
    by_name: defaultdict[str, deque[int]] = defaultdict(deque)
    for place, each in enumerate(old):
        if name := text(each.get("name")):
            by_name[name].append(place)
    places = [named.popleft() if (named := by_name[text(each.get("name"))]) else None for each in new]
    if len(old) == len(new):
        taken = set(places)
        free = {
            n for n, each in enumerate(new) if n not in taken and each.get("image") == old[n].get("image")
        }
        places = [n if place is None and n in free else place for n, place in enumerate(places)]
    return [None if place is None else old[place] for place in places]


def store(source: Object, path: Path, value: Any) -> None:
    """Set the value at a path. None removes it, and the parents that this leaves empty."""
    key, rest = path[0], path[1:]
    if not rest:
        if value is None:
            source.pop(key, None)
        else:
            source[key] = value
    elif value is not None or dig(source, *path) is not None:
        child = source[key] = mapping(source.get(key))
        store(child, rest, value)
        if not child:
            del source[key]
