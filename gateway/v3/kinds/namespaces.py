"""Namespaces, which join and leave projects."""

from collections.abc import Mapping
from dataclasses import replace

from gateway.errors import ApiError
from gateway.kube.resources import object_id
from gateway.management.kinds import ROLE_BINDINGS
from gateway.management.projects import GRANT_SECONDS
from gateway.management.reconcile.rbac import bindings_in
from gateway.shapes import Object, dig, mapping, text
from gateway.signals import until
from gateway.v3.context import PROJECT_KEY, Context
from gateway.v3.declarations import FIELD_PREFIX, Shape, Where
from gateway.v3.mapped import Mapped, document
from gateway.v3.mapper import store
from gateway.v3.types import Action, ApiType, Item
from gateway.v3.validation import invalid

_ANNOTATION, _LABEL = ("metadata", "annotations", PROJECT_KEY), ("metadata", "labels", PROJECT_KEY)
_QUOTA = ("metadata", "annotations", FIELD_PREFIX + "resourceQuota")


async def project_in_cluster(context: Context, cluster_id: str, id: str) -> Object:
    row = await context.project(id) if id.partition(":")[0] == cluster_id else None
    if row is None:
        raise invalid(
            "InvalidReference", "projectId", f"must be a project of cluster {cluster_id} that you may use"
        )
    return document(row)


def assign(namespace: Object, project_id: str) -> None:
    """An empty id takes it out of its project."""
    store(namespace, _ANNOTATION, project_id or None)
    store(namespace, _LABEL, project_id.partition(":")[2] or None)


class Namespaces(Mapped):
    def __init__(self, shape: Shape, peers: Mapping[str, ApiType]) -> None:
        super().__init__(shape, peers)
        self.actions["move"] = Action(self._move, "namespaceMove", available=self.may_update)

    async def complete(self, context: Context, obj: Object, before: Object | None, fields: Object) -> None:
        if before is not None:
            # Only `move` changes the project, whatever a client writes among the annotations and labels.
            for path in _ANNOTATION, _LABEL:
                store(obj, path, dig(before, *path))
        elif project_id := text(dig(obj, *_ANNOTATION)):
            await project_in_cluster(context, context.cluster_id, project_id)
            assign(obj, project_id)
        await context.management.projects.admit_namespaces(context.cluster_id, [obj])

    async def create(self, context: Context, fields: Object) -> Item:
        """A member's rights in a new namespace come from the reconciler, and their next request needs them."""
        item, viewer = await super().create(context, fields), await self.viewer(context)
        project_id, identity, authority = item.fields["projectId"], viewer.identity, viewer.live.authority
        if not (project_id and identity.local):
            return item
        roles, stored = context.management.access.roles, viewer.live.cache.feeds[ROLE_BINDINGS.id].store
        due = bindings_in(roles, context.cluster_id, project_id, item.id, {identity.user, *identity.groups})

        def granted() -> bool:
            item.viewer = replace(viewer, rights=authority.rights(identity))
            visible = self.backing(viewer).allows(item.viewer, "get", "", item.id)
            return visible and all(stored.table.get(object_id(item.id, name)) for name in due)

        await until([authority.changed, stored.changed], granted, GRANT_SECONDS)
        return item

    async def _move(self, context: Context, item: Item, input: Object) -> Item:
        target = input.get("projectId") or ""
        if target == (item.fields["projectId"] or ""):
            return item
        if target:
            project = await project_in_cluster(context, context.cluster_id, target)
            if mapping(dig(project, "spec", "resourceQuota", "limit")):
                message = f"a namespace cannot move into {target}, which has a resource quota"
                raise ApiError(422, "InvalidState", message, "projectId")

        async def change(obj: Object, where: Where) -> Object:
            assign(obj, target)
            # It was a share of the old project's quota.
            store(obj, _QUOTA, None)
            return obj

        return await self.edit(context, item.id, change)
