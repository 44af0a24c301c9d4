"""Login sessions and API tokens. A token is `name:secret`; only the secret's hash is stored."""

import asyncio
import hashlib
import hmac
import math
import re
import secrets
import time

from gateway.cache.cache import Cache
from gateway.kube.client import Client
from gateway.management.records import Record, Records, owned_by
from gateway.management.users import User, Users
from gateway.signals import Answers
from gateway.times import MINUTE, format_time, parse_time

SESSION_SECONDS = 960 * MINUTE
KUBECONFIG_SECONDS = 43200 * MINUTE

# Anything of this shape is Drover's and is never shown to a cluster, valid or not.
TOKEN_SHAPE = re.compile(r"(?:token|kubeconfig)-[^:]*:")
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")
# No vowels, so that no name spells a word.
_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_PARALLEL_LOOKUPS = 4


def random_suffix(length: int = 5) -> str:
    return "".join(secrets.choice(_ALPHABET) for _ in range(length))


def _digest(secret: str) -> str:
    # The secret is long and random, so a fast hash protects it as well as a slow one would.
    return "sha256:" + hashlib.sha256(secret.encode()).hexdigest()


class Token(Record):
    user_id: str = ""
    # A later user of the same name does not inherit the token.
    user_uid: str = ""
    hash: str = ""
    description: str = ""
    expires_at: str = ""
    enabled: bool | None = None
    # False for a login session.
    is_derived: bool = False
    # The only cluster that it works for, if it is limited to one.
    cluster_name: str = ""

    @property
    def expired(self) -> bool:
        return time.time() >= ((parse_time(self.expires_at) or 0) if self.expires_at else math.inf)


class Tokens:
    def __init__(self, client: Client, cache: Cache, users: Users) -> None:
        self.records = Records("Token", Token, client, cache)
        self._users = users
        self._lookups: Answers[Token | None] = Answers(0)
        self._looking = asyncio.Semaphore(_PARALLEL_LOOKUPS)

    async def issue(
        self,
        user: User,
        seconds: float,
        *,
        prefix: str = "token-",
        derived: bool = False,
        cluster: str = "",
        description: str = "",
    ) -> tuple[Token, str]:
        """The record, and the token's text, which cannot be had again."""
        secret = random_suffix(54)
        token = await self.records.create(
            "",
            metadata={"generateName": prefix, **owned_by(self._users.records, user)},
            userId=user.name,
            userUid=user.metadata.uid,
            hash=_digest(secret),
            authProvider="local",
            description=description,
            ttl=int(seconds * 1000),
            expiresAt=format_time(math.ceil(time.time() + seconds)),
            isDerived=derived,
            clusterName=cluster,
        )
        return token, f"{token.name}:{secret}"

    async def verify(self, text: str) -> tuple[Token, User] | None:
        name, _, secret = text.partition(":")
        token = self.records.by_id.get(name)
        if token is None and _NAME.fullmatch(name):
            token = await self._lookups.get(name, lambda: self._fetch(name))
        if token is None or not hmac.compare_digest(token.hash.encode(), _digest(secret).encode()):
            return None
        user = self._users.records.by_id.get(token.user_id)
        if user is None or user.metadata.uid != token.user_uid or not user.active:
            return None
        revoked = token.enabled is False or token.metadata.deletion_timestamp
        return None if revoked or token.expired else (token, user)

    async def _fetch(self, name: str) -> Token | None:
        async with self._looking:
            return await self.records.fetch(name)

    async def sweep(self) -> None:
        for token in [token for token in self.records.by_id.values() if token.expired]:
            await self.records.delete(token.name)
