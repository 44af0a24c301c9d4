"""Guards users and their tokens."""

import re

from gateway.errors import ApiError, invalid_body, not_allowed
from gateway.management.admission.guard import Guard, Request, fixed, required
from gateway.management.model import Token, User

_USERNAME = re.compile(r"[^\s:\x00-\x1f\x7f]{1,253}")


class UserGuard(Guard[User]):
    names_itself = True

    async def create(self, request: Request, new: User) -> None:
        required(new.username, "username")
        if not _USERNAME.fullmatch(new.username):
            raise ApiError(
                422,
                "InvalidCharacters",
                "a username has no spaces or colons and at most 253 characters",
                "username",
            )
        if request.management.users.named(new.username):
            raise ApiError(422, "NotUnique", f"the username {new.username!r} is taken", "username")
        new.principal_ids, new.group_principal_ids = [f"local://{new.name}"], []

    async def update(self, request: Request, old: User, new: User) -> None:
        await self._may_change(request, old, removing=not new.enabled)
        fixed(old, new, username="username", principal_ids="principalIds", service_user="serviceUser")
        new.group_principal_ids = old.group_principal_ids

    async def delete(self, request: Request, old: User) -> None:
        await self._may_change(request, old, removing=True)

    async def _may_change(self, request: Request, user: User, removing: bool) -> None:
        if user.name != request.identity.user:
            await request.management.escalation.user(request.identity, user)
        elif removing:
            raise ApiError(422, "InvalidAction", "you cannot delete or disable yourself")

    async def written(self, request: Request, old: User | None, new: User | None) -> None:
        if old and not new:
            await request.management.users.purge(old.name)


class TokenGuard(Guard[Token]):
    async def create(self, request: Request, new: Token) -> None:
        raise not_allowed("a token is made by logging in, or by POST /v3/tokens")

    async def update(self, request: Request, old: Token, new: Token) -> None:
        if new.enabled and not old.enabled and not request.identity.admin:
            raise invalid_body("only an admin can enable a token again", "enabled")
        kept = {"user_id": "userId", "ttl": "ttl", "expires_at": "expiresAt"}
        fixed(old, new, **kept, is_derived="isDerived", cluster_name="clusterName")
        new.auth_provider, new.last_used_at = old.auth_provider, old.last_used_at

    async def written(self, request: Request, old: Token | None, new: Token | None) -> None:
        if old and not new:
            await request.management.tokens.hashes.remove(old.name)
