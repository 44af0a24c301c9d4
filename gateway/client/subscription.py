"""Many watches on one socket, which comes back by itself when it is lost."""

import asyncio
import json
import random
import ssl
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from gateway.client.endpoint import ClientError, Endpoint
from gateway.client.tracker import Event, Frame, Place, Tracker, Watch

FIRST_PAUSE_SECONDS = 0.1
MAX_PAUSE_SECONDS = 10


class _Backoff:
    """Pauses double from one failure to the next, and start over after a calm spell."""

    def __init__(self) -> None:
        self._pause = 0.0
        self._ends = 0.0

    def next(self) -> float:
        now = time.monotonic()
        calm = now - self._ends > self._pause + 3
        self._pause = FIRST_PAUSE_SECONDS if calm else min(2 * self._pause, MAX_PAUSE_SECONDS)
        pause = self._pause * random.uniform(0.5, 1)
        self._ends = now + pause
        return pause


@dataclass
class _Wanted:
    tracker: Tracker
    backoff: _Backoff = field(default_factory=_Backoff)
    # When it may next be started.
    due: float = 0


class Subscription:
    """`events` does the work. Watches can be added and dropped at any time, also from inside its loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._wanted: dict[Watch, _Wanted] = {}
        # The watches that the server has, until their `resource.stop`. None once it has been asked for that.
        self._running: dict[Watch, _Wanted | None] = {}
        self._changed = asyncio.Event()

    @property
    def places(self) -> dict[Watch, Place]:
        """Where each watch stands after the events given out so far."""
        return {watch: wanted.tracker.place for watch, wanted in self._wanted.items()}

    def watch(self, watch: Watch, place: Place | None = None) -> None:
        if watch not in self._wanted:
            self._wanted[watch] = _Wanted(Tracker(watch, place or Place()))
            self._changed.set()

    def unwatch(self, watch: Watch) -> list[Event]:
        """Gives the removals that empty a mirror of the watch."""
        self._changed.set()
        return list(self._wanted.pop(watch).tracker.clear())

    async def events(self) -> AsyncGenerator[Event]:
        """Raises ClientError if the first connection fails, or once the token or the certificate is refused."""
        backoff, socket = _Backoff(), await self._connect()
        while True:
            self._running.clear()
            sending = asyncio.create_task(self._keep_in_step(socket))
            try:
                while True:
                    for event in self._receive(await socket.recv(decode=False)):
                        yield event
            except ConnectionClosed as closed:
                reason = (closed.rcvd and closed.rcvd.reason) or "the connection was lost"
            finally:
                sending.cancel()
                # A closing handshake would wait behind the events that nobody is going to read.
                socket.transport.abort()
            yield Event("error", None, error=reason)
            socket = await self._reconnect(backoff)

    async def _connect(self) -> ClientConnection:
        endpoint = self._endpoint
        try:
            return await connect(
                f"ws{endpoint.url.removeprefix('http')}/v1/subscribe",
                additional_headers={"Authorization": f"Bearer {endpoint.token}"},
                ssl=endpoint.tls(),
                max_size=None,
            )
        except InvalidStatus as error:
            raise endpoint.refusal(error.response.status_code, error.response.body) from error
        except (OSError, WebSocketException) as error:
            raise endpoint.unreachable(error) from error

    async def _reconnect(self, backoff: _Backoff) -> ClientConnection:
        while True:
            await asyncio.sleep(backoff.next())
            try:
                return await self._connect()
            except ClientError as error:
                if error.status in (401, 403) or isinstance(error.__cause__, ssl.SSLCertVerificationError):
                    raise

    async def _keep_in_step(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            while True:
                self._changed.clear()
                for message in self._messages():
                    await socket.send(json.dumps(message))
                waiting = [each.due for watch, each in self._wanted.items() if watch not in self._running]
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(waiting) - time.monotonic() if waiting else None):
                        await self._changed.wait()

    def _messages(self) -> list[object]:
        """A watch is started again only after its stop has come, so that no frame is taken for the wrong run."""
        messages: list[object] = []
        for watch, running in self._running.items():
            if running and running is not self._wanted.get(watch):
                self._running[watch] = None
                messages.append({**msgspec.to_builtins(watch), "stop": True})
        for watch, wanted in self._wanted.items():
            if watch not in self._running and wanted.due <= time.monotonic():
                self._running[watch] = wanted
                messages.append(wanted.tracker.request())
        return messages

    def _receive(self, message: bytes) -> Iterator[Event]:
        frame, echo = _decode_frame(message), _decode_echo(message)
        watch = Watch(*msgspec.structs.astuple(echo))
        running = self._running.get(watch)
        if frame.name == "resource.stop":
            self._running.pop(watch, None)
            if running:
                running.due = time.monotonic() + running.backoff.next()
            self._changed.set()
        elif running and running is self._wanted.get(watch):
            yield from running.tracker.receive(frame)
        elif frame.name == "resource.error" and not watch.type:
            yield Event("error", None, error=frame.data["error"])


class _Echo(Watch, frozen=True, rename={"type": "resourceType"}):
    # Frames of the socket itself name no type.
    type: str = ""


_decode_frame = msgspec.json.Decoder(Frame).decode
_decode_echo = msgspec.json.Decoder(_Echo).decode
