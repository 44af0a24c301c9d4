"""One watch's place in a type's changes."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from gateway.cache.history import History, TooOld
from gateway.cache.log import Change, Entry, Log
from gateway.cache.row import Row

Kind = Literal["create", "change", "remove"]

BATCH = 64
BOOKMARK_SECONDS = 1.0


class Event(NamedTuple):
    kind: Kind
    row: Row
    # Resuming from here misses nothing. None where the type has no revisions.
    revision: int | None


class Replaced(Exception):
    """The type was redefined or removed, so the watch must start again."""


class Cursor:
    """Gives each change after `revision` once and in order, as seen through `view`.

    `view` gives a row as this watch may see it, or None if the row is outside the watch.
    """

    def __init__(
        self,
        log: Log,
        history: History,
        revision: int,
        view: Callable[[Row], Row | None],
        selector: str = "",
        bookmarks: bool = False,
    ) -> None:
        self.revision: int | None = revision
        self._at = revision
        self._main = log
        self._history = history
        self._view = view
        self._selector = selector
        self._bookmarks = bookmarks
        self._replayed = False

    def close(self) -> None:
        self._history.leave(self._selector, self)
        self._replayed = False

    def skip(self) -> int:
        self.close()
        self.revision = self._at = max(self._at, self._main.revision)
        return self._at

    async def read(self) -> list[Event]:
        """Wait for events. With bookmarks, an empty list says that only `revision` has moved on."""
        while True:
            events, log = self._take()
            if events or (self._bookmarks and self._at != self.revision and not log.after(self._at, 1)):
                self.revision = self._at
                return events
            if log.after(self._at, 1):
                await asyncio.sleep(0)
            else:
                await self._sleep(log)

    def _take(self) -> tuple[list[Event], Log]:
        log = self._log()
        events: list[Event] = []
        entries = log.after(self._at, BATCH)
        for entry in entries:
            seen = [each for change in entry.changes for each in self._see(change)]
            if seen:
                # A relist's changes are in no order, so only the last of them is a place to resume from.
                events += [Event(kind, row, self._at) for kind, row in seen[:-1]]
                events.append(Event(*seen[-1], entry.revision))
            self._at = entry.revision
        if len(entries) < BATCH:
            self._at = max(self._at, log.revision)
        return events, log

    def _log(self) -> Log:
        if self._main.closed:
            raise Replaced
        if self._main.covers(self._at):
            if self._replayed:
                self.close()
            return self._main
        if self._at <= 0:
            raise TooOld
        self._replayed = True
        return self._history.log_after(self._at, self._selector, self)

    def _see(self, change: Change) -> Iterator[tuple[Kind, Row]]:
        old = change.old and self._view(change.old)
        new = self._view(change.row)
        if change.gone or not new:
            if old:
                yield "remove", new or old
        elif not old:
            yield "create", new
        # A view that hides what changed gives the same cut-down row twice.
        elif new is change.row or new.body != old.body:
            yield "change", new

    async def _sleep(self, log: Log) -> None:
        """Until there is something to read. Changes outside the watch are passed over without waking it."""
        loop = asyncio.get_running_loop()
        woken = loop.create_future()
        timers: list[asyncio.TimerHandle] = []

        def wake() -> None:
            log.listeners.pop(offer, None)
            if not woken.done():
                woken.set_result(None)

        def offer(entry: Entry | None) -> None:
            if (
                self._replayed
                or log.closed
                or (entry and (entry.since is not None or any(self._see(entry.changes[0]))))
            ):
                wake()
                return
            self._at = max(self._at, log.revision)
            if self._bookmarks and not timers:
                timers.append(loop.call_later(BOOKMARK_SECONDS, wake))

        log.listeners[offer] = None
        try:
            await woken
        finally:
            log.listeners.pop(offer, None)
            for timer in timers:
                timer.cancel()
