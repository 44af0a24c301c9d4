"""The login through the provider: authorization code with PKCE.

A page gets a session cookie. A program, which has no use for one, makes the PKCE challenge itself, is handed
the provider's code, and trades that and its verifier for a token. The nonce follows from the challenge, so a
code is tied to its verifier even by a provider that ignores PKCE.
"""

import logging
import re
import secrets

from authlib.common.urls import add_params_to_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from starlette.responses import PlainTextResponse, Response

from gateway.apispec.call import Call
from gateway.apispec.replies import redirect
from gateway.auth.browser import set_cookie
from gateway.auth.credential import SESSION_COOKIE
from gateway.errors import ApiError, bad_request, denied, not_found
from gateway.management.kinds import digest
from gateway.management.model import User
from gateway.management.service import Management
from gateway.management.throttle import Throttle
from gateway.management.tokens import Purpose
from gateway.management.users import SSO
from gateway.observe import audit
from gateway.sso import people, trips
from gateway.sso.claims import identify
from gateway.sso.provider import Provider, Refused
from gateway.sso.trips import Trip
from gateway.sso.vault import Vault

logger = logging.getLogger(__name__)

_ROOT = f"/v1-public/{SSO}"
_CHALLENGE = re.compile(r"[\w-]{43}", re.ASCII)
_VERIFIER = re.compile(r"[\w.~-]{43,128}", re.ASCII)


def _nonce(challenge: str) -> str:
    return digest(["nonce", challenge], 64)


def _callback_url(call: Call) -> str:
    return f"{call.base}{_ROOT}/callback"


class Routes:
    def __init__(self, management: Management, provider: Provider, vault: Vault) -> None:
        self._management = management
        self._provider = provider
        self._vault = vault
        self._throttle = Throttle()

    def describe(self, call: Call) -> dict[str, object]:
        return {
            # By this id the Dashboard picks its button.
            "id": "genericoidc",
            "name": "single sign-on",
            "links": {"login": f"{call.base}{_ROOT}/login"},
            # The Dashboard takes this for the provider's own URL, and comes back with a session, not a code.
            # It would escape a query a second time.
            "redirectUrl": f"{call.base}{_ROOT}/dashboard",
        }

    async def serve(self, call: Call, segments: list[str]) -> Response:
        match call.method, segments:
            case "GET", ["login"]:
                return await self._begin(
                    call, call.param("returnTo") or f"{call.base}/", call.param("errorTo")
                )
            case "GET", ["dashboard"]:
                return await self._begin(call, f"{call.base}/dashboard/", f"{call.base}/dashboard/auth/login")
            case "GET", ["callback"]:
                return await self._callback(call)
        raise not_found(f"there is no {call.method} here")

    async def _begin(self, call: Call, return_to: str, error_to: str) -> Response:
        challenge, state = call.param("codeChallenge"), secrets.token_hex(16)
        if challenge and not _CHALLENGE.fullmatch(challenge):
            raise bad_request("codeChallenge must be the verifier's SHA-256, in base64url without padding")
        verifier = "" if challenge else secrets.token_urlsafe(32)
        trip = trips.checked(call, Trip(return_to, error_to, verifier, call.param("state")))
        challenge = challenge or create_s256_code_challenge(verifier)
        try:
            url = await self._provider.login_url(_callback_url(call), state, _nonce(challenge), challenge)
        except ApiError as error:
            return _failed(call, trip, error)
        trips.remember(call, state, trip)
        return redirect(call, url)

    async def _callback(self, call: Call) -> Response:
        trip = None
        try:
            trip = trips.recall(call, call.param("state"))
            code = self._code_in(call)
        except ApiError as error:
            _record_failure(call, error)
            return _failed(call, trip, error)
        if not trip.verifier:
            return _send_back(call, trip.return_to, code=code, state=trip.state)
        try:
            user = await self.redeem(call, code, trip.verifier)
        except ApiError as error:
            return _failed(call, trip, error)
        _, text = await self._management.tokens.issue(user, Purpose.SESSION, provider=SSO)
        set_cookie(call, SESSION_COOKIE, text)
        return redirect(call, trip.return_to)

    def _code_in(self, call: Call) -> str:
        if call.param("iss") not in ("", self._provider.config.issuer):
            raise Refused("the answer comes from another issuer")
        if error := call.param("error"):
            reason = f"{error} {call.param('error_description')}".strip()[:300]
            raise Refused(f"the provider refused the login: {reason}")
        if not call.param("code"):
            raise bad_request("the provider sent no code")
        return call.param("code")

    async def redeem(self, call: Call, code: str, verifier: str) -> User:
        """The user whose login gave this code."""
        user, provider = None, self._provider
        # Each attempt is a request in Drover's name, which the provider counts against it.
        self._throttle.attempt(call.address, digest(code))
        try:
            if not (code and _VERIFIER.fullmatch(verifier)):
                raise bad_request("give the code, and the code_verifier of 43 to 128 characters")
            grant = await provider.redeem(code, verifier, _callback_url(call))
            person = await identify(provider, grant, nonce=_nonce(create_s256_code_challenge(verifier)))
            if grant.refresh_token:
                await self._vault.keep(
                    people.user_id(provider.config.issuer, person.subject), grant.refresh_token
                )
            user = await people.admit(self._management.state, provider.config, person)
            if not user.active:
                raise denied("this user is disabled")
        except ApiError as error:
            _record_failure(call, error, user)
            raise
        self._throttle.succeeded(call.address, digest(code))
        if not grant.refresh_token:
            logger.warning(
                "The provider gave no refresh token for %s, whose access ends in %g s: allow offline_access there",
                user.name,
                provider.config.grace_seconds,
            )
        _record(call, "login", user, groups=person.groups)
        return user


def _record(call: Call, event: str, user: User | None, **fields: object) -> None:
    names = {"user": user.name, "username": user.login_name} if user else {}
    audit.record(event, **names, provider=SSO, address=call.address, **fields)


def _record_failure(call: Call, error: ApiError, user: User | None = None) -> None:
    _record(call, "login failed", user, reason=error.message)


def _failed(call: Call, trip: Trip | None, error: ApiError) -> Response:
    if trip and trip.error_to:
        return _send_back(call, trip.error_to, err=error.message, state=trip.state)
    # A person reads this, who cannot use the explorer yet.
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
    response = PlainTextResponse(f"The login failed: {error.message}\n", error.status, headers)
    for name, value in call.reply_headers:
        response.headers.append(name, value)
    return response


def _send_back(call: Call, url: str, **params: str) -> Response:
    return redirect(call, add_params_to_uri(url, [pair for pair in params.items() if pair[1]]))
