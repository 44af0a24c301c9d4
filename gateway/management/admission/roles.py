"""Guards global roles and role templates."""

from collections.abc import Iterable

import msgspec

from gateway.errors import ApiError, denied, invalid_body
from gateway.management.admission.bindings import check_template
from gateway.management.admission.guard import Guard, Request, fixed, required, unknown
from gateway.management.builtins import ADJUSTABLE
from gateway.management.model import GlobalRole, PolicyRule, Role, RoleTemplate

# Verbs times groups times resources times names, over all of a role's rules.
MAX_RIGHTS = 10_000
# Whoever gets a role by one of these never passes the check of a binding.
_AUTOMATIC = ("newUserDefault", "clusterCreatorDefault", "projectCreatorDefault")


def _check_role(request: Request, old: Role | None, new: Role, rules: Iterable[PolicyRule]) -> None:
    required(new.display_name, "displayName")
    new.builtin = bool(old and old.builtin)
    before, after = msgspec.to_builtins(old) or {}, msgspec.to_builtins(new)
    changed = {
        key for key in after.keys() - {"metadata"} if (before.get(key) or None) != (after[key] or None)
    }
    if new.builtin and (others := changed - {*ADJUSTABLE}):
        raise denied(f"{min(others)} of a built-in role cannot be changed")
    if changed & {*_AUTOMATIC} and not request.identity.admin:
        raise denied("only an admin may choose the roles that are given by default")
    size = 0
    for rule in rules:
        if not rule.verbs or bool(rule.non_resource_urls) == bool(rule.api_groups and rule.resources):
            raise invalid_body(
                "a rule needs verbs, and either apiGroups with resources or nonResourceURLs", "rules"
            )
        names = len(rule.resource_names) or 1
        size += len(rule.verbs) * (
            len(rule.api_groups) * len(rule.resources) * names + len(rule.non_resource_urls)
        )
    if size > MAX_RIGHTS:
        raise ApiError(422, "MaxLimitExceeded", f"a role may spell out at most {MAX_RIGHTS} rights", "rules")


def _check_inherited(request: Request, template: RoleTemplate) -> None:
    field, names = "roleTemplateNames", template.role_template_names
    for name in names:
        if name not in request.management.state.templates.by_id:
            raise unknown("role template", name, field)
    if any(each.name == template.name for each in request.management.access.roles.closure(names)):
        raise invalid_body("a role cannot inherit itself, directly or through others", field)


def _refuse_builtin(role: Role) -> None:
    if role.builtin:
        raise denied("a built-in role cannot be deleted")


class GlobalRoleGuard(Guard[GlobalRole]):
    async def check(self, request: Request, old: GlobalRole | None, new: GlobalRole) -> None:
        _check_role(
            request, old, new, [*new.rules, *(r for rules in new.namespaced_rules.values() for r in rules)]
        )
        for name in sorted({*new.inherited_cluster_roles} - {*(old.inherited_cluster_roles if old else ())}):
            check_template(request, name, "cluster", "inheritedClusterRoles")
        for role in filter(None, (old, new)):
            request.management.escalation.global_role(request.identity, role)

    async def delete(self, request: Request, old: GlobalRole) -> None:
        _refuse_builtin(old)
        request.management.escalation.global_role(request.identity, old)

    async def written(self, request: Request, old: GlobalRole | None, new: GlobalRole | None) -> None:
        if old and not new:
            await request.management.state.global_bindings.remove_all(
                lambda each: each.global_role_name == old.name
            )


class RoleTemplateGuard(Guard[RoleTemplate]):
    async def check(self, request: Request, old: RoleTemplate | None, new: RoleTemplate) -> None:
        if old:
            fixed(old, new, context="context")
        # One without a context can be inherited, but not bound.
        if new.context not in ("", "cluster", "project"):
            raise ApiError(422, "InvalidOption", "context must be cluster or project", "context")
        _check_role(request, old, new, new.rules)
        _check_inherited(request, new)
        for template in filter(None, (old, new)):
            request.management.escalation.template(request.identity, template)

    async def delete(self, request: Request, old: RoleTemplate) -> None:
        _refuse_builtin(old)
        if heir := request.management.access.roles.heirs.get(old.name):
            raise ApiError(409, "Conflict", f"the role {heir!r} inherits this one")
        request.management.escalation.template(request.identity, old)

    async def written(self, request: Request, old: RoleTemplate | None, new: RoleTemplate | None) -> None:
        if old and not new:
            state = request.management.state
            for records in state.cluster_bindings, state.project_bindings:
                await records.remove_all(lambda each: each.role_template_name == old.name)
