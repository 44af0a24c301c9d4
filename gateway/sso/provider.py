"""Everything that is said to the provider. Nothing is asked of it until a login or a recheck needs it."""

import ssl
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import aiohttp
import msgspec
from authlib.common.urls import add_params_to_uri
from authlib.oauth2.auth import ClientAuth
from authlib.oidc.core import CodeIDToken
from joserfc import errors, jws, jwt
from joserfc.jwk import KeySet
from msgspec import Struct

from gateway.errors import ApiError, SetupError
from gateway.kube.client import cause_of
from gateway.shapes import Object, dig, text
from gateway.signals import Answers
from gateway.sso.config import LOOPBACK, Config, is_private

T = TypeVar("T")

REQUEST_SECONDS = 10
MAX_REPLY_BYTES = 1 << 20
CLOCK_SKEW_SECONDS = 60
# How long the provider's description and keys are kept.
_KEPT_SECONDS = 300
_USUAL_SCOPES = ("profile", "email", "groups", "offline_access")
# None with a shared secret, and not "none".
_SIGNATURES = jws.JWSRegistry(
    algorithms=[
        *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)),
        *("EdDSA", "Ed25519"),
    ],
    strict_check_header=False,
)
_CLAIM_NAMES = {"iss": "issuer", "aud": "audience", "azp": "authorized party", "sub": "subject"}


class Refused(ApiError):
    """The provider has answered, and the answer lets nobody in."""

    def __init__(self, message: str) -> None:
        super().__init__(403, "LoginRefused", message)


class Withdrawn(Refused):
    """The provider no longer honours a code or a refresh token."""


class Outage(ApiError):
    """Says nothing about any person."""

    def __init__(self, cause: str) -> None:
        super().__init__(503, "ProviderUnavailable", f"cannot use the identity provider: {cause}")


