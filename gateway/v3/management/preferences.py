"""A caller's preferences, one resource for each entry of the map that /v1 serves whole."""

from collections.abc import Sequence

from gateway.shapes import Object
from gateway.v3.context import Context
from gateway.v3.types import ApiType, Item


class Preferences(ApiType):
    def _stored(self, context: Context) -> dict[str, str]:
        return context.management.preferences.get(context.caller.identity) or {}

    async def items(self, context: Context) -> Sequence[Item]:
        return [
            self.item(name, {"name": name, "value": value}) for name, value in self._stored(context).items()
        ]

    async def create(self, context: Context, fields: Object) -> Item:
        return await self.update(context, fields["name"], fields)

    async def update(self, context: Context, id: str, fields: Object, replace: bool = False) -> Item:
        values = self._stored(context) | {id: fields.get("value") or ""}
        await context.management.preferences.replace(context.caller.identity, values)
        return self.item(id, {"name": id, "value": values[id]})

    async def delete(self, context: Context, id: str) -> None:
        await self.get(context, id)
        values = {name: value for name, value in self._stored(context).items() if name != id}
        await context.management.preferences.replace(context.caller.identity, values)
