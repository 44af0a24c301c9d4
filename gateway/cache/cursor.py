"""One watch's place in a type's changes."""

import asyncio
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from gateway.cache.history import History, TooOld
from gateway.cache.log import Change, Entry, Log
from gateway.cache.row import Row

Kind = Literal["create", "change", "remove"]

BATCH = 64
# The least time between a bookmark and whatever the watch was given before it.
BOOKMARK_SECONDS = 1.0
_RELIST_BATCH = 256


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
    A cancelled `read` loses nothing.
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
        # What the reader has been told, and how far the log has been looked through.
        self.revision: int | None = revision
        self._at = revision
        self._told_at = time.monotonic()
        self._main = log
        self._history = history
        self._view = view
        self._selector = selector
        self._bookmarks = bookmarks
        self._replayed = False
        # Working through one, a reader would otherwise never let other tasks run.
        self._backlog = False
        self._asleep_on = log
        self._woken: asyncio.Future[None]
        self._bookmark_timer: asyncio.TimerHandle | None = None

    def close(self) -> None:
        self._history.leave(self)
        self._replayed = False

    def skip(self) -> int:
        self.close()
        self.revision = self._at = max(self._at, self._main.revision)
        return self._at

    async def read(self) -> list[Event]:
        """Wait for events. With bookmarks, an empty list says that only `revision` has moved on."""
        while True:
            if self._backlog:
                await asyncio.sleep(0)
            log = self._log()
            entries = log.after(self._at, BATCH)
            self._backlog = len(entries) > 1
            if entries:
                events = self._take(entries) if entries[0].since is None else await self._net(entries[0])
                if events:
                    self.revision, self._told_at = events[-1].revision, time.monotonic()
                    return events
            elif log.revision > self._at:
                self._at = log.revision
            elif (wait := self._until_bookmark()) is not None and wait <= 0:
                self.revision, self._told_at = self._at, time.monotonic()
                return []
            else:
                await self._sleep(log)

    def _log(self) -> Log:
        if self._main.closed:
            raise Replaced
        if self._main.covers(self._at):
            if self._replayed:
                self.close()
            return self._main
        if self._at <= 0:
            raise TooOld("it is not a revision that a list or an event gave")
        self._replayed = True
        return self._history.log_after(self._at, self._selector, self)

    def _take(self, entries: list[Entry]) -> list[Event]:
        events = []
        for entry in entries:
            if entry.since is not None:
                break
            if seen := self._see(entry.changes[0]):
                events.append(Event(*seen, entry.revision))
            self._at = entry.revision
        return events

    async def _net(self, relist: Entry) -> list[Event]:
        """A relist's changes are in no order, so only the last of them is a place to resume from."""
        events: list[Event] = []
        for start in range(0, len(relist.changes), _RELIST_BATCH):
            await asyncio.sleep(0)
            visible = filter(None, map(self._see, relist.changes[start : start + _RELIST_BATCH]))
            events += [Event(kind, row, self._at) for kind, row in visible]
        self._at = relist.revision
        if events:
            events[-1] = events[-1]._replace(revision=relist.revision)
        return events

    def _see(self, change: Change) -> tuple[Kind, Row] | None:
        old = change.old and self._view(change.old)
        new = self._view(change.row)
        if change.gone or not new:
            return ("remove", new or old) if old else None
        if not old:
            return "create", new
        # A view that hides what changed gives the same cut-down row twice.
        return ("change", new) if new is change.row or new.body != old.body else None

    def _until_bookmark(self) -> float | None:
        if self._bookmarks and self._at != self.revision:
            return self._told_at + BOOKMARK_SECONDS - time.monotonic()
        return None

    async def _sleep(self, log: Log) -> None:
        """Until there is something to read. Changes outside the watch are passed over without waking it."""
        self._asleep_on, self._woken = log, asyncio.get_running_loop().create_future()
        self._plan_bookmark()
        log.listeners[self._offer] = None
        try:
            await self._woken
        finally:
            log.listeners.pop(self._offer, None)
            if self._bookmark_timer:
                self._bookmark_timer.cancel()
            self._asleep_on, self._bookmark_timer = self._main, None

    def _offer(self, entry: Entry | None) -> None:
        log = self._asleep_on
        matters = entry and (entry.since is not None or self._see(entry.changes[0]))
        if matters or self._replayed or log.closed:
            self._wake()
        elif log.revision > self._at:
            self._at = log.revision
            self._plan_bookmark()

    def _plan_bookmark(self) -> None:
        if not self._bookmark_timer and (wait := self._until_bookmark()) is not None:
            self._bookmark_timer = asyncio.get_running_loop().call_later(wait, self._wake)

    def _wake(self) -> None:
        self._asleep_on.listeners.pop(self._offer, None)
        if not self._woken.done():
            self._woken.set_result(None)
