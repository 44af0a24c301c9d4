"""What a computed type has read from its inputs, and its rows for each combination of them that someone may see.

An object is decoded once for each change, whoever asks. A change that leaves what was read of it the same costs
nothing more; any other forgets the rows of the groups that it bears on, and only those.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from gateway.access.scope import Scope
from gateway.cache.log import Log
from gateway.cache.row import Row
from gateway.cache.store import Store
from gateway.extensions.host.faults import report
from gateway.extensions.interface import ComputedType, Group, Input, Object
from gateway.kube.resources import Resource

# A namespace, and what `Input.read` gave as a key. None gathers the objects that it failed on.
Key = tuple[str, str | None]
# None where the extension failed.
Rows = Sequence[Row] | None
# What was read of each object, by its namespace and name.
_Members = dict[tuple[str, str], list[Any]]

_ALL_ENTRIES = 1 << 62


class Source:
    """One input in one cluster. It pulls changes from the store's log, so the store does nothing for it."""

    def __init__(self, input: Input, resource: Resource, store: Store, namespaced: bool) -> None:
        self.input = input
        self.resource = resource
        self.store = store
        # Every group gets all of it.
        self.shared = namespaced and not resource.namespaced
        self.members: dict[Key, _Members] = {}
        self._namespaced = namespaced
        self._prefixes = tuple(input.prefixes)
        self._kept: dict[str, tuple[Row, dict[Key, list[Any]]]] = {}
        self._due: set[str] = set()
        self._log: Log | None = None
        self._at = 0

    def of(self, key: Key) -> _Members:
        return self.members.get(("", "") if self.shared and key[1] is not None else key, {})

    def follow(self, failed: Callable[[Exception], None]) -> Iterator[Iterable[Key]]:
        """Gives the keys that each changed object touches. May be left at any step, and begun again."""
        self._note_changes()
        while self._due:
            id = self._due.pop()
            row = self.store.table.get(id)
            old, before = self._kept.get(id, (None, {}))
            if row is old:
                continue
            after: dict[Key, list[Any]] = {}
            if row and self._wanted(row):
                after = self._read(row, failed)
                self._kept[id] = row, after
            else:
                self._kept.pop(id, None)
            changed = row or old
            assert changed
            yield self._replace((changed.namespace, changed.name), before, after)

    def _note_changes(self) -> None:
        store, log = self.store, self.store.log
        if not store.loaded:
            return
        if log is self._log and log.covers(self._at):
            rows = [change.row for entry in log.after(self._at, _ALL_ENTRIES) for change in entry.changes]
        else:
            rows = store.table.rows()
            self._due.update(self._kept)
        self._due.update(row.id for row in rows if row.id in self._kept or self._wanted(row))
        self._log, self._at = log, log.revision

    def _wanted(self, row: Row) -> bool:
        input = self.input
        if (input.namespace and row.namespace != input.namespace) or not row.name.startswith(self._prefixes):
            return False
        return not input.labels or input.labels.items() <= row.labels.items()

    def _read(self, row: Row, failed: Callable[[Exception], None]) -> dict[Key, list[Any]]:
        namespace = row.namespace if self._namespaced else ""
        read: dict[Key, list[Any]] = {}
        try:
            for key, value in self.input.read(row.decode(dict)):
                read.setdefault((namespace, "" if self.shared else key), []).append(value)
        except Exception as error:
            failed(error)
            return {(namespace, None): [None]}
        return read

    def _replace(
        self, member: tuple[str, str], before: dict[Key, list[Any]], after: dict[Key, list[Any]]
    ) -> list[Key]:
        touched = [key for key in before.keys() | after.keys() if before.get(key) != after.get(key)]
        for key in touched:
            if key in after:
                self.members.setdefault(key, {})[member] = after[key]
            else:
                del self.members[key][member]
                if not self.members[key]:
                    del self.members[key]
        return touched


class Groups:
    def __init__(
        self,
        extension: str,
        spec: ComputedType,
        sources: Sequence[Source],
        uncached: set[str],
        shape: Callable[[str, Object], Row],
    ) -> None:
        self.sources = sources
        self._uncached = uncached
        self._extension = extension
        self._spec = spec
        self._shape = shape
        # For each group, by which of its members a caller sees.
        self._rows: dict[Key, dict[object, Rows]] = {}

    def keys(self) -> set[Key]:
        return {key for source in self.sources for key in source.members}

    def follow(self) -> Iterator[Iterable[Key]]:
        """Reads what has changed, an object a step. Gives the groups whose rows may now differ."""
        for source in self.sources:
            for touched in source.follow(self._failed):
                if touched and source.shared:
                    touched = [*self.keys(), *touched]
                for key in touched:
                    self._rows.pop(key, None)
                yield touched

    def rows(self, key: Key, scopes: Sequence[Scope]) -> Rows:
        """For a caller who may list `scopes` of the sources."""
        namespace, name = key
        sight = []
        exists = False
        for source, scope in zip(self.sources, scopes, strict=True):
            whole = scope.allows(source.input.namespace or ("" if source.shared else namespace))
            if not (whole or source.input.optional):
                return ()
            members = sorted(source.of(key))
            visible = tuple(members if whole else (each for each in members if scope.allows(*each)))
            exists |= bool(visible) and (name is None or not source.shared)
            sight.append((whole, visible))
        if not exists:
            return ()
        if name is None:
            return None
        known, signature = self._rows.setdefault(key, {}), tuple(sight)
        if signature not in known:
            found: dict[str, list[Any]] = {input.type: [] for input in self._spec.inputs}
            hidden = set(self._uncached)
            for source, (whole, visible) in zip(self.sources, sight, strict=True):
                values = source.of(key)
                found[source.input.type] = [value for member in visible for value in values[member]]
                if not whole:
                    hidden.add(source.input.type)
            known[signature] = self._compute(Group(namespace, name, found, frozenset(hidden)))
        return known[signature]

    def _compute(self, group: Group) -> Rows:
        try:
            return [self._shape(group.namespace, obj) for obj in self._spec.compute(group)]
        except Exception as error:
            self._failed(error)
            return None

    def _failed(self, error: Exception) -> None:
        report(self._extension, f"to compute {self._spec.id}", error)
