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
        name, value = fields["name"], fields.get("value") or ""
        await context.management.preferences.set(context.caller.identity, name, value)
        return self.item(name, {"name": name, "value": value})

    async def update(self, context: Context, id: str, fields: Object, replace: bool = False) -> Item:
        item = await self.get(context, id)
        return await self.create(context, fields | {"name": id}) if replace or "value" in fields else item

    async def delete(self, context: Context, id: str) -> None:
        await self.get(context, id)
        await context.management.preferences.set(context.caller.identity, id, None)
