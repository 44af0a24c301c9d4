"""Principals: the users and groups that a role can be bound to."""

from collections.abc import Mapping, Sequence

from gateway.management.kinds import GROUP
from gateway.management.model import User
from gateway.management.roles import GROUP_PRINCIPAL
from gateway.management.users import SSO_GROUP
from gateway.shapes import Object
from gateway.v3.context import Context
from gateway.v3.declarations import Shape
from gateway.v3.management.common import account
from gateway.v3.types import ApiType, CollectionAction, Item

MAX_MATCHES = 100


def _provider(principal_id: str) -> str:
    return principal_id.partition(":")[0].partition("_")[0]


def _sees_all(context: Context) -> bool:
    rights = context.management.rights(context.caller.identity)
    return bool(rights and rights.scope("list", GROUP, "principals", False).everything)


class Principals(ApiType):
    def __init__(self, shape: Shape, peers: Mapping[str, ApiType]) -> None:
        super().__init__(shape, peers)
        self.collection_actions["search"] = CollectionAction(
            self._search, "searchPrincipalsInput", "collection"
        )

    def _user(self, context: Context, id: str, user: User) -> Item:
        names = {"name": user.display_name or user.username, "loginName": user.login_name}
        me = user.name == context.caller.identity.user
        return self.item(
            id, {**names, "principalType": "user", "provider": _provider(id), "me": me, "memberOf": False}
        )

    def _group(self, context: Context, id: str) -> Item:
        name, member = id.partition("://")[2], id in context.caller.identity.groups
        fields = {"name": name, "loginName": name, "principalType": "group", "provider": _provider(id)}
        return self.item(id, fields | {"me": False, "memberOf": member})

    async def items(self, context: Context) -> Sequence[Item]:
        """The caller's own."""
        if not context.caller.identity.local:
            return []
        user = account(context).user
        own = [self._user(context, id, user) for id in user.principal_ids[:1]]
        return own + [self._group(context, id) for id in user.group_principal_ids]

    async def get(self, context: Context, id: str) -> Item:
        if GROUP_PRINCIPAL.fullmatch(id):
            return self._group(context, id)
        user = context.management.users.with_principal(id)
        if user and (_sees_all(context) or user is account(context).user):
            return self._user(context, id, user)
        raise self.missing(id)

    async def _search(self, context: Context, input: Object) -> list[Item]:
        wanted, kind = input["name"].lower(), input.get("principalType")
        users = (
            context.management.state.users.by_id.values() if _sees_all(context) else [account(context).user]
        )
        found = [
            self._user(context, user.principal_ids[0], user)
            for user in (users if kind != "group" else ())
            if user.principal_ids
            and any(wanted in name.lower() for name in (user.login_name, user.display_name, user.name))
        ]
        groups = {id for user in users for id in user.group_principal_ids} if kind != "user" else set()
        found += [
            self._group(context, id) for id in sorted(groups) if wanted in id.partition("://")[2].lower()
        ]
        # The provider's groups are known only from those who have logged in, so any name may be one.
        typed = SSO_GROUP + input["name"]
        if kind != "user" and context.management.users.sign_on and GROUP_PRINCIPAL.fullmatch(typed):
            found = [item for item in found if item.id != typed][: MAX_MATCHES - 1]
            found.append(self._group(context, typed))
        return found[:MAX_MATCHES]
