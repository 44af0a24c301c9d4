"""Guards the three kinds of role binding. Making or removing one needs every right that it gives."""

from abc import abstractmethod
from typing import TypeVar

from gateway.errors import ApiError, invalid_body
from gateway.management.admission.guard import Guard, Request, fixed, required, unknown
from gateway.management.grants import granted
from gateway.management.model import (
    FROM_FLAG,
    Binding,
    ClusterRoleTemplateBinding,
    GlobalRoleBinding,
    ProjectRoleTemplateBinding,
    backing_namespace,
)
from gateway.management.roles import GROUP_PRINCIPAL

B = TypeVar("B", bound=Binding)


class _BindingGuard(Guard[B]):
    # The attributes that name its role and scope, with their names on the wire.
    target: dict[str, str]

    @abstractmethod
    def check_target(self, request: Request, new: B) -> None: ...

    @abstractmethod
    async def require_held(self, request: Request, binding: B) -> None: ...

    async def create(self, request: Request, new: B) -> None:
        for attribute, field in self.target.items():
            required(getattr(new, attribute), field)
        self.check_target(request, new)
        await self.require_held(request, new)
        _resolve_subject(request, new)

    async def update(self, request: Request, old: B, new: B) -> None:
        subject = {"user_name": "userName", "user_principal_name": "userPrincipalName"}
        fixed(old, new, **self.target, **subject, group_principal_name="groupPrincipalName")

    async def delete(self, request: Request, old: B) -> None:
        await self.require_held(request, old)
        if flag := old.metadata.labels.get(FROM_FLAG):
            raise ApiError(
                422, "InvalidAction", f"this binding comes from --{flag}: change that flag instead"
            )


def _resolve_subject(request: Request, binding: Binding) -> None:
    if bool(binding.user_name or binding.user_principal_name) == bool(binding.group_principal_name):
        raise invalid_body("a binding needs either a user or a group")
    if binding.group_principal_name:
        if not GROUP_PRINCIPAL.fullmatch(binding.group_principal_name):
            raise invalid_body(
                "a group is named by its principal id, such as oidc_group://admins", "groupPrincipalId"
            )
        return
    users, principal = request.management.state.users.by_id, binding.user_principal_name
    user = (
        users.get(binding.user_name)
        if binding.user_name
        else request.management.users.with_principal(principal)
    )
    if user is None:
        raise unknown("user", binding.user_name or principal, "userId")
    if principal and principal not in user.principal_ids:
        raise invalid_body("the user and the principal are not the same", "userPrincipalId")
    binding.user_name, binding.user_principal_name = (
        user.name,
        principal or next(iter(user.principal_ids), ""),
    )


def check_template(request: Request, name: str, context: str, field: str = "roleTemplateId") -> None:
    template = request.management.state.templates.by_id.get(name)
    if template is None:
        raise unknown("role template", name, field)
    if template.context != context:
        raise invalid_body(f"the role {name!r} needs the context {context}", field)
    if template.locked:
        raise ApiError(422, "InvalidState", f"the role {name!r} is locked", field)


class GlobalBindingGuard(_BindingGuard[GlobalRoleBinding]):
    target = {"global_role_name": "globalRoleId"}

    def check_target(self, request: Request, new: GlobalRoleBinding) -> None:
        if new.global_role_name not in request.management.state.global_roles.by_id:
            raise unknown("global role", new.global_role_name, "globalRoleId")

    async def require_held(self, request: Request, binding: GlobalRoleBinding) -> None:
        for role in request.management.access.roles.global_roles([binding.global_role_name]):
            request.management.escalation.global_role(request.identity, role)


class ClusterBindingGuard(_BindingGuard[ClusterRoleTemplateBinding]):
    target = {"role_template_name": "roleTemplateId", "cluster_name": "clusterId"}

    def namespace(self, new: ClusterRoleTemplateBinding) -> str:
        required(new.cluster_name, "clusterId")
        return new.cluster_name

    def check_target(self, request: Request, new: ClusterRoleTemplateBinding) -> None:
        if not request.management.state.is_managed(new.cluster_name):
            raise unknown("managed cluster", new.cluster_name, "clusterId")
        check_template(request, new.role_template_name, "cluster")

    async def require_held(self, request: Request, binding: ClusterRoleTemplateBinding) -> None:
        await request.management.escalation.binding(
            request.identity, [binding.role_template_name], binding.cluster_name
        )

    async def written(
        self, request: Request, old: ClusterRoleTemplateBinding | None, new: ClusterRoleTemplateBinding | None
    ) -> None:
        if new and not old:
            await granted(request.management, [new.subject], new.cluster_name)


class ProjectBindingGuard(_BindingGuard[ProjectRoleTemplateBinding]):
    target = {"role_template_name": "roleTemplateId", "project_name": "projectId"}

    def namespace(self, new: ProjectRoleTemplateBinding) -> str:
        required(new.project_name, "projectId")
        return backing_namespace(new.project_name)

    def check_target(self, request: Request, new: ProjectRoleTemplateBinding) -> None:
        if not request.management.state.project(new.project_name):
            raise unknown("project", new.project_name, "projectId")
        check_template(request, new.role_template_name, "project")

    async def require_held(self, request: Request, binding: ProjectRoleTemplateBinding) -> None:
        cluster, project = binding.project_name.partition(":")[0], binding.project_name
        await request.management.escalation.binding(
            request.identity, [binding.role_template_name], cluster, project
        )

    async def written(
        self, request: Request, old: ProjectRoleTemplateBinding | None, new: ProjectRoleTemplateBinding | None
    ) -> None:
        if new and not old:
            await granted(request.management, [new.subject], new.project_name)
