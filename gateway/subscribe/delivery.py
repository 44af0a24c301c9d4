"""The three ways in which a watch passes on changes: as objects, as notices, and as a live page.

Each pulls from its stream only as fast as the socket takes frames, so nothing queues up for a slow reader.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from urllib.parse import parse_qs

from msgspec import Raw
from msgspec.json import encode

from gateway.cache.cursor import BATCH
from gateway.cache.row import Row
from gateway.errors import bad_request
from gateway.query.fields import NAME
from gateway.query.params import parse_query
from gateway.query.terms import equals
from gateway.subscribe.encoding import SharedEncodings
from gateway.subscribe.messages import CHANGES_MODE, Frames
from gateway.subscribe.standing import Standing
from gateway.v1.lists import batches, following_projects, names_projects, narrowing
from gateway.v1.render import Renderer
from gateway.v1.types import Stream

CHANGES_DEBOUNCE_MS = 5000
PAGE_DEBOUNCE_MS = 250
# A live page is one frame, and is worked out again after each change.
MAX_PAGE_ROWS = 1000
_MAX_QUERY_PARAMETERS = 1000

_NAMES = {kind: f"resource.{kind}".encode() for kind in ("create", "change", "remove")}

Send = Callable[[Iterable[bytes]], Awaitable[None]]


@dataclass
class Delivery(ABC):
    standing: Standing
    frames: Frames
    send: Send

    async def follow(self) -> tuple[Stream, Sequence[Row]]:
        return await self.standing.type.follow(self.standing.viewer, self.standing.interest)

    @abstractmethod
    async def begin(self, stream: Stream, rows: Sequence[Row]) -> None:
        """Send what comes right after `resource.start`. `rows` are the snapshot, if one was asked for."""

    @abstractmethod
    async def keep_up(self, stream: Stream) -> None:
        """Until the stream fails."""


@dataclass
class Objects(Delivery):
    encodings: SharedEncodings

    async def begin(self, stream: Stream, rows: Sequence[Row]) -> None:
        standing, interest, event = self.standing, self.standing.interest, self.frames.event
        if interest.snapshot:
            async for batch in batches(
                rows, lambda some: Renderer(standing.viewer(), standing.type).rows(some)
            ):
                await self.send(event(_NAMES["create"], data) for data in batch)
            await self.send([event(b"resource.synced", revision=stream.revision)])
        elif interest.bookmarks and interest.revision is None and stream.revision:
            await self._bookmark(stream)

    async def keep_up(self, stream: Stream) -> None:
        event, shared, type = self.frames.event, self.encodings.encode, self.standing.type
        while True:
            events = await stream.read()
            viewer = await self.standing.trusted()
            if not events:
                await self._bookmark(stream)
            for start in range(0, len(events), BATCH):
                some = events[start : start + BATCH]
                await self.send(event(_NAMES[kind], shared(viewer, type, row), at) for kind, row, at in some)
                if len(events) > BATCH:
                    await asyncio.sleep(0)

    async def _bookmark(self, stream: Stream) -> None:
        await self.send([self.frames.event(b"resource.bookmark", revision=stream.revision)])


@dataclass
class _Debounced(Delivery):
    """Tells of the first change at once, then at most once in a while, sooner for the caller's own writes."""

    milliseconds: int

    @abstractmethod
    async def tell(self, stream: Stream) -> int | None:
        """Gives the revision that the client now knows of."""

    async def keep_up(self, stream: Stream) -> None:
        viewer, type = self.standing.viewer(), self.standing.type
        writers, user = viewer.live.cache.writers, viewer.identity.user
        told, due = stream.revision or 0, 0.0

        def has_written() -> bool:
            return writers.last(user, type.id) > told

        while True:
            await stream.read()
            if (wait := due - time.monotonic()) > 0:
                await writers.changed.until(has_written, wait)
            await self.standing.trusted()
            told, due = await self.tell(stream) or 0, time.monotonic() + self.milliseconds / 1000


class Notices(_Debounced):
    async def begin(self, stream: Stream, rows: Sequence[Row]) -> None:
        """There is nothing to tell until something changes."""

    async def tell(self, stream: Stream) -> int | None:
        revision = stream.skip()
        await self.send([self.frames.event(CHANGES_MODE.encode(), revision=revision)])
        return revision


@dataclass
class LivePage(_Debounced):
    text: str

    def __post_init__(self) -> None:
        try:
            self._params = parse_qs(
                self.text.lstrip("?"), keep_blank_values=True, max_num_fields=_MAX_QUERY_PARAMETERS
            )
        except ValueError:
            raise bad_request(f"a query may have at most {_MAX_QUERY_PARAMETERS} parameters") from None
        query = parse_query(self._params)
        if (query.size or 0) > MAX_PAGE_ROWS:
            raise bad_request(f"a live page may hold at most {MAX_PAGE_ROWS} rows")
        self._query = replace(query, size=query.size or MAX_PAGE_ROWS, summary=(), summary_only=False)
        interest = self.standing.interest
        self._selected = [(term,) for term in interest.labels]
        if interest.name:
            self._selected.append((equals(NAME, [interest.name]),))
        type = self.standing.type
        if not type.queryable and (
            query.clauses or query.sort or self._selected or names_projects(self._params)
        ):
            raise bad_request(f"a live page of {type.id} cannot be filtered or sorted")
        self._count = -1
        self._shown: dict[str, Row] = {}

    async def follow(self) -> tuple[Stream, Sequence[Row]]:
        stream, rows = await super().follow()
        if names_projects(self._params):
            stream = following_projects(stream, self.standing.viewer)
        return stream, rows

    async def begin(self, stream: Stream, rows: Sequence[Row]) -> None:
        await self.tell(stream)

    async def tell(self, stream: Stream) -> int | None:
        stream.skip()
        viewer, type, shown = self.standing.viewer(), self.standing.type, self._shown
        narrowed = await narrowing(viewer, type, self.standing.interest.namespace, self._params)
        listing = await type.list(viewer, self._query, [*self._selected, *narrowed, *type.watchable(viewer)])
        count, rows = listing.page.count, {row.id: row for row in listing.page.rows}
        changed = [row for id, row in rows.items() if id not in shown or not row.same_as(shown[id])]
        if changed or count != self._count or [*rows] != [*shown]:
            self._count, self._shown = count, rows
            render = Renderer(viewer, type).rows
            objects = [Raw(each) async for batch in batches(changed, render) for each in batch]
            data = encode({"count": count, "ids": [*rows], "changed": objects})
            await self.send([self.frames.event(b"resource.page", data, listing.revision)])
        return listing.revision
