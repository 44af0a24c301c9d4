"""An extension's schemas in the form that /v1 sends."""

from typing import Any

from gateway.extensions.interface import Object
from gateway.v1.computed import Declared
from gateway.v1.types import Viewer


def declaration(id: str, schema: Object) -> Object:
    attributes = {"namespaced": schema.get("namespaced", False)}
    return {"plural": f"{id}s", "fields": schema["fields"], "attributes": attributes}


def described(schema: Object, writable: bool = False) -> Object:
    """A field is its type, or a mapping of `type` and any of `description`, `default`, `required`, `options`."""
    fields = {
        name: {"create": writable, "update": writable} | ({"type": field} if type(field) is str else field)
        for name, field in schema["fields"].items()
    }
    return {"description": schema.get("description", ""), "resourceFields": fields}


class ActionSchema(Declared):
    """An action's input or output, shown to those who are shown a type that has the action."""

    def __init__(self, id: str, schema: Object, owners: list[str]) -> None:
        super().__init__(id, declaration(id, schema))
        self._schema = schema
        self._owners = owners

    def describe(self) -> dict[str, Any]:
        return described(self._schema, writable=True)

    def visible(self, viewer: Viewer) -> bool:
        types = viewer.types.all()
        return any(owner in types and types[owner].visible(viewer) for owner in self._owners)
