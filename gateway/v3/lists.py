"""Answers a request for a collection.

Filters and sorting on fields that are plain paths are left to the cache's columns, and only the page is
mapped. Any other field makes every row that is left go through the mapper.
"""

import heapq
import re
from bisect import bisect_left, bisect_right
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any
from urllib.parse import urlencode

from gateway.apispec.replies import Collection
from gateway.cache.row import Row
from gateway.errors import bad_request
from gateway.query import fields as paths
from gateway.query.params import MAX_TERMS, SortKey
from gateway.query.terms import Clause, equals
from gateway.query.values import Order, sort_key
from gateway.shapes import Object
from gateway.signals import Pacer, paced
from gateway.v3.context import Context
from gateway.v3.declarations import SCALARS, Shape, Where
from gateway.v3.mapped import Source, Stored
from gateway.v3.render import decorate, render
from gateway.v3.types import ApiType, Item

DEFAULT_LIMIT = 1000
MAX_LIMIT = 10_000
_BATCH = 200
_SORTED_AT_ONCE = 4096
_BATCH_BYTES = 512 << 10
_MODIFIERS = ("eq", "ne", "in", "notin")


def filterable(shape: Shape) -> dict[str, tuple[str, ...]]:
    """The modifiers that each field takes."""
    return {"id": _MODIFIERS} | {
        name: _MODIFIERS[:2] if field.type.kind == "boolean" else _MODIFIERS
        for name, field in shape.fields.items()
        if field.type.kind in SCALARS and not field.write_only
    }


@dataclass(frozen=True)
class _Filter:
    name: str
    modifier: str
    values: list[str]
    # What a missing value counts as.
    default: str

    @property
    def negated(self) -> bool:
        return self.modifier in ("ne", "notin")

    def clause(self, column: paths.Field) -> Clause:
        values = {*self.values, ""} if self.default in self.values else {*self.values} - {""}
        return (equals(column, values, self.negated),)

    def passes(self, fields: Object) -> bool:
        return ((_text(fields.get(self.name)) or self.default) in self.values) != self.negated

    def echo(self) -> Object:
        many = self.modifier in ("in", "notin")
        return {"modifier": self.modifier, **({"values": self.values} if many else {"value": self.values[0]})}


def _text(value: Any) -> str:
    return paths.ID.text(value) or ""


def _filters(context: Context, shape: Shape, offered: dict[str, tuple[str, ...]]) -> Iterator[_Filter]:
    """Unknown fields and modifiers are ignored, since Rancher's CLI sends some with every request."""
    for key, values in context.call.params.items():
        name, _, modifier = key.partition("_")
        if (modifier := modifier or "eq") in offered.get(name, ()):
            default = shape.fields[name].default if name in shape.fields else None
            default = False if default is None and len(offered[name]) == 2 else default
            yield _Filter(
                name, modifier, values if modifier in ("in", "notin") else values[:1], _text(default)
            )


class _Rows:
    """The rows of several sources as one sequence, mapped only when they are used."""

    def __init__(self, parts: list[tuple[Source, list[Row]]]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(len(rows) for _, rows in parts)]

    def __len__(self) -> int:
        return self._starts[-1]

    def _at(self, place: int) -> tuple[Source, Row]:
        part = bisect_right(self._starts, place) - 1
        source, rows = self._parts[part]
        return source, rows[place - self._starts[part]]

    def id(self, place: int) -> str:
        source, row = self._at(place)
        return source.type.identify(Where(source.viewer.live.cluster.id, row.namespace, row.name))

    def item(self, place: int) -> Item:
        source, row = self._at(place)
        return source.item(row)


@dataclass(frozen=True)
class _Found:
    """A sequence of resources. Both functions take a place in it."""

    count: int
    id: Callable[[int], str]
    item: Callable[[int], Item]
    # Each use of a place gives the same item, which has been decorated.
    decorated: bool = False

    @classmethod
    async def of(cls, context: Context, type: ApiType, items: Sequence[Item]) -> "_Found":
        async for start in paced(range(0, len(items), _BATCH)):
            await decorate(context, type, items[start : start + _BATCH])
        return cls(len(items), lambda place: items[place].id, items.__getitem__, decorated=True)

    async def batches(
        self, context: Context, type: ApiType, start: int, end: int
    ) -> AsyncIterator[list[Item]]:
        """Decorated, and few enough at a time that no batch holds up the event loop."""
        batch, size, pacer = [], 0, Pacer()
        for place in range(start, end):
            batch.append(item := self.item(place))
            size += len(item.entry.body)
            if size > _BATCH_BYTES or place == end - 1:
                if not self.decorated:
                    await decorate(context, type, batch)
                yield batch
                batch, size = [], 0
            if pacer.due():
                await pacer.rest()


async def _find(
    context: Context, type: ApiType, filters: list[_Filter], sort: str, descending: bool
) -> _Found:
    if not isinstance(type, Stored):
        found = await _Found.of(context, type, await type.items(context))
        return await _sift(context, type, found, filters, sort, descending)
    sources = await type.sources(context)
    left = [each for each in filters if not all(source.type.column(each.name) for source in sources)]

    def clauses(source: Source) -> list[Clause]:
        plain = [each.clause(column) for each in filters if (column := source.type.column(each.name))]
        return plain + [
            c for each in left if not each.negated for c in source.type.narrowing(each.name, each.values)
        ]

    column = sources[0].type.column(sort) if len(sources) == 1 else None
    in_id_order = sort == "id" and not any("id" in source.type.recomputed for source in sources)
    if left or not (column or in_id_order):
        rows = _Rows([(source, await source.rows(clauses(source))) for source in sources])
        return await _sift(context, type, _Found(len(rows), rows.id, rows.item), left, sort, descending)
    keys = (SortKey(column or paths.ID, descending),) if column or descending else ()
    ordered = reversed(sources) if descending else sources
    rows = _Rows([(source, await source.rows(clauses(source), keys)) for source in ordered])
    return _Found(len(rows), rows.id, rows.item)


