"""Answers a Query from a Table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import or_
from typing import Any, Generic, cast

import numpy as np

from gateway.errors import bad_request
from gateway.query.columns import Column, Sieve, Slots
from gateway.query.fields import NAMESPACE
from gateway.query.params import Query
from gateway.query.table import R, Table, catch_up
from gateway.query.terms import Clause
from gateway.signals import Pacer

# Distinct values, or pairs of a value and a namespace, that the fields of one summary may have between them.
MAX_SUMMARY_ENTRIES = 30_000


@dataclass(slots=True)
class Page(Generic[R]):
    rows: list[R]
    # How many rows passed the filters, before paging.
    count: int
    next_offset: int | None
    summary: list[dict[str, Any]]


async def run_query(table: Table[R], query: Query, within: Sequence[Clause] = ()) -> Page[R]:
    """The page as of the moment this returns. `within` holds further clauses, such as the caller's rights."""
    clauses = (*within, *query.clauses)
    fields = [term.field for clause in clauses for term in clause]
    fields += [*query.summary, NAMESPACE] if query.summary_by_namespace else query.summary
    ordered = (len(table) > 1) and not (query.summary_only and query.size is None and not query.offset)
    with table.using(fields, query.sort if ordered else None) as (columns, order):
        sieves = [[columns[term.field].sieve(term) for term in clause] for clause in clauses]
        await Pacer().run(catch_up(table, columns.values(), [*chain.from_iterable(sieves)], order))
        mask = table.live
        for alternatives in sieves:
            mask = mask & (reduce(or_, map(Sieve.mask, alternatives)) if alternatives else False)
        if order is None:
            slots = mask.nonzero()[0]
        else:
            slots = order.slots.compress(mask.take(order.slots)) if clauses else order.slots
        end = len(slots) if query.size is None else query.offset + query.size
        paged = slots[min(query.offset, len(slots)) : min(end, len(slots))]
        namespaces = columns[NAMESPACE] if query.summary_by_namespace else None
        room = MAX_SUMMARY_ENTRIES // max(len(query.summary), 1)
        summary = [_summarize(columns[field], namespaces, paged, room) for field in query.summary]
    summary = sorted((entry for entry in summary if entry["counts"]), key=lambda entry: entry["property"])
    if query.summary_only:
        return Page([], len(slots), None, summary)
    rows = cast(list[R], list(map(table.by_slot.__getitem__, paged.tolist())))
    return Page(rows, len(slots), end if end < len(slots) else None, summary)


def _summarize(column: Column[R], namespaces: Column[R] | None, slots: Slots, room: int) -> dict[str, Any]:
    codes, texts = column.codes.take(slots), column.texts
    counts: dict[str, dict[str, Any]] = {
        texts[code]: {"total": n} for code, n in _tally(codes, room) if texts[code]
    }
    if namespaces is not None:
        names = namespaces.texts
        width = len(names)
        for pair, n in _tally(codes * width + namespaces.codes.take(slots), room):
            if (text := texts[pair // width]) and (name := names[pair % width]):
                counts[text].setdefault("namespace", {})[name] = n
    return {"property": str(column.field), "counts": counts}


def _tally(codes: Slots, room: int) -> list[tuple[int, int]]:
    present, counts = np.unique(
        codes.astype(np.min_scalar_type(codes.max(initial=1 << 16))), return_counts=True
    )
    if len(present) > room:
        raise bad_request(
            f"the summary would have too many entries; its fields share a limit of {MAX_SUMMARY_ENTRIES}"
        )
    return list(zip(present.tolist(), counts.tolist(), strict=True))
