"""A root's `subscribe` socket: the changes of its types, as the caller may see them at that moment.

A /v1 stream shows what the rights that it started with allow. So each batch is checked against the rights of
now, and a stream whose rights have changed is started again from where it had got to.
"""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

from starlette.types import Send

from gateway.cache.cursor import Event, Replaced
from gateway.cache.history import TooOld
from gateway.clusters.cluster import LOCAL
from gateway.errors import ApiError, not_found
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
_BATCH = 32
# No rights have this fingerprint, so a stream with it is started again even if they change back.
_ENDED = "ended"

_PING = b'{"name":"ping","data":{}}'
_FRAME = b'{"name":"resource.%b","data":%b}'

# A type, in a cluster.
Key = tuple[Mapped, str]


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
        async with sockets.accepted(call, send, caller, prepare=socket.follow):
            serving = asyncio.create_task(socket.serve())
            try:
                while (await call.receive())["type"] == "websocket.receive":
                    pass
            finally:
                serving.cancel()


@dataclass
class _Feed:
    fingerprint: str
    stream: Stream
    # Everything up to here has been sent.
    sent: int | None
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
                lives = [(await context.enter(LOCAL)).live, (await context.enter()).live]
                lives += (source.viewer.live for source in sources)
                signals = [
                    context.management.registry.changed,
                    *(x.authority.changed for x in dict.fromkeys(lives)),
                ]
                if context.root == PROJECT and (namespaces := lives[1].cache.feeds.get("namespace")):
                    signals.append(namespaces.store.changed)
                self._counts = counts if signals == self._signals else None
                self._context, self._signals = context, signals
                self._sources = {(source.type, source.viewer.live.cluster.id): source for source in sources}

    def _fingerprint(self, key: Key) -> str | None:
        source = self._sources.get(key)
        return source.backing.fingerprint(source.viewer) if source else None

    def _astray(self) -> list[Key]:
        """The streams that are missing, or that were started under other rights."""
        feeds = self._feeds
        return [
            key
            for key in self._sources | feeds
            if key not in feeds or feeds[key].fingerprint != self._fingerprint(key)
        ]

    async def follow(self) -> None:
        await self._refresh()
        for key in self._astray():
            if ended := self._feeds.pop(key, None):
                ended.held.close()
            if source := self._sources.get(key):
                self._feeds[key] = await _open(source, ended.sent if ended else None)

    async def serve(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._ping())
                while True:
                    for key, feed in self._feeds.items():
                        if feed.task is None:
                            feed.task = tasks.create_task(self._relay(key, feed))
                            feed.held.callback(feed.task.cancel)
                    await until(self._signals, lambda: self._outdated() or self._astray())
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
            # A bookmark has no events, but it too moves past what the old rights left out.
            for start in range(0, len(events) or 1, _BATCH):
                await self._refresh()
                if self._fingerprint(key) != feed.fingerprint:
                    feed.fingerprint = _ENDED
                    return
                if some := events[start : start + _BATCH]:
                    await self._channel.send_texts(await self._frames(self._sources[key], some))
                    feed.sent = some[-1].revision
                    await asyncio.sleep(0)
            feed.sent = feed.stream.revision

    async def _frames(self, source: Source, events: list[Event]) -> Iterable[bytes]:
        context, viewer = self._context, source.viewer
        if refusal := viewer.live.authority.refusal(viewer.identity):
            raise refusal
        events = [event for event in events if source.holds(event.row)]
        items = [source.item(event.row) for event in events]
        await decorate(context, source.type, items)
        return [
            _FRAME % (b"remove" if event.kind == "remove" else b"change", resource)
            for event, resource in zip(events, render(context, items), strict=True)
        ]


async def _open(source: Source, revision: int | None) -> _Feed:
    viewer, backing = source.viewer, source.backing

    def current() -> Viewer:
        return replace(viewer, rights=viewer.live.authority.rights(viewer.identity))

    fingerprint = backing.fingerprint(viewer)
    stream, _ = await backing.follow(current, Interest(revision=revision, bookmarks=True))
    feed = _Feed(fingerprint, stream, stream.revision)
    feed.held.enter_context(viewer.live.cluster.held())
    feed.held.callback(stream.close)
    return feed
