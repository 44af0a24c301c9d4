"""Writes to a cluster as the caller, and lets the cache know what to wait for."""

from dataclasses import dataclass
from typing import Any, Protocol

from gateway.access.identity import Identity
from gateway.clusters.cluster import Live
from gateway.errors import ApiError
from gateway.kube.client import JSON, Reply, with_query
from gateway.kube.resources import Resource, object_id
from gateway.kube.tables import revision_of, single_item
from gateway.shapes import dig, mapping

Options = dict[str, Any]


class Objects(Protocol):
    """Reads and writes whole objects of one type for one caller, whose rights it checks or has checked."""

    async def get(
        self, namespace: str, name: str, options: Options | None = None, accept: str = JSON
    ) -> Reply: ...

    async def write(
        self,
        method: str,
        namespace: str,
        name: str,
        body: bytes,
        options: Options | None = None,
        content_type: str = JSON,
    ) -> Reply: ...

    async def delete(
        self, namespace: str, name: str, options: bytes = b"{}", dry_run: bool = False
    ) -> Reply: ...


@dataclass(frozen=True)
class Writer:
    live: Live
    identity: Identity
    resource: Resource
    # In which form a write gives the object back.
    accept: str = JSON

    async def _send(self, method: str, target: str, **options: Any) -> Reply:
        connection = self.live.cluster.connection
        return await connection.client.request(
            method, target, actor=connection.actor(self.identity), **options
        )

    async def get(
        self, namespace: str, name: str, options: Options | None = None, accept: str = JSON
    ) -> Reply:
        return await self._send(
            "GET", with_query(self.resource.path(namespace, name), options or {}), accept=accept
        )

    async def write(
        self,
        method: str,
        namespace: str,
        name: str,
        body: bytes,
        options: Options | None = None,
        content_type: str = JSON,
    ) -> Reply:
        """POST, for which `name` is empty, PUT or PATCH."""
        options = options or {}
        target = with_query(self.resource.path(namespace, name), options)
        try:
            reply = await self._send(method, target, body=body, content_type=content_type, accept=self.accept)
        except ApiError as error:
            # Server-side apply reports an unknown or mistyped field as a failure of the API server's own.
            if error.status == 500 and error.message.startswith("failed to create typed patch object"):
                raise ApiError(422, "Invalid", error.message) from error
            raise
        if not options.get("dryRun"):
            self._expect(mapping(single_item(reply.body)[0].object.get("metadata")))
        return reply

    async def delete(self, namespace: str, name: str, options: bytes = b"{}", dry_run: bool = False) -> Reply:
        """`options` is a DeleteOptions. Gives the object if it lingers and the caller may get it, else a 204."""
        deleted = await self._send("DELETE", self.resource.path(namespace, name), body=options)
        answer = deleted.json()
        uid = dig(answer, "details", "uid") or dig(answer, "metadata", "uid")
        left, gone = None, answer.get("kind") == "Status"
        if not gone or dry_run:
            try:
                left = await self.get(namespace, name)
                answer = left.json()
                gone = uid not in (None, dig(answer, "metadata", "uid"))
            except ApiError as error:
                gone = error.status == 404
        if not dry_run:
            metadata = {"resourceVersion": dig(answer, "metadata", "resourceVersion")}
            self._expect(metadata | {"namespace": namespace, "name": name}, uid if gone else None)
        return (
            Reply(200, left.body, deleted.warnings)
            if left and not gone
            else Reply(204, b"", deleted.warnings)
        )

    def _expect(self, metadata: dict[str, Any], gone_uid: str | None = None) -> None:
        if feed := self.live.cache.feeds.get(self.resource.id):
            id = object_id(metadata.get("namespace", ""), metadata.get("name", ""))
            feed.freshness.expect(
                self.identity.user, id, revision_of(metadata.get("resourceVersion")), gone_uid
            )
