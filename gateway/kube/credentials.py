"""How to reach one API server and prove who we are, kept current while Drover runs for months.

Every upstream request asks for a login, so the usual answer costs one comparison. A renewal is one task
that all callers share; none of them can cancel it, and while the old login is good none waits for it.
"""

import asyncio
import logging
import math
import os
import ssl
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

# The wall clock: expiry times are dates, and the monotonic clock stands still while a laptop sleeps.
from time import time

log = logging.getLogger(__name__)

REREAD_INTERVAL = 60.0
RENEW_BEFORE_EXPIRY = 60.0
RENEWAL_TIMEOUT = 30.0
# The pause after a failed renewal, and between renewals that a 401 asks for.
RETRY_INTERVAL = 5.0


class CredentialError(Exception):
    """A credential cannot be had or used. The message holds no secret."""


@dataclass(frozen=True)
class Login:
    tls: ssl.SSLContext
    headers: dict[str, str] = field(repr=False)


@dataclass(frozen=True, repr=False)
class Proof:
    """What a kubeconfig, a file or a plugin gives us to show. `keep` is the seconds until we ask again."""

    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires: float | None = None
    keep: float = math.inf


@dataclass(frozen=True)
class Trust:
    """Which servers to believe: those signed by `authority` (PEM), by default the system's CAs."""

    authority: bytes = b""
    insecure: bool = False

    def context(self) -> ssl.SSLContext:
        # Verifies as Go does, since that is what cluster CAs are made for: without the strict checks of
        # `create_default_context`, with any listed certificate as an anchor, and by alternative names only.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.hostname_checks_common_name = False
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif not self.authority:
            context.load_default_certs()
        else:
            try:
                context.load_verify_locations(cadata=self.authority.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                raise CredentialError("the certificate authority is not a PEM certificate") from None
        return context


class Credentials:
    """Starts from `proof`, if there is one yet, and calls `renew`, if given, for each later one."""

    def __init__(
        self,
        server: str,
        trust: Trust,
        *,
        server_name: str | None = None,
        proxy: str | None = None,
        proof: Proof | None = None,
        renew: Callable[[], Awaitable[Proof]] | None = None,
    ) -> None:
        self.server = server
        self.server_name = server_name
        self.proxy = proxy
        self.anonymous_tls = trust.context()
        self._trust = trust
        self._renew = renew
        self._renewal: asyncio.Task[None] | None = None
        self._failure = ""
        self._proof = Proof()
        self._login = Login(self.anonymous_tls, {})
        self._renew_at = -math.inf
        self._expires = -math.inf
        self._rejected = False
        self._next_rejection = -math.inf
        if proof:
            self._adopt(proof)

    @property
    def address(self) -> tuple[str, str | None]:
        """What Drover dials. A Client keeps to one."""
        return self.server, self.proxy

    async def login(self) -> Login:
        if self._renew is None:
            return self._login
        now = time()
        if now >= self._renew_at:
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._run(self._renew))
            if self._rejected or self._proof.expires is None or now >= self._expires:
                await asyncio.shield(self._renewal)
        if self._failure and (self._rejected or now >= self._expires):
            raise CredentialError(self._failure)
        return self._login

    def reject(self, login: Login) -> None:
        """The API server answered 401 to `login`."""
        if login is self._login and not self._rejected:
            due = max(time(), self._next_rejection)
            self._rejected = True
            self._renew_at = min(self._renew_at, due)
            self._next_rejection = due + RETRY_INTERVAL

    async def _run(self, renew: Callable[[], Awaitable[Proof]]) -> None:
        try:
            async with asyncio.timeout(RENEWAL_TIMEOUT):
                self._adopt(await renew())
            return
        except CredentialError as error:
            failure = str(error)
        except TimeoutError:
            failure = f"the credential plugin or file gave no answer within {RENEWAL_TIMEOUT:g} s"
        if failure != self._failure:
            log.warning("cannot renew the credential for %s: %s", self.server, failure)
        self._failure = failure
        self._renew_at = time() + RETRY_INTERVAL

    def _adopt(self, proof: Proof) -> None:
        # Connections are pooled by TLS context, so a new one is made only for a new certificate.
        tls = self._login.tls
        if (proof.certificate, proof.key) != (self._proof.certificate, self._proof.key):
            tls = self._client_context(proof) if proof.certificate else self.anonymous_tls
        self._login = Login(tls, {"Authorization": proof.authorization} if proof.authorization else {})
        self._proof = proof
        self._failure = ""
        self._rejected = False

        now = time()
        self._expires = math.inf if proof.expires is None else proof.expires
        left = self._expires - now
        # A plugin may answer from its own cache until the very end, or with a date already past.
        early = max(left - RENEW_BEFORE_EXPIRY, left / 2, 1.0) if left > 0 else RETRY_INTERVAL
        self._renew_at = now + min(proof.keep, early)

    def _client_context(self, proof: Proof) -> ssl.SSLContext:
        context = self._trust.context()
        try:
            with _as_path(proof.certificate) as certificate, _as_path(proof.key) as key:
                # Without a password, OpenSSL would ask the terminal for an encrypted key's.
                context.load_cert_chain(certificate, key, password="")
        except OSError:
            raise CredentialError(
                "the client certificate and key are not a matching pair in PEM, or the key is encrypted"
            ) from None
        return context


def bearer(token: str) -> str:
    """The Authorization header for `token`."""
    token = token.strip()
    if not token:
        raise CredentialError("the token is empty")
    if not (token.isascii() and token.isprintable()):
        raise CredentialError("the token holds a line break or another character that HTTP cannot carry")
    return f"Bearer {token}"


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """`ssl` loads keys only by path. A pipe has one, and never touches the disk."""
    reader, writer = os.pipe()
    try:
        with os.fdopen(writer, "wb", buffering=0) as pipe:
            # More than a pipe holds is no certificate: it is cut short and then fails to parse.
            os.set_blocking(writer, False)
            pipe.write(content)
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)
