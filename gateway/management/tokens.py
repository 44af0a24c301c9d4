"""Login sessions and API tokens. A token is `name:secret`; only the secret's hash is stored."""

import asyncio
import enum
import math
import re
import time
from contextlib import suppress

from cachetools import TTLCache

from gateway.errors import ApiError, invalid_body
from gateway.management.kinds import random_text
from gateway.management.model import Token, User
from gateway.management.settings import Settings
from gateway.management.state import State
from gateway.signals import Answers, Tasks
from gateway.times import MINUTE, YEAR, format_time

# Anything of this shape is Drover's and is never shown to a cluster, valid or not.
TOKEN_SHAPE = re.compile(r"(?:token|kubeconfig)-[^:]*:")
MAX_TOKENS_PER_USER = 10_000
MAX_DESCRIPTION_LENGTH = 1024
# How exact an API token's lastUsedAt is.
LAST_USED_SECONDS = 3600
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")
_PARALLEL_LOOKUPS = 4


class Purpose(enum.Enum):
    """The setting that gives a token's lifetime."""

    SESSION = "auth-user-session-ttl-minutes"
    API = "auth-token-default-ttl-minutes"
    KUBECONFIG = "kubeconfig-default-token-ttl-minutes"


class Tokens:
    def __init__(self, state: State, settings: Settings) -> None:
        self.records = state.tokens
        self.hashes = state.tokens.hashes
        self._users = state.users
        self._settings = settings
        self._lookups: Answers[Token | None] = Answers(0)
        self._looking = asyncio.Semaphore(_PARALLEL_LOOKUPS)
        self._noted: TTLCache[str, bool] = TTLCache(100_000, LAST_USED_SECONDS)
        self._noting = Tasks()
        self._by_user: tuple[int, dict[str, list[str]]] = -1, {}

    def of(self, user_id: str) -> list[str]:
        """The names of a user's tokens."""
        if self._by_user[0] != self.records.changed.count:
            self._by_user = self.records.changed.count, {}
            for token in self.records.by_id.values():
                self._by_user[1].setdefault(token.user_id, []).append(token.name)
        return self._by_user[1].get(user_id, [])

    async def issue(
        self,
        user: User,
        purpose: Purpose,
        *,
        milliseconds: int = 0,
        cluster: str = "",
        description: str = "",
        provider: str = "local",
    ) -> tuple[Token, str]:
        """The record, and the token's text, which cannot be had again. A lifetime of 0 takes the default."""
        if milliseconds < 0:
            raise invalid_body("ttl may not be negative", "ttl")
        if len(description) > MAX_DESCRIPTION_LENGTH:
            raise invalid_body(
                f"a description may have at most {MAX_DESCRIPTION_LENGTH} characters", "description"
            )
        if len(self.of(user.name)) >= MAX_TOKENS_PER_USER and purpose is not Purpose.SESSION:
            raise ApiError(422, "MaxLimitExceeded", f"a user may have at most {MAX_TOKENS_PER_USER} tokens")
        wanted = milliseconds or self._settings.number(purpose.value) * MINUTE * 1000
        longest = self._settings.number("auth-token-max-ttl-minutes") * MINUTE * 1000
        ttl = min(min(filter(None, (wanted, longest)), default=0), 100 * YEAR * 1000)
        prefix = f"kubeconfig-{user.name}" if purpose is Purpose.KUBECONFIG else "token-"
        name, secret = prefix + random_text(5), random_text(54)
        while self.records.exists(name) or not await self.hashes.store(name, secret):
            name = prefix + random_text(5)
        token = await self.records.create(
            name,
            userId=user.name,
            authProvider=provider,
            description=description,
            ttl=ttl,
            expiresAt=format_time(math.ceil(time.time() + ttl / 1000)) if ttl else "",
            enabled=True,
            isDerived=purpose is not Purpose.SESSION,
            clusterName=cluster,
        )
        self.hashes.remember(token, secret)
        return token, f"{token.name}:{secret}"

    async def verify(self, text: str) -> tuple[Token, User] | None:
        name, _, secret = text.partition(":")
        token = self.records.by_id.get(name)
        if token is None and _NAME.fullmatch(name):
            token = await self._lookups.get(name, lambda: self._fetch(name))
        if token is None or not await self.hashes.matches(token, secret):
            return None
        user = self._users.by_id.get(token.user_id)
        # Another process may have made or confirmed the user together with the token.
        if user is None or user.lapsed:
            async with self._looking:
                user = await self._users.fetch(token.user_id or "-")
        if user is None or not user.active or not token.enabled or token.metadata.deletion_timestamp:
            return None
        if token.expired or user.lapsed:
            return None
        if token.is_derived and name not in self._noted:
            self._noted[name] = True
            self._noting.start(self._note_use(name))
        return token, user

    async def _note_use(self, name: str) -> None:
        with suppress(ApiError):
            await self.records.patch(name, {"lastUsedAt": format_time(time.time())})

    async def _fetch(self, name: str) -> Token | None:
        async with self._looking:
            return await self.records.fetch(name)
