"""Settings. Built-in ones cannot be deleted, and some follow from how Drover was started."""

from gateway import data
from gateway.v3.context import Context
from gateway.v3.mapped import Mapped
from gateway.v3.types import Item


class Settings(Mapped):
    def allows(self, context: Context, item: Item, verb: str) -> bool:
        fixed = data.load("settings")["Setting" if verb == "delete" else "readOnly"]
        return item.id not in fixed and super().allows(context, item, verb)
