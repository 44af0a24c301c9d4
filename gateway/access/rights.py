"""One caller's rights in one cluster, answering as the API server's RBAC authorizer would."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache

from msgspec import Struct

from gateway.access.scope import EVERYTHING, Scope, scope_of

# In place of a namespace: the rules apply throughout the cluster.
CLUSTER_WIDE = ""

# Requests with these verbs name no object, unless they are for a subresource.
_UNNAMED_VERBS = frozenset({"create", "deletecollection"})
_COLLECTION_VERBS = _UNNAMED_VERBS | {"list", "watch"}


class Rule(Struct, frozen=True, rename="camel", omit_defaults=True):
    verbs: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()

    def covers(self, verb: str, group: str, resource: str) -> bool:
        """`resource` may be `pods` or `pods/log`."""
        return (
            (verb in self.verbs or "*" in self.verbs)
            and (group in self.api_groups or "*" in self.api_groups)
            and not _spellings(resource).isdisjoint(self.resources)
        )


@lru_cache(maxsize=4096)
def _spellings(resource: str) -> frozenset[str]:
    """How a rule may name a resource. `pods/*` is not among the ways."""
    _, slash, subresource = resource.partition("/")
    return frozenset((resource, "*", f"*{slash}{subresource}"))


Rules = tuple[Rule, ...]

# Each distinct list of rules, with the namespaces in which it is bound.
Grants = frozenset[tuple[Rules, frozenset[str]]]


def grants_of(bound: Mapping[Rules, set[str]]) -> Grants:
    return frozenset((rules, frozenset(namespaces)) for rules, namespaces in bound.items() if rules)


class Rights:
    """Immutable, and shared by all callers with the same grants, so it keys whatever is derived from them."""

    def __init__(self, grants: Grants) -> None:
        self.grants = grants
        self._scopes: dict[tuple[str, str, str, bool], Scope] = {}
        self._unions: dict[frozenset[frozenset[str]], frozenset[str]] = {}

    def scope(self, verb: str, group: str, resource: str, namespaced: bool) -> Scope:
        """The objects for which the verb is allowed. `resource` may be `pods` or `pods/log`."""
        key = verb, group, resource, namespaced
        scope = self._scopes.get(key)
        if scope is None:
            scope = self._scopes[key] = self._evaluate(*key)
        return scope

    def readable(self, group: str, resource: str, namespaced: bool) -> Scope:
        """The objects a list may hold: those the caller can list, and those a `get` rule names."""
        key = "", group, resource, namespaced
        scope = self._scopes.get(key)
        if scope is None:
            named = self._evaluate("get", group, resource, namespaced, named_only=True)
            scope = self._scopes[key] = self.scope("list", group, resource, namespaced) | named
        return scope

    def reading_namespaces(self) -> frozenset[str]:
        """The namespaces in which a RoleBinding allows reading anything."""
        found: set[str] = set()
        for rules, namespaces in self.grants:
            if any(rule.resources and not {"get", "list", "*"}.isdisjoint(rule.verbs) for rule in rules):
                found |= namespaces
        return frozenset(found - {CLUSTER_WIDE})

    @cached_property
    def _by_resource(self) -> dict[str, dict[Rule, frozenset[str]]]:
        """Each distinct rule with all the namespaces in which it holds, under each resource that it names."""
        bound: dict[Rule, list[frozenset[str]]] = defaultdict(list)
        for rules, namespaces in self.grants:
            for rule in rules:
                bound[rule].append(namespaces)
        index: dict[str, dict[Rule, frozenset[str]]] = defaultdict(dict)
        for rule, sets in bound.items():
            for resource in rule.resources:
                index[resource][rule] = self._union(sets)
        return index

    def _union(self, sets: list[frozenset[str]]) -> frozenset[str]:
        """Most types and verbs come to the same namespaces, which may be thousands, so they share one set."""
        if len(key := frozenset(sets)) == 1:
            return sets[0]
        if key not in self._unions:
            self._unions[key] = frozenset().union(*key)
        return self._unions[key]

    def _matching(self, verb: str, group: str, resource: str) -> Iterator[tuple[Rule, frozenset[str]]]:
        for spelling in _spellings(resource):
            for rule, namespaces in self._by_resource.get(spelling, {}).items():
                if rule.covers(verb, group, resource):
                    yield rule, namespaces

    def _evaluate(
        self, verb: str, group: str, resource: str, namespaced: bool, named_only: bool = False
    ) -> Scope:
        whole: list[frozenset[str]] = []
        names: set[str] = set()
        ids: set[str] = set()
        on_collection = "/" not in resource and verb in _COLLECTION_VERBS
        takes_names = not (on_collection and verb in _UNNAMED_VERBS)
        # The API server treats a request for a Namespace object as a request inside that namespace.
        # Listing has no such form; watching one object has.
        own_namespace = (
            not group
            and resource.partition("/")[0] == "namespaces"
            and (not on_collection or verb == "watch")
        )
        for rule, bound in self._matching(verb, group, resource):
            # The name "" matches exactly the requests that name no object.
            unnamed = not rule.resource_names or (on_collection and "" in rule.resource_names)
            named = {name for name in rule.resource_names if name} if takes_names else set()
            if CLUSTER_WIDE in bound:
                if unnamed and not named_only:
                    return EVERYTHING
                names |= named
            elif namespaced:
                ids.update(f"{namespace}/{name}" for name in named for namespace in bound)
                if unnamed and not named_only:
                    whole.append(bound)
            if own_namespace:
                names |= bound & named if rule.resource_names else bound - {CLUSTER_WIDE}
        return scope_of(self._union(whole), frozenset(names), frozenset(ids))


UNRESTRICTED: Grants = grants_of({(Rule(("*",), ("*",), ("*",)),): {CLUSTER_WIDE}})
