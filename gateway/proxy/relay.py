"""Relays a request to a cluster's API server as the caller, and streams the reply back."""

from msgspec.json import encode
from starlette.responses import Response
from starlette.types import ASGIApp

from gateway.apispec.call import Call
from gateway.auth.authenticator import Caller
from gateway.auth.revocation import Revocations
from gateway.errors import ApiError

NATIVE_ROOTS = ("api", "apis", "openapi", "version")


def status_reply(call: Call, error: ApiError) -> Response:
    """Drover's own refusal, in the shape that Kubernetes clients read."""
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
    body = encode(status | {"message": error.message, "reason": error.code, "code": error.status})
    return Response(body, error.status, dict(call.reply_headers), "application/json")


class Proxy:
    def __init__(self, revocations: Revocations) -> None:
        self._revocations = revocations

    async def serve(self, call: Call, caller: Caller, path: str) -> ASGIApp | None:
        """`path` is still escaped."""
        connection = caller.cluster.connection
        target = f"{path}?{call.query}" if call.query else path
        headers = [(name, call.headers[name]) for name in ("accept", "content-type") if name in call.headers]
        actor = connection.actor(caller.identity)
        exchange = connection.client.exchange(
            call.method, target, actor=actor, headers=headers, body=await call.body()
        )
        async with exchange as response:
            return Response(await response.read(), response.status, media_type=response.content_type)
