"""A cluster's roles and bindings, indexed so that a change costs only the callers it touches."""

from collections import defaultdict
from weakref import WeakValueDictionary

from cachetools import TTLCache
from msgspec import Struct

from gateway.access.rights import UNRESTRICTED, Grants, Rights, Rules, grants_of

# (namespace, name); the namespace is empty for ClusterRoles and ClusterRoleBindings.
Key = tuple[str, str]
# ("User" or "Group", name)
Holder = tuple[str, str]

# The API server allows this group everything before it looks at RBAC.
_PRIVILEGED = "system:masters"
# Callers who never come back, such as the service accounts of jobs, are forgotten after this long.
_KNOWN_SECONDS = 300


class Role(Struct):
    rules: Rules | None = None


class Subject(Struct):
    kind: str
    name: str
    namespace: str = ""


class RoleRef(Struct):
    kind: str
    name: str


class Binding(Struct, rename="camel"):
    role_ref: RoleRef
    subjects: list[Subject] | None = None


class _Known(Struct):
    rights: Rights
    checked: int


class Policy:
    def __init__(self) -> None:
        # Rises with every change that can alter someone's rights.
        self.generation = 0
        self._roles: dict[Key, Rules] = {}
        self._bindings: dict[Key, tuple[Key, frozenset[Holder]]] = {}
        self._held: dict[Holder, set[Key]] = {}
        self._bound: dict[Key, set[Key]] = {}
        self._touched: dict[Holder, int] = {}
        self._known: TTLCache[tuple[str, tuple[str, ...]], _Known] = TTLCache(10_000, _KNOWN_SECONDS)
        self._shared: WeakValueDictionary[Grants, Rights] = WeakValueDictionary()

    def set_role(self, key: Key, role: Role | None) -> None:
        rules = (role and role.rules) or ()
        if rules != self._roles.pop(key, ()):
            for binding in self._bound.get(key, ()):
                self._touch(self._bindings[binding][1])
        if rules:
            self._roles[key] = rules

    def set_binding(self, key: Key, binding: Binding | None) -> None:
        if old := self._bindings.pop(key, None):
            role, holders = old
            _discard(self._bound, role, key)
            for holder in holders:
                _discard(self._held, holder, key)
            self._touch(holders)
        if binding:
            namespace = key[0]
            role = namespace if binding.role_ref.kind == "Role" else "", binding.role_ref.name
            holders = frozenset(_holder(subject, namespace) for subject in binding.subjects or ())
            self._bindings[key] = role, holders
            self._bound.setdefault(role, set()).add(key)
            for holder in holders:
                self._held.setdefault(holder, set()).add(key)
            self._touch(holders)

    def _touch(self, holders: frozenset[Holder]) -> None:
        self.generation += 1
        self._touched.update(dict.fromkeys(holders, self.generation))
        if len(self._touched) > 2 * len(self._held) + 1000:
            self._touched.clear()
            self._known.clear()

    def rights(self, user: str, groups: tuple[str, ...]) -> Rights:
        """The same object for as long as the caller's grants stay the same."""
        known = self._known.get((user, groups))
        if known is None or known.checked != self.generation:
            holders = [("User", user), *(("Group", group) for group in groups)]
            if known is None or any(self._touched.get(holder, 0) > known.checked for holder in holders):
                grants = UNRESTRICTED if _PRIVILEGED in groups else self._grants(holders)
                known = self._known[user, groups] = _Known(self.share(grants), 0)
            known.checked = self.generation
        return known.rights

    def share(self, grants: Grants) -> Rights:
        return self._shared.setdefault(grants, Rights(grants))

    def _grants(self, holders: list[Holder]) -> Grants:
        by_role: dict[Key, set[str]] = defaultdict(set)
        for holder in holders:
            for key in self._held.get(holder, ()):
                by_role[self._bindings[key][0]].add(key[0])
        bound: dict[Rules, set[str]] = defaultdict(set)
        for role, namespaces in by_role.items():
            bound[self._roles.get(role, ())] |= namespaces
        return grants_of(bound)


def _holder(subject: Subject, binding_namespace: str) -> Holder:
    if subject.kind == "ServiceAccount":
        return "User", f"system:serviceaccount:{subject.namespace or binding_namespace}:{subject.name}"
    return subject.kind, subject.name


def _discard(index: dict[Key, set[Key]], entry: Key, key: Key) -> None:
    index[entry].discard(key)
    if not index[entry]:
        del index[entry]
