"""One field of every row, as an array of small codes that stand for its distinct values."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gateway.query.fields import Field
from gateway.query.terms import Op, Term
from gateway.query.values import Order, fold

R = TypeVar("R")
Slots = NDArray[np.intp]
Mask = NDArray[np.bool_]

MISSING = 0
# Handled between two chances for the caller to pause. Reading a row may mean decoding a whole object.
_ROWS_READ = 32
_VALUES_COMPARED = 1024
_VALUES_MATCHED = 8192
_KEPT_SIEVES = 8
# What a distinct value costs besides its characters: the string, a dict entry and two list entries.
_VALUE_OVERHEAD = 130


class Reader(NamedTuple):
    """How a table gets one field out of its rows, and how that field sorts."""

    read: Callable[[Any], Any]
    order: Order


class Column(Generic[R]):
    """A change only marks its slot stale; the next query that needs the column reads it."""

    def __init__(self, field: Field, reader: Reader, rows: Sequence[R | None], capacity: int) -> None:
        self.field = field
        self.order = reader.order
        self.codes: Slots = np.zeros(capacity, np.intp)
        self.texts = [""]
        self.stale: set[int] = set()
        # Each sort order that uses this column is told which slots took another value.
        self.dependents: list[set[int]] = []
        # Queries under way that rely on this column staying current.
        self.users = 0
        self._read = reader.read
        self._rows = rows
        self._lookup: dict[str | None, int] = {None: MISSING}
        self._folded: list[str] = []
        self._characters = 0
        # The slots below this one have never been read.
        self._unread = len(rows)
        self._sieves: dict[Term, Sieve] = {}

    @property
    def behind(self) -> bool:
        return bool(self.stale or self._unread)

    @property
    def size(self) -> int:
        return self._characters + _VALUE_OVERHEAD * len(self.texts) + self.codes.nbytes

    def grow(self, capacity: int) -> None:
        self.codes = np.pad(self.codes, (0, capacity - len(self.codes)))

    def refresh(self) -> Iterator[None]:
        stale, lookup = self.stale, self._lookup
        if len(self.texts) > 2 * len(self._rows) + 1000:
            self._drop_unused_values()
        while self.behind:
            if self._unread:
                slots = list(range(max(self._unread - _ROWS_READ, 0), self._unread))
                self._unread = slots[0]
            else:
                slots = [stale.pop() for _ in range(min(_ROWS_READ, len(stale)))]
            codes = []
            for slot in slots:
                row = self._rows[slot]
                value = None if row is None else self._read(row)
                text = value if type(value) is str and not self.field.elements else self.field.text(value)
                code = lookup.get(text)
                if code is None:
                    assert text is not None
                    code = lookup[text] = len(self.texts)
                    self.texts.append(text)
                    self._characters += len(text)
                codes.append(code)
            if self.dependents:
                moved = [slot for slot, code in zip(slots, codes, strict=True) if self.codes[slot] != code]
                for dependent in self.dependents:
                    dependent.update(moved)
            self.codes[slots] = codes
            if not stale:
                # A set keeps its largest size until it is cleared.
                stale.clear()
            yield

    def _drop_unused_values(self) -> None:
        used, renumbered = np.unique(np.append(self.codes, MISSING), return_inverse=True)
        self.codes = renumbered[:-1]
        self.texts = [self.texts[code] for code in used.tolist()]
        self._lookup.clear()
        self._lookup.update({text if code else None: code for code, text in enumerate(self.texts)})
        self._folded = []
        self._characters = sum(map(len, self.texts))

    def code_of(self, text: str) -> int:
        return self._lookup.get(text, MISSING)

    def folded(self, start: int, end: int) -> list[str]:
        self._folded += map(fold, self.texts[len(self._folded) : end])
        return self._folded[start:end]

    def sieve(self, term: Term) -> "Sieve":
        """The latest few are kept, since the terms for a caller's rights and for an open page come again."""
        sieve = self._sieves.pop(term) if term in self._sieves else Sieve(self, term)
        self._sieves[term] = sieve
        if len(self._sieves) > _KEPT_SIEVES:
            del self._sieves[next(iter(self._sieves))]
        return sieve


class Sieve:
    """Which of a column's values pass a term. Each value is tested once, and only a few at a time."""

    def __init__(self, column: Column[Any], term: Term) -> None:
        # A cycle would keep a dropped column's memory until the next full collection.
        self._column: Column[Any] = weakref.proxy(column)
        self._term = term
        # A column only adds to its list of texts. When it renumbers them, it makes a new list.
        self._texts: list[str] = []
        self._passing = bytearray()

    @property
    def behind(self) -> bool:
        return self._texts is not self._column.texts or len(self._passing) < len(self._texts)

    def step(self) -> None:
        column, term = self._column, self._term
        if self._texts is not column.texts:
            self._texts, self._passing = column.texts, bytearray(1)
            if term.op is Op.IN and len(term.values) < len(self._texts):
                self._passing = bytearray(len(self._texts))
                for code in map(column.code_of, term.values):
                    self._passing[code] = True
            self._passing[MISSING] = term.passes_missing
        start = len(self._passing)
        end = start + (_VALUES_COMPARED if term.op in (Op.LESS, Op.GREATER) else _VALUES_MATCHED)
        texts = column.folded(start, end) if term.op is Op.LIKE else self._texts[start:end]
        self._passing += bytearray(term.test(texts))

    def mask(self) -> Mask:
        """The slots that pass."""
        passing = np.frombuffer(self._passing, np.bool_)
        return (~passing if self._term.negated else passing).take(self._column.codes)
