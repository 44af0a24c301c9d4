"""Nobody can grant, or take away, what they do not hold themselves."""

from collections.abc import Iterable, Sequence
from itertools import product

import msgspec

from gateway.access.identity import Identity
from gateway.clusters.cluster import LOCAL
from gateway.clusters.registry import Registry
from gateway.errors import denied, unavailable
from gateway.management.access import READ, Access
from gateway.management.kinds import CLUSTER_ROLES, GROUP
from gateway.management.model import GlobalRole, PolicyRule, RoleTemplate, User
from gateway.management.roles import ADMIN_ROLE, CLUSTER_OWNER, cluster_wide_part, for_kubernetes

_EVERYONE = [PolicyRule(verbs=READ, api_groups=(GROUP,), resources=("settings", "features"))]


def _require(held: Sequence[PolicyRule], wanted: Iterable[PolicyRule], what: str) -> None:
    resource_rules = [rule.on_resources for rule in held]
    for rule in wanted:
        for verb, group, resource, name in product(
            rule.verbs, rule.api_groups, rule.resources, rule.resource_names or [None]
        ):
            covering = (each for each in resource_rules if each.covers(verb, group, resource))
            if not any(not each.resource_names or name in each.resource_names for each in covering):
                target = f"{resource}.{group}" if group else resource
                raise denied(f"{what} gives the right to {verb} {target}, which you do not hold there")
        for verb, url in product(rule.verbs, rule.non_resource_urls):
            if not any(
                {verb, "*"} & {*each.verbs} and {url, "*"} & {*each.non_resource_urls} for each in held
            ):
                raise denied(f"{what} gives the right to {verb} {url}, which you do not hold there")


class Escalation:
    """Each check raises a 403 that names the first right that the caller lacks."""

    def __init__(self, access: Access, registry: Registry) -> None:
        self._access = access
        self._registry = registry

    def global_role(self, identity: Identity, role: GlobalRole) -> None:
        if identity.admin:
            return
        if role.name == ADMIN_ROLE:
            raise denied("only an admin may give or take the role admin")
        what, held = f"the role {role.name!r}", self._global_rules(identity)
        _require(
            held, [*role.rules, *(rule for rules in role.namespaced_rules.values() for rule in rules)], what
        )
        self._downstream(identity, self._access.roles.closure(role.inherited_cluster_roles), what)

    def template(self, identity: Identity, template: RoleTemplate) -> None:
        """For writing a template, which may be bound in any cluster."""
        if identity.admin:
            return
        templates = [template, *self._access.roles.closure(template.role_template_names)]
        what = f"the role {template.name!r}"
        self._downstream(identity, templates, what)
        # Inherited cluster roles do not hold in the local cluster.
        local = self._access.holdings(identity).clusters.get(LOCAL, set())
        self._covered(templates, local, self._global_rules(identity), what)

    def _downstream(self, identity: Identity, templates: list[RoleTemplate], what: str) -> None:
        own = self._access.roles.global_roles(self._access.holdings(identity).global_roles)
        inherited = {name for role in own for name in role.inherited_cluster_roles}
        self._covered(templates, inherited, self._management_part(identity), what)

    def _covered(
        self, templates: list[RoleTemplate], own: set[str], rules: list[PolicyRule], what: str
    ) -> None:
        """By the caller's `own` templates and further `rules`."""
        roles = self._access.roles
        if unheld := {each.name for each in templates if each.external} - {
            each.name for each in roles.closure(own)
        }:
            raise denied(
                f"{what} gives the ClusterRole {min(unheld)!r}, which you do not hold in every cluster"
            )
        _require([*roles.rules(own), *rules], (rule for each in templates for rule in each.rules), what)

    async def binding(
        self, identity: Identity, names: Iterable[str], cluster: str, project: str = ""
    ) -> None:
        """For binding templates in a cluster or, with its id, in a project."""
        if identity.admin:
            return
        holdings, names = self._access.holdings(identity), sorted(names)
        held = [*holdings.clusters.get(cluster, ()), *holdings.projects.get(project, ())]
        own = {each.name for each in self._access.roles.closure(held)}
        # This much is known without asking the cluster, which may be down when a member must go.
        if CLUSTER_OWNER in holdings.clusters.get(cluster, ()) or own.issuperset(names):
            return
        what = f"the role {', '.join(map(repr, names))}"
        wanted = await self._resolve(names, cluster)
        broad = await self._resolve(holdings.clusters.get(cluster, ()), cluster) + self._management_part(
            identity
        )
        if cluster == LOCAL:
            broad += for_kubernetes(self._global_rules(identity))
        narrow = await self._resolve(holdings.projects.get(project, ()), cluster)
        _require(broad + narrow, wanted, what)
        if project:
            _require([*broad, *cluster_wide_part(narrow)], cluster_wide_part(wanted), what)

    async def user(self, identity: Identity, user: User) -> None:
        """For changing a user. Whoever can set a user's password can become them."""
        if identity.admin:
            return
        theirs = self._access.holdings(self._access.identity(user))
        for role in self._access.roles.global_roles(theirs.global_roles):
            self.global_role(identity, role)
        for cluster, names in theirs.clusters.items():
            await self.binding(identity, names, cluster)
        for project, names in theirs.projects.items():
            await self.binding(identity, names, project.partition(":")[0], project)

    def _global_rules(self, identity: Identity) -> list[PolicyRule]:
        roles = self._access.roles.global_roles(self._access.holdings(identity).global_roles)
        return [*_EVERYONE, *(rule for role in roles for rule in role.rules)]

    def _management_part(self, identity: Identity) -> list[PolicyRule]:
        """A global role's rules on management resources hold for every cluster and project."""
        rules = (rule for rule in self._global_rules(identity) if {GROUP, "*"} & {*rule.api_groups})
        return [msgspec.structs.replace(rule, api_groups=(GROUP,), non_resource_urls=()) for rule in rules]

    async def _resolve(self, names: Iterable[str], cluster_id: str) -> list[PolicyRule]:
        """All the rules of templates, with those that the external ones have in that cluster."""
        templates = self._access.roles.closure(names)
        rules = [rule for template in templates for rule in template.rules]
        for name in (template.name for template in templates if template.external):
            cluster = self._registry.clusters.get(cluster_id)
            if cluster is None:
                raise unavailable(f"cluster {cluster_id} cannot be asked what the role {name!r} allows")
            found = await cluster.connection.client.attempt("GET", CLUSTER_ROLES.path(name=name), unless=404)
            rules += msgspec.convert((found or {}).get("rules") or [], list[PolicyRule])
        return rules
