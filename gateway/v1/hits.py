"""One page out of many lists: each type of each cluster answers the query itself, and the answers are joined."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from msgspec import Raw, Struct, field
from msgspec.json import Decoder, encode

from gateway.cache.cache import Feed
from gateway.cache.row import Row
from gateway.errors import ApiError
from gateway.query.fields import Field
from gateway.query.params import Query, SortKey
from gateway.query.run import Page
from gateway.query.terms import Clause
from gateway.query.values import Order, invert, sort_key
from gateway.signals import Pacer
from gateway.v1.kubetype import KubeType
from gateway.v1.types import Viewer

# The fields that a hit has and its object has not. They are the same throughout a source.
CLUSTER = Field(("cluster",))
RESOURCE_TYPE = Field(("resourceType",))
_CONSTANT = frozenset((CLUSTER.path, RESOURCE_TYPE.path))
_NOTHING: Page[Row] = Page([], 0, None, [])


class _Created(Struct, rename="camel"):
    creation_timestamp: Raw = Raw(b"null")


class _Object(Struct):
    metadata: _Created = field(default_factory=_Created)


_decode = Decoder(_Object).decode


@dataclass(slots=True)
class Source:
    """One type in one cluster, as the caller sees it."""

    viewer: Viewer
    type: KubeType
    feed: Feed
    within: Sequence[Clause]
    # Why its hits are missing or may be out of date.
    problem: str = ""

    def constant(self, field: Field) -> str:
        return self.viewer.live.cluster.id if field.path == CLUSTER.path else self.type.id

    async def ask(self, query: Query) -> Page[Row]:
        # Listing a type that is held as metadata would load its whole objects.
        if self.feed.reflector.source.metadata_only:
            listing = await self.type.query(self.viewer, self.feed.store, query, self.within)
        else:
            try:
                listing = await self.type.list(self.viewer, query, self.within)
            except ApiError as error:
                if error.status < 500:
                    raise
                self.problem = error.message
                return _NOTHING
        self.problem = listing.warning
        return listing.page

    def encoder(self) -> Callable[[Row], bytes]:
        where = {"type": "search", "cluster": self.constant(CLUSTER), "resourceType": self.type.id}
        url = f"{self.viewer.root}/v1/{self.type.plural}/"

        def encoded(row: Row) -> bytes:
            metadata: dict[str, object] = {
                "name": row.name,
                **({"namespace": row.namespace} if row.namespace else {}),
                "labels": row.labels,
            }
            # A namespace of which the caller sees only the name has neither.
            if row.state:
                metadata["creationTimestamp"] = _decode(row.json()).metadata.creation_timestamp
                metadata["state"] = row.state.shown
            return encode(
                {"id": row.id, **where, "metadata": metadata, "links": {"self": url + row.path.decode()}}
            )

        return encoded


Hit = tuple[Callable[[Row], bytes], Row]


async def page_of(sources: list[Source], query: Query) -> tuple[list[Hit], int]:
    """The hits, and how many there are before paging. Ties keep the order of `sources`, then go by id."""
    mixed = [clause for clause in query.clauses if any(term.field.path in _CONSTANT for term in clause)]
    if mixed:
        query = replace(query, clauses=tuple(clause for clause in query.clauses if clause not in mixed))
        for source in sources:
            source.within = [*source.within, *_settle(mixed, source)]
    return await (_merged if query.sort else _in_turn)(sources, query)


def _settle(clauses: list[Clause], source: Source) -> Iterator[Clause]:
    """What is left of clauses once their terms on the cluster and the type have been decided."""
    for clause in clauses:
        decided = (term for term in clause if term.field.path in _CONSTANT)
        texts = ((term, term.field.text(source.constant(term.field)) or "") for term in decided)
        if not any(next(term.test([text])) != term.negated for term, text in texts):
            yield tuple(term for term in clause if term.field.path not in _CONSTANT)


async def _in_turn(sources: list[Source], query: Query) -> tuple[list[Hit], int]:
    """With no sort, only the sources that the page falls in give rows. The rest are counted."""
    assert query.size
    hits: list[Hit] = []
    count, counting, pacer = 0, Query(query.clauses, summary_only=True), Pacer()
    for source in sources:
        offset, room = max(query.offset - count, 0), query.size - len(hits)
        wanted = room and offset < len(source.feed.store.table)
        page = await source.ask(Query(query.clauses, (), offset, room) if wanted else counting)
        count += page.count
        if page.rows:
            encoder = source.encoder()
            hits += [(encoder, row) for row in page.rows]
        if pacer.due():
            await pacer.rest()
    return hits, count


async def _merged(sources: list[Source], query: Query) -> tuple[list[Hit], int]:
    """Each source sorts its own rows, so keys are worked out only for the rows that the merge gets to."""
    assert query.size
    end = query.offset + query.size
    leading = Query(
        query.clauses, tuple(key for key in query.sort if key.field.path not in _CONSTANT), 0, end
    )
    runs, count, pacer = [], 0, Pacer()
    for number, source in enumerate(sources):
        page = await source.ask(leading)
        count += page.count
        if page.rows:
            runs.append(_keyed(source, number, page.rows, query.sort))
        if pacer.due():
            await pacer.rest()
    hits: list[Hit] = []
    for _, _, hit in islice(heapq.merge(*runs), end):
        hits.append(hit)
        if pacer.due():
            await pacer.rest()
    return hits[query.offset :], count


def _keyed(
    source: Source, number: int, rows: list[Row], sort: tuple[SortKey, ...]
) -> Iterator[tuple[bytes, int, Hit]]:
    parts, encoder = [_key_part(source, key) for key in sort], source.encoder()
    for row in rows:
        yield b"".join([part(row) for part in parts]), number, (encoder, row)


def _key_part(source: Source, key: SortKey) -> Callable[[Row], bytes]:
    read: Callable[[Row], object]
    if key.field.path in _CONSTANT:
        read, order = lambda row: source.constant(key.field), Order.TEXT
    else:
        reader = source.feed.store.shaper.reader(source.type.field(source.viewer, key.field))
        read, order = reader.read, reader.order
    ascending = partial(sort_key, order=Order.ADDRESS if key.address else order)

    def part(row: Row) -> bytes:
        value = ascending(key.field.text(read(row)))
        return invert(value) if key.descending else value

    return part
