"""A sort order that is built once and then mended as rows change."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gateway.query.columns import MISSING, Column, Slots
from gateway.query.params import SortKey
from gateway.query.values import Order, invert, sort_key

# Sorting runs of this length separately leaves only a quick merge for the last step.
_RUN = 8192
# Values keyed, or rows put back in their place, between two chances for the caller to pause.
STEP = 128


class KeptOrder:
    """The slots of all rows, by the sort keys and then by id."""

    def __init__(self, keys: Sequence[tuple[SortKey, Column[Any]]], ids: Column[Any]) -> None:
        self.slots: Slots = np.zeros(0, np.intp)
        self.columns = [*(column for _, column in keys), ids]
        self.users = 0
        self._keys = keys
        self._ids = ids
        self._moved: set[int] = set()
        self._building: Iterator[None] | None = self._build()
        for column in self.columns:
            column.dependents.append(self._moved)

    def close(self) -> None:
        for column in self.columns:
            column.dependents = [moved for moved in column.dependents if moved is not self._moved]

    @property
    def current(self) -> bool:
        return self._building is None and not self._moved

    def step(self) -> None:
        """Do one short piece of the work that is due. Queries that wait for the same order share it."""
        if self._building is not None:
            if next(self._building, StopIteration) is StopIteration:
                self._building = None
        elif len(self._moved) > STEP + len(self.slots) // 20:
            self._building = self._build()
        elif self._moved:
            self._mend()

    def _build(self) -> Iterator[None]:
        # Works on a copy of the codes. What moves meanwhile is mended afterwards.
        self._moved.clear()
        slots = np.flatnonzero(self._ids.codes)
        ids, id_texts = self._ids.codes[slots].tolist(), self._ids.texts
        parts: list[Iterator[bytes]] = []
        for key, column, codes, texts in [(k, c, c.codes[slots], c.texts) for k, c in self._keys]:
            by_code: list[bytes] = []
            for start in range(0, len(texts), STEP):
                by_code += (
                    _part(key, column, texts, code) for code in range(start, min(start + STEP, len(texts)))
                )
                yield
            parts.append(map(by_code.__getitem__, codes.tolist()))
        parts.append(_tie_break(id_texts[code]) for code in ids)
        parts.append(slot.to_bytes(4) for slot in slots.tolist())
        whole = map(b"".join, zip(*parts, strict=True))
        keys: list[bytes] = []
        for start in range(0, len(slots), _RUN):
            run = [next(whole) for _ in range(min(_RUN, len(slots) - start))]
            yield
            keys += sorted(run)
            yield
        keys.sort()
        yield
        self.slots = np.frombuffer(b"".join([key[-4:] for key in keys]), ">u4").astype(np.intp)

    def _mend(self) -> None:
        moved = np.zeros(len(self._ids.codes), np.bool_)
        moved[list(self._moved)] = True
        kept = self.slots[~moved.take(self.slots)]
        batch = [self._moved.pop() for _ in range(min(STEP, len(self._moved)))]
        arrivals = sorted((self._key(slot), slot) for slot in batch if self._ids.codes[slot] != MISSING)
        places = [bisect_left(kept, key, key=self._key) for key, _ in arrivals]
        self.slots = np.insert(kept, places, [slot for _, slot in arrivals]) if arrivals else kept

    def _key(self, slot: int) -> bytes:
        parts = [_part(key, column, column.texts, column.codes[slot]) for key, column in self._keys]
        return b"".join(parts) + _tie_break(self._ids.texts[self._ids.codes[slot]])


def _part(key: SortKey, column: Column[Any], texts: list[str], code: int) -> bytes:
    part = sort_key(texts[code] if code else None, Order.ADDRESS if key.address else column.order)
    return invert(part) if key.descending else part


def _tie_break(id: str) -> bytes:
    exact = id.encode()
    return b"%b\0%b\0" % (exact.lower(), exact)
