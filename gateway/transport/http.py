"""uvicorn's HTTP protocol, with what a proxy needs and ASGI has no words for.

The application can learn that its caller has left without a task that waits for that, can break off a reply,
and can take over a connection that asked for an upgrade. The request head gets the limit that httptools lacks.
"""

import re
import weakref
from typing import Any

import httptools
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from gateway.signals import Signal
from gateway.transport.cork import Corked
from gateway.transport.websocket import LINGER_SECONDS

EXTENSION = "drover.http"
MAX_HEAD_BYTES = 128 << 10

# Any other offer is ignored. A tunnel of h2c, say, would carry requests that Drover never saw.
_UPGRADES = {b"websocket": "websocket", b"spdy/3.1": "SPDY/3.1"}
# Where Drover itself speaks WebSocket. Anywhere else an upgrade reaches the application as a plain request.
_OWN_SOCKETS = re.compile(rb"(?:(?:/k8s/clusters/[^/?]+)?/v1|/v3)(?:[/?]|$)")


class HttpProtocol(HttpToolsProtocol):
    """Reaches the application as `scope["extensions"][EXTENSION]`."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # Fires when either of the next two becomes true.
        self.interrupted = Signal()
        self.gone = False
        self.stopping = False
        self._extensions = {EXTENSION: weakref.proxy(self)}
        # `cycle` is the last request read, which with pipelining is not the one being answered.
        self._answering: RequestResponseCycle | None = None
        # Bytes received since a head, a piece of a body or a message was last complete.
        self._unparsed = 0
        # What has arrived behind a request for an upgrade. It is never read as HTTP.
        self._held: bytearray | None = None

    @property
    def upgrade(self) -> str | None:
        """The protocol that the request being answered asks to switch to."""
        if self._held is None or self._answering is not self.cycle:
            return None
        return _UPGRADES.get(self._get_upgrade() or b"")

    def hand_over(self) -> bytes:
        """Leave the answer to an upgrade to whoever writes to `transport`. Gives what the caller has sent since."""
        assert self._held is not None
        self.cycle.disconnected = True
        self.flow.resume_reading()
        return bytes(self._held)

    def break_off(self, flush: bool) -> None:
        """Close without finishing the reply, so that the caller cannot take it for complete."""
        assert self._answering
        self._answering.disconnected = True
        if flush:
            self._answering.transport.close()
            self.loop.call_later(LINGER_SECONDS, self.transport.abort)
        else:
            self.transport.abort()

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._unparsed += len(data)
        rest = memoryview(data)
        try:
            while rest and self._held is None:
                rest = self._parse(rest)
        except httptools.HttpParserError:
            self.send_400_response("The request is not valid HTTP.")
            return
        if self._held is not None:
            self._held += rest
            if len(self._held) > HIGH_WATER_LIMIT:
                self.flow.pause_reading()
        elif self._unparsed > MAX_HEAD_BYTES:
            self.send_400_response(f"The request line and headers may take at most {MAX_HEAD_BYTES} bytes.")

    def _parse(self, data: memoryview) -> memoryview:
        """Gives what is left behind the head of a request for an upgrade."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as stop:
            rest = data[stop.args[0] :]
            if not self._should_upgrade():
                self._held = bytearray()
                self.cycle.keep_alive = False
                return rest
            if self._get_upgrade() not in _UPGRADES:
                self._parse_without_upgrade()
                return rest
            self.handle_websocket_upgrade()
            # It refers back to this protocol, which is now out of use.
            del self.parser
        return data[:0]

    def _should_upgrade(self) -> bool:
        """Of a request for an upgrade, whether uvicorn is to keep it from the application."""
        offered = self._get_upgrade()
        if offered in _UPGRADES:
            return offered == b"websocket" and bool(_OWN_SOCKETS.match(self.url))
        return any(name == b"upgrade" for name, _ in self.headers)

    def _parse_without_upgrade(self) -> None:
        """httptools skips the body of a request that offers an upgrade, so it is given the head anew."""
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.scope["http_version"].encode())
        headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self._parse(memoryview(b"\r\n".join([start, *headers, b"", b""])))

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        self.scope["extensions"] = self._extensions
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        cycle.transport = self._corked = Corked(self.transport, self.loop)
        super()._start_asgi_task(cycle, app)

    def on_response_complete(self) -> None:
        # A reply to HEAD has no second write.
        self._corked.flush()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # After a reset, uvicorn's timer would keep the connection and its TLS buffers until it was due.
        self._unset_keepalive_if_required()
        if self._answering and not self._answering.response_complete:
            self._answering.disconnected = True
            self._answering.message_event.set()
        self.gone = True
        self.interrupted.fire()

    def shutdown(self) -> None:
        super().shutdown()
        self.stopping = True
        self.interrupted.fire()
        self._drop_once_flushed()

    def _drop_once_flushed(self) -> None:
        """Closing TLS waits for the peer's own goodbye, which an idle client never reads far enough to say."""
        if self.gone:
            return
        if self.transport.is_closing() and not self.transport.get_write_buffer_size():
            self.loop.call_later(0.1, self.transport.abort)
        else:
            self.loop.call_later(0.1, self._drop_once_flushed)
