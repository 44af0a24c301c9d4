"""Each cluster as a management.cattle.io/v3 Cluster object."""

from typing import Any

from gateway.clusters.cluster import LOCAL, Cluster
from gateway.clusters.registry import Registry
from gateway.management.kinds import kind


class Fleet:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def describe(self, cluster: Cluster, id: str) -> dict[str, Any]:
        resource, connection = kind("Cluster"), cluster.connection
        ready = {"type": "Ready", "status": "False" if connection.error else "True"}
        return {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": id},
            "spec": {"displayName": cluster.name, "internal": id == LOCAL, "description": ""},
            "status": {
                "conditions": [ready],
                "driver": "local",
                "provider": "",
                "version": connection.version,
            },
        }
