"""The types and shapes under each root."""

from collections.abc import Sequence

from gateway.v3.context import CLUSTER, MANAGEMENT, PROJECT
from gateway.v3.declarations import Shape, Shapes
from gateway.v3.types import ApiType


class Catalog:
    def __init__(self, shapes: Shapes, types: Sequence[ApiType]) -> None:
        self.shapes = shapes
        self._under = {
            root: [type for type in types if root in type.roots] for root in (MANAGEMENT, CLUSTER, PROJECT)
        }
        self._by_any_name = {
            (root, name.lower()): type
            for root, types in self._under.items()
            for type in types
            for name in (type.id, type.plural)
        }

    def under(self, root: str) -> list[ApiType]:
        return self._under[root]

    def find(self, root: str, name: str) -> ApiType | None:
        """By id or plural, in any case."""
        return self._by_any_name.get((root, name.lower()))

    def shapes_under(self, root: str) -> dict[str, Shape]:
        """Those of a root's types and of everything that they and their actions hold."""
        waiting = [type.shape for type in self.under(root)]
        for type in self.under(root):
            for action in (type.actions | type.collection_actions).values():
                ids = (id for id in (action.input, action.output) if id and id != "collection")
                waiting += map(self.shapes.__getitem__, ids)
        found: dict[str, Shape] = {}
        while waiting:
            if (shape := waiting.pop()).id not in found:
                found[shape.id] = shape
                waiting += shape.parts()
        return dict(sorted(found.items()))
