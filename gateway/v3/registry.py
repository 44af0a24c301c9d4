"""Makes every /v3 type from its declaration and, if it has one, its class."""

from gateway import data
from gateway.v3 import kinds, management
from gateway.v3.catalog import Catalog
from gateway.v3.codecs import CODECS
from gateway.v3.context import CLUSTER
from gateway.v3.declarations import Shapes
from gateway.v3.kinds.importing import IMPORT_YAML
from gateway.v3.mapped import Mapped
from gateway.v3.types import ApiType

_FILES = ("common", "cluster", "project", "workloads", "secrets", "management")


def load() -> Catalog:
    declarations = {id: each for file in _FILES for id, each in data.load(f"v3/{file}").items()}
    shapes, classes = Shapes(declarations, CODECS | kinds.CODECS), kinds.TYPES | management.TYPES
    types: dict[str, ApiType] = {}
    for id, declaration in sorted(declarations.items()):
        if "roots" in declaration:
            types[id] = classes.get(id, Mapped)(shapes[id], types)
    types[CLUSTER].actions["importYaml"] = IMPORT_YAML
    return Catalog(shapes, list(types.values()))
