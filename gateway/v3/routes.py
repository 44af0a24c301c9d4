"""Reads a /v3 URL and method."""

from starlette.types import ASGIApp, Send

from gateway.apispec.call import Call
from gateway.auth.authenticator import Caller
from gateway.errors import not_found
from gateway.management.service import Management
from gateway.subscribe.socket import Sockets
from gateway.v1.directory import Directories


class V3:
    def __init__(self, management: Management, directories: Directories, sockets: Sockets) -> None:
        self._management = management

    async def serve(self, call: Call, send: Send, caller: Caller, segments: list[str]) -> ASGIApp | None:
        """`segments` are those after /v3. None once a WebSocket has been served."""
        raise not_found("there is nothing at this URL")
