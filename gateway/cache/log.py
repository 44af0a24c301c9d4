"""The recent changes of one type, in order, for any number of readers to follow at their own pace."""

import time
from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import attrgetter

from msgspec import Struct, field

from gateway.cache.row import Row

LOG_BYTES = 4 << 20
# Beyond a small size, changes are kept only twice as long as an API server keeps them. Otherwise each type that
# changes now and then would creep up to the full size over days.
LOG_SECONDS = 600
_AGELESS_BYTES = 128 << 10
# So many rows overfill a log however small they are, so the rest of a relist's need not be weighed.
_WEIGHED = 8192


class Change(Struct, gc=False):
    # The object before, or None if it is new.
    old: Row | None
    # The object after, or as it was last seen if it is gone.
    row: Row
    gone: bool = False


class Entry(Struct, gc=False):
    """One watch event, or the whole difference that a relist found."""

    revision: int
    changes: Sequence[Change]
    # A relist's entry leads from this revision to its own. What happened in between is unknown.
    since: int | None = None
    logged_at: float = field(default_factory=time.monotonic)

    @property
    def size(self) -> int:
        return 100 + sum(change.row.size for change in self.changes[:_WEIGHED])


_revision = attrgetter("revision")


class Log:
    """Holds every change after `floor`, up to `revision`. Readers keep only a revision, so a slow one costs
    nothing: it finds later that the log no longer covers its place."""

    def __init__(self, revision: int) -> None:
        self.floor = revision
        self.revision = revision
        self.closed = False
        # Called with each new entry, and with None when the revision moves without one or the log closes.
        self.listeners: dict[Callable[[Entry | None], None], None] = {}
        self._entries: list[Entry] = []
        self._size = 0

    def covers(self, revision: int) -> bool:
        """Whether the entries after a revision are exactly what a reader at that revision is missing."""
        if revision < self.floor:
            return False
        following = self.after(revision, 1)
        return not following or following[0].since is None or revision <= following[0].since

    def after(self, revision: int, limit: int) -> list[Entry]:
        entries = self._entries
        start = bisect_right(entries, revision, key=_revision)
        return entries[start : start + limit]

    def append(self, entry: Entry) -> None:
        if self._exceeds(1, 0, entry.logged_at):
            self._trim(entry.logged_at)
        self._entries.append(entry)
        self._size += entry.size
        self.revision = entry.revision
        self._notify(entry)

    def advance(self, revision: int) -> None:
        """Note that nothing else happened up to a revision."""
        if revision > self.revision:
            self.revision = revision
            self._notify(None)

    def close(self) -> None:
        self.closed = True
        self._notify(None)

    def _notify(self, entry: Entry | None) -> None:
        for listener in tuple(self.listeners):
            listener(entry)

    def _exceeds(self, share: float, oldest: int, now: float) -> bool:
        """Whether the log, which begins at the index `oldest`, is past this share of its limits."""
        return self._size > share * LOG_BYTES or (
            self._size > _AGELESS_BYTES and now - self._entries[oldest].logged_at > share * LOG_SECONDS
        )

    def _trim(self, now: float) -> None:
        dropped = 0
        while self._exceeds(0.9, dropped, now):
            entry = self._entries[dropped]
            self._size -= entry.size
            self.floor = entry.revision
            dropped += 1
        del self._entries[:dropped]
