"""The kinds that a cluster serves, one version of each, under the names that /v1 gives them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from msgspec import Struct, field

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
    additional_printer_columns: tuple[_Column, ...] = ()
    schema: _Validation = field(default_factory=_Validation)


class _Spec(Struct):
    versions: tuple[_Version, ...]


class CustomResourceDefinition(Struct):
    """Only what the catalog needs of one."""

    spec: _Spec

    def definitions(self, uid: str) -> dict[str, Definition]:
        return {
            version.name: Definition(
                uid,
                tuple(PrinterColumn(c.name, c.type, c.json_path) for c in version.additional_printer_columns)
                or _DEFAULT_COLUMNS,
                version.schema.root.properties.status.properties.observed_generation is not None,
                version.schema.root.description,
            )
            for version in self.spec.versions
        }


class _ServiceSpec(Struct):
    service: Any = None


class APIService(Struct):
    spec: _ServiceSpec


def choose_resources(
    discovery: Discovery,
    definitions: Mapping[str, Mapping[str, Definition]],
    aggregated: Collection[str],
    uncached: Collection[str],
) -> dict[str, Resource]:
    """By type id. `definitions` is by CRD name and version; `aggregated` holds names of APIServices."""
    chosen: dict[str, Resource] = {}
    for resource in sorted(discovery.resources, key=lambda resource: "list" not in resource.verbs):
        if resource.id not in chosen:
            left_out = resource.id in uncached or resource.plural_name in uncached
            chosen[resource.id] = replace(
                resource,
                definition=definitions.get(f"{resource.plural}.{resource.group}", {}).get(resource.version),
                aggregated=f"{resource.version}.{resource.group}" in aggregated,
                verbs=tuple(verb for verb in resource.verbs if not (left_out and verb in ("list", "watch"))),
            )
    return dict(sorted(chosen.items()))
