"""Projects and members, each stored in the namespace of the cluster or project that it belongs to."""

from gateway.management.model import backing_namespace
from gateway.shapes import Object
from gateway.v3.context import Context
from gateway.v3.declarations import Where
from gateway.v3.mapped import Mapped


class Scoped(Mapped):
    def placed(self, context: Context, fields: Object) -> str:
        return backing_namespace(fields.get("projectId") or fields["clusterId"])


class Projects(Scoped):
    def extend(self, obj: Object, fields: Object, where: Where) -> None:
        """The record spells out quotas that are not set, and a typed client would take them for set ones."""
        for name in "resourceQuota", "namespaceDefaultResourceQuota", "containerDefaultResourceLimit":
            if not any(fields.get(name, {}).values()):
                fields.pop(name, None)
