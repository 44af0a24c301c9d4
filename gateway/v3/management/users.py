"""Users, with their passwords."""

from collections.abc import Mapping, Sequence

from gateway.errors import invalid_body
from gateway.shapes import Object
from gateway.v3.context import Context
from gateway.v3.declarations import Shape, Where
from gateway.v3.management.common import account
from gateway.v3.mapped import Mapped
from gateway.v3.types import Action, ApiType, CollectionAction, Item


class Users(Mapped):
    def __init__(self, shape: Shape, peers: Mapping[str, ApiType]) -> None:
        super().__init__(shape, peers)
        self.collection_actions["changepassword"] = CollectionAction(
            self._change_password, "changePasswordInput"
        )
        self.actions["setpassword"] = Action(
            self._set_password,
            "setPasswordInput",
            "user",
            available=lambda context, item: self.may_update(context, item) and not item.entry.facts,
        )

    def extend(self, obj: Object, fields: Object, where: Where) -> bool:
        """Whether it is a service user."""
        return bool(fields.get("serviceUser"))

    async def decorate(self, context: Context, items: Sequence[Item]) -> None:
        for item in items:
            item.extra["me"] = item.id == context.caller.identity.user

    async def create(self, context: Context, fields: Object) -> Item:
        users, password = context.management.users, fields.get("password")
        if password:
            account(context)
            if fields.get("serviceUser"):
                raise invalid_body("a service user has no password", "password")
            users.check_password(fields["username"], password, "password")
        item = await super().create(context, fields)
        if password:
            await users.passwords.set(item.id, password)
        return item

    async def _change_password(self, context: Context, input: Object) -> None:
        await account(context).change_password(
            context.call.address, input["currentPassword"], input["newPassword"]
        )

    async def _set_password(self, context: Context, item: Item, input: Object) -> Item:
        await account(context).set_password(item.id, input["newPassword"])
        return await self.get(context, item.id)
