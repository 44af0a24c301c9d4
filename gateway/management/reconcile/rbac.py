"""The Kubernetes RBAC that follows from Drover's role bindings in one cluster. No I/O."""

from collections.abc import Iterable, Mapping

import msgspec

from gateway.clusters.cluster import LOCAL
from gateway.management.kinds import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, GROUP, RBAC, ROLE_BINDINGS, digest
from gateway.management.model import Metadata, PolicyRule
from gateway.management.reconcile.owned import Content, Key
from gateway.management.roles import (
    ADMIN_ROLE,
    PROJECT_VERBS,
    Roles,
    cluster_wide_part,
    for_kubernetes,
    verbs_on,
)

# Bound inside a namespace, it covers that one alone. Without it, a member could not tell which are their project's.
_READ_OWN_NAMESPACE = PolicyRule(verbs=("get",), api_groups=("",), resources=("namespaces",))


class _Plan:
    def __init__(self, cluster_id: str) -> None:
        self.objects: dict[Key, Content] = {}
        self._prefix = f"drover-{cluster_id}"

    def role(self, title: str, rules: Iterable[PolicyRule]) -> list[str]:
        """Gives the name of a ClusterRole with these rules, or nothing if there are none."""
        if not (rules := list(dict.fromkeys(rules))):
            return []
        name = f"{self._prefix}-{title}"
        self.objects[CLUSTER_ROLES, "", name] = {"rules": msgspec.to_builtins(rules)}
        return [name]

    def bind(self, subject: str, roles: Iterable[str], namespace: str = "") -> None:
        holder = {"apiGroup": RBAC, "kind": "Group" if ":" in subject else "User", "name": subject}
        for role in roles:
            name = f"{self._prefix}-{digest([subject, role], 16)}"
            self.objects[ROLE_BINDINGS if namespace else CLUSTER_ROLE_BINDINGS, namespace, name] = {
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
                "subjects": [holder],
            }


def wanted_rbac(
    roles: Roles, cluster_id: str, namespaces: Mapping[str, list[Metadata]], guarded: bool
) -> dict[Key, Content]:
    """`namespaces` are by project id. Unless they are `guarded`, no project's role may write namespaces."""
    plan = _Plan(cluster_id)
    existing = {each.name for group in namespaces.values() for each in group if not each.deletion_timestamp}
    made: dict[tuple[str, bool], list[str]] = {}

    def cluster_roles(template: str, in_project: bool) -> list[str]:
        if (template, in_project) not in made:
            rules = for_kubernetes(roles.rules([template]))
            if in_project:
                rules = [
                    rule
                    for rule in rules
                    if not rule.non_resource_urls and (guarded or not _writes_namespaces(rule))
                ]
                rules.append(_READ_OWN_NAMESPACE)
            elif verbs := _guard_verbs(roles.rules([template]), releases=True):
                rules.append(PolicyRule(verbs=verbs, api_groups=(GROUP,), resources=("projects",)))
            external = [each.name for each in roles.closure([template]) if each.external]
            made[template, in_project] = (
                plan.role(f"{'project' if in_project else 'cluster'}-{template}", rules) + external
            )
        return made[template, in_project]

    for subject, holdings in roles.by_subject.items():
        if ADMIN_ROLE in holdings.global_roles:
            plan.bind(subject, ["cluster-admin"])
        for role in roles.global_roles(holdings.global_roles - {ADMIN_ROLE}) if cluster_id == LOCAL else ():
            plan.bind(subject, plan.role(f"global-{role.name}", for_kubernetes(role.rules)))
            for namespace in role.namespaced_rules.keys() & existing:
                rules = for_kubernetes(role.namespaced_rules[namespace])
                plan.bind(subject, plan.role(f"in-{namespace}-{role.name}", rules), namespace)
        for template in holdings.clusters.get(cluster_id, ()):
            plan.bind(subject, cluster_roles(template, False))
        for project_id, templates in holdings.projects.items():
            cluster, _, project = project_id.partition(":")
            for template in templates if cluster == cluster_id else ():
                for each in namespaces.get(project_id, ()):
                    if each.name in existing:
                        plan.bind(subject, cluster_roles(template, True), each.name)
                rules = roles.rules([template])
                outside = [
                    rule for rule in cluster_wide_part(rules) if guarded or not _writes_namespaces(rule)
                ]
                record = roles.state.project(project_id)
                if verbs := _guard_verbs(rules, releases=not (record and record.spec.resource_quota.limit)):
                    outside.append(
                        PolicyRule(
                            verbs=verbs,
                            api_groups=(GROUP,),
                            resources=("projects",),
                            resource_names=(project,),
                        )
                    )
                plan.bind(subject, plan.role(f"{project}-{template}", outside))
    return plan.objects


def _guard_verbs(rules: list[PolicyRule], releases: bool) -> tuple[str, ...]:
    """A namespace that leaves a project leaves its quota too, so that is a verb of its own."""
    verbs = verbs_on(rules, "projects", PROJECT_VERBS)
    return (*verbs, "release-namespaces") if releases and "manage-namespaces" in verbs else verbs


def _writes_namespaces(rule: PolicyRule) -> bool:
    return any(rule.on_resources.covers(verb, "", "namespaces") for verb in ("create", "update", "patch"))
