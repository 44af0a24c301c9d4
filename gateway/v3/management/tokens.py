"""A caller's own tokens and, for an admin, those of service users."""

from collections.abc import Sequence

from gateway.errors import bad_request
from gateway.query.fields import Field
from gateway.query.terms import Clause, equals
from gateway.shapes import Object
from gateway.v1.types import Methods
from gateway.v3.context import Context
from gateway.v3.management.common import account
from gateway.v3.mapped import Mapped
from gateway.v3.types import Item


def _owners(context: Context) -> set[str]:
    identity, users = context.caller.identity, context.management.state.users.by_id
    return {identity.user, *(id for id, user in users.items() if identity.admin and user.service_user)}


class Tokens(Mapped):
    def within(self, context: Context) -> list[Clause]:
        return [(equals(Field(("userId",)), _owners(context)),)]

    async def methods(self, context: Context) -> Methods:
        """Making a token takes no right on the stored kind."""
        held, caller = await super().methods(context), context.caller
        own = ("POST",) if caller.identity.local and caller.token else ()
        return self.offering({*held.collection, *held.resource, *own})

    async def decorate(self, context: Context, items: Sequence[Item]) -> None:
        management, current = context.management, context.caller.token
        for item in items:
            token = management.state.tokens.by_id.get(item.id)
            item.extra |= {
                "expired": bool(token and token.expired),
                "current": bool(current and current.name == item.id and not current.is_derived),
                "userPrincipal": management.users.as_subject(token.user_id)["userPrincipalName"]
                if token
                else "",
            }

    async def create(self, context: Context, fields: Object) -> Item:
        given = (fields.get(name) or "" for name in ("clusterId", "description", "userId"))
        token, text = await account(context).api_token(fields.get("ttl") or 0, *given)
        item = await self.get(context, token.name)
        item.extra["token"] = text
        return item

    async def delete(self, context: Context, id: str) -> Item | None:
        current = context.caller.token
        if current and current.name == id and not current.is_derived:
            raise bad_request("this is the session in use: log out instead")
        return await super().delete(context, id)
