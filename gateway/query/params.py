"""Reads a list request's parameters into a Query."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from gateway.errors import bad_request
from gateway.query.fields import Field, parse_field
from gateway.query.filters import parse_filter
from gateway.query.selectors import parse_field_selector, parse_label_selector
from gateway.query.terms import Clause

Params = Mapping[str, Sequence[str]]

# Equalities on one field inside one filter count as a single term.
MAX_TERMS = 100
MAX_FIELDS = 32
MAX_SORT_KEYS = 8

_SORT_KEY = re.compile(r"(-?)ip\((-?)(.*)\)|(-?)(.*)", re.S)
INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)


class SortKey(Struct, frozen=True):
    field: Field
    descending: bool = False
    address: bool = False


@dataclass(frozen=True, slots=True)
class Query:
    clauses: tuple[Clause, ...] = ()
    sort: tuple[SortKey, ...] = ()
    offset: int = 0
    size: int | None = None
    summary: tuple[Field, ...] = ()
    summary_only: bool = False
    summary_by_namespace: bool = False


def first(params: Params, name: str) -> str:
    values = params.get(name)
    return values[0] if values else ""


def parse_query(params: Params) -> Query:
    selected = [term for text in params.get("labelSelector", ()) for term in parse_label_selector(text)]
    selected += [term for text in params.get("fieldSelector", ()) for term in parse_field_selector(text)]
    clauses = [parse_filter(text) for text in params.get("filter", ()) if text.strip()]
    clauses += [(term,) for term in selected]
    sort = tuple(_sort_key(text.strip()) for text in first(params, "sort").split(",") if text.strip())
    summary = _summary(params)

    fields = (
        {term.field for clause in clauses for term in clause} | {key.field for key in sort} | set(summary)
    )
    for count, limit, what in (
        (sum(map(len, clauses)), MAX_TERMS, "filter terms"),
        (len(sort), MAX_SORT_KEYS, "sort keys"),
        (len(fields), MAX_FIELDS, "different fields"),
    ):
        if count > limit:
            raise bad_request(f"the query has {count} {what}; the limit is {limit}")

    offset, size = _window(params)
    only, by_namespace = (_summary_switch(params, name) for name in ("summaryonly", "summarynamespaced"))
    return Query(tuple(clauses), sort, offset, size, summary, only, by_namespace)


def _sort_key(text: str) -> SortKey:
    match = _SORT_KEY.fullmatch(text)
    assert match
    if match[3] is not None:
        return SortKey(parse_field(match[3]), bool(match[1] or match[2]), address=True)
    return SortKey(parse_field(match[5]), bool(match[4]))


def _summary(params: Params) -> tuple[Field, ...]:
    given = params.get("summary")
    if given is None:
        return ()
    if len(given) > 1:
        raise bad_request("give `summary` once, with its fields separated by commas")
    return tuple({parse_field(text.strip()): None for text in given[0].split(",")})


def _summary_switch(params: Params, name: str) -> bool:
    if name not in params:
        return False
    value = first(params, name).lower()
    if value not in ("", "true", "false"):
        raise bad_request(f"`{name}` takes true, false or no value")
    if value != "false" and "summary" not in params:
        raise bad_request(f"`{name}` needs `summary`")
    return value != "false"


def _window(params: Params) -> tuple[int, int | None]:
    page_size = _positive(params, "pagesize")
    size = min(filter(None, (page_size, _positive(params, "limit"))), default=None)
    if token := first(params, "continue"):
        if not INTEGER.fullmatch(token) or int(token) < 0:
            raise bad_request("`continue` must be the value that the previous page gave")
        return int(token), size
    return ((_positive(params, "page") or 1) - 1) * (page_size or size or 0), size


def _positive(params: Params, name: str) -> int | None:
    text = first(params, name)
    return int(text) if INTEGER.fullmatch(text) and int(text) > 0 else None
