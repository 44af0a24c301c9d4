"""What each of Drover's users may do with management resources. Drover decides this; Kubernetes does not."""

from collections import defaultdict
from dataclasses import dataclass
from weakref import WeakValueDictionary

from cachetools import LRUCache

from gateway.access.identity import Identity
from gateway.access.rights import CLUSTER_WIDE, UNRESTRICTED, Grants, Rights, Rule, Rules, grants_of
from gateway.clusters.cluster import LOCAL
from gateway.errors import denied
from gateway.management.kinds import GROUP
from gateway.management.model import PolicyRule, Token, User, backing_namespace
from gateway.management.roles import ADMIN_ROLE, CLUSTER_OWNER, GROUP_PRINCIPAL, Holdings, Roles, verbs_on
from gateway.management.state import State

BASE_GROUPS = ("system:authenticated", "system:cattle:authenticated")
READ = ("get", "list", "watch")
_CHANGE = ("update", "patch", "delete")


@dataclass(frozen=True, slots=True)
class Limited(Identity):
    """One of Drover's users, by a token that is limited to one cluster."""

    token_name: str = ""

    @classmethod
    def by(cls, token: Token, user: Identity) -> "Limited":
        return cls(user.user, user.groups, admin=user.admin, limit=token.cluster_name, token_name=token.name)


def refuse_limited(identity: Identity, deed: str) -> None:
    """For what belongs to the user as a whole, and so to no cluster."""
    if identity.limit:
        raise denied(f"a token that is limited to one cluster cannot {deed}")


def named(verbs: tuple[str, ...], resource: str, *names: str) -> Rules:
    """No names give no rule: in RBAC, an empty list of names would stand for all."""
    return (Rule(verbs, (GROUP,), (resource,), names),) if names and verbs else ()


class Access:
    def __init__(self, state: State) -> None:
        self._state = state
        self._made_at = -1
        self._roles: Roles
        self._identities: dict[str, tuple[User, Identity]] = {}
        self._rights: LRUCache[Identity, tuple[Rights, frozenset[str]]] = LRUCache(10_000)
        self._shared: WeakValueDictionary[Grants, Rights] = WeakValueDictionary()

    @property
    def roles(self) -> Roles:
        state = self._state
        if self._made_at != state.changed.count:
            self._made_at = state.changed.count
            self._roles = Roles(state, (id for id in state.clusters.by_id if id != LOCAL))
            self._identities.clear()
            self._rights.clear()
        return self._roles

    def identity(self, user: User) -> Identity:
        roles, known = self.roles, self._identities.get(user.name)
        if known is None or known[0] is not user:
            groups = [group for group in user.group_principal_ids if GROUP_PRINCIPAL.fullmatch(group)]
            admin = ADMIN_ROLE in roles.of([user.name, *groups]).global_roles
            known = self._identities[user.name] = (
                user,
                Identity(user.name, (*BASE_GROUPS, *groups), admin=admin),
            )
        return known[1]

    def holdings(self, identity: Identity) -> Holdings:
        held, limit = self.roles.of([identity.user, *identity.groups]), identity.limit
        if not limit:
            return held
        if identity.admin:
            return Holdings(clusters={limit: {CLUSTER_OWNER}})
        return Holdings(
            clusters={id: names for id, names in held.clusters.items() if id == limit},
            projects={id: names for id, names in held.projects.items() if id.startswith(f"{limit}:")},
        )

    def rights(self, identity: Identity) -> Rights:
        """The same object for as long as the grants stay the same."""
        return self._evaluated(identity)[0]

    def member_of(self, identity: Identity) -> frozenset[str]:
        """The clusters in which the user has a role, in the cluster itself or in a project."""
        return self._evaluated(identity)[1]

    def share(self, grants: Grants) -> Rights:
        return self._shared.setdefault(grants, Rights(grants))

    def _evaluated(self, identity: Identity) -> tuple[Rights, frozenset[str]]:
        roles = self.roles
        known = self._rights.get(identity)
        if known is None:
            holdings = self.holdings(identity)
            clusters = frozenset({*holdings.clusters, *(id.partition(":")[0] for id in holdings.projects)})
            unrestricted = identity.admin and not identity.limit
            grants = UNRESTRICTED if unrestricted else _grants(roles, identity, holdings, clusters)
            known = self._rights[identity] = self.share(grants), clusters
        return known


def _grants(roles: Roles, identity: Identity, holdings: Holdings, clusters: frozenset[str]) -> Grants:
    bound: dict[Rules, set[str]] = defaultdict(set)

    def inside(rules: list[PolicyRule], *namespaces: str) -> None:
        bound[tuple(rule.on_resources for rule in rules if {GROUP, "*"} & {*rule.api_groups})].update(
            namespaces
        )

    own = (Rule(READ, (GROUP,), ("settings", "features")), *named(READ, "users", identity.user))
    if isinstance(identity, Limited):
        own += named((*READ, "delete"), "tokens", identity.token_name)
    bound[(*own, *named(READ, "clusters", *sorted(clusters)))].add(CLUSTER_WIDE)
    for role in roles.global_roles(holdings.global_roles):
        inside(role.rules, CLUSTER_WIDE)
    for cluster, templates in holdings.clusters.items():
        rules = roles.rules(templates)
        projects = (
            each.id for each in roles.state.projects.by_id.values() if each.metadata.namespace == cluster
        )
        inside(rules, cluster, *map(backing_namespace, projects))
        bound[named(verbs_on(rules, "clusters", _CHANGE), "clusters", cluster)].add(CLUSTER_WIDE)
    for project, templates in holdings.projects.items():
        rules, (cluster, _, name) = roles.rules(templates), project.partition(":")
        inside(rules, backing_namespace(project))
        bound[named(READ + verbs_on(rules, "projects", _CHANGE), "projects", name)].add(cluster)
    return grants_of(bound)
