"""Who holds which role, worked out once for each state of the records. No I/O."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gateway.management.kinds import GROUP
from gateway.management.model import Binding, GlobalRole, PolicyRule, RoleTemplate, backing_namespace
from gateway.management.state import State

ADMIN_ROLE = "admin"
CLUSTER_OWNER = "cluster-owner"
# The shape of a group's principal id, which is also its name in Kubernetes. It cannot start with "system:".
GROUP_PRINCIPAL = re.compile(
    r"[a-z0-9]{1,40}_group://[^\x00-\x20\x7f](?:[^\x00-\x1f\x7f]{0,500}[^\x00-\x20\x7f])?"
)

# A project's role may give rights on these, though they are in no namespace.
_CLUSTER_SCOPED = {("", "nodes"), ("", "persistentvolumes"), ("storage.k8s.io", "storageclasses")}
# What the namespace guard asks the cluster's authorizer about.
PROJECT_VERBS = ("manage-namespaces", "manage-quotas", "updatepsa")


@dataclass
class Holdings:
    """The names of the roles that a subject, or a user with their groups, is bound to."""

    global_roles: set[str] = field(default_factory=set)
    # Templates by cluster id, and by project id.
    clusters: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    projects: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


class Roles:
    def __init__(self, state: State, managed: Iterable[str]) -> None:
        """`managed` are the ids of the clusters that inherited cluster roles apply to."""
        self.state = state
        self.by_subject: dict[str, Holdings] = defaultdict(Holdings)
        downstream = list(managed)
        for each in filter(self._in_force, state.global_bindings.by_id.values()):
            holdings, role = (
                self.by_subject[each.subject],
                state.global_roles.by_id.get(each.global_role_name),
            )
            holdings.global_roles.add(each.global_role_name)
            for cluster in downstream if role and role.inherited_cluster_roles else ():
                holdings.clusters[cluster].update(role.inherited_cluster_roles if role else ())
        # A binding counts only in the namespace of what it names, since that is where the right to make it lies.
        for member in filter(self._in_force, state.cluster_bindings.by_id.values()):
            if member.cluster_name == member.metadata.namespace:
                self.by_subject[member.subject].clusters[member.cluster_name].add(member.role_template_name)
        for bound in filter(self._in_force, state.project_bindings.by_id.values()):
            if (
                state.project(bound.project_name)
                and backing_namespace(bound.project_name) == bound.metadata.namespace
            ):
                self.by_subject[bound.subject].projects[bound.project_name].add(bound.role_template_name)

    def _in_force(self, binding: Binding) -> bool:
        if binding.metadata.deletion_timestamp:
            return False
        if binding.user_name:
            return binding.user_name in self.state.users.by_id and ":" not in binding.user_name
        return bool(GROUP_PRINCIPAL.fullmatch(binding.group_principal_name))

    def of(self, subjects: Iterable[str]) -> Holdings:
        merged = Holdings()
        for holdings in filter(None, map(self.by_subject.get, subjects)):
            merged.global_roles |= holdings.global_roles
            for ours, theirs in (merged.clusters, holdings.clusters), (merged.projects, holdings.projects):
                for id, templates in theirs.items():
                    ours[id] |= templates
        return merged

    def global_roles(self, names: Iterable[str]) -> list[GlobalRole]:
        return [role for name in sorted(names) if (role := self.state.global_roles.by_id.get(name))]

    def for_creators(self, context: str) -> list[RoleTemplate]:
        """The templates that whoever makes a `cluster` or a `project` is bound to."""
        return [
            each
            for each in self.state.templates.by_id.values()
            if getattr(each, f"{context}_creator_default") and each.context == context and not each.locked
        ]

    @cached_property
    def heirs(self) -> dict[str, str]:
        """For each template that is inherited, a role that does so."""
        state = self.state
        return {
            name: each.name for each in state.templates.by_id.values() for name in each.role_template_names
        } | {
            name: each.name
            for each in state.global_roles.by_id.values()
            for name in each.inherited_cluster_roles
        }

    def closure(self, names: Iterable[str]) -> list[RoleTemplate]:
        """Templates with all that they inherit."""
        found: dict[str, RoleTemplate] = {}
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name not in found and (template := self.state.templates.by_id.get(name)):
                found[name] = template
                waiting += template.role_template_names
        return [found[name] for name in sorted(found)]

    def rules(self, names: Iterable[str]) -> list[PolicyRule]:
        """Of templates and all that they inherit, apart from what external ones have in each cluster."""
        return list(dict.fromkeys(rule for template in self.closure(names) for rule in template.rules))


def for_kubernetes(rules: Iterable[PolicyRule]) -> list[PolicyRule]:
    """The part that becomes RBAC. Nobody gets Kubernetes rights on management resources by naming them."""
    kept = []
    for rule in rules:
        groups = tuple(group for group in rule.api_groups if group != GROUP)
        if rule.verbs and groups and rule.resources:
            kept.append(
                PolicyRule(
                    verbs=rule.verbs,
                    api_groups=groups,
                    resources=rule.resources,
                    resource_names=rule.resource_names,
                )
            )
        if rule.verbs and rule.non_resource_urls:
            kept.append(PolicyRule(verbs=rule.verbs, non_resource_urls=rule.non_resource_urls))
    return kept


def cluster_wide_part(rules: Iterable[PolicyRule]) -> Iterator[PolicyRule]:
    """What a project's role gives outside the project. A wildcard never reaches that far."""
    for rule in rules:
        for group in rule.api_groups:
            for resource in rule.resources:
                if (group, resource) in _CLUSTER_SCOPED:
                    yield PolicyRule(
                        verbs=rule.verbs,
                        api_groups=(group,),
                        resources=(resource,),
                        resource_names=rule.resource_names,
                    )
                elif (
                    (group, resource) == ("", "namespaces")
                    and not rule.resource_names
                    and {"create", "*"} & {*rule.verbs}
                ):
                    yield PolicyRule(verbs=("create",), api_groups=("",), resources=("namespaces",))


def verbs_on(rules: Iterable[PolicyRule], resource: str, verbs: Iterable[str]) -> tuple[str, ...]:
    """Which of `verbs` the rules give on a management resource as a whole."""
    general = [rule.on_resources for rule in rules if not rule.resource_names]
    return tuple(verb for verb in verbs if any(rule.covers(verb, GROUP, resource) for rule in general))
