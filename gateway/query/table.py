"""The rows of one type, with the columns and sort orders that queries have asked for."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

import numpy as np

from gateway.memory import acyclic
from gateway.query.columns import Column, Mask, Reader, Sieve
from gateway.query.fields import ID, Field
from gateway.query.orders import KeptOrder
from gateway.query.params import SortKey

# Past these, the least recently used are dropped and built again when next needed.
MAX_COLUMNS = 48
MAX_ORDERS = 16
# Columns with a lookup vary by caller and go out of date, so they must not crowd out the others.
MAX_LOOKUPS = 8
COLUMN_BYTES = 4 << 20
COLUMN_BYTES_PER_ROW = 1500


class Identified(Protocol):
    @property
    def id(self) -> str: ...


R = TypeVar("R", bound=Identified)


class Table(Generic[R]):
    """Each row has a slot, its place in every column. A removed row's slot is used again."""

    def __init__(self, readers: Callable[[Field], Reader], rows: Iterable[R] = ()) -> None:
        self.by_slot: list[R | None] = acyclic([])
        self.live: Mask = np.zeros(8, np.bool_)
        # The remaining steps of a change too large to make at once. A query that finds any takes them first.
        self.unfinished: Generator[None] = (step for step in tuple[None]())
        self._readers = readers
        self._slots: dict[str, int] = {}
        self._free: list[int] = []
        self._columns: dict[Field, Column[R]] = {}
        self._orders: dict[tuple[SortKey, ...], KeptOrder] = {}
        self._trim_due = False
        for row in rows:
            self.put(row)

    def __len__(self) -> int:
        return len(self._slots)

    def read_by(self, readers: Callable[[Field], Reader]) -> "Table[R]":
        """A copy whose columns will come from other readers."""
        copy: Table[R] = Table(readers)
        copy.by_slot, copy.live = acyclic(self.by_slot.copy()), self.live.copy()
        copy._slots, copy._free = self._slots.copy(), self._free.copy()
        return copy

    def rows(self) -> list[R]:
        return [row for row in self.by_slot if row is not None]

    def get(self, id: str) -> R | None:
        slot = self._slots.get(id)
        return None if slot is None else self.by_slot[slot]

    def put(self, row: R) -> None:
        slot = self._slots.get(row.id)
        if slot is None:
            slot = self._slots[row.id] = self._free.pop() if self._free else self._new_slot()
            self.live[slot] = True
        self._set(slot, row)

    def remove(self, id: str) -> None:
        slot = self._slots.pop(id)
        self._free.append(slot)
        self.live[slot] = False
        self._set(slot, None)

    def _set(self, slot: int, row: R | None) -> None:
        self.by_slot[slot] = row
        for column in self._columns.values():
            column.stale.add(slot)

    def _new_slot(self) -> int:
        slot = len(self.by_slot)
        self.by_slot.append(None)
        if slot == len(self.live):
            self.live = np.pad(self.live, (0, slot // 4 + 8))
            for column in self._columns.values():
                column.grow(len(self.live))
        return slot

    @contextmanager
    def using(
        self, fields: Iterable[Field], sort: tuple[SortKey, ...] | None
    ) -> Iterator[tuple[dict[Field, Column[R]], KeptOrder | None]]:
        """Lend columns and an order to one query. They may be behind: see `catch_up`."""
        sorted_by = () if sort is None else (*(key.field for key in sort), ID)
        columns = {field: self._column(field) for field in (*fields, *sorted_by)}
        order = None
        if sort is not None:
            order = self._orders.pop(sort, None)
            if order is None:
                order = KeptOrder([(key, columns[key.field]) for key in sort], columns[ID])
                self._trim_due = True
            self._orders[sort] = order
        lent: list[Column[R] | KeptOrder] = [*columns.values(), *filter(None, [order])]
        for each in lent:
            each.users += 1
        try:
            yield columns, order
        finally:
            for each in lent:
                each.users -= 1
            if self._trim_due or any(column.bloated for column in columns.values()):
                self._trim()

    def _column(self, field: Field) -> Column[R]:
        column = self._columns.pop(field, None)
        if column is None:
            column = Column(field, self._readers(field), self.by_slot, len(self.live))
            self._trim_due = True
        self._columns[field] = column
        return column

    def _trim(self) -> None:
        for field in [field for field in self._columns if field.lookup][:-MAX_LOOKUPS]:
            if not self._columns[field].users:
                del self._columns[field]
        excess = sum(c.size for c in self._columns.values()) - COLUMN_BYTES - COLUMN_BYTES_PER_ROW * len(self)
        for field, column in list(self._columns.items()):
            if (excess > 0 or len(self._columns) > MAX_COLUMNS or column.bloated) and not column.users:
                excess -= self._columns.pop(field).size
        for sort, order in list(self._orders.items()):
            orphaned = any(self._columns.get(column.field) is not column for column in order.columns)
            if (orphaned or len(self._orders) > MAX_ORDERS) and not order.users:
                self._orders.pop(sort).close()
        # A column that another query is still filling has not reached its size yet.
        self._trim_due = any(column.users for column in self._columns.values())


def catch_up(
    table: Table[R], columns: Collection[Column[R]], sieves: Collection[Sieve], order: KeptOrder | None
) -> Iterator[None]:
    """Bring columns, their sieves and an order up to date, in steps between which the table may change.

    Nothing is behind when the iterator ends.
    """
    while True:
        if next(table.unfinished, StopIteration) is None:
            yield
        elif stale := [column for column in columns if column.behind]:
            for column in stale:
                yield from column.refresh()
        elif order is not None and not order.current:
            order.step()
            yield
        elif unsifted := [sieve for sieve in sieves if sieve.behind]:
            for sieve in unsifted:
                while sieve.behind:
                    sieve.step()
                    yield
        else:
            return