async def _sift(
    context: Context,
    type: ApiType,
    among: _Found,
    filters: list[_Filter],
    sort: str,
    descending: bool,
) -> _Found:
    """Keeps only keys, so that sifting a large type does not hold all of its resources at once."""
    keyed, place = [], 0
    order = Order.TEXT if sort in ("name", "namespaceId") else Order.VALUE
    async for batch in among.batches(context, type, 0, among.count):
        for item in batch:
            fields = item.fields if filters or sort != "id" else {}
            if all(each.passes(fields) for each in filters):
                first = b"" if sort == "id" else sort_key(_text(fields.get(sort)), order)
                keyed.append((first + _id_key(item.id), item.id, place))
            place += 1
    runs = [
        sorted(keyed[start : start + _SORTED_AT_ONCE], reverse=descending)
        async for start in paced(range(0, len(keyed), _SORTED_AT_ONCE))
    ]
    kept = [each async for each in paced(heapq.merge(*runs, reverse=descending))]
    return _Found(len(kept), lambda at: kept[at][1], lambda at: among.item(kept[at][2]), among.decorated)


def _id_key(id: str) -> bytes:
    """Orders /v3 ids as the cache orders its own."""
    return sort_key(id.replace(":", "/"), Order.TEXT)


def _start(found: _Found, marker: str, sort: str, descending: bool) -> int:
    """In the order of ids, a page starts at the right place even if its first resource has since gone."""
    places = range(found.count)
    if sort == "id":
        key = _id_key(marker)
        if descending:
            return bisect_left(places, True, key=lambda place: _id_key(found.id(place)) <= key)
        return bisect_left(places, key, key=lambda place: _id_key(found.id(place)))
    for place in places:
        if found.id(place) == marker:
            return place
    raise bad_request(
        f"the marker {marker!r} is no longer in the collection; start again from its first page"
    )


def _limit(given: str) -> int:
    if not given:
        return DEFAULT_LIMIT
    if not re.fullmatch(r"-?\d{1,18}", given, re.ASCII):
        raise bad_request("limit must be a whole number")
    return int(given) if 0 <= int(given) < MAX_LIMIT else MAX_LIMIT


async def list_collection(context: Context, type: ApiType) -> Collection:
    call, offered = context.call, filterable(type.shape)
    filters = list(_filters(context, type.shape, offered))
    if len(filters) > MAX_TERMS:
        raise bad_request(f"the query has {len(filters)} filters; the limit is {MAX_TERMS}")
    sort = call.param("sort") if call.param("sort") in offered else "id"
    descending, limit = call.param("order").lower() == "desc", _limit(call.param("limit"))
    found = await _find(context, type, filters, sort, descending)
    call.warn(*context.left_out.values())
    start = _start(found, marker, sort, descending) if (marker := call.param("marker")) else 0
    end = min(start + limit, found.count)

    def link(**changes: str) -> str:
        kept = {name: values for name, values in call.params.items() if name not in ("marker", *changes)}
        return f"{call.base}{call.path}?{urlencode(kept | changes, doseq=True, safe=':')}".removesuffix("?")

    pagination: Object = {"limit": limit, "total": found.count}
    if end - start < found.count:
        pagination |= {"partial": True, "first": link()}
        if limit and start:
            pagination["previous"] = link(marker=found.id(max(start - limit, 0)))
        if limit and end < found.count:
            last = start + (found.count - 1 - start) // limit * limit
            pagination |= {"next": link(marker=found.id(end)), "last": link(marker=found.id(last))}
    sorted_by = link(sort="").removesuffix("=") + "="
    echoed: dict[str, list[Object] | None] = dict.fromkeys(offered)
    for each in filters:
        echoed[each.name] = [*(echoed[each.name] or ()), each.echo()]
    envelope = await collection_envelope(context, type) | {
        "pagination": pagination,
        "filters": echoed,
        "sort": {
            **({"name": sort} if sort != "id" else {}),
            "order": "desc" if descending else "asc",
            "reverse": link(order="asc" if descending else "desc"),
            "links": {name: sorted_by + name for name in offered},
        },
    }
    return Collection(envelope, _batches(context, type, found, start, end))


async def collection_envelope(context: Context, type: ApiType) -> Object:
    url = type.url(context)
    creatable = "POST" in (await type.methods(context)).collection
    return {
        "type": "collection",
        "resourceType": type.id,
        "links": {"self": context.call.base + context.call.path},
        "createTypes": {type.id: url} if creatable else {},
        "actions": {
            name: f"{url}?action={name}"
            for name, action in type.collection_actions.items()
            if action.available(context)
        },
    }


async def whole_collection(context: Context, type: ApiType, items: list[Item]) -> Collection:
    found = await _Found.of(context, type, items)
    return Collection(await collection_envelope(context, type), _batches(context, type, found, 0, len(items)))


async def _batches(
    context: Context, type: ApiType, found: _Found, start: int, end: int
) -> AsyncIterator[list[bytes]]:
    async for batch in found.batches(context, type, start, end):
        yield render(context, batch)
