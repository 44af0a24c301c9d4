"""Asks the provider again about everyone who holds a token. Only the leader does."""

import asyncio
import logging
import time
from collections.abc import Iterator

from gateway.errors import ApiError
from gateway.management.model import User
from gateway.management.service import Management
from gateway.observe import audit
from gateway.signals import Tasks
from gateway.sso import people
from gateway.sso.claims import identify
from gateway.sso.provider import REQUEST_SECONDS, Grant, Provider, Refused, Withdrawn
from gateway.sso.vault import Entry, Vault

logger = logging.getLogger(__name__)

# As parts of --oidc-recheck-seconds: how often to look who is due, and when someone is. What is left of the
# time is for the asking, and for a change of leader.
_LOOK, _DUE = 0.1, 0.7
_PARALLEL = 8
# A login stores the refresh token before the session that it is for.
_LOGIN_SECONDS = 60


class Recheck:
    def __init__(self, management: Management, provider: Provider, vault: Vault) -> None:
        self.seconds = provider.config.recheck_seconds * _LOOK
        self._management = management
        self._provider = provider
        self._vault = vault
        self._refreshing = Tasks()

    async def close(self) -> None:
        if self._refreshing.running:
            await asyncio.wait(self._refreshing.running, timeout=REQUEST_SECONDS)
        await self._refreshing.close()

    async def run(self) -> None:
        entries = sorted(await self._vault.entries(), key=lambda entry: entry.asked_at)
        failures: list[str] = []

        async def work(queue: Iterator[Entry]) -> None:
            for entry in queue:
                try:
                    await self._consider(entry)
                except ApiError as error:
                    failures.append(error.message)
                except Exception:
                    # One person's answer must not end everyone's rechecks.
                    logger.exception("Rechecking %s failed", entry.user_id)

        await asyncio.gather(*map(work, [iter(entries)] * _PARALLEL))
        if failures:
            logger.warning(
                "%d of the provider's people could not be rechecked: %s", len(failures), failures[0]
            )

    async def _consider(self, entry: Entry) -> None:
        config, age = self._provider.config, abs(time.time() - entry.asked_at)
        user = self._management.state.users.by_id.get(entry.user_id)
        if not (user and self._management.tokens.of(user.name)):
            if age > _LOGIN_SECONDS:
                await self._vault.drop(entry)
        # One provider is never shown what another has issued.
        elif age >= config.recheck_seconds * _DUE and user.name == people.user_id(
            config.issuer, people.subject_of(user)
        ):
            await self._recheck(user, entry)

    async def _recheck(self, user: User, entry: Entry) -> None:
        # Whoever makes this write has the token to themselves.
        claimed = await self._vault.replace(entry, entry.refresh_token)
        if claimed is None:
            return
        state = self._management.state
        try:
            # A new token must be stored even if this process stops leading meanwhile.
            outcome = await asyncio.shield(self._refreshing.start(self._refresh(user, claimed)))
            if isinstance(outcome, ApiError):
                raise outcome
            if outcome is None:
                return
            person = await identify(self._provider, outcome, subject=people.subject_of(user))
        except Refused:
            await people.suspend(state, user)
            raise
        await people.confirm(state, self._provider.config, user, person.groups)
        if person.groups != user.group_principal_ids:
            audit.record("groups changed", user=user.name, username=user.login_name, groups=person.groups)

    async def _refresh(self, user: User, entry: Entry) -> Grant | ApiError | None:
        """None if there is no more to do. An error is given back, since nobody may be waiting for it."""
        try:
            try:
                grant = await self._provider.refresh(entry.refresh_token)
            except Withdrawn:
                await self._withdraw(user, entry)
                return None
            return (
                grant
                if await self._vault.replace(entry, grant.refresh_token or entry.refresh_token)
                else None
            )
        except ApiError as error:
            return error

    async def _withdraw(self, user: User, entry: Entry) -> None:
        """Unless they have logged in again since. The refresh token goes last, so that this is finished."""
        if unchanged := await self._vault.replace(entry, entry.refresh_token):
            state = self._management.state
            await people.suspend(state, user)
            await state.tokens.remove_all(lambda token: token.user_id == user.name)
            await self._vault.drop(unchanged)
            audit.record("access withdrawn", user=user.name, username=user.login_name)
