"""Clusters: registering them, and a kubeconfig for using one."""

from collections.abc import Mapping

from gateway.auth.authenticator import reach
from gateway.errors import not_allowed
from gateway.shapes import Object, dig
from gateway.v3.context import Context
from gateway.v3.declarations import Shape, Where
from gateway.v3.management.common import account
from gateway.v3.mapped import Mapped
from gateway.v3.types import Action, ApiType, Item


class Clusters(Mapped):
    def __init__(self, shape: Shape, peers: Mapping[str, ApiType]) -> None:
        super().__init__(shape, peers)
        self.actions["generateKubeconfig"] = Action(
            _generate_kubeconfig,
            output="generateKubeConfigOutput",
            available=lambda context, item: context.caller.identity.local,
        )

    def extend(self, obj: Object, fields: Object, where: Where) -> None:
        if state := dig(obj, "metadata", "state"):
            moving = "error" if state["error"] else "yes" if state["transitioning"] else "no"
            fields |= {
                "state": state["name"],
                "transitioning": moving,
                "transitioningMessage": state["message"],
            }

    async def complete(self, context: Context, obj: Object, before: Object | None, fields: Object) -> None:
        obj["kubeconfig"] = fields.get("kubeconfig")

    # A write's reply is the stored record, which lacks what this process sees of the cluster.

    async def create(self, context: Context, fields: Object) -> Item:
        return await self.get(context, (await super().create(context, fields)).id)

    async def update(self, context: Context, id: str, fields: Object, replace: bool = False) -> Item:
        await self._refuse_attached(context, id)
        return await self.get(context, (await super().update(context, id, fields, replace)).id)

    async def delete(self, context: Context, id: str) -> None:
        await self._refuse_attached(context, id)
        await super().delete(context, id)

    async def _refuse_attached(self, context: Context, id: str) -> None:
        if (await self.get(context, id)).fields["driver"] == "attached":
            raise not_allowed("an attached cluster comes from --attach, and changes only with that file")


async def _generate_kubeconfig(context: Context, item: Item, input: Object) -> Object:
    cluster = reach(context.management, context.caller, item.id)
    return {"config": await account(context).kubeconfig(context.call.base, [cluster])}
