"""Local users' passwords: one Secret each, holding an argon2 hash."""

import asyncio
import base64
import secrets
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from gateway.kube.client import MERGE_PATCH, Client
from gateway.management.kinds import (
    CREDENTIAL,
    PASSWORD_NAMESPACE,
    SECRETS,
    ensure,
    ensure_namespace,
    manifest,
)

# Each hash takes 64 MiB and a core for a moment, in a thread.
_PARALLEL_HASHES = 2

_hasher = PasswordHasher()


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_bytes())


def _matches(stored: str | None, password: str) -> bool:
    try:
        # An unknown user takes as long as a wrong password.
        return _hasher.verify(stored or _decoy(), password)
    except (VerificationError, InvalidHashError):
        return False


class Passwords:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._hashing = asyncio.Semaphore(_PARALLEL_HASHES)

    async def check(self, user_id: str | None, password: str) -> bool:
        secret = await self._client.attempt(
            "GET", SECRETS.path(PASSWORD_NAMESPACE, user_id or "-"), unless=404
        )
        encoded = (secret or {}).get("data", {}).get("password")
        stored = base64.b64decode(encoded).decode(errors="replace") if user_id and encoded else None
        async with self._hashing:
            return await asyncio.to_thread(_matches, stored, password)

    async def set(self, user_id: str, password: str, replace: bool = True) -> bool:
        """False if the user has a password and it was not to be replaced."""
        async with self._hashing:
            content = {"stringData": {"password": await asyncio.to_thread(_hasher.hash, password)}}
        await ensure_namespace(self._client, PASSWORD_NAMESPACE)
        if await ensure(
            self._client, SECRETS, manifest(SECRETS, user_id, PASSWORD_NAMESPACE, type=CREDENTIAL, **content)
        ):
            return True
        if replace:
            await self._client.call(
                "PATCH", SECRETS.path(PASSWORD_NAMESPACE, user_id), content, content_type=MERGE_PATCH
            )
        return replace

    async def remove(self, user_id: str) -> None:
        await self._client.attempt("DELETE", SECRETS.path(PASSWORD_NAMESPACE, user_id), unless=404)
