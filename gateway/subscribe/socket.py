"""One /v1/subscribe socket: reads the client's messages and runs a task for each of its watches."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

import msgspec
from starlette.types import Send

from gateway.apispec.call import Call
from gateway.auth.authenticator import Caller, reach
from gateway.auth.revocation import Revocations
from gateway.errors import ApiError, denied
from gateway.management.service import Management
from gateway.signals import Pacer
from gateway.subscribe.encoding import SharedEncodings
from gateway.subscribe.messages import Frames, Request, decode_request
from gateway.subscribe.watch import Watch
from gateway.transport.websocket import (
    EXTENSION,
    INTERNAL_ERROR,
    POLICY_VIOLATION,
    STALL_SECONDS,
    TRY_AGAIN_LATER,
    Channel,
    Gone,
    Stalled,
)
from gateway.v1.directory import Directories
from gateway.v1.types import Viewer

logger = logging.getLogger(__name__)

MAX_WATCHES = 1000
PING_SECONDS = 30

_FRAMES = Frames({})


def channel_of(call: Call) -> Channel:
    channel: Channel = call.scope["extensions"][EXTENSION]
    return channel


class Sockets:
    def __init__(
        self, management: Management, directories: Directories, revocations: Revocations, per_user: int
    ) -> None:
        self.management = management
        self.directories = directories
        self.encodings = SharedEncodings()
        self.ping = _FRAMES.ping(f"v{version('drover')}")
        self.open: Counter[tuple[str | None, str]] = Counter()
        self.revocations = revocations
        self._per_user = per_user

    @asynccontextmanager
    async def accepted(
        self, call: Call, send: Send, caller: Caller, prepare: Callable[[], Awaitable[None]] | None = None
    ) -> AsyncIterator[None]:
        """A socket of any API: counted as one of its user's, and cut when their credential ends.

        `prepare` runs once there is room for it, and before the handshake ends.
        """
        user = caller.identity.cluster, caller.identity.user
        if self.open[user] >= self._per_user:
            raise ApiError(429, "TooManyRequests", f"a user may have at most {self._per_user} sockets open")
        self.open[user] += 1
        try:
            if prepare:
                await prepare()
            await call.receive()
            await send({"type": "websocket.accept"})
            with self.revocations.guarding(caller, partial(channel_of(call).cut, POLICY_VIOLATION)):
                yield
        finally:
            self.open[user] -= 1
            if not self.open[user]:
                del self.open[user]

    async def serve(self, call: Call, send: Send, caller: Caller, root: str) -> None:
        async with self.accepted(call, send, caller):
            await _Socket(self, call, caller, root).run()


class _Running(NamedTuple):
    request: Request
    task: asyncio.Task[None]


class _Socket:
    def __init__(self, sockets: Sockets, call: Call, caller: Caller, root: str) -> None:
        self._sockets = sockets
        self._call = call
        self._channel = channel_of(call)
        self._caller = caller
        self._root = root
        self._watches: dict[tuple[object, ...], _Running] = {}

    async def run(self) -> None:
        """However it ends, no `resource.stop` is sent: the Dashboard would drop those watches for good."""
        pinging, pacer = asyncio.create_task(self._ping()), Pacer()
        try:
            with suppress(Gone):
                while (message := await self._call.receive())["type"] == "websocket.receive":
                    await self._handle(message.get("text") or message.get("bytes") or "")
                    if pacer.due():
                        await pacer.rest()
        finally:
            for task in pinging, *(running.task for running in self._watches.values()):
                task.cancel()

    async def _send(self, frames: Iterable[bytes]) -> None:
        try:
            await self._channel.send_texts(frames)
        except Stalled:
            reason = f"slow reader detected: nothing was read for {STALL_SECONDS} s; reconnect and resume"
            self._channel.cut(TRY_AGAIN_LATER, reason, _FRAMES.error(reason))
            raise Gone from None

    async def _ping(self) -> None:
        with suppress(Gone, asyncio.CancelledError):
            while True:
                await asyncio.sleep(PING_SECONDS)
                await self._send([self._sockets.ping])

    async def _handle(self, text: str | bytes) -> None:
        try:
            request = decode_request(text)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            await self._send([_FRAMES.error(f"cannot read the message: {error}")])
            return
        frames, running = Frames(request.echo), self._watches.get(request.key)
        if request.stop:
            if running:
                del self._watches[request.key]
                running.task.cancel()
                await self._send([frames.event(b"resource.stop")])
        elif not running and len(self._watches) >= MAX_WATCHES:
            # "watch not allowed" tells the Dashboard not to try again.
            refusal = f"watch not allowed: a socket may have at most {MAX_WATCHES} watches"
            await self._send([frames.error(refusal), frames.event(b"resource.stop")])
        elif not running:
            self._start(request)
        elif request.resource_version and running.request.unanchored:
            # The Dashboard sends these in either order, and would miss what changed since its list.
            running.task.cancel()
            self._start(request)

    def _start(self, request: Request) -> None:
        self._watches[request.key] = _Running(request, asyncio.create_task(self._watch(request)))

    async def _watch(self, request: Request) -> None:
        try:
            await Watch(request, partial(self._enter, request), self._send, self._sockets.encodings).run()
            # Nothing has run since the stop was written, so the client cannot have started it again yet.
            del self._watches[request.key]
        except (Gone, asyncio.CancelledError):
            # A task keeps its cancellation, whose frames keep the task: a cycle that holds the whole socket.
            pass
        except Exception:
            logger.exception("A watch on %r failed", request.resource_type)
            self._channel.cut(INTERNAL_ERROR, "a watch failed inside Drover; reconnect and resume")

    async def _enter(self, request: Request, stack: ExitStack, end: Callable[[Exception], None]) -> Viewer:
        sockets, caller, root = self._sockets, self._caller, self._root
        if request.cluster and request.cluster != caller.cluster.id:
            try:
                caller = replace(caller, cluster=reach(sockets.management, caller, request.cluster))
            except ApiError as error:
                raise denied(f"watch not allowed: {error.message}") from error
            root = f"{self._call.base}/k8s/clusters/{caller.cluster.id}"
            # The socket's own guard covers only the cluster that it was opened on.
            stack.enter_context(sockets.revocations.guarding(caller, lambda reason: end(denied(reason))))
        return await sockets.directories.enter(caller.identity, caller.cluster, root, request.namespace or "")
