"""Drover's own users: finding them, their passwords, and removing all that is theirs."""

from typing import Protocol

from starlette.responses import Response

from gateway.apispec.call import Call
from gateway.errors import invalid_body
from gateway.management.kinds import SYSTEM_NAMESPACE
from gateway.management.model import User
from gateway.management.passwords import Passwords
from gateway.management.settings import Settings
from gateway.management.state import State
from gateway.management.throttle import Throttle

MAX_PASSWORD_LENGTH = 1024

# The name of single sign-on in URLs and tokens, and what the ids of its principals start with.
SSO = "oidc"
SSO_USER, SSO_GROUP = f"{SSO}_user://", f"{SSO}_group://"


class SignOn(Protocol):
    """Where users come from who have no password here."""

    def describe(self, call: Call) -> dict[str, object]:
        """Its entry among the auth providers."""

    async def serve(self, call: Call, segments: list[str]) -> Response:
        """Its own routes, which need no credential."""

    async def redeem(self, call: Call, code: str, verifier: str) -> User:
        """The user whose login gave this code."""


class Users:
    def __init__(self, state: State, settings: Settings) -> None:
        self.records = state.users
        self.passwords = Passwords(state.client)
        self.sign_on: SignOn | None = None
        self._throttle = Throttle()
        self._state = state
        self._settings = settings

    def named(self, username: str) -> User | None:
        """Should two processes have given out one name at the same moment, it is the first user's."""
        found = (user for user in self.records.by_id.values() if username and user.username == username)
        return min(found, key=lambda user: (user.metadata.creation_timestamp, user.name), default=None)

    async def verify(self, address: str, username: str, password: str) -> User | None:
        """The user whose password this is. `address` is the caller's, by which guessing is slowed."""
        self._throttle.attempt(address, username)
        user = self.named(username)
        if not await self.passwords.check(user.name if user and not user.service_user else None, password):
            return None
        self._throttle.succeeded(address, username)
        return user

    def with_principal(self, principal_id: str) -> User | None:
        """An earlier identity provider may have given the same subject to someone else."""
        found = (user for user in self.records.by_id.values() if principal_id in user.principal_ids)
        return max(found, key=lambda user: user.confirmed_until, default=None)

    def as_subject(self, user_id: str) -> dict[str, str]:
        """The fields by which a binding names a user."""
        user = self.records.by_id.get(user_id)
        return {"userName": user_id, "userPrincipalName": next(iter(user.principal_ids), "") if user else ""}

    def check_password(self, username: str, password: str, field: str) -> None:
        least = self._settings.number("password-min-length")
        if not max(least, 1) <= len(password) <= MAX_PASSWORD_LENGTH:
            raise invalid_body(f"a password needs {least} to {MAX_PASSWORD_LENGTH} characters", field)
        if password == username:
            raise invalid_body("a password must differ from the username", field)

    async def set_password(self, user: User, password: str) -> None:
        """The caller's right to do so has been checked."""
        if user.service_user or not user.username:
            raise invalid_body("this user does not log in with a password", "newPassword")
        self.check_password(user.username, password, "newPassword")
        await self.passwords.set(user.name, password)
        await self.records.patch(user.name, {"mustChangePassword": False})
        await self._settings.set("first-login", "false")

    async def end_sessions(self, user_id: str, but: str = "") -> None:
        tokens = self._state.tokens
        await tokens.remove_all(
            lambda token: token.user_id == user_id and not token.is_derived and token.name != but
        )

    async def purge(self, user_id: str) -> None:
        """Remove what belonged to a user who has been deleted."""
        await self.passwords.remove(user_id)
        for records in self._state.bindings:
            await records.remove_all(lambda binding: binding.user_name == user_id)
        await self._state.tokens.remove_all(lambda token: token.user_id == user_id)
        await self._state.preferences.delete(user_id, SYSTEM_NAMESPACE)
