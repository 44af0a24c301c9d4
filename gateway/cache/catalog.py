"""The kinds that a cluster serves, one version of each, under the names that /v1 gives them."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from hashlib import sha256
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import decode

from gateway.cache.row import Row
from gateway.kube.discovery import Discovery
from gateway.kube.resources import Definition, PrinterColumn, Resource

_DEFAULT_COLUMNS = (PrinterColumn("Age", "date", ".metadata.creationTimestamp"),)


class _Status(Struct, rename="camel"):
    observed_generation: Any = None


class _StatusSchema(Struct):
    properties: _Status = field(default_factory=_Status)


class _Properties(Struct):
    status: _StatusSchema = field(default_factory=_StatusSchema)


class _Root(Struct):
    description: str = ""
    properties: _Properties = field(default_factory=_Properties)


class _Validation(Struct, rename={"root": "openAPIV3Schema"}):
    root: _Root = field(default_factory=_Root)


class _Column(Struct, rename="camel"):
    name: str
    type: str
    json_path: str


class _Version(Struct, rename="camel"):
    name: str
    served: bool = True
    storage: bool = False
    additional_printer_columns: tuple[_Column, ...] = ()
    schema: Raw = Raw(b"{}")

    def definition(self, uid: str, stored_schema: bytes) -> Definition:
        root = decode(self.schema, type=_Validation).root
        return Definition(
            uid,
            tuple(PrinterColumn(c.name, c.type, c.json_path) for c in self.additional_printer_columns)
            or _DEFAULT_COLUMNS,
            root.properties.status.properties.observed_generation is not None,
            root.description,
            sha256(stored_schema + self.schema).digest(),
        )


class _Spec(Struct):
    versions: tuple[_Version, ...]


class CustomResourceDefinition(Struct):
    """Only what the catalog needs of one."""

    spec: _Spec

    def definitions(self, uid: str) -> dict[str, Definition]:
        versions = self.spec.versions
        stored_schema = b"".join(version.schema for version in versions if version.storage)
        return {each.name: each.definition(uid, stored_schema) for each in versions if each.served}


class _ServiceSpec(Struct):
    service: Any = None


class APIService(Struct):
    spec: _ServiceSpec


class Catalog:
    """Joins discovery with what CRDs and APIServices declare."""

    def __init__(self, uncached: Collection[str]) -> None:
        self._uncached = uncached
        # By CRD name and version.
        self._definitions: dict[str, dict[str, Definition]] = {}
        # By APIService name, whether it is an aggregated API.
        self._services: dict[str, bool] = {}

    def crd_changed(self, old: Row | None, new: Row | None) -> None:
        if new:
            self._definitions[new.name] = new.decode(CustomResourceDefinition).definitions(new.uid)
        elif old:
            del self._definitions[old.name]

    def api_service_changed(self, old: Row | None, new: Row | None) -> None:
        if new:
            self._services[new.name] = bool(new.decode(APIService).spec.service)
        elif old:
            del self._services[old.name]

    def choose(self, discovery: Discovery, known: Iterable[Resource]) -> dict[str, Resource]:
        """By type id.

        An API server that is starting, or whose aggregated API is down, leaves whole versions out of discovery.
        A `known` kind stays for as long as it is declared: clients never return to a type that has gone.
        """
        offered = {resource.api_version for resource in discovery.resources}
        kept = [each for each in known if each.api_version not in offered and self._declared(each)]
        chosen: dict[str, Resource] = {}
        for resource in sorted((*discovery.resources, *kept), key=lambda each: "list" not in each.verbs):
            if resource.id not in chosen:
                left_out = resource.id in self._uncached or resource.plural_name in self._uncached
                chosen[resource.id] = replace(
                    resource,
                    definition=self._definition(resource),
                    aggregated=self._services.get(_service_name(resource), False),
                    verbs=tuple(v for v in resource.verbs if not (left_out and v in ("list", "watch"))),
                )
        return dict(sorted(chosen.items()))

    def _definition(self, resource: Resource) -> Definition | None:
        return self._definitions.get(f"{resource.plural}.{resource.group}", {}).get(resource.version)

    def _declared(self, resource: Resource) -> bool:
        if resource.definition:
            return self._definition(resource) is not None
        return _service_name(resource) in self._services


def _service_name(resource: Resource) -> str:
    return f"{resource.version}.{resource.group}"
