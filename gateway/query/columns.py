"""One field of every row, as an array of small codes that stand for its distinct values."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gateway.memory import acyclic
from gateway.query.fields import Field
from gateway.query.terms import Op, Term
from gateway.query.values import Order, fold

R = TypeVar("R")
Slots = NDArray[np.intp]
Mask = NDArray[np.bool_]

MISSING = 0
# Handled between two chances for the caller to pause.
_CHARACTERS = 1 << 20
_VALUES_COMPARED = 1024
_VALUES_MATCHED = 8192
_KEPT_SIEVES = 8
# What a distinct value costs besides its characters: the string, a dict entry and two list entries.
_VALUE_OVERHEAD = 130


class Reader(NamedTuple):
    """How a table gets one field out of its rows, and how that field sorts."""

    read: Callable[[Any], Any]
    order: Order
    # How many rows to read between two pauses. Reading one may mean decoding a megabyte.
    batch: int = 8


class Column(Generic[R]):
    """A change only marks its slot stale; the next query that needs the column reads it."""

    def __init__(self, field: Field, reader: Reader, rows: Sequence[R | None], capacity: int) -> None:
        self.field = field
        self.order = reader.order
        self.codes: Slots = np.zeros(capacity, np.intp)
        self.texts = acyclic([""])
        self.stale: set[int] = set()
        # Each sort order that uses this column is told which slots took another value.
        self.dependents: list[set[int]] = []
        # Queries under way that rely on this column staying current.
        self.users = 0
        self._reader = reader
        self._rows = rows
        self._lookup: dict[str | None, int] = {None: MISSING}
        self._folded: list[str] = acyclic([])
        self._characters = 0
        self._longest = 1
        # The slots below this one have never been read.
        self._unread = len(rows)
        self._sieves: dict[Term, Sieve] = {}

    @property
    def behind(self) -> bool:
        return bool(self.stale or self._unread)

    @property
    def size(self) -> int:
        return self._characters + _VALUE_OVERHEAD * len(self.texts) + self.codes.nbytes

    @property
    def bloated(self) -> bool:
        """A column never forgets a value, so one that holds mostly dead ones is better built anew."""
        return len(self.texts) > 2 * len(self._rows) + 1000

    def batch(self, most: int) -> int:
        """How many values to handle between two pauses: fewer if they are long."""
        return min(most, _CHARACTERS // self._longest + 1)

    def grow(self, capacity: int) -> None:
        self.codes = np.pad(self.codes, (0, capacity - len(self.codes)))

    def refresh(self) -> Iterator[None]:
        stale, batch = self.stale, self._reader.batch
        while self.behind:
            if self._unread:
                span = slice(max(self._unread - batch, 0), self._unread)
                self._unread = span.start
                self.codes[span] = self._encode(self._rows[span])
            else:
                slots = [stale.pop() for _ in range(min(batch, len(stale)))]
                codes = self._encode([self._rows[slot] for slot in slots])
                if self.dependents:
                    moved = [
                        slot for slot, code in zip(slots, codes, strict=True) if self.codes[slot] != code
                    ]
                    for dependent in self.dependents:
                        dependent.update(moved)
                self.codes[slots] = codes
                if not stale:
                    # A set keeps its largest size until it is cleared.
                    stale.clear()
            yield

    def _encode(self, rows: Sequence[R | None]) -> list[int]:
        read, lookup, texts, known = self._reader.read, self._lookup, self.texts, len(self.texts)
        as_text, plain = self.field.text, None if self.field.elements else str
        codes = []
        for row in rows:
            value = None if row is None else read(row)
            text: Any = value if type(value) is plain else as_text(value)
            code = lookup.setdefault(text, len(texts))
            if code == len(texts):
                texts.append(text)
            codes.append(code)
        if lengths := list(map(len, texts[known:])):
            self._characters += sum(lengths)
            self._longest = max(self._longest, *lengths)
        return codes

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
        self._passing = bytearray()

    @property
    def behind(self) -> bool:
        return len(self._passing) < len(self._column.texts)

    def step(self) -> None:
        column, term = self._column, self._term
        if not self._passing:
            looked_up = term.op is Op.IN and len(term.values) < len(column.texts)
            self._passing = bytearray(len(column.texts) if looked_up else 1)
            for code in map(column.code_of, term.values) if looked_up else ():
                self._passing[code] = True
            self._passing[MISSING] = term.passes_missing
        start = len(self._passing)
        end = start + column.batch(_VALUES_COMPARED if term.op in (Op.LESS, Op.GREATER) else _VALUES_MATCHED)
        texts = column.folded(start, end) if term.op is Op.LIKE else column.texts[start:end]
        self._passing += bytearray(term.test(texts))

    def mask(self) -> Mask:
        """The slots that pass."""
        passing = np.frombuffer(self._passing, np.bool_)
        return (~passing if self._term.negated else passing).take(self._column.codes)
