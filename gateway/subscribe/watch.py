"""One watch on a socket, from its `resource.start` to its `resource.stop`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing

from gateway.cache.cursor import Replaced
from gateway.cache.history import TooOld
from gateway.errors import ApiError, bad_request, denied, not_found
from gateway.kube.tables import revision_of
from gateway.query.selectors import parse_label_selector
from gateway.subscribe.delivery import (
    CHANGES_DEBOUNCE_MS,
    PAGE_DEBOUNCE_MS,
    Delivery,
    LivePage,
    Notices,
    Objects,
    Send,
)
from gateway.subscribe.encoding import SharedEncodings
from gateway.subscribe.messages import CHANGES_MODE, Frames, Request
from gateway.subscribe.standing import Standing
from gateway.v1.types import Interest, Type, Viewer

# Clients start again at once after a stop. This keeps a lasting failure from becoming a busy loop.
_FAILURE_PAUSE_SECONDS = 2

# Takes what must be undone when the watch ends, and the way to end it.
Enter = Callable[[ExitStack, Callable[[Exception], None]], Awaitable[Viewer]]


class Watch:
    def __init__(self, request: Request, enter: Enter, send: Send, encodings: SharedEncodings) -> None:
        self._frames = Frames(request.echo)
        self._request = request
        self._enter = enter
        self._send = send
        self._encodings = encodings

    async def run(self) -> None:
        """Until the watch fails, which it reports, or is cancelled, which it does not."""
        errors = []
        try:
            await self._until_interrupted()
        except Replaced:
            pass
        except TooOld as error:
            errors.append(str(error))
        except ApiError as error:
            errors.append(error.message)
            if error.status >= 500 or error.status == 429:
                await asyncio.sleep(_FAILURE_PAUSE_SECONDS)
        await self._send([*map(self._frames.error, errors), self._frames.event(b"resource.stop")])

    async def _until_interrupted(self) -> None:
        causes: list[Exception] = []

        def interrupt(cause: Exception) -> None:
            if not causes:
                causes.append(cause)
                scope.reschedule(0)

        try:
            async with asyncio.timeout(None) as scope:
                with ExitStack() as stack:
                    await self._follow(stack, interrupt)
        except TimeoutError as error:
            raise (causes[0] if causes else error) from None

    async def _follow(self, stack: ExitStack, interrupt: Callable[[Exception], None]) -> None:
        request = self._request
        viewer = await self._enter(stack, interrupt)
        stack.enter_context(viewer.live.cluster.held())
        type = _find(viewer, request.resource_type)
        interest = _interest(request, type)
        standing = Standing(viewer, type, interest)
        delivery = self._delivery(standing)
        stack.enter_context(standing.monitored(interrupt))

        start = self._frames.event(b"resource.start", more=b',"access":"%b"' % standing.access.encode())
        try:
            if interest.revision is not None and request.access:
                standing.require(request.access)
            stream, rows = await delivery.follow()
        except TooOld:
            await self._send([start])
            raise
        stack.enter_context(closing(stream))
        await self._send([start])
        await delivery.begin(stream, rows)
        del rows
        await delivery.keep_up(stream)

    def _delivery(self, standing: Standing) -> Delivery:
        request, common = self._request, (standing, self._frames, self._send)
        if request.query is not None:
            return LivePage(*common, request.debounce_ms or PAGE_DEBOUNCE_MS, request.query)
        if request.mode:
            return Notices(*common, request.debounce_ms or CHANGES_DEBOUNCE_MS)
        return Objects(*common, self._encodings)


def _find(viewer: Viewer, name: str) -> Type:
    type = viewer.types.find(viewer, name)
    if type is None:
        # Clients give up for good on the second, so it is not said on rights that may be out of date.
        raise viewer.live.authority.refusal(viewer.identity) or not_found(f"failed to find schema {name}")
    if not type.methods(viewer).collection:
        raise denied(f"PermissionDenied 403: can not list {type.id}")
    return type


def _interest(request: Request, type: Type) -> Interest:
    if request.mode not in (None, "", CHANGES_MODE):
        raise bad_request(f"mode must be {CHANGES_MODE} or absent")
    if request.query is not None and request.mode:
        raise bad_request("a watch has either a mode or a query")
    namespace, name = request.namespace or "", request.id or ""
    if type.namespaced and "/" in name:
        prefix, _, name = name.partition("/")
        if namespace not in ("", prefix):
            raise bad_request("the id is in another namespace than the one named")
        namespace = prefix
    selector = (request.selector or "").strip()
    snapshot = request.for_objects and bool(request.snapshot)
    resuming = request.resource_version and request.query is None and not snapshot
    return Interest(
        namespace=namespace if type.namespaced else "",
        name=name,
        selector=selector,
        labels=parse_label_selector(selector),
        revision=revision_of(request.resource_version) if resuming else None,
        snapshot=snapshot,
        page=request.query is not None,
        bookmarks=request.for_objects and bool(request.bookmarks),
    )
