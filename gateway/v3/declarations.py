"""Reads schemas/v3/*.yaml into shapes. docs/v3.md describes the notation.

A field says at once what its schema is and where Kubernetes keeps it, so reading, writing, validation and
filtering cannot disagree.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gateway.query.fields import parse_field
from gateway.shapes import Object

Path = tuple[str, ...]

FIELD_PREFIX = "field.cattle.io/"
TEXTS = ("string", "password", "date", "enum", "base64", "dnsLabel", "hostname", "reference")
SCALARS = (*TEXTS, "int", "float", "boolean", "intOrString")
_LIMITS = ("options", "min", "max", "minLength", "maxLength", "validChars", "invalidChars")
_KEYS = {
    *("type", "at", "as", "annotation", "default", "refused"),
    *("create", "update", "readOnly", "writeOnly", "required", *_LIMITS),
}


class Where(NamedTuple):
    """The place of the object that is being mapped."""

    cluster: str
    namespace: str
    name: str = ""
    # It is being created.
    new: bool = False


class Codec(NamedTuple):
    """A translation that a path cannot express. `encode` runs only for a value that has changed."""

    # Takes what is stored, which it leaves as it is.
    decode: Callable[[Any, Where], Any]
    # Takes the new value and what was stored, either of which may be None, and gives what to store.
    encode: Callable[[Any, Any, Where], Any]


@dataclass(frozen=True, slots=True)
class ValueType:
    # As schemas spell it, such as `array[container]`.
    spelling: str
    # One of SCALARS, or json, array, map or object.
    kind: str
    element: "ValueType | None" = None
    shape: "Shape | None" = None


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: ValueType
    # None for a field that is not stored: a type's own code computes it or takes it as input.
    path: Path | None
    codec: Codec | None
    # It gathers fields that lie beside its neighbours, so it has no place of its own.
    group: bool
    create: bool
    update: bool
    required: bool
    write_only: bool
    default: Any
    limits: Object
    # Why input that holds this field is refused.
    refused: str

    def writable(self, creating: bool) -> bool:
        return self.create if creating else self.update


@dataclass(eq=False)
class Shape:
    id: str
    declaration: Object
    codec: Codec | None
    fields: dict[str, Field] = field(default_factory=dict)

    def parts(self) -> Iterator["Shape"]:
        """The shapes that its fields hold."""
        for each in self.fields.values():
            type = each.type
            while type.element:
                type = type.element
            if type.shape:
                yield type.shape


class Shapes:
    def __init__(self, declarations: Mapping[str, Object], codecs: Mapping[str, Codec]) -> None:
        self._declarations = declarations
        self._codecs = codecs
        self._built: dict[str, Shape] = {}

    def __getitem__(self, id: str) -> Shape:
        if id not in self._built:
            declaration = self._declarations[id]
            shape = self._built[id] = Shape(id, declaration, self._codec(declaration.get("as")))
            shape.fields = {each.name: each for each in self._fields(declaration)}
        return self._built[id]

    def _codec(self, name: str | None) -> Codec | None:
        return self._codecs[name] if name else None

    def _fields(self, declaration: Object) -> Iterator[Field]:
        for id, at in declaration.get("embed", {}).items():
            for each in self[id].fields.values():
                yield each if each.path is None else replace(each, path=(*_path(at), *each.path))
        for at, fields in {"": declaration.get("fields", {}), **declaration.get("under", {})}.items():
            for name, given in fields.items():
                yield self._field(name, {"type": given} if isinstance(given, str) else given, _path(at))

    def _field(self, name: str, given: Object, under: Path) -> Field:
        if unknown := given.keys() - _KEYS:
            raise ValueError(f"the field {name} has unknown keys: {', '.join(unknown)}")
        type = self._type(given.get("type", "enum" if "options" in given else "string"))
        at, codec = given.get("at", name), given.get("as")
        path = None if at is None else (*under, *_path(at))
        if given.get("annotation"):
            path = ("metadata", "annotations", FIELD_PREFIX + name)
            codec = codec or (None if type.kind in TEXTS else "json")
        writable = not given.get("readOnly", path is not None and path[:1] == ("status",))
        return Field(
            name=name,
            type=type,
            path=path,
            codec=self._codec(codec),
            group=at == "" and type.kind == "object",
            create=given.get("create", writable),
            update=given.get("update", writable),
            required=given.get("required", False),
            write_only=given.get("writeOnly", type.kind == "password"),
            default=given.get("default"),
            limits={key: given[key] for key in _LIMITS if key in given},
            refused=given.get("refused", ""),
        )

    def _type(self, spelling: str) -> ValueType:
        kind, _, inner = spelling.partition("[")
        if kind in ("array", "map"):
            return ValueType(spelling, kind, self._type(inner[:-1]))
        if kind in (*SCALARS, "json"):
            return ValueType(spelling, kind)
        return ValueType(spelling, "object", shape=self[kind])


def _path(text: str) -> Path:
    return parse_field(text).path if text else ()
