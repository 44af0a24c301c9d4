"""Which rows of a cached type one set of rights shows, and how much of each."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from gateway.access.rights import Rights
from gateway.access.scope import NOTHING, Scope
from gateway.cache.row import Row, plain_row
from gateway.cache.store import Store
from gateway.cache.tally import Tally, describe
from gateway.kube.resources import Resource, object_id
from gateway.query.fields import ID, NAME, NAMESPACE
from gateway.query.table import Table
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


class Holdings:
    """A store as one sight shows it. Each answer is kept until the store changes."""

    def __init__(self, sight: Sight) -> None:
        self._sight = sight
        # Each with the count of the store's signal at which it was made.
        self._counts = -1, b""
        self._veiled: tuple[int, Table[Row]] | None = None

    def veiled(self, store: Store) -> Table[Row]:
        """For a sight with bare rows: a table of only what it shows, so that no filter can test what is hidden."""
        if self._veiled is None or self._veiled[0] != store.changed.count:
            rows = self._shown(store, self._sight.whole.names | self._sight.bare.names)
            self._veiled = store.changed.count, Table(store.shaper.reader, rows)
        return self._veiled[1]

    def counts(self, store: Store) -> bytes:
        if self._counts[0] != store.tally.changed.count:
            scope, by_namespace = self._sight.whole, store.tally.by_namespace
            if not scope.everything:
                whole = {ns: numbers for ns, numbers in by_namespace.items() if ns in scope.namespaces}
                names = scope.names | self._sight.bare.names
                named = (object_id(ns, name) for ns in by_namespace.keys() - whole.keys() for name in names)
                by_namespace = whole | Tally(self._shown(store, {*scope.ids, *named})).by_namespace
            self._counts = store.tally.changed.count, describe(by_namespace)
        return self._counts[1]

    def _shown(self, store: Store, ids: Iterable[str]) -> Iterable[Row]:
        return filter(None, map(self._sight.view, filter(None, map(store.table.get, sorted(ids)))))


def sights(resource: Resource, rights: Rights) -> tuple[Sight, Sight]:
    """What lists show, and what watches show, which is never more."""
    named = resource.group, resource.plural, resource.namespaced
    readable = rights.readable(*named)
    bare = NOTHING
    if resource.id == "namespace" and not readable.everything:
        bare = Scope(names=rights.reading_namespaces() - readable.names)
    return Sight(readable, bare), Sight(readable & rights.scope("watch", *named), bare)
