"""Every /v3 type, made from the declarations when /v3 is first used."""

from gateway import data
from gateway.v3 import kinds, management
from gateway.v3.codecs import CODECS
from gateway.v3.context import CLUSTER, MANAGEMENT, PROJECT
from gateway.v3.declarations import Shape, Shapes
from gateway.v3.mapped import Mapped
from gateway.v3.types import ApiType

_FILES = ("common", "cluster", "project", "management")


class Catalog:
    def __init__(self) -> None:
        declarations = {id: each for file in _FILES for id, each in data.load(f"v3/{file}").items()}
        classes = {**kinds.TYPES, **management.TYPES}
        self.shapes = Shapes(declarations, CODECS | kinds.CODECS)
        self.types: dict[str, ApiType] = {}
        for id, declaration in sorted(declarations.items()):
            if "roots" in declaration:
                self.types[id] = classes.get(id, Mapped)(self.shapes[id], self.types)
        self._under = {
            root: [type for type in self.types.values() if root in type.roots]
            for root in (MANAGEMENT, CLUSTER, PROJECT)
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
