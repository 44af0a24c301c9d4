"""Answers a Query from a Table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, Generic, cast

import numpy as np

from gateway.query.columns import Column, Slots
from gateway.query.fields import NAMESPACE
from gateway.query.params import Query
from gateway.query.table import R, Table, catch_up
from gateway.query.terms import Clause
from gateway.signals import Pacer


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
        await Pacer().run(catch_up(columns.values(), order))
        mask = table.live
        for clause in clauses:
            passing = [columns[term.field].matches(term) for term in clause]
            mask = mask & (reduce(or_, passing) if passing else False)
        if order is None:
            slots = mask.nonzero()[0]
        else:
            slots = order.slots.compress(mask.take(order.slots)) if clauses else order.slots
        end = len(slots) if query.size is None else query.offset + query.size
        paged = slots[min(query.offset, len(slots)) : min(end, len(slots))]
        namespaces = columns[NAMESPACE] if query.summary_by_namespace else None
        summary = [_summarize(columns[field], namespaces, paged) for field in query.summary]
    summary = sorted((entry for entry in summary if entry["counts"]), key=lambda entry: entry["property"])
    if query.summary_only:
        return Page([], len(slots), None, summary)
    rows = cast(list[R], list(map(table.by_slot.__getitem__, paged.tolist())))
    return Page(rows, len(slots), end if end < len(slots) else None, summary)


def _summarize(column: Column[R], namespaces: Column[R] | None, slots: Slots) -> dict[str, Any]:
    codes, texts = column.codes.take(slots), column.texts
    counts: dict[str, dict[str, Any]] = {
        texts[code]: {"total": n} for code, n in _tally(codes) if texts[code]
    }
    if namespaces is not None:
        names = namespaces.texts
        width = len(names)
        for pair, n in _tally(codes * width + namespaces.codes.take(slots)):
            if (text := texts[pair // width]) and (name := names[pair % width]):
                counts[text].setdefault("namespace", {})[name] = n
    path = column.field.path
    indexed = len(path) == 3 and path[:2] == ("metadata", "fields")
    return {"property": f"metadata.fields[{path[2]}]" if indexed else ".".join(path), "counts": counts}


def _tally(codes: Slots) -> list[tuple[int, int]]:
    present, counts = np.unique(
        codes.astype(np.min_scalar_type(codes.max(initial=1 << 16))), return_counts=True
    )
    return list(zip(present.tolist(), counts.tolist(), strict=True))
