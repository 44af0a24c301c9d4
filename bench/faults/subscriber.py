"""A client that keeps a mirror by Steve's protocol: list, watch, resume, and list again on `too old`.

It asks for bookmarks, which Steve ignores, and tests the selector itself, as Steve's events need.
"""

import asyncio
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random

import aiohttp
import msgspec
from msgspec import Struct
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from bench.faults.truth import Item, Mirror, mirror_of
from bench.faults.views import LABEL, View
from bench.rig.servers import Server

_RETRY_SECONDS = 0.3


class _Data(Item):
    error: str = ""


class _Frame(Struct, gc=False):
    name: str
    data: _Data
    revision: str = ""


class _Collection(Struct):
    data: list[Item]
    revision: str = "0"


class Seen(Struct, gc=False):
    """An event, or without an `id` a bookmark."""

    revision: int
    id: str = ""
    # None if the object has left the mirror.
    version: int | None = None


@dataclass(frozen=True)
class Relisted:
    revision: int
    mirror: Mirror
    # Everything that the reply held.
    ids: list[str]


@dataclass(frozen=True)
class Started:
    resumed: bool


@dataclass(frozen=True)
class Refused:
    """A `too old` error."""

    message: str
    revision: int
    at: float


Record = Seen | Relisted | Started | Refused

_decode_frame = msgspec.json.Decoder(_Frame).decode


class Subscriber:
    def __init__(
        self, view: View, servers: Sequence[Server], http: aiohttp.ClientSession, rng: Random
    ) -> None:
        self.view = view
        self.mirror: Mirror = {}
        self.journal: list[Record] = []
        self.watching = False
        # Events with an object.
        self.received = 0
        self._servers = servers
        self._http = http
        self._rng = rng
        self._revision: int | None = None
        self._socket: ClientConnection | None = None
        self._idle_until = 0.0

    def stall(self, seconds: float) -> None:
        """Read nothing, and open no socket, for a while."""
        self._idle_until = time.monotonic() + seconds

    def drop(self, seconds: float) -> None:
        self.stall(seconds)
        if self._socket:
            self._socket.transport.abort()

    async def run(self) -> None:
        while True:
            await self._idle()
            server = self._rng.choice(self._servers)
            with suppress(OSError, WebSocketException, aiohttp.ClientError):
                async with connect(
                    f"ws://127.0.0.1:{server.port}/v1/subscribe",
                    additional_headers=server.headers(self.view.user),
                    compression=None,
                    ping_interval=None,
                    close_timeout=0,
                    proxy=None,
                ) as self._socket:
                    while True:
                        await self._watch(server, self._socket)
                        await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _idle(self) -> None:
        while time.monotonic() < self._idle_until:
            await asyncio.sleep(0.1)

    async def _list(self, server: Server) -> None:
        async with self._http.get(
            f"{server.url}/v1/configmaps", headers=server.headers(self.view.user)
        ) as reply:
            reply.raise_for_status()
            listed = msgspec.json.decode(await reply.read(), type=_Collection)
        self._revision, self.mirror = int(listed.revision), mirror_of(listed.data, self.view)
        self.journal.append(Relisted(self._revision, dict(self.mirror), [item.id for item in listed.data]))

    async def _watch(self, server: Server, socket: ClientConnection) -> None:
        """Until its `resource.stop`."""
        resumed = self._revision is not None
        if not resumed:
            await self._list(server)
        request = {"resourceType": "configmap", "resourceVersion": str(self._revision), "bookmarks": True}
        selector = {"selector": f"{LABEL}={self.view.tier}"} if self.view.tier else {}
        await socket.send(msgspec.json.encode(request | selector), text=True)
        try:
            while (frame := _decode_frame(await socket.recv(decode=False))).name != "resource.stop":
                if frame.name == "resource.start":
                    self.watching = True
                    self.journal.append(Started(resumed))
                elif "too old" in frame.data.error:
                    self.journal.append(Refused(frame.data.error, self._revision or 0, time.monotonic()))
                    self._revision = None
                elif frame.revision:
                    self._apply(frame)
                await self._idle()
        finally:
            self.watching = False

    def _apply(self, frame: _Frame) -> None:
        self._revision = revision = int(frame.revision)
        item, id = frame.data, sys.intern(frame.data.id)
        if frame.name == "resource.bookmark":
            self.journal.append(Seen(revision))
            return
        self.received += 1
        if frame.name != "resource.remove" and self.view.tier in ("", item.tier):
            self.mirror[id] = item.version
            self.journal.append(Seen(revision, id, item.version))
        else:
            self.mirror.pop(id, None)
            self.journal.append(Seen(revision, id))