class _Description(Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None


@dataclass(frozen=True)
class Grant:
    access_token: str = field(repr=False)
    id_token: str | None = field(default=None, repr=False)
    refresh_token: str | None = field(default=None, repr=False)


class Provider:
    def __init__(self, config: Config) -> None:
        self.config = config
        try:
            tls = ssl.create_default_context(cafile=config.ca) if config.ca else True
        except OSError as error:
            raise SetupError(f"--oidc-ca: {config.ca} holds no PEM certificate") from error
        self._session = aiohttp.ClientSession(
            # A refresh that met a connection which the provider had just closed could not safely be sent again.
            connector=aiohttp.TCPConnector(ssl=tls, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Accept": "application/json", "User-Agent": "drover"},
            timeout=aiohttp.ClientTimeout(total=REQUEST_SECONDS),
            trust_env=urlsplit(config.issuer).hostname not in LOOPBACK,
        )
        self._descriptions: Answers[_Description] = Answers(_KEPT_SECONDS)
        self._keys: Answers[KeySet] = Answers(_KEPT_SECONDS)
        self._rotations = 0

    async def close(self) -> None:
        await self._session.close()

    async def login_url(self, redirect_uri: str, state: str, nonce: str, challenge: str) -> str:
        config, description = self.config, await self._description()
        offered = description.scopes_supported or ()
        scopes = config.scopes or [scope for scope in _USUAL_SCOPES if scope in offered]
        params = {
            # OpenID Connect Core, section 11: without this a provider may withhold the refresh token.
            "prompt": "consent" if "offline_access" in scopes else "",
            **config.parameters,
            "response_type": "code",
            "client_id": config.client_id,
            "redirect_uri": redirect_uri,
            "scope": " ".join(dict.fromkeys(["openid", *scopes])),
            "state": state,
            "nonce": nonce,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
        }
        return add_params_to_uri(description.authorization_endpoint, [p for p in params.items() if p[1]])

    async def redeem(self, code: str, verifier: str, redirect_uri: str) -> Grant:
        return await self._grant(
            grant_type="authorization_code", code=code, code_verifier=verifier, redirect_uri=redirect_uri
        )

    async def refresh(self, refresh_token: str) -> Grant:
        return await self._grant(grant_type="refresh_token", refresh_token=refresh_token)

    async def claims(self, grant: Grant, *, nonce: str = "", subject: str = "") -> Object:
        """What the provider says of the person: at a login with its `nonce`, later of a known `subject`."""
        claims = await self._verified(grant.id_token, nonce) if grant.id_token else {}
        userinfo = (await self._description()).userinfo_endpoint
        if not claims and (nonce or not userinfo):
            raise Refused("the provider sent no ID token")
        subjects = {subject, claims.get("sub")} - {"", None}
        if userinfo and self.groups_in(claims) is None:
            if not (grant.access_token.isascii() and grant.access_token.isprintable()):
                raise Refused("the provider's access token is malformed")
            bearer = {"Authorization": f"Bearer {grant.access_token}"}
            more = await self._ask("userinfo endpoint", userinfo, dict[str, Any], bearer)
            subjects.add(text(more.get("sub")))
            claims = more | {name: value for name, value in claims.items() if value is not None}
        if len(subjects) != 1:
            raise Refused("the provider's answers are not about the same subject")
        return claims

    def groups_in(self, claims: Object) -> object:
        name = self.config.groups_claim
        return claims.get(name, dig(claims, *name.split(".")))

    async def _verified(self, id_token: str, nonce: str) -> Object:
        rotations = self._rotations
        try:
            token = await self._signed(id_token)
        except Refused:
            self._rotations = rotations + 1
            token = await self._signed(id_token)
        config = self.config
        claims = CodeIDToken(
            token.claims,
            token.header,
            {"iss": {"value": config.issuer}, "sub": {"essential": True}},
            {"client_id": config.client_id, "nonce": nonce},
        )
        try:
            claims.validate(leeway=CLOCK_SKEW_SECONDS)
        except errors.ClaimError as error:
            name = _CLAIM_NAMES.get(error.claim, error.claim)
            if name in ("exp", "iat", "nbf"):
                raise Refused(f"the ID token is not valid now, by its {name}; compare the clocks") from error
            raise Refused(f"the ID token's {name} is wrong or missing") from error
        return dict(claims)

    async def _signed(self, id_token: str) -> jwt.Token:
        keys = await self._keys.get(self._rotations, self._fetch_keys)
        try:
            return jwt.decode(id_token, keys, registry=_SIGNATURES)
        except (errors.JoseError, ValueError) as error:
            raise Refused("the ID token's signature is not by one of the provider's keys") from error

    async def _fetch_keys(self) -> KeySet:
        keys: Any = await self._ask("key set", (await self._description()).jwks_uri, dict[str, Any])
        try:
            return KeySet.import_key_set(keys)
        except (errors.JoseError, ValueError, KeyError, TypeError) as error:
            raise Outage("its key set cannot be read") from error

    async def _description(self) -> _Description:
        return await self._descriptions.get(None, self._discover)

    async def _discover(self) -> _Description:
        issuer = self.config.issuer
        url = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
        found = await self._ask("discovery document", url, _Description)
        if found.issuer != issuer:
            raise Outage(f"it calls its issuer {found.issuer[:200]!r}, but --oidc-issuer is {issuer!r}")
        urls = found.authorization_endpoint, found.token_endpoint, found.jwks_uri
        if not all(map(is_private, (*urls, found.userinfo_endpoint or issuer))):
            raise Outage("its discovery document names an endpoint that is not an https URL")
        return found

    async def _grant(self, **form: str) -> Grant:
        config, description = self.config, await self._description()
        method = "client_secret_basic" if config.client_secret else "none"
        if config.client_secret and method not in (
            description.token_endpoint_auth_methods_supported or [method]
        ):
            method = "client_secret_post"
        url, headers, body = ClientAuth(config.client_id, config.client_secret, method).prepare(
            "POST",
            description.token_endpoint,
            {"Content-Type": "application/x-www-form-urlencoded"},
            urlencode(form),
        )
        return await self._ask("token endpoint", url, Grant, dict(headers), body)

    async def _ask(
        self,
        what: str,
        url: str,
        shape: type[T],
        headers: dict[str, str] | None = None,
        form: str | None = None,
    ) -> T:
        body = bytearray()
        try:
            async with self._session.request(
                "POST" if form else "GET", url, headers=headers, data=form, allow_redirects=False
            ) as reply:
                async for chunk in reply.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise Outage(f"its {what} sent more than {MAX_REPLY_BYTES} bytes")
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Outage(cause_of(error)) from error
        try:
            document = msgspec.json.decode(body)
        except (ValueError, RecursionError):
            document = None
        # The error's description is left out, since some providers quote the code or token in it.
        code = text(dig(document, "error"))[:64]
        if form and reply.status in (400, 401, 403) and code not in ("", "invalid_client"):
            # Not every provider says invalid_grant: Dex calls a refresh token that has ended an invalid_request.
            refusal = Withdrawn if code == "invalid_grant" else Refused
            raise refusal(f"the provider does not accept the code or token: {code}")
        if reply.status != 200:
            raise Outage(f"its {what} answered {reply.status} {code}".rstrip())
        try:
            return msgspec.convert(document, shape)
        except msgspec.ValidationError as error:
            raise Outage(f"its {what} sent something else than expected: {error}") from error
