"""What a Kubernetes kind's schema says of it to every caller."""

from typing import Any

from gateway.kube.resources import Resource
from gateway.kube.tables import Columns


def attributes_of(resource: Resource, columns: Columns | None) -> dict[str, Any]:
    """`columns` is None while they are unknown, and empty for a kind that has no Table form."""
    optional: dict[str, Any] = {
        "columns": [column | {"field": f"$.metadata.fields[{n}]"} for n, column in enumerate(columns or ())],
        "table": "false" if columns == [] else None,
        "aggregated": resource.aggregated,
        "preferredVersion": resource.preferred_version,
    }
    if definition := resource.definition:
        paths = {column.name: f"{{{column.path}}}" for column in definition.columns}
        optional |= {
            "crd": True,
            "hasObservedGeneration": definition.has_observed_generation,
            "crdJSONPathParsers": {"Name": "{.metadata.name}", **paths},
        }
    return {
        "group": resource.group,
        "version": resource.version,
        "kind": resource.kind,
        "resource": resource.plural,
        "namespaced": resource.namespaced,
        "verbs": resource.verbs,
        **{name: value for name, value in optional.items() if value},
    }
