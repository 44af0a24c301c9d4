"""One field of every row, as an array of small codes that stand for its distinct values."""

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
# Rows or values handled between two chances for the caller to pause.
STEP = 128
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
        self.stale = set(range(len(rows)))
        # Each sort order that uses this column is told which slots took another value.
        self.dependents: list[set[int]] = []
        # Queries under way that rely on this column staying current.
        self.users = 0
        self._read = reader.read
        self._rows = rows
        self._lookup: dict[str | None, int] = {None: MISSING}
        self._folded: list[str] = []
        self._characters = 0

    @property
    def size(self) -> int:
        return self._characters + _VALUE_OVERHEAD * len(self.texts) + self.codes.nbytes

    def grow(self, capacity: int) -> None:
        self.codes = np.pad(self.codes, (0, capacity - len(self.codes)))

    def refresh(self) -> Iterator[None]:
        stale, lookup = self.stale, self._lookup
        if len(self.texts) > 2 * len(self._rows) + 1000:
            self._drop_unused_values()
        while stale:
            slots = [stale.pop() for _ in range(min(STEP, len(stale)))]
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

    def matches(self, term: Term) -> Mask:
        """The slots that pass a term, which is tested once for each distinct value."""
        if term.op is Op.IN and len(term.values) < len(self.texts):
            passing = np.zeros(len(self.texts), np.bool_)
            passing[[code for code in map(self._lookup.get, term.values) if code]] = True
        else:
            texts = self.texts
            if term.op is Op.LIKE:
                self._folded += map(fold, texts[len(self._folded) :])
                texts = self._folded
            passing = np.frombuffer(bytearray(term.test(texts)), np.bool_)
        passing[MISSING] = term.passes_missing
        return (~passing if term.negated else passing).take(self.codes)
