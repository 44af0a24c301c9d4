"""The objects of one type that a right covers."""

import hashlib
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Scope:
    everything: bool = False
    namespaces: frozenset[str] = frozenset()
    # Objects with one of these names, in any namespace or none.
    names: frozenset[str] = frozenset()
    # Single namespaced objects, as namespace/name.
    ids: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.everything or self.namespaces or self.names or self.ids)

    def allows(self, namespace: str, name: str = "") -> bool:
        """Whether it covers that object or, without a name, the whole namespace."""
        if self.everything or namespace in self.namespaces or name in self.names:
            return True
        return bool(self.ids) and f"{namespace}/{name}" in self.ids

    @cached_property
    def named(self) -> frozenset[str]:
        """The names for which the answer depends on more than the namespace."""
        return self.names | {id.partition("/")[2] for id in self.ids}

    def __or__(self, other: "Scope") -> "Scope":
        if self.everything or other.everything:
            return EVERYTHING
        if not (self and other) or self == other:
            return self or other
        return scope_of(self.namespaces | other.namespaces, self.names | other.names, self.ids | other.ids)

    def __and__(self, other: "Scope") -> "Scope":
        if self.everything or other.everything:
            return other if self.everything else self
        if self == other:
            return self
        ids: set[str] = set()
        for one, two in (self, other), (other, self):
            ids.update(id for id in one.ids if two.allows(*id.split("/", 1)))
            ids.update(f"{namespace}/{name}" for name in one.names for namespace in two.namespaces)
        return scope_of(self.namespaces & other.namespaces, self.names & other.names, frozenset(ids))

    @cached_property
    def fingerprint(self) -> str:
        """The same for equal scopes, in every process."""
        parts = self.everything, sorted(self.namespaces), sorted(self.names), sorted(self.ids)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def scope_of(namespaces: frozenset[str], names: frozenset[str], ids: frozenset[str]) -> Scope:
    """A scope without the ids that its other parts cover, so that equal rights compare equal."""
    broad = Scope(namespaces=namespaces, names=names)
    return Scope(False, namespaces, names, frozenset(id for id in ids if not broad.allows(*id.split("/", 1))))


EVERYTHING = Scope(everything=True)
NOTHING = Scope()
