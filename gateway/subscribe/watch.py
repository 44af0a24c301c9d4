"""One watch on a socket, from its `resource.start` to its `resource.stop`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import parse_qs

from msgspec import Raw
from msgspec.json import encode

from gateway.cache.cursor import Replaced
from gateway.cache.history import TooOld
from gateway.cache.row import Row
from gateway.errors import ApiError, bad_request, not_found
from gateway.kube.tables import revision_of
from gateway.query.fields import NAME
from gateway.query.params import parse_query
from gateway.query.selectors import parse_label_selector
from gateway.query.terms import equals
from gateway.subscribe.encoding import SharedEncodings
from gateway.subscribe.messages import CHANGES_MODE, Frames, Request
from gateway.v1.lists import batches, narrowing
from gateway.v1.render import Renderer
from gateway.v1.types import Interest, Stream, Type, Viewer

CHANGES_DEBOUNCE_MS = 5000
PAGE_DEBOUNCE_MS = 250
# A live page is one frame, and is worked out again after each change.
MAX_PAGE_ROWS = 1000
# Clients start again at once after a stop. This keeps a lasting failure from becoming a busy loop.
_FAILURE_PAUSE_SECONDS = 2
_RECHECK_SECONDS = 0.05

_NAMES = {kind: f"resource.{kind}".encode() for kind in ("create", "change", "remove")}

Send = Callable[[Iterable[bytes]], Awaitable[None]]


class Watch:
    """It pulls from its stream only as fast as the socket takes frames, so nothing queues up for it."""

    def __init__(
        self, request: Request, enter: Callable[[], Awaitable[Viewer]], send: Send, encodings: SharedEncodings
    ) -> None:
        self.frames = Frames(request.echo)
        self._request = request
        self._enter = enter
        self._send = send
        self._encodings = encodings
        self._interruption: Exception | None = None
        self._recheck: asyncio.TimerHandle | None = None
        self._checked_at = -1
        self._viewer: Viewer
        self._type: Type
        self._access: str
        self._scope: asyncio.Timeout

    async def run(self) -> list[bytes]:
        """Until the watch fails or is cancelled. Gives the frames that end it."""
        stop = self.frames.event(b"resource.stop")
        try:
            try:
                async with asyncio.timeout(None) as self._scope:
                    await self._follow()
            except TimeoutError:
                raise self._interruption or Replaced from None
        except Replaced:
            pass
        except TooOld as error:
            return [self.frames.error(str(error)), stop]
        except ApiError as error:
            if error.status >= 500:
                await asyncio.sleep(_FAILURE_PAUSE_SECONDS)
            return [self.frames.error(error.message), stop]
        finally:
            if self._recheck:
                self._recheck.cancel()
        return [stop]

    async def _follow(self) -> None:
        request = self._request
        self._viewer = viewer = await self._enter()
        type = viewer.types.find(viewer, request.resource_type)
        if type is None:
            raise viewer.live.authority.refusal(viewer.identity) or not_found(
                f"failed to find schema {request.resource_type}"
            )
        if not type.methods(viewer).collection:
            raise ApiError(403, "PermissionDenied", f"PermissionDenied 403: can not list {type.id}")
        self._type, self._access = type, type.fingerprint(viewer)
        interest = self._interest()
        cluster = viewer.live.cluster
        start = self.frames.event(b"resource.start", more=b',"access":"%b"' % self._access.encode())
        with ExitStack() as stack:
            stack.enter_context(cluster.held())
            stack.enter_context(
                cluster.closing.listening(lambda: self._interrupt(not_found("the cluster is gone")))
            )
            stack.enter_context(viewer.live.authority.changed.listening(self._rights_may_differ))
            try:
                if interest.revision is not None and request.access and request.access != self._access:
                    raise TooOld(f"your rights on {type.id} have changed")
                stream, rows = await type.follow(self.viewer, interest)
            except TooOld:
                await self._send([start])
                raise
            stack.callback(stream.close)
            await self._send([start])
            if request.query is not None:
                await self._live_page(stream, interest)
            elif request.mode == CHANGES_MODE:
                await self._notices(stream)
            else:
                if interest.snapshot:
                    await self._snapshot(stream, rows)
                elif interest.bookmarks and interest.revision is None and stream.revision:
                    await self._send([self.frames.event(b"resource.bookmark", revision=stream.revision)])
                del rows
                await self._objects(stream)

    def _interest(self) -> Interest:
        request = self._request
        if request.mode not in (None, "", CHANGES_MODE):
            raise bad_request(f"mode must be {CHANGES_MODE} or absent")
        if request.query is not None and request.mode:
            raise bad_request("a watch has either a mode or a query")
        objects = request.query is None and not request.mode
        namespace, name = request.namespace or "", request.id or ""
        if self._type.namespaced and "/" in name:
            prefix, _, name = name.partition("/")
            if namespace not in ("", prefix):
                raise bad_request("the id is in another namespace than the one named")
            namespace = prefix
        selector = (request.selector or "").strip()
        snapshot = objects and bool(request.snapshot)
        resuming = request.resource_version and request.query is None and not snapshot
        return Interest(
            namespace=namespace if self._type.namespaced else "",
            name=name,
            selector=selector,
            labels=parse_label_selector(selector),
            revision=revision_of(request.resource_version) if resuming else None,
            snapshot=snapshot,
            bookmarks=objects and bool(request.bookmarks),
        )

    def viewer(self) -> Viewer:
        """The caller as they are now. Raises if the watch would now show them other objects."""
        viewer = self._viewer
        authority = viewer.live.authority
        if self._checked_at != authority.changed.count:
            rights = authority.rights(viewer.identity)
            if rights is not viewer.rights:
                viewer = replace(viewer, rights=rights)
                if self._type.fingerprint(viewer) != self._access or not self._type.visible(viewer):
                    raise TooOld(f"your rights on {self._type.id} have changed")
            self._viewer, self._checked_at = viewer, authority.changed.count
        return viewer

    def _rights_may_differ(self) -> None:
        if self._recheck is None:
            self._recheck = asyncio.get_running_loop().call_later(_RECHECK_SECONDS, self._check_rights)

    def _check_rights(self) -> None:
        self._recheck = None
        try:
            self.viewer()
        except TooOld as error:
            self._interrupt(error)

    def _interrupt(self, error: Exception) -> None:
        if self._interruption is None and not self._scope.expired():
            self._interruption = error
            self._scope.reschedule(0)

    async def _trusted_viewer(self) -> Viewer:
        """Holds events back while RBAC is out of contact. The stream keeps their place."""
        live, identity = self._viewer.live, self._viewer.identity
        while live.authority.refusal(identity):
            await asyncio.sleep(0.5)
        return self.viewer()

    async def _snapshot(self, stream: Stream, rows: Sequence[Row]) -> None:
        async for batch in batches(rows, lambda some: Renderer(self.viewer(), self._type).rows(some)):
            await self._send(self.frames.event(_NAMES["create"], data) for data in batch)
        await self._send([self.frames.event(b"resource.synced", revision=stream.revision)])

    async def _objects(self, stream: Stream) -> None:
        event, shared = self.frames.event, self._encodings.encode
        while True:
            events = await stream.read()
            viewer, type = await self._trusted_viewer(), self._type
            if not events:
                await self._send([event(b"resource.bookmark", revision=stream.revision)])
            for start in range(0, len(events), 64):
                if start:
                    await asyncio.sleep(0)
                some = events[start : start + 64]
                await self._send(event(_NAMES[kind], shared(viewer, type, row), at) for kind, row, at in some)
            if len(events) > 8:
                await asyncio.sleep(0)

    async def _debounced(
        self, stream: Stream, milliseconds: int, act: Callable[[], Awaitable[int | None]]
    ) -> None:
        """Act on the first change at once, then at most once in a while, sooner for the caller's own writes.

        `act` gives the revision that it has told the client of.
        """
        writers, user = self._viewer.live.cache.writers, self._viewer.identity.user
        told, due = stream.revision or 0, 0.0
        while True:
            await stream.read()
            if (wait := due - time.monotonic()) > 0:
                await writers.changed.until(lambda: writers.last(user, self._type.id) > told, wait)  # noqa: B023
            await self._trusted_viewer()
            told, due = await act() or 0, time.monotonic() + milliseconds / 1000

    async def _notices(self, stream: Stream) -> None:
        async def notify() -> int | None:
            await self._send([self.frames.event(CHANGES_MODE.encode(), revision=(revision := stream.skip()))])
            return revision

        await self._debounced(stream, self._request.debounce_ms or CHANGES_DEBOUNCE_MS, notify)

    async def _live_page(self, stream: Stream, interest: Interest) -> None:
        try:
            params = parse_qs(
                (self._request.query or "").lstrip("?"), keep_blank_values=True, max_num_fields=1000
            )
        except ValueError:
            raise bad_request("the query has too many parameters") from None
        query = parse_query(params)
        if (query.size or 0) > MAX_PAGE_ROWS:
            raise bad_request(f"a live page may hold at most {MAX_PAGE_ROWS} rows")
        query = replace(query, size=query.size or MAX_PAGE_ROWS, summary=(), summary_only=False)
        selected = [(term,) for term in interest.labels] + (
            [(equals(NAME, [interest.name]),)] if interest.name else []
        )
        count, shown = -1, dict[str, Row]()

        async def refresh() -> int | None:
            nonlocal count, shown
            stream.skip()
            viewer, type = self.viewer(), self._type
            within = [
                *selected,
                *await narrowing(viewer, type, interest.namespace, params),
                *type.watchable(viewer),
            ]
            listing = await type.list(viewer, query, within)
            page, rows = listing.page, {row.id: row for row in listing.page.rows}
            changed = [row for id, row in rows.items() if id not in shown or not row.same_as(shown[id])]
            if changed or page.count != count or [*rows] != [*shown]:
                count, shown = page.count, rows
                objects = [
                    Raw(each)
                    async for batch in batches(changed, Renderer(viewer, type).rows)
                    for each in batch
                ]
                data = encode({"count": count, "ids": [*rows], "changed": objects})
                await self._send([self.frames.event(b"resource.page", data, listing.revision)])
            return listing.revision

        await refresh()
        await self._debounced(stream, self._request.debounce_ms or PAGE_DEBOUNCE_MS, refresh)
