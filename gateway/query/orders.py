"""A sort order that is built once and then mended as rows change."""

from bisect import bisect_left
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from gateway.query.columns import MISSING, Column, Slots
from gateway.query.params import SortKey
from gateway.query.values import Order, invert, sort_key

# Between two chances for the caller to pause: rows sorted, values keyed, and rows put back in their place.
_RUN = 4096
_KEYED = 512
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

    def _batch(self, most: int) -> int:
        return min(column.batch(most) for column in self.columns)

    def _build(self) -> Iterator[None]:
        # Works on a copy of the codes. What moves meanwhile is mended afterwards.
        self._moved.clear()
        slots = np.flatnonzero(self._ids.codes)
        ids, id_texts, size = self._ids.codes[slots], self._ids.texts, self._batch(_RUN)
        parts: list[tuple[list[bytes], Slots]] = []
        for key, column, codes in [(key, column, column.codes[slots]) for key, column in self._keys]:
            used = np.bincount(codes) > 0
            present, step = np.flatnonzero(used), column.batch(_KEYED)
            keyed: list[bytes] = []
            for start in range(0, len(present), step):
                keyed += _parts(key, column, present[start : start + step].tolist())
                yield
            parts.append((keyed, used.cumsum()[codes] - 1))
        runs = []
        for start in range(0, len(slots), size):
            span = slice(start, start + size)
            pieces = (
                *(map(keyed.__getitem__, places[span].tolist()) for keyed, places in parts),
                _tie_breaks(map(id_texts.__getitem__, ids[span].tolist())),
                slots[span].astype(">u4").view("V4").tolist(),
            )
            runs.append(sorted(map(b"".join, zip(*pieces, strict=True))))
            yield
        self.slots = np.frombuffer((yield from _merged_slots(runs)), ">u4").astype(np.intp)

    def _mend(self) -> None:
        moved = np.zeros(len(self._ids.codes), np.bool_)
        moved[list(self._moved)] = True
        kept = self.slots[~moved.take(self.slots)]
        batch = [self._moved.pop() for _ in range(self._batch(min(STEP, len(self._moved))))]
        arrivals = sorted((self._key(slot), slot) for slot in batch if self._ids.codes[slot] != MISSING)
        places = [bisect_left(kept, key, key=self._key) for key, _ in arrivals]
        self.slots = np.insert(kept, places, [slot for _, slot in arrivals]) if arrivals else kept

    def _key(self, slot: int) -> bytes:
        parts = [_parts(key, column, [column.codes[slot]]) for key, column in self._keys]
        return b"".join(chain(*parts, _tie_breaks([self._ids.texts[self._ids.codes[slot]]])))


def _merged_slots(runs: list[list[bytes]]) -> Generator[None, None, bytes]:
    """Merges a range of keys at a time, from the highest down, so that each is freed as it is used."""
    # Each run gives a sample at even steps, so a range between neighbouring limits holds two runs' worth at most.
    samples = sorted(key for run in runs for key in run[:: max(_RUN // len(runs), 1)])
    merged = []
    for limit in reversed(samples[:: len(runs) or 1]):
        keys = []
        for run in runs:
            start = bisect_left(run, limit)
            keys += run[start:]
            del run[start:]
        keys.sort()
        merged.append(b"".join([key[-4:] for key in keys]))
        yield
    return b"".join(reversed(merged))


def _parts(key: SortKey, column: Column[Any], codes: Iterable[int]) -> list[bytes]:
    order, texts = Order.ADDRESS if key.address else column.order, column.texts
    parts = [sort_key(texts[code] if code else None, order) for code in codes]
    return list(map(invert, parts)) if key.descending else parts


def _tie_breaks(ids: Iterable[str]) -> list[bytes]:
    return [b"%b\0%b\0" % (exact.lower(), exact) for exact in map(str.encode, ids)]
