"""Lists and watches one kind as Tables, which carry each object together with its kubectl columns."""

import asyncio
import random
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from aiohttp import ClientTimeout
from msgspec import Raw, Struct

from gateway.kube.client import JSON, Client, Status, with_query
from gateway.kube.nesting import decode_any_depth
from gateway.kube.resources import Resource
from gateway.kube.sessions import CONNECT_SECONDS

TABLE = f"{JSON};as=Table;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"

FIRST_PAGE_ROWS = 250
PAGE_BYTES = 3 << 20
MAX_PAGE_ROWS = 2000
# A page is decoded in one go, and only its rows can be limited. One that grows past this is asked for in parts.
MAX_PAGE_BYTES = 16 << 20
_MIN_PAGE_ROWS = 5
_PAGE_STEP = 8

Columns = list[dict[str, Any]]


class Item(Struct, gc=False):
    object: dict[str, Any]
    # None where the kind has no Table form.
    cells: list[Any] | None = None


class _ListMeta(Struct, rename="camel"):
    resource_version: str = ""
    next: str = msgspec.field(default="", name="continue")
    remaining_item_count: int = 0


class Listing(Struct, rename="camel"):
    """A Table or a plain list, with its entries still undecoded."""

    kind: str = ""
    metadata: _ListMeta = msgspec.field(default_factory=_ListMeta)
    column_definitions: Columns | None = None
    rows: list[Raw] | None = None
    items: list[Raw] | None = None

    def entries(self) -> Iterator[Item]:
        yield from map(_decode_row, self.rows or ())
        for raw in self.items or ():
            yield Item(msgspec.json.decode(raw))


class _RawEvent(Struct):
    type: str
    object: Raw


class Event(NamedTuple):
    # ADDED, MODIFIED, DELETED or BOOKMARK
    type: str
    revision: int
    item: Item | None
    # Only a watch's first event has them.
    columns: Columns | None


_decode_row = msgspec.json.Decoder(Item).decode
_decode_listing = msgspec.json.Decoder(Listing).decode
_decode_event = msgspec.json.Decoder(_RawEvent).decode


def revision_of(text: object) -> int:
    """A resourceVersion as a number, or 0 where the server gives none that can be compared."""
    return int(text) if isinstance(text, str) and text.isascii() and text.isdigit() and len(text) < 20 else 0


def single_item(document: bytes | Raw) -> tuple[Item, Columns | None]:
    """One object, given alone or as a Table of one row."""
    value = (
        msgspec.json.decode(document)
        if isinstance(document, Raw)
        else decode_any_depth(msgspec.json.decode, document)
    )
    if value.get("kind") == "Table" and str(value.get("apiVersion")).startswith("meta.k8s.io/"):
        row = value["rows"][0]
        return Item(row["object"], row.get("cells")), value.get("columnDefinitions")
    return Item(value), None


@dataclass(frozen=True)
class Source:
    """One kind on one API server, read with Drover's own credential."""

    client: Client
    resource: Resource
    metadata_only: bool = False

    def _target(self, **params: object) -> str:
        include = "Metadata" if self.metadata_only else "Object"
        return with_query(self.resource.path(), {"includeObject": include, **params})

    async def page(self, limit: int, token: str = "", accept: str = TABLE) -> tuple[Listing, int]:
        """A page, with fewer rows than `limit` if they are very large, and its size in bytes."""
        chunks, size = [], 0
        target = self._target(limit=limit, **{"continue": token})
        async with self.client.open("GET", target, accept=accept, pool="cache") as response:
            async for chunk in response.content.iter_any():
                chunks.append(chunk)
                if (size := size + len(chunk)) > MAX_PAGE_BYTES and limit > _MIN_PAGE_ROWS:
                    break
            else:
                return decode_any_depth(_decode_listing, b"".join(chunks)), size
        chunks.clear()
        return await self.page(max(limit // _PAGE_STEP, _MIN_PAGE_ROWS), token, accept)

    async def pages(self, accept: str = TABLE) -> AsyncGenerator[Listing]:
        """One consistent list. The server prepares each page while the caller works on the one before."""
        coming = asyncio.ensure_future(self.page(FIRST_PAGE_ROWS, accept=accept))
        try:
            while True:
                listing, size = await coming
                if token := listing.metadata.next:
                    count = len(listing.rows or listing.items or ())
                    rows = min(PAGE_BYTES * count // size, count * _PAGE_STEP, MAX_PAGE_ROWS)
                    coming = asyncio.ensure_future(self.page(max(rows, _MIN_PAGE_ROWS), token, accept))
                yield listing
                if not token:
                    return
        finally:
            if not coming.cancel() and not coming.cancelled():
                coming.exception()

    async def watch(
        self, revision: int, selector: str = "", connected: Callable[[], object] = lambda: None
    ) -> AsyncGenerator[Event]:
        """The events after a revision, until the server ends the watch. An expired revision raises a 410."""
        seconds = random.randint(300, 600)
        target = self._target(
            watch="true",
            resourceVersion=revision,
            allowWatchBookmarks="true",
            timeoutSeconds=seconds,
            labelSelector=selector,
        )
        timeout = ClientTimeout(total=seconds + 30, sock_connect=CONNECT_SECONDS)
        async with self.client.open("GET", target, accept=TABLE, timeout=timeout, pool="cache") as response:
            connected()
            partial: list[bytes] = []
            async for chunk in response.content.iter_any():
                *lines, rest = chunk.split(b"\n")
                if lines:
                    lines[0] = b"".join([*partial, lines[0]])
                    partial.clear()
                partial.append(rest)
                for line in filter(None, lines):
                    yield _event(line)


def _event(line: bytes) -> Event:
    raw = decode_any_depth(_decode_event, line)
    if raw.type == "ERROR":
        raise msgspec.json.decode(raw.object, type=Status).error()
    if raw.type == "BOOKMARK":
        listing = _decode_listing(raw.object)
        return Event(
            raw.type, revision_of(listing.metadata.resource_version), None, listing.column_definitions
        )
    item, columns = single_item(raw.object)
    return Event(raw.type, revision_of(item.object["metadata"].get("resourceVersion")), item, columns)
