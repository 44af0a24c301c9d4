"""Which rows of a cached type one set of rights shows, and how much of each."""

from dataclasses import dataclass
from functools import cached_property

from gateway.access.rights import Rights
from gateway.access.scope import NOTHING, Scope
from gateway.cache.row import Row, plain_row
from gateway.kube.resources import Resource
from gateway.query.fields import ID, NAME, NAMESPACE
from gateway.query.terms import Clause, equals


@dataclass(frozen=True)
class Sight:
    whole: Scope
    # Namespaces of which the caller sees only the name, because they hold a right inside.
    bare: Scope = NOTHING

    @cached_property
    def within(self) -> tuple[Clause, ...]:
        """`whole` as clauses of a query."""
        scope = self.whole
        parts = (NAMESPACE, scope.namespaces), (NAME, scope.names), (ID, scope.ids)
        return (
            () if scope.everything else (tuple(equals(field, values) for field, values in parts if values),)
        )

    @property
    def fingerprint(self) -> str:
        return self.whole.fingerprint + (self.bare.fingerprint if self.bare else "")

    def view(self, row: Row) -> Row | None:
        if self.whole.allows(row.namespace, row.name):
            return row
        if not self.bare.allows(row.namespace, row.name):
            return None
        metadata = {"name": row.name, "labels": {}, "annotations": {}}
        fields = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "spec": {}, "status": {}}
        return plain_row("namespace", row.name, fields)


def sights(resource: Resource, rights: Rights) -> tuple[Sight, Sight]:
    """What lists show, and what watches show, which is never more."""
    named = resource.group, resource.plural, resource.namespaced
    readable = rights.readable(*named)
    bare = NOTHING
    if resource.id == "namespace" and not readable.everything:
        bare = Scope(names=rights.reading_namespaces() - readable.names)
    return Sight(readable, bare), Sight(readable & rights.scope("watch", *named), bare)
