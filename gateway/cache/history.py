"""Serves watches that resume from before a store's log, out of the API server's own history.

A quiet type gives no sign that a catch-up is over, so nothing waits for one. A replay is an extra upstream
watch with a log of its own. Its readers move to the main log when that covers their place, and it ends when
the last has left.
"""

import asyncio
from contextlib import aclosing

from gateway.cache.log import Change, Entry, Log
from gateway.cache.reflector import Reflector
from gateway.errors import ApiError
from gateway.signals import Pacer, Tasks

# Extra upstream watches for each cluster.
MAX_REPLAYS = 64


class TooOld(Exception):
    """The changes after a revision cannot be had. The message always says "too old", which clients look for."""

    def __init__(self, cause: str = "") -> None:
        super().__init__(f"resourceversion too old: {cause}" if cause else "resourceversion too old")


class _Replay:
    def __init__(self, revision: int) -> None:
        self.log = Log(revision)
        self.readers: set[object] = set()
        self.task: asyncio.Task[None]


class History:
    """One replay for each label selector: only the API server knows the labels that objects had before."""

    def __init__(self, reflector: Reflector, replays: Tasks) -> None:
        self._reflector = reflector
        self._tasks = replays
        self._replays: dict[str, _Replay] = {}
        # The API server has refused this revision, so it is not asked about older ones.
        self._expired = 0

    def log_after(self, revision: int, selector: str, reader: object) -> Log:
        replay = self._replays.get(selector)
        if (
            replay
            and replay.log.covers(revision)
            and not (replay.log.closed and revision >= replay.log.revision)
        ):
            replay.readers.add(reader)
            return replay.log
        if revision <= self._expired:
            raise TooOld
        if replay is None and len(self._tasks.running) >= MAX_REPLAYS:
            raise TooOld("too many watches are catching up")
        self._end(selector)
        replay = self._replays[selector] = _Replay(revision)
        replay.readers.add(reader)
        replay.task = self._tasks.start(self._fill(replay.log, selector))
        return replay.log

    def leave(self, selector: str, reader: object) -> None:
        if (replay := self._replays.get(selector)) and reader in replay.readers:
            replay.readers.remove(reader)
            if not replay.readers:
                self._end(selector)

    def reset(self) -> None:
        self._expired = 0
        for selector in list(self._replays):
            self._end(selector)

    def _end(self, selector: str) -> None:
        if replay := self._replays.pop(selector, None):
            replay.task.cancel()
            replay.log.close()

    async def _fill(self, log: Log, selector: str) -> None:
        reflector, pacer = self._reflector, Pacer()
        while True:
            try:
                async with aclosing(reflector.source.watch(log.revision, selector)) as events:
                    async for event in events:
                        if event.item is None:
                            log.advance(event.revision)
                            continue
                        row = reflector.store.shaper.row(event.item)
                        change = Change(None if event.type == "ADDED" else row, row, event.type == "DELETED")
                        log.append(Entry(event.revision, (change,)))
                        if pacer.due():
                            await pacer.rest()
            except ApiError as error:
                if error.status == 410:
                    self._expired = max(self._expired, log.revision)
                    log.close()
                    return
            await asyncio.sleep(0.5)
