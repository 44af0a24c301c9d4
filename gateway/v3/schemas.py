"""The schemas of a root, from which clients learn its types, fields, filters and actions."""

from collections.abc import Mapping
from functools import cache

from msgspec.json import encode

from gateway.apispec.replies import Collection, batch_of
from gateway.errors import not_found
from gateway.shapes import Object
from gateway.v3.catalog import Catalog
from gateway.v3.context import MANAGEMENT, Context
from gateway.v3.declarations import Field, Shape
from gateway.v3.lists import filterable
from gateway.v3.types import Action, ApiType, CollectionAction


def version(root: str) -> Object:
    return {
        "group": f"{root}.cattle.io",
        "version": "v3",
        "path": "/v3" if root == MANAGEMENT else f"/v3/{root}",
    }


async def schemas(context: Context, catalog: Catalog, id: str = "") -> bytes | Collection:
    """All of them, or the one with this id in any case."""
    shapes = catalog.shapes_under(context.root).values()
    if id:
        for shape in shapes:
            if shape.id.lower() == id.lower():
                return await _schema(context, catalog, shape)
        raise not_found(f"there is no schema {id!r}")
    envelope = {
        "type": "collection",
        "resourceType": "schema",
        "links": {"self": f"{context.url}/schemas", "root": context.url},
        "actions": {},
    }
    return Collection(envelope, batch_of([await _schema(context, catalog, shape) for shape in shapes]))


async def _schema(context: Context, catalog: Catalog, shape: Shape) -> bytes:
    type = catalog.find(context.root, shape.id)
    links = {"self": f"{context.url}/schemas/{shape.id}"}
    own: Object = {"version": version(context.root), "links": links}
    if type:
        methods = await type.methods(context)
        own |= {"collectionMethods": methods.collection, "resourceMethods": methods.resource}
        links["collection"] = f"{context.url}/{type.plural.lower()}"
    return _shared(shape, type) + encode(own)[1:]


@cache
def _shared(shape: Shape, type: ApiType | None) -> bytes:
    schema: Object = {
        "id": shape.id,
        "type": "schema",
        "baseType": "schema",
        "pluralName": type.plural if type else f"{shape.id}s",
        "resourceFields": {name: _field(field) for name, field in shape.fields.items() if not field.refused},
    }
    if type:
        schema |= {
            "collectionFilters": {name: {"modifiers": each} for name, each in filterable(shape).items()},
            "resourceActions": _actions(type.actions),
            "collectionActions": _actions(type.collection_actions),
        }
    return encode(schema)[:-1] + b","


def _field(field: Field) -> Object:
    flags = {"required": field.required, "nullable": not field.required, "writeOnly": field.write_only}
    return {
        "type": field.type.spelling,
        "create": field.create,
        "update": field.update,
        **{name: True for name, holds in flags.items() if holds},
        **({} if field.default is None else {"default": field.default}),
        **field.limits,
    }


def _actions(actions: Mapping[str, Action | CollectionAction]) -> Object:
    return {
        name: {side: id for side, id in (("input", action.input), ("output", action.output)) if id}
        for name, action in actions.items()
    }
