"""The field-by-field description of a type, from which the Dashboard builds its YAML editor's hints.

It comes from the cluster's OpenAPI v2 document, which runs to megabytes and is seldom asked for, so
each model stays as JSON bytes until a description reaches it. OpenAPI v2 cannot express all of a
CRD's schema, so the CRD's own is laid over it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import msgspec

from gateway.shapes import Object, entries, mapping, text

_REF_PREFIX = "#/definitions/"
_STANDARD_FIELDS = ("apiVersion", "kind", "metadata")
# Lends its standard fields to models that list none.
_PLAIN_MODEL = "io.k8s.api.core.v1.ConfigMap"
# Ends the walk of a model that is a list or map of itself.
_MAX_COLLECTION_DEPTH = 32
# Stands for the members of a CRD's object that lists no fields, which are shown as an empty definition.
_OPEN_OBJECT = "open object"


class _Document(msgspec.Struct):
    definitions: dict[str, msgspec.Raw] = {}


class _Header(msgspec.Struct):
    # Untyped, so that one aggregated API's mistake does not cost every other type its model.
    served: object = msgspec.field(default=None, name="x-kubernetes-group-version-kind")


class Models:
    def __init__(self, document: bytes) -> None:
        """Raises msgspec.DecodeError if `document` is not an OpenAPI v2 document in JSON."""
        definitions = msgspec.json.decode(document, type=_Document).definitions
        # A Raw is a view that would keep the whole document alive.
        self._models = {name: bytes(model) for name, model in definitions.items()}
        self._names = {
            (text(served.get("group")), text(served.get("version")), text(served.get("kind"))): name
            for name, model in self._models.items()
            for served in entries(msgspec.json.decode(model, type=_Header).served)
        }

    def describe(self, group: str, version: str, kind: str, crd_schema: Object | None) -> Object | None:
        """The body of a schemaDefinition, or None if the document has no model of this kind.

        `crd_schema` is the openAPIV3Schema of this version of the kind's CRD.
        """
        name = self._names.get((group, version, kind))
        if name is None:
            return None
        model = self._model(name)
        if "properties" not in model:
            lent = mapping(self._model(_PLAIN_MODEL).get("properties"))
            model["properties"] = {field: lent[field] for field in _STANDARD_FIELDS if field in lent}
        definitions = _ModelWalk(cache(self._model)).definitions(name, model)

        if crd_schema is not None:
            fields = mapping(crd_schema.get("properties"))
            own = {field: schema for field, schema in fields.items() if field not in _STANDARD_FIELDS}
            for path, definition in _CrdWalk().definitions(name, crd_schema | {"properties": own}).items():
                published = definitions[path]["resourceFields"] if path in definitions else {}
                definitions[path] = definition | {"resourceFields": published | definition["resourceFields"]}
        return {"definitionType": name, "definitions": definitions}

    def description(self, group: str, version: str, kind: str) -> str:
        return text(self._model(self._names.get((group, version, kind), "")).get("description"))

    def _model(self, name: str) -> Object:
        return mapping(msgspec.json.decode(self._models.get(name, b"{}")))


class _Node(NamedTuple):
    """A schema, and the name it has as a definition should it be an object with fields."""

    path: str
    schema: Object


class _Shape(NamedTuple):
    type: str
    member: _Node | None = None
    """What an array or map holds."""
    record: _Node | None = None
    """The definition that `type` names."""


class _Walk(ABC):
    """Collects every definition reachable from a schema, without recursion: a CRD may nest deeply."""

    @abstractmethod
    def shape(self, node: _Node) -> _Shape: ...

    def definitions(self, name: str, schema: Object) -> dict[str, Object]:
        found: dict[str, Object] = {}
        pending = [_Node(name, schema)]
        while pending:
            path, schema = pending.pop()
            if path in found:
                continue
            required = schema.get("required")
            fields = {}
            for key, value in mapping(schema.get("properties")).items():
                fields[key] = self._field(_Node(f"{path}.{key}", mapping(value)), pending)
                if type(required) is list and key in required:
                    fields[key]["required"] = True
            found[path] = {
                "resourceFields": fields,
                "type": path,
                "description": text(schema.get("description")),
            }
        return found

    def _field(self, node: _Node, pending: list[_Node]) -> Object:
        shapes = [self.shape(node)]
        # Only two levels are named, but the objects in an array of arrays still get their definition.
        while (member := shapes[-1].member) and len(shapes) < _MAX_COLLECTION_DEPTH:
            shapes.append(self.shape(member))
        if record := shapes[-1].record:
            pending.append(record)
        field: Object = {"type": shapes[0].type}
        if len(shapes) > 1 and shapes[1].type:
            field["subtype"] = shapes[1].type
        if description := text(node.schema.get("description")):
            field["description"] = description
        return field


class _ModelWalk(_Walk):
    def __init__(self, model: Callable[[str], Object]) -> None:
        self._model = model

    def shape(self, node: _Node) -> _Shape:
        if reference := text(node.schema.get("$ref")):
            name = reference.removeprefix(_REF_PREFIX)
            node = _Node(name, self._model(name))
        path, schema = node
        declared = text(schema.get("type"))
        if declared in ("object", "") and "properties" in schema:
            return _Shape(path, record=node)
        return _collection(node) or _Shape(_primitive(declared) or "string")


class _CrdWalk(_Walk):
    def shape(self, node: _Node) -> _Shape:
        path, schema = node
        declared = text(schema.get("type"))
        if declared == "object":
            if schema.get("properties"):
                return _Shape(path, record=node)
            if type(schema.get("additionalProperties")) is not dict:
                return _Shape("map", _Node(path, schema | {"type": _OPEN_OBJECT}))
        if declared == _OPEN_OBJECT:
            return _Shape(path, record=node)
        return _collection(node) or _Shape(_primitive(declared))


def _collection(node: _Node) -> _Shape | None:
    match node.schema.get("type"):
        case "array":
            return _Shape("array", _Node(node.path, mapping(node.schema.get("items"))))
        case "object":
            return _Shape("map", _Node(node.path, mapping(node.schema.get("additionalProperties"))))
    return None


def _primitive(declared: str) -> str:
    return "int" if declared in ("integer", "number") else declared
