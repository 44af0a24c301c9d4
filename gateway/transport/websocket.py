"""Sends text frames that are already encoded, and cuts off a reader who has stopped.

ASGI's `send` would decode and encode each frame again, and would wait for a stalled reader for ever.
"""

import asyncio
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.protocol import State

EXTENSION = "drover.channel"
# A reader who takes nothing for this long is cut off.
STALL_SECONDS = 10
# How long a reader then has to reach the reason before the connection is dropped.
LINGER_SECONDS = 30
# Close codes.
POLICY_VIOLATION, INTERNAL_ERROR, TRY_AGAIN_LATER = 1008, 1011, 1013
_SHUTDOWN_SECONDS = 1
_WRITE_BYTES = 128 << 10
_NOT_UTF8 = 1007


class Gone(Exception):
    """The socket is closed."""


class Stalled(Exception):
    """The peer has stopped reading."""


class Channel(WebSocketsSansIOProtocol):
    """Reaches the application as `scope["extensions"][EXTENSION]`."""

    @cached_property
    def _queue_for_room(self) -> asyncio.Lock:
        """Senders who must wait take turns, so that one with a backlog does not starve the rest."""
        return asyncio.Lock()

    async def run_asgi(self) -> None:
        extensions: dict[str, Any] = self.scope["extensions"]
        extensions[EXTENSION] = self
        try:
            await super().run_asgi()
        finally:
            del extensions[EXTENSION]
            if not self.disconnected:
                # Closing waits for the buffer to empty, which a stalled reader never lets it.
                self.loop.call_later(LINGER_SECONDS, self.transport.abort)

    async def send_texts(self, frames: Iterable[bytes]) -> None:
        """In order. At most one write's worth is buffered beyond the transport's own limit."""
        size = _WRITE_BYTES
        for frame in frames:
            if size >= _WRITE_BYTES:
                self._flush()
                size = 0
                if not self.writable.is_set():
                    await self._drain()
                if self.conn.state is not State.OPEN or self.transport.is_closing():
                    raise Gone
            self.conn.send_text(frame)
            size += len(frame)
        self._flush()

    def cut(self, code: int, reason: str, last_frame: bytes = b"") -> None:
        """Close without waiting for room. What is already buffered arrives first."""
        if self.conn.state is State.OPEN and not self.transport.is_closing():
            if last_frame:
                self.conn.send_text(last_frame)
            self.conn.send_close(code, reason.encode()[:120].decode(errors="ignore"))
            self._flush()
            self.close_sent = True
            self.stop_keepalive()
            self.close_timer = self.loop.call_later(LINGER_SECONDS, self.transport.abort)
            self.queue.put_nowait({"type": "websocket.disconnect", "code": code})

    def shutdown(self) -> None:
        # uvicorn would raise on a socket that its peer is closing, and wait for a stalled one.
        if self.conn.state in (State.CONNECTING, State.OPEN):
            super().shutdown()
        self.loop.call_later(_SHUTDOWN_SECONDS, self.transport.abort)

    def handle_ping(self) -> None:
        """Pongs for a peer who does not read would pile up without limit."""
        if self.writable.is_set():
            super().handle_ping()
        elif self.conn.state is State.OPEN:
            self.conn.data_to_send()

    def send_receive_event_to_app(self) -> None:
        """uvicorn would log a traceback for bad text."""
        if self.curr_msg_data_type == "text":
            try:
                b"".join(self.frames).decode()
            except UnicodeDecodeError:
                self.cut(_NOT_UTF8, "a text frame must be UTF-8")
                self.frames = []
                return
        super().send_receive_event_to_app()

    def _flush(self) -> None:
        if data := b"".join(self.conn.data_to_send()):
            self.transport.write(data)

    async def _drain(self) -> None:
        async with self._queue_for_room:
            waiting, silent_seconds = self.transport.get_write_buffer_size(), 0
            while not self.writable.is_set():
                try:
                    async with asyncio.timeout(1):
                        await self.writable.wait()
                except TimeoutError:
                    before, waiting = waiting, self.transport.get_write_buffer_size()
                    silent_seconds = 0 if waiting < before else silent_seconds + 1
                    if silent_seconds >= STALL_SECONDS:
                        raise Stalled from None
