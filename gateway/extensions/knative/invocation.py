"""The action invoke. Its one request goes to the API server, as the caller: no address is ever dialled."""

import asyncio
from base64 import b64encode
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from gateway.extensions.interface import Answer, ApiError, Object, Request
from gateway.extensions.knative import messages
from gateway.extensions.knative.destinations import look_up, refusal, wanted_by
from gateway.extensions.knative.routing import Target, target_of

# Long enough for most Revisions to start from zero.
INVOKE_SECONDS = 30
MAX_ANSWER_BYTES = 1 << 20

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
# The API server adds these to whatever it relays.
_NOT_THE_TARGETS = ("audit-id", "x-kubernetes-pf-", "connection", "transfer-encoding")


class _Input(Struct):
    method: str = "POST"
    event: Object | None = None


class _Status(Struct):
    kind: str
    code: int
    message: str
    reason: str = "ServerError"


async def invoke(request: Request) -> Object:
    wanted, given = wanted_by(request), request.input(_Input)
    # Taken from the body itself, where a null inside it is a value like any other.
    data: Any = request.body.get("data")
    method = given.method.upper()
    as_event = given.event is not None if wanted.as_cloud_event is None else wanted.as_cloud_event
    if method not in _METHODS or (as_event and method != "POST"):
        raise refusal(
            "InvalidFormat", f"method must be {'POST for an event' if as_event else ', '.join(_METHODS)}"
        )
    if wanted.kind is None:
        raise refusal(
            "InvalidReference", "invoke needs a ref: Drover calls no address that a caller supplies"
        )
    headers, body = (
        messages.cloud_event(request.body.get("event") or {}, data) if as_event else messages.plain(data)
    )
    target = await target_of(request.caller, wanted, wanted.kind, await look_up(request, wanted))
    try:
        async with asyncio.timeout(INVOKE_SECONDS):
            answer = await request.caller.send(
                method, target.path, headers | target.headers, body, MAX_ANSWER_BYTES
            )
    except TimeoutError:
        message = f"{_named(target)} did not finish answering within {INVOKE_SECONDS} s"
        raise ApiError(504, "Timeout", message) from None
    _raise_refusal(answer, target)
    return _shown(answer) | ({"delivered": 200 <= answer.status < 300} if as_event else {})


def _named(target: Target) -> str:
    return f"Service {target.namespace}/{target.service}"


def _raise_refusal(answer: Answer, target: Target) -> None:
    """Where the API server has answered in the target's place."""
    if answer.status >= 400:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            status = msgspec.json.decode(answer.body, type=_Status)
            # A 401 of Drover's would end the caller's session, and no target may bring that about.
            if status.kind == "Status" and status.code == answer.status != 401:
                raise ApiError(status.code, status.reason, f"cannot call {_named(target)}: {status.message}")


def _shown(answer: Answer) -> Object:
    headers = {name: value for name, value in answer.headers.items() if not name.startswith(_NOT_THE_TARGETS)}
    shown = {"status": answer.status, "headers": headers, "truncated": answer.truncated}
    try:
        return shown | {"body": answer.body.decode()}
    except UnicodeDecodeError:
        return shown | {"body": b64encode(answer.body).decode(), "bodyEncoding": "base64"}
