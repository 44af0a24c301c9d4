"""Everything the cache holds of one type.

What it promises: the table, the tally and the log change together, with no await between them, so the table
is always exactly the state at `revision`. Only a relist's difference is applied in steps, as the table's
`unfinished` work, which a query or `settle` completes before it returns. Only a first load shows rows before it
has ended, and `loaded` says when it has.
"""

import time
from collections.abc import Callable, Generator

from gateway.cache.log import Change, Entry, Log
from gateway.cache.row import Row
from gateway.cache.shape import Shaper
from gateway.cache.tally import Tally
from gateway.errors import ApiError
from gateway.query.table import Table
from gateway.signals import Pacer, Signal

# A relist that finds more changes ends the type's watches instead. Their clients are better off listing again.
MAX_RELIST_EVENTS = 30_000

# Called with the row before and the row after, either of which may be None.
Observer = Callable[[Row | None, Row | None], None]


class Store:
    def __init__(self, shaper: Shaper) -> None:
        self.shaper = shaper
        self.table: Table[Row] = Table(shaper.reader)
        self.log = Log(0)
        self.tally = Tally()
        self.loaded = False
        self.error: ApiError | None = None
        # Unix time since which the rows may be out of date, and of the last word from the API server.
        self.lost_since: float | None = None
        self.last_contact: float | None = None
        # Fires after rows or the revision change, and `health_changed` after anything else does.
        self.changed = Signal()
        self.health_changed = Signal()
        self._observers: list[Observer] = []

    @property
    def revision(self) -> int:
        return self.log.revision

    def observe(self, observer: Observer) -> None:
        """Report the rows there are, and from then on every change."""
        self._observers.append(observer)
        for row in self.table.rows():
            observer(None, row)

    def put(self, row: Row, gone: bool = False) -> Row | None:
        """Change the table without logging it. Gives the row that was there."""
        old, new = self.table.get(row.id), None if gone else row
        if new:
            self.table.put(new)
        elif old:
            self.table.remove(old.id)
        else:
            return None
        self.tally.update(old, new)
        for observer in self._observers:
            observer(old, new)
        return old

    def apply(self, row: Row, gone: bool, revision: int) -> None:
        """One watch event."""
        old = self.put(row, gone)
        self.log.append(Entry(max(revision, self.revision + 1), (Change(old, row, gone),)))
        self._heard()

    def advance(self, revision: int) -> None:
        self.log.advance(revision)
        self._heard()

    def relisted(self, changes: list[Change], revision: int, shaper: Shaper) -> None:
        """Begin on the net difference that a list found. `settle` sees it through."""
        onward = revision > self.revision or (revision == self.revision and not changes)
        continuous = self.loaded and shaper is self.shaper and onward and len(changes) <= MAX_RELIST_EVENTS
        if shaper is not self.shaper:
            self.shaper = shaper
            self.table = self.table.read_by(shaper.reader)
        self.table.unfinished = self._apply_all(changes, revision, continuous)

    async def settle(self) -> None:
        await Pacer().run(self.table.unfinished)

    def _apply_all(self, changes: list[Change], revision: int, continuous: bool) -> Generator[None]:
        logged = []
        changes.reverse()
        while changes:
            # Taken from the list, so that rows which no log will hold are freed one by one.
            change = changes.pop()
            self.put(change.row, change.gone)
            if continuous:
                logged.append(change)
            yield
        if not continuous:
            ended, self.log = self.log, Log(revision)
            ended.close()
        elif revision > self.revision:
            self.log.append(Entry(revision, logged, since=self.revision))
        self.loaded = True
        self.recovered()

    def recovered(self) -> None:
        self.error = self.lost_since = None
        self._heard()
        self.health_changed.fire()

    def lost(self, error: ApiError | None) -> None:
        """The rows are no longer kept current: by a failure, or until a relist that is due has ended."""
        self.error = error or self.error
        self.lost_since = self.lost_since or time.time()
        self.changed.fire()
        self.health_changed.fire()

    def clear(self) -> None:
        self.table.unfinished.close()
        for row in self.table.rows():
            self.put(row, gone=True)
        self.table = Table(self.shaper.reader)
        self.loaded = False
        self.log.close()
        self.changed.fire()

    def _heard(self) -> None:
        self.last_contact = time.time()
        self.changed.fire()
