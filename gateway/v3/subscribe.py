"""A root's `subscribe` socket: the changes of its types, as the caller may see them at that moment.

A /v1 stream shows what the rights that it started with allow. So each batch is checked against the rights of
now. When they or the root's namespaces change, the stream starts afresh, and the client is sent the difference
between what it could see and what it can.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial

from starlette.types import Send

from gateway.cache.cursor import Event, Replaced
from gateway.cache.history import TooOld
from gateway.cache.row import Row
from gateway.clusters.cluster import LOCAL
from gateway.errors import ApiError, not_found
from gateway.query.params import Query
from gateway.query.terms import Clause
from gateway.signals import Signal, until
from gateway.subscribe.socket import Sockets, channel_of
from gateway.transport.websocket import (
    INTERNAL_ERROR,
    POLICY_VIOLATION,
    STALL_SECONDS,
    TRY_AGAIN_LATER,
    Channel,
    Gone,
    Stalled,
)
from gateway.v1.types import Interest, Stream, Viewer
from gateway.v3.catalog import Catalog
from gateway.v3.context import PROJECT, Context
from gateway.v3.mapped import Mapped, Source, Stored
from gateway.v3.render import decorate, render

logger = logging.getLogger(__name__)

PING_SECONDS = 5
# Rights often change in bursts.
_SETTLE_SECONDS = 0.05
# How often a cluster that had to be left out is tried again.
_RETRY_SECONDS = 2
_BATCH = 32

_PING = b'{"name":"ping","data":{}}'
_FRAME = b'{"name":"resource.%b","data":%b}'

# A type, in a cluster.
Key = tuple[Mapped, str]
# What decides which of its rows are shown: the fingerprint of the rights, and the root's clauses.
Outlook = tuple[str, tuple[Clause, ...]]


async def subscribe(context: Context, send: Send, catalog: Catalog, sockets: Sockets) -> None:
    call, caller = context.call, context.caller
    stored = [type for type in catalog.under(context.root) if isinstance(type, Stored)]
    if named := call.params.get("resourceTypes"):
        types = [type for type in stored if type.id in named]
    else:
        types = [type for type in stored if type.watched_unasked(context)]
    if not types:
        raise not_found("resourceTypes names no type that can be watched here")
    with closing(_Socket(context, types, channel_of(call))) as socket:
        # The streams open before the handshake ends, so that the client misses nothing that it does after it.
        async with sockets.accepted(call, send, caller, prepare=partial(socket.follow, first=True)):
            serving = asyncio.create_task(socket.serve())
            try:
                while (await call.receive())["type"] == "websocket.receive":
                    pass
            finally:
                serving.cancel()


@dataclass
class _Feed:
    source: Source
    # None once it must be started again, even if the rights change back.
    outlook: Outlook | None
    stream: Stream
    # What the client would hold by now had it listed at the start, by id.
    known: dict[str, Row]
    held: ExitStack = field(default_factory=ExitStack)
    task: asyncio.Task[None] | None = None


class _Socket:
    def __init__(self, context: Context, types: list[Stored], channel: Channel) -> None:
        self._context = context
        self._types = types
        self._channel = channel
        self._feeds: dict[Key, _Feed] = {}
        self._sources: dict[Key, Source] = {}
        # What may change the sources, and their counts when the sources were found.
        self._signals: list[Signal] = []
        self._counts: list[int] | None = None
        self._refreshing = asyncio.Lock()

    def close(self) -> None:
        while self._feeds:
            self._feeds.popitem()[1].held.close()

    def _outdated(self) -> bool:
        return self._counts != [signal.count for signal in self._signals]

    async def _refresh(self) -> None:
        """Raises once the caller may no longer use the root."""
        async with self._refreshing:
            while self._outdated():
                counts, context = [signal.count for signal in self._signals], replace(self._context)
                await context.open()
                sources = [source for type in self._types for source in await type.sources(context)]
                await context.enter(LOCAL)
                feeds = (await context.enter()).live.cache.feeds
                # A cluster that shows nothing yet may only be waiting for the caller's RBAC.
                signals = [
                    context.management.registry.changed,
                    *(context.viewers[id].live.authority.changed for id in sorted(context.viewers)),
                ]
                if context.root == PROJECT and (namespaces := feeds.get("namespace")):
                    signals.append(namespaces.store.changed)
                self._counts = counts if signals == self._signals else None
                self._context, self._signals = context, signals
                self._sources = {(source.type, source.viewer.live.cluster.id): source for source in sources}

    def _outlook(self, key: Key) -> Outlook | None:
        source = self._sources.get(key)
        return _outlook(source) if source else None

    def _astray(self) -> list[Key]:
        """The streams that are missing, or that were started under other rights."""
        feeds = self._feeds
        return [
            key
            for key in self._sources | feeds
            if key not in feeds or not feeds[key].outlook or feeds[key].outlook != self._outlook(key)
        ]

    async def follow(self, first: bool = False) -> None:
        await self._refresh()
        for key in self._astray():
            ended, source = self._feeds.pop(key, None), self._sources.get(key)
            if ended:
                ended.held.close()
            if source:
                self._feeds[key] = await _open(source)
            if not first and (shown := source or (ended and ended.source)):
                events = _difference(ended.known if ended else {}, self._feeds[key].known if source else {})
                for start in range(0, len(events), _BATCH):
                    await self._send(shown, events[start : start + _BATCH], {})

    async def serve(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._ping())
                while True:
                    for key, feed in self._feeds.items():
                        if feed.task is None:
                            feed.task = tasks.create_task(self._relay(key, feed))
                            feed.held.callback(feed.task.cancel)
                    patience = _RETRY_SECONDS if self._context.left_out else None
                    if not await until(self._signals, lambda: self._outdated() or self._astray(), patience):
                        self._counts = None
                    await asyncio.sleep(_SETTLE_SECONDS)
                    await self.follow()
        except ExceptionGroup as failures:
            self._end(failures.exceptions[0])

    def _end(self, error: Exception) -> None:
        match error:
            case ApiError():
                self._channel.cut(POLICY_VIOLATION if error.status < 500 else TRY_AGAIN_LATER, error.message)
            case Stalled():
                self._channel.cut(TRY_AGAIN_LATER, f"nothing was read for {STALL_SECONDS} s")
            case TooOld() | Replaced() | Gone():
                self._channel.cut(TRY_AGAIN_LATER, "a watch has ended; list again and reconnect")
            case _:
                logger.error("A /v3 watch failed", exc_info=error)
                self._channel.cut(INTERNAL_ERROR, "a watch failed inside Drover; reconnect")

    async def _ping(self) -> None:
        while True:
            await asyncio.sleep(PING_SECONDS)
            await self._channel.send_texts([_PING])

    async def _relay(self, key: Key, feed: _Feed) -> None:
        while True:
            events = await feed.stream.read()
            for start in range(0, len(events), _BATCH):
                await self._refresh()
                if self._outlook(key) != feed.outlook:
                    feed.outlook = None
                    return
                source = self._sources[key]
                if refusal := source.viewer.live.authority.refusal(source.viewer.identity):
                    raise refusal
                await self._send(
                    source, _shown(source, events[start : start + _BATCH], feed.known), feed.known
                )

    async def _send(self, source: Source, events: list[Event], known: dict[str, Row]) -> None:
        items = [source.item(event.row) for event in events]
        await decorate(self._context, source.type, items)

        def frames() -> Iterator[bytes]:
            """Each is recorded once it has been taken, since the sending may be cancelled between two."""
            for (kind, row, _), resource in zip(events, render(self._context, items), strict=True):
                yield _FRAME % (b"remove" if kind == "remove" else b"change", resource)
                if kind == "remove":
                    known.pop(row.id, None)
                else:
                    known[row.id] = row

        await self._channel.send_texts(frames())
        await asyncio.sleep(0)


def _difference(known: dict[str, Row], rows: dict[str, Row]) -> list[Event]:
    changed = (row for id, row in rows.items() if id not in known or not row.same_as(known[id]))
    gone = (row for id, row in known.items() if id not in rows)
    return [*(Event("change", row, None) for row in changed), *(Event("remove", row, None) for row in gone)]


def _shown(source: Source, events: list[Event], known: dict[str, Row]) -> list[Event]:
    """A row that leaves the collection is removed, in the version that was last shown."""
    shown: list[Event] = []
    latest: dict[str, Row | None] = {}
    for event in events:
        id = event.row.id
        if source.holds(event.row):
            shown.append(event)
            latest[id] = None if event.kind == "remove" else event.row
        elif last := latest.get(id, known.get(id)):
            shown.append(Event("remove", last, None))
            latest[id] = None
    return shown


def _outlook(source: Source) -> Outlook:
    return source.backing.fingerprint(source.viewer), source.within


async def _open(source: Source) -> _Feed:
    viewer, backing, outlook = source.viewer, source.backing, _outlook(source)

    def current() -> Viewer:
        return replace(viewer, rights=viewer.live.authority.rights(viewer.identity))

    listing = await backing.list(viewer, Query(), (*source.within, *backing.watchable(viewer)))
    stream, _ = await backing.follow(current, Interest(revision=listing.revision))
    feed = _Feed(source, outlook, stream, {row.id: row for row in listing.page.rows})
    feed.held.enter_context(viewer.live.cluster.held())
    feed.held.callback(stream.close)
    return feed
