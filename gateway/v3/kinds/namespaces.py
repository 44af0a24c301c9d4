"""Namespaces, which join and leave projects."""

from collections.abc import Mapping
from dataclasses import replace

from gateway.errors import ApiError
from gateway.management.grants import granted
from gateway.shapes import Object, dig, mapping, text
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
        item, viewer = await super().create(context, fields), await self.viewer(context)
        identity = viewer.identity
        if (project_id := item.fields["projectId"]) and identity.local:
            await granted(context.management, [identity.user, *identity.groups], project_id, item.id)
            item.viewer = replace(viewer, rights=viewer.live.authority.rights(identity))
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
