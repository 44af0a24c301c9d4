"""Gives each request an id, and reports it to the metrics and the audit log when its reply starts."""

import random
import re
import time
from collections.abc import Callable
from urllib.parse import unquote

from starlette.types import Message, Send

from gateway.apispec.call import Call
from gateway.observe import audit
from gateway.observe.logs import request_id
from gateway.observe.metrics import Metrics

_READS = ("GET", "HEAD", "OPTIONS")
# Reading these through the proxy gives secrets away, or runs something.
_SENSITIVE = re.compile(
    r"/api/v1/(?:watch/)?(?:namespaces/[^/]+/)?secrets\b|/(?:exec|attach|portforward|proxy)\b"
)
_ACTION = re.compile(r"(?:^|&)action=(\w{1,64})")
_STATUS_OF = {"websocket.accept": 101, "websocket.close": 403}


class Observed:
    def __init__(self, call: Call, send: Send, api: str, metrics: Metrics, audit_reads: bool) -> None:
        self._known = False
        self._id = f"{random.getrandbits(64):016x}"
        self._call = call
        self._send = send
        self._api = api
        self._metrics = metrics
        self._audit_reads = audit_reads
        self._began: float | None = time.perf_counter()
        request_id.set(self._id)

    def identified(self, describe: Callable[[], dict[str, object]]) -> None:
        audit.caller.set(describe)
        self._known = True
        if self._api == "proxy" and self._call.upgrading:
            # A tunnel's reply is written straight to the connection.
            self._audit(None)

    async def send(self, message: Message) -> None:
        if self._began is not None:
            status, call = message.get("status") or _STATUS_OF[message["type"]], self._call
            self._metrics.request(self._api, call.method, status, time.perf_counter() - self._began)
            self._began = None
            message["headers"] = [*message.get("headers", ()), (b"x-request-id", self._id.encode())]
            sensitive = self._api == "proxy" and _SENSITIVE.search(unquote(call.path))
            if self._known and (call.method not in _READS or status == 403 or sensitive or self._audit_reads):
                self._audit(status)
        await self._send(message)

    def _audit(self, status: int | None) -> None:
        call = self._call
        action = _ACTION.search(call.query)
        event = "request" if status else "upgrade"
        audit.record(
            event, method=call.method, path=call.path[:1024], action=action and action[1], status=status
        )
