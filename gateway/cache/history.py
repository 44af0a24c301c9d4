"""Serves watches that resume from before a store's log, out of the API server's own history.

A quiet type gives no sign that a catch-up is over, so nothing waits for one. A replay is an extra upstream
watch with a log of its own. Its readers move to the main log when that covers their place, and it ends when
the last has left.

Clients that resume together share one replay, which starts again for whoever is furthest behind. It runs at
the pace of its fastest reader; one who falls off its log gets another, and so holds nobody up.
"""

import asyncio
import logging
from contextlib import aclosing

from gateway.cache.log import LOG_BYTES, Change, Entry, Log
from gateway.cache.reflector import Reflector
from gateway.errors import ApiError
from gateway.signals import Pacer, Tasks

logger = logging.getLogger(__name__)

# Extra upstream watches for each cluster.
MAX_REPLAYS = 64
_RETRY_SECONDS = 0.5
_EXPIRED = "the API server no longer has the changes after it"


class TooOld(Exception):
    """The changes after a revision cannot be had. The message always says "too old", which clients look for."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"resourceversion too old: {cause}")


class _Replay:
    """Each has one label selector: only the API server knows the labels that objects had before."""

    def __init__(self, revision: int, selector: str) -> None:
        self.start = revision
        self.selector = selector
        self.log = Log(revision)
        self.readers: set[object] = set()
        # Why it cannot go beyond its log's revision.
        self.failure = ""
        # Set when a reader has taken all that the log holds.
        self.drained = asyncio.Event()
        self.task: asyncio.Task[None]

    def serves(self, revision: int, selector: str) -> bool:
        more = not self.failure or revision < self.log.revision
        return selector == self.selector and self.log.covers(revision) and more

    def rewindable(self, selector: str) -> bool:
        """Starting it again from earlier costs its readers little."""
        return selector == self.selector and not self.failure and self.log.floor == self.start


class History:
    def __init__(self, reflector: Reflector, replays: Tasks) -> None:
        self._reflector = reflector
        self._tasks = replays
        self._replays: list[_Replay] = []
        self._joined: dict[object, _Replay] = {}
        # The API server has refused this revision, so it is not asked about older ones.
        self._expired = 0

    def log_after(self, revision: int, selector: str, reader: object) -> Log:
        """A log that holds, or will get, the next changes. Ask again before each read."""
        replay = self._joined.get(reader)
        if replay and replay.failure and revision == replay.log.revision:
            raise TooOld(replay.failure)
        if not (replay and replay.serves(revision, selector)):
            self.leave(reader)
            replay = self._joined[reader] = self._find(revision, selector)
            replay.readers.add(reader)
        if revision >= replay.log.revision:
            replay.drained.set()
        return replay.log

    def leave(self, reader: object) -> None:
        if replay := self._joined.pop(reader, None):
            replay.readers.remove(reader)
            if not replay.readers:
                self._end(replay)

    def reset(self) -> None:
        self._expired = 0
        for replay in list(self._replays):
            self._end(replay)

    def _find(self, revision: int, selector: str) -> _Replay:
        if serving := [replay for replay in self._replays if replay.serves(revision, selector)]:
            return max(serving, key=lambda replay: replay.log.floor)
        if revision <= self._expired:
            raise TooOld(_EXPIRED)
        if young := next((replay for replay in self._replays if replay.rewindable(selector)), None):
            self._end(young)
        elif sum(not task.cancelling() for task in self._tasks.running) >= MAX_REPLAYS:
            raise TooOld("too many watches are catching up")
        replay = _Replay(revision, selector)
        replay.task = self._tasks.start(self._run(replay))
        self._replays.append(replay)
        return replay

    def _end(self, replay: _Replay) -> None:
        self._replays.remove(replay)
        for reader in replay.readers:
            del self._joined[reader]
        replay.task.cancel()
        replay.log.close()

    async def _run(self, replay: _Replay) -> None:
        while not replay.failure:
            try:
                await self._fill(replay)
            except ApiError as error:
                if error.status == 410:
                    self._expired = max(self._expired, replay.log.revision)
                    replay.failure = _EXPIRED
                elif error.status < 500 and error.status != 429:
                    replay.failure = f"the API server answers a catch-up with {error.status}"
            except Exception:
                logger.exception("Cannot read the history of %s", self._reflector.resource.id)
                replay.failure = "the API server's history cannot be read"
            if not replay.failure:
                await asyncio.sleep(_RETRY_SECONDS)
        replay.log.close()

    async def _fill(self, replay: _Replay) -> None:
        reflector, log, pacer, unread = self._reflector, replay.log, Pacer(), 0
        async with aclosing(reflector.source.watch(log.revision, replay.selector)) as events:
            async for event in events:
                if event.item is None:
                    log.advance(event.revision)
                    continue
                row = reflector.store.shaper.row(event.item)
                change = Change(None if event.type == "ADDED" else row, row, event.type == "DELETED")
                log.append(entry := Entry(event.revision, (change,)))
                unread += entry.size
                if unread > LOG_BYTES // 4:
                    unread = 0
                    replay.drained.clear()
                    await replay.drained.wait()
                elif pacer.due():
                    await pacer.rest()
