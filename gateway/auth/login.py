"""The routes that open and close a session."""

from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.json import encode
from starlette.responses import Response

from gateway.apispec.call import Call
from gateway.apispec.replies import Collection, batch_of, empty, reply
from gateway.auth.authenticator import Caller
from gateway.auth.browser import CSRF_COOKIE, offer_csrf_cookie, refuse_foreign_origin, set_cookie
from gateway.auth.credential import SESSION_COOKIE
from gateway.errors import ApiError, denied, invalid_body, not_found
from gateway.management.accounts import check_limit
from gateway.management.model import User
from gateway.management.service import Management
from gateway.management.tokens import Purpose
from gateway.management.users import SSO
from gateway.observe import audit
from gateway.shapes import Object

T = TypeVar("T")

MAX_LOGIN_BYTES = 16 << 10
_SSO_TYPE = "genericOIDCProvider"


class _Attempt(Struct, rename="camel"):
    type: str = "localProvider"
    description: str | None = None
    response_type: str | None = None


class _Password(Struct):
    username: str
    password: str


class _Code(Struct):
    code: str
    code_verifier: str


def _read(document: Object, shape: type[T]) -> T:
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        raise invalid_body(f"cannot read the login: {error}") from error


class Logins:
    def __init__(self, management: Management) -> None:
        self._management = management

    async def serve(self, call: Call, segments: list[str]) -> Response:
        """Everything under /v1-public and /v3-public."""
        root, *rest = [segment.lower() for segment in segments]
        sign_on = self._management.users.sign_on
        providers: list[Object] = [{"id": "local", "type": "localProvider"}]
        if root == "v3-public":
            url = f"{call.base}/v3-public/localProviders/local"
            providers[0] |= {
                "baseType": "authProvider",
                "links": {"self": url},
                "actions": {"login": f"{url}?action=login"},
            }
        if sign_on and rest[:1] == ["authproviders"]:
            providers.append({"type": _SSO_TYPE, "baseType": "authProvider", **sign_on.describe(call)})
        by_id = {provider["id"]: encode(provider) for provider in providers}
        match call.method, root, rest:
            case "GET", _, ["authproviders" | "localproviders"]:
                envelope = {
                    "type": "collection",
                    "resourceType": "authProvider",
                    "links": {"self": call.base + call.path},
                }
                return await reply(call, Collection(envelope, batch_of(by_id.values())))
            case "GET", _, ["authproviders" | "localproviders", id] if id in by_id:
                return await reply(call, by_id[id])
            case "POST", "v1-public", ["login"]:
                return await self._login(call)
            case "POST", "v3-public", ["localproviders" | "localprovider", "local"] if (
                call.param("action") == "login"
            ):
                return await self._login(call)
            case _, "v1-public", [first, *below] if sign_on and first == SSO:
                return await sign_on.serve(call, below)
        raise not_found(f"there is no {call.method} here")

    async def _by_password(self, call: Call, given: _Password) -> User:
        users = self._management.users
        user = await users.verify(call.address, given.username, given.password)
        # What was typed as a name may be a password, so only a name that exists is logged.
        known = users.named(given.username)
        outcome = "login" if user and user.active else "login failed"
        audit.record(
            outcome, user=known and known.name, username=known and known.username, address=call.address
        )
        if user is None:
            raise ApiError(401, "Unauthorized", "authentication failed")
        if not user.active:
            raise denied("this user is disabled")
        return user

    async def _login(self, call: Call) -> Response:
        document = await call.document(MAX_LOGIN_BYTES)
        attempt, sign_on = _read(document, _Attempt), self._management.users.sign_on
        kind, _, cluster = (attempt.response_type or "").partition("_")
        if kind == "cookie":
            refuse_foreign_origin(call)
        if attempt.type == "localProvider":
            user, provider = await self._by_password(call, _read(document, _Password)), "local"
        elif sign_on and attempt.type == _SSO_TYPE:
            given = _read(document, _Code)
            user, provider = await sign_on.redeem(call, given.code, given.code_verifier), SSO
        else:
            also = f" or {_SSO_TYPE}" if sign_on else ""
            raise invalid_body(f"the login's type must be localProvider{also}", "type")

        purpose = Purpose.KUBECONFIG if kind == "kubeconfig" else Purpose.SESSION
        limit = cluster if kind == "kubeconfig" else ""
        check_limit(self._management, self._management.access.identity(user), limit, "responseType")
        token, text = await self._management.tokens.issue(
            user, purpose, cluster=limit, description=attempt.description or "", provider=provider
        )
        if kind == "cookie":
            set_cookie(call, SESSION_COOKIE, text)
            if not call.from_browser:
                offer_csrf_cookie(call)
            return empty(call, 200)
        fields = {
            "id": token.name,
            "type": "token",
            "baseType": "token",
            "token": text,
            "expiresAt": token.expires_at,
        }
        return await reply(call, encode(fields), 201)

    async def logout(self, call: Call, caller: Caller, everywhere: bool) -> Response:
        if caller.token:
            if everywhere and caller.token.cluster_name:
                raise denied("a token that is limited to one cluster cannot end its user's sessions")
            await self._management.tokens.records.delete(caller.token.name)
            if everywhere:
                await self._management.users.end_sessions(caller.token.user_id)
        set_cookie(call, SESSION_COOKIE, "")
        set_cookie(call, CSRF_COOKIE, "", readable=True)
        return empty(call, 200)
