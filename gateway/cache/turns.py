"""Decides which types may list now, so that loading everything does not delay what someone waits for."""

import asyncio
from typing import Protocol

BACKGROUND_LISTS = 3
# A list that is silent for this long stops holding up the others.
PATIENCE_SECONDS = 1.0


class Lister(Protocol):
    @property
    def wanted(self) -> bool: ...

    @property
    def rank(self) -> tuple[int, str]: ...


class Turns:
    """A wanted list runs at once and pauses the rest. Otherwise a few run at a time, lowest rank first."""

    def __init__(self) -> None:
        self._running: dict[Lister, asyncio.TimerHandle] = {}
        self._waiting: dict[Lister, asyncio.Future[None]] = {}

    async def take(self, lister: Lister) -> None:
        """Call before each page."""
        turn = self._waiting[lister] = asyncio.get_running_loop().create_future()
        self._release(lister)
        await turn

    def leave(self, lister: Lister) -> None:
        self._waiting.pop(lister, None)
        self._release(lister)

    def _release(self, lister: Lister) -> None:
        if timer := self._running.pop(lister, None):
            timer.cancel()
        self.reconsider()

    def reconsider(self) -> None:
        for lister in [lister for lister in self._waiting if lister.wanted]:
            self._admit(lister)
        if not any(lister.wanted for lister in self._running):
            while self._waiting and len(self._running) < BACKGROUND_LISTS:
                self._admit(min(self._waiting, key=lambda lister: lister.rank))

    def _admit(self, lister: Lister) -> None:
        turn = self._waiting.pop(lister)
        if not turn.cancelled():
            turn.set_result(None)
            self._running[lister] = asyncio.get_running_loop().call_later(
                PATIENCE_SECONDS, self._release, lister
            )
