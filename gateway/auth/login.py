"""The routes that open and close a session."""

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
from gateway.management.service import Management
from gateway.management.tokens import Purpose
from gateway.observe import audit

MAX_LOGIN_BYTES = 16 << 10


class _Attempt(Struct, rename="camel"):
    username: str
    password: str
    type: str = "localProvider"
    description: str | None = None
    response_type: str | None = None


class Logins:
    def __init__(self, management: Management) -> None:
        self._management = management

    async def serve(self, call: Call, segments: list[str]) -> Response:
        """Everything under /v1-public and /v3-public."""
        root, *rest = [segment.lower() for segment in segments]
        provider: dict[str, object] = {"id": "local", "type": "localProvider"}
        if root == "v3-public":
            url = f"{call.base}/v3-public/localProviders/local"
            provider |= {
                "baseType": "authProvider",
                "links": {"self": url},
                "actions": {"login": f"{url}?action=login"},
            }
        match call.method, root, rest:
            case "GET", _, ["authproviders" | "localproviders"]:
                envelope = {
                    "type": "collection",
                    "resourceType": "authProvider",
                    "links": {"self": call.base + call.path},
                }
                return await reply(call, Collection(envelope, batch_of([encode(provider)])))
            case "GET", _, ["authproviders" | "localproviders", "local"]:
                return await reply(call, encode(provider))
            case "POST", "v1-public", ["login"]:
                return await self._login(call)
            case "POST", "v3-public", ["localproviders" | "localprovider", "local"] if (
                call.param("action") == "login"
            ):
                return await self._login(call)
        raise not_found(f"there is no {call.method} here")

    async def _login(self, call: Call) -> Response:
        try:
            attempt = msgspec.convert(await call.document(MAX_LOGIN_BYTES), _Attempt)
        except msgspec.ValidationError as error:
            raise invalid_body(f"cannot read the login: {error}") from error
        if attempt.type != "localProvider":
            raise invalid_body("the login's type must be localProvider", "type")
        kind, _, cluster = (attempt.response_type or "").partition("_")
        if kind == "cookie":
            refuse_foreign_origin(call)

        users, tokens = self._management.users, self._management.tokens
        user = await users.verify(call.address, attempt.username, attempt.password)
        # What was typed as a name may be a password, so only a name that exists is logged.
        known = users.named(attempt.username)
        outcome = "login" if user and user.active else "login failed"
        audit.record(
            outcome, user=known and known.name, username=known and known.username, address=call.address
        )
        if user is None:
            raise ApiError(401, "Unauthorized", "authentication failed")
        if not user.active:
            raise denied("this user is disabled")

        purpose = Purpose.KUBECONFIG if kind == "kubeconfig" else Purpose.SESSION
        limit = cluster if kind == "kubeconfig" else ""
        token, text = await tokens.issue(user, purpose, cluster=limit, description=attempt.description or "")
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
            await self._management.tokens.records.delete(caller.token.name)
            if everywhere:
                await self._management.users.end_sessions(caller.token.user_id)
        set_cookie(call, SESSION_COOKIE, "")
        set_cookie(call, CSRF_COOKIE, "", readable=True)
        return empty(call, 200)
