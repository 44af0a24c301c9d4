"""The only way from an extension to a cluster: its API server, as the caller."""

from asyncio import IncompleteReadError
from collections.abc import Mapping, Sequence
from typing import Any

from gateway.access.identity import Identity
from gateway.clusters.connection import Connection
from gateway.errors import ApiError
from gateway.extensions.interface import Answer

_IDENTITY_HEADERS = ("authorization", "impersonate-", "x-remote-")


class AsCaller:
    def __init__(self, connection: Connection, identity: Identity) -> None:
        self._client = connection.client
        self._actor = connection.actor(identity)

    async def get(self, path: str, unless: Sequence[int] = ()) -> Any:
        try:
            return await self._client.call("GET", rooted(path), actor=self._actor)
        except ApiError as error:
            if error.status not in unless:
                raise
            return None

    async def send(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None, limit: int
    ) -> Answer:
        if any(name.lower().startswith(_IDENTITY_HEADERS) for name in headers):
            raise ValueError("a header may not say whom a request is from")
        # On a connection that has been used before, aiohttp would send a failed request again.
        async with self._client.exchange(
            method, rooted(path), actor=self._actor, headers=headers.items(), body=body, pool="none"
        ) as response:
            try:
                content = await response.content.readexactly(limit + 1)
            except IncompleteReadError as end:
                content = end.partial
        received = {
            # aiohttp keeps bytes that are not UTF-8 as surrogates, which JSON cannot hold.
            name.lower(): ", ".join(response.headers.getall(name)).encode(errors="replace").decode()
            for name in response.headers
        }
        return Answer(response.status, received, content[:limit], len(content) > limit)


def rooted(path: str) -> str:
    """It is appended to the server's URL, where anything else could name another host."""
    if not path.startswith("/"):
        raise ValueError("a path must start with /")
    return path
