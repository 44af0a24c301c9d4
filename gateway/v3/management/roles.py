"""Global roles and role templates."""

from gateway.shapes import Object
from gateway.v3.context import Context
from gateway.v3.declarations import Where
from gateway.v3.mapped import Mapped
from gateway.v3.types import Item


class Roles(Mapped):
    def extend(self, obj: Object, fields: Object, where: Where) -> bool:
        """Whether it is built in."""
        return bool(fields["builtin"])

    def allows(self, context: Context, item: Item, verb: str) -> bool:
        if verb == "delete":
            inherited = self.id == "roleTemplate" and item.id in context.management.access.roles.heirs
            if inherited or item.entry.facts:
                return False
        return super().allows(context, item, verb)
