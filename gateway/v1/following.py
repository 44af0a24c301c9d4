"""The stream of a live page whose answer depends on more than the rows of its own type."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from gateway.cache.cursor import Event
from gateway.signals import Signal
from gateway.v1.types import Stream

# Roles change in bursts, and each look at them costs every live page.
_RECHECK_SECONDS = 0.05


class Following:
    """Wakes a live page also when `outside` gives something else, which one of `signals` announces."""

    def __init__(self, stream: Stream, signals: Sequence[Signal], outside: Callable[[], object]) -> None:
        self.revision = stream.revision
        self._stream = stream
        self._signals = signals
        self._outside = outside
        self._seen = outside()

    def skip(self) -> int | None:
        self._seen = self._outside()
        self.revision = self._stream.skip()
        return self.revision

    async def read(self) -> list[Event]:
        events = await self._read_or_wake()
        self.revision = self._stream.revision
        return events

    async def _read_or_wake(self) -> list[Event]:
        def interrupt() -> None:
            if not scope.expired():
                scope.reschedule(0)

        while self._seen == self._outside():
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as scope:
                    with ExitStack() as stack:
                        for signal in self._signals:
                            stack.enter_context(signal.listening(interrupt))
                        return await self._stream.read()
            await asyncio.sleep(_RECHECK_SECONDS)
        return []

    def close(self) -> None:
        self._stream.close()
