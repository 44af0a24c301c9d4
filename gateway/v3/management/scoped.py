"""Projects and members, each stored in the namespace of the cluster or project that it belongs to."""

from gateway.management.model import backing_namespace
from gateway.shapes import Object
from gateway.v3.context import Context
from gateway.v3.mapped import Mapped


class Scoped(Mapped):
    def placed(self, context: Context, fields: Object) -> str:
        return backing_namespace(fields.get("projectId") or fields["clusterId"])
