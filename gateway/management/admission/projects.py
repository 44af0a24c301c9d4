"""Guards projects."""

from gateway.errors import ApiError, denied, not_allowed
from gateway.management.admission.guard import Guard, Request, fixed, required, unknown
from gateway.management.grants import granted
from gateway.management.kinds import GROUP, ensure_namespace
from gateway.management.model import Project, backing_namespace
from gateway.management.projects import SYSTEM_PROJECT
from gateway.management.quotas import CONTAINER_KEYS, QUOTA_KEYS, amounts

_TOTAL, _DEFAULT = "resourceQuota", "namespaceDefaultResourceQuota"


class ProjectGuard(Guard[Project]):
    names_itself = True

    def namespace(self, new: Project) -> str:
        new.spec.cluster_name = new.spec.cluster_name or new.metadata.namespace
        required(new.spec.cluster_name, "clusterId")
        return new.spec.cluster_name

    async def create(self, request: Request, new: Project) -> None:
        state = request.management.state
        if not state.is_managed(new.spec.cluster_name):
            raise unknown("managed cluster", new.spec.cluster_name, "clusterId")
        new.spec.resource_quota.used_limit = {}
        _check(new)
        new.status.backing_namespace = backing_namespace(new.id)
        if not request.dry_run:
            await ensure_namespace(state.client, new.status.backing_namespace)

    async def update(self, request: Request, old: Project, new: Project) -> None:
        fixed(old.spec, new.spec, cluster_name="clusterId")
        new.status, new.spec.resource_quota.used_limit = old.status, old.spec.resource_quota.used_limit
        _check(new)
        total_changed = new.spec.resource_quota.limit != old.spec.resource_quota.limit
        if total_changed:
            _require_cluster_right(request, old, "update")
        default_changed = (
            new.spec.namespace_default_resource_quota.limit != old.spec.namespace_default_resource_quota.limit
        )
        if new.spec.resource_quota.limit and (total_changed or default_changed):
            await request.management.projects.admit_quotas(old, new, _TOTAL if total_changed else _DEFAULT)

    async def delete(self, request: Request, old: Project) -> None:
        if old.metadata.labels.get(SYSTEM_PROJECT) == "true":
            raise not_allowed("the System project cannot be deleted")
        if old.spec.resource_quota.limit:
            _require_cluster_right(request, old, "delete")

    async def written(self, request: Request, old: Project | None, new: Project | None) -> None:
        management = request.management
        if old and not new:
            await management.projects.purge(old.id, management.registry.clusters.get(old.metadata.namespace))
        if new and not old:
            for role in management.access.roles.for_creators("project"):
                await management.state.project_bindings.ensure(
                    f"creator-{role.name}",
                    new.status.backing_namespace,
                    projectName=new.id,
                    roleTemplateName=role.name,
                    **management.users.as_subject(request.identity.user),
                )
            await granted(management, [request.identity.user], new.id)


def _require_cluster_right(request: Request, project: Project, verb: str) -> None:
    """A quota is the cluster's limit on the project, so the project's own owners cannot lift it."""
    scope = request.management.access.rights(request.identity).scope(verb, GROUP, "projects", True)
    if not scope.allows(project.metadata.namespace):
        raise denied(
            f"changing or lifting a project's quota needs the right to {verb} all of the cluster's projects"
        )


def _check(project: Project) -> None:
    spec = project.spec
    required(spec.display_name, "name")
    total = amounts(spec.resource_quota.limit, QUOTA_KEYS, _TOTAL)
    default = amounts(spec.namespace_default_resource_quota.limit, QUOTA_KEYS, _DEFAULT)
    limits = amounts(spec.container_default_resource_limit, CONTAINER_KEYS, "containerDefaultResourceLimit")
    spec.resource_quota.limit = {key: spec.resource_quota.limit[key] for key in total}
    spec.namespace_default_resource_quota.limit = {
        key: spec.namespace_default_resource_quota.limit[key] for key in default
    }
    spec.container_default_resource_limit = {
        key: spec.container_default_resource_limit[key] for key in limits
    }
    for resource in "Cpu", "Memory":
        if (limit := limits.get(f"limits{resource}")) is not None and limits.get(
            f"requests{resource}", 0
        ) > limit:
            message = f"requests{resource} may not exceed limits{resource}"
            raise ApiError(422, "MaxLimitExceeded", message, "containerDefaultResourceLimit")
    for key in sorted(total.keys() ^ default.keys()):
        field = _DEFAULT if key in total else _TOTAL
        raise ApiError(422, "MissingRequired", f"{field} needs a limit for {key} too", field)
    for key in (key for key in total if default[key] > total[key]):
        message = f"the project's limit for {key} is less than one namespace's default"
        raise ApiError(422, "MaxLimitExceeded", message, _DEFAULT)
