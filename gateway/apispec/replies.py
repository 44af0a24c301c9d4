"""Sends JSON that is already encoded, in the format and compression that the caller asks for."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
from isal import isal_zlib
from msgspec.json import encode
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from gateway.apispec.call import Call
from gateway.documents import dump_yaml
from gateway.errors import ApiError
from gateway.offload import offload
from gateway.signals import Pacer

# A reply up to this size is sent whole; a larger one is streamed as it is made.
WHOLE_REPLY_BYTES = 1 << 20
_GZIP_LEVEL = 1
_GZIP_WINDOW = 31

_MEDIA_TYPES = {
    "json": "application/json",
    "jsonl": "application/jsonl",
    "yaml": "application/yaml",
    "html": "text/html; charset=utf-8",
}
_ALWAYS = [
    (b"expires", b"Wed, 24 Feb 1982 18:42:00 GMT"),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
]
SCHEMAS_HEADER = "x-api-schemas"
# What a browser's page holds of a /v1 collection, unless the URL gives a size.
PAGE_ROWS = 100
MAX_PAGE_ROWS = 1000
EXPLORER_PATH = "/api-ui/1.1.11"
_PAGE_POLICY = (
    "default-src 'self'; script-src 'self' 'nonce-{}'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "font-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_PAGE_START = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Drover API</title><link rel="icon" href="data:,">
<link rel="stylesheet" href="{assets}/ui.min.css"><script src="{assets}/ui.min.js" defer></script>
<script nonce="{nonce}">
var schemas = "{schemas}";
var data = """
_PAGE_END = b";\n</script></head><body></body></html>\n"


@dataclass(slots=True)
class Collection:
    envelope: dict[str, Any]
    # The encoded resources, a few at a time.
    batches: AsyncIterator[list[bytes]]
    summary: list[dict[str, Any]] | None = None


async def batch_of(resources: Iterable[bytes]) -> AsyncIterator[list[bytes]]:
    yield list(resources)


def reply_format(call: Call) -> str:
    if (asked := call.param("_format").lower()) in _MEDIA_TYPES:
        return asked
    accept = call.headers.get("accept", "")
    if call.from_browser and (not accept or "*/*" in accept):
        return "html"
    return next((name for name in ("yaml", "jsonl") if _MEDIA_TYPES[name] in accept), "json")


def empty(call: Call, status: int) -> Response:
    call.reply_headers = [header for header in call.reply_headers if header[0] != SCHEMAS_HEADER]
    return _with_headers(call, Response(status_code=status))


def redirect(call: Call, location: str) -> Response:
    call.reply_headers.append(("location", location))
    return empty(call, 302)


async def error_reply(call: Call, error: ApiError, extra: dict[str, Any] | None = None) -> Response:
    fields = {
        "type": "error",
        "links": {},
        "status": error.status,
        "code": error.code,
        "message": error.message,
    }
    body = encode(fields | ({"fieldName": error.field} if error.field else {}) | (extra or {}))
    try:
        return await reply(call, body, error.status)
    except ApiError:
        # The fault is in what chooses the format or makes the links.
        return _with_headers(call, Response(body, error.status, media_type=_MEDIA_TYPES["json"]))


async def reply(call: Call, content: bytes | Collection, status: int = 200) -> Response:
    """`content` is one encoded resource or a collection."""
    format = reply_format(call)
    media_type, gzip = _MEDIA_TYPES[format], "gzip" in call.headers.get("accept-encoding", "")
    if format == "json" and isinstance(content, bytes):
        parts, rest = [content], None
    else:
        parts, rest = await _beginning(
            _html(call, content) if format == "html" else _WRITERS[format](content)
        )
    if gzip:
        call.reply_headers += [("content-encoding", "gzip"), ("vary", "Accept-Encoding")]
    body = b"".join(parts)
    if rest:
        return _with_headers(call, _Streamed(_stream(body, rest, gzip), status, media_type=media_type))
    if gzip:
        body = isal_zlib.compress(body, _GZIP_LEVEL, _GZIP_WINDOW)
    return _with_headers(call, Response(body, status, media_type=media_type))


class _Streamed(StreamingResponse):
    """Starlette would cancel the stream of a caller who has left. That leaves its megabytes in a cycle of frames."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        left = asyncio.create_task(self.listen_for_disconnect(receive))
        try:
            await send(
                {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
            )
            async for chunk in self.body_iterator:
                if left.done():
                    return
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        finally:
            left.cancel()


def _with_headers(call: Call, response: Response) -> Response:
    response.raw_headers += _ALWAYS
    response.raw_headers += [
        (name.encode(), value.encode(errors="replace")) for name, value in call.reply_headers
    ]
    return response


Parts = AsyncGenerator[list[bytes]]


async def _beginning(pieces: Parts) -> tuple[list[bytes], Parts | None]:
    """The first megabyte, and what is left if that is not all."""
    parts: list[bytes] = []
    size = 0
    async for piece in pieces:
        parts += piece
        size += sum(map(len, piece))
        if size > WHOLE_REPLY_BYTES:
            return parts, pieces
    return parts, None


async def _stream(first: bytes, rest: Parts, gzip: bool) -> AsyncIterator[bytes]:
    compressor = isal_zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP_WINDOW) if gzip else None
    yield compressor.compress(first) if compressor else first
    del first
    async for piece in rest:
        chunk = b"".join(piece)
        yield compressor.compress(chunk) if compressor else chunk
    if compressor:
        yield compressor.flush()


async def _json(content: bytes | Collection) -> Parts:
    if isinstance(content, bytes):
        yield [content]
        return
    summary = {"summary": content.summary} if content.summary else {}
    yield [encode(content.envelope | summary)[:-1], b',"data":[']
    skip = 1
    async for batch in content.batches:
        if batch:
            piece = [b","] * (2 * len(batch))
            piece[1::2] = batch
            yield piece[skip:]
            skip = 0
    yield [b"]}\n"]


async def _jsonl(content: bytes | Collection) -> Parts:
    if isinstance(content, bytes):
        yield [content, b"\n"]
        return
    yield [encode(content.envelope), b"\n"]
    async for batch in content.batches:
        yield [part for resource in batch for part in (resource, b"\n")]
    yield [*(encode(entry) + b"\n" for entry in content.summary or ()), b"\n"]


async def _yaml(content: bytes | Collection) -> Parts:
    if isinstance(content, bytes):
        yield [await _as_yaml(content)]
        return
    yield [dump_yaml(content.envelope | ({"summary": content.summary} if content.summary else {}))]
    opening, pacer = [b"data:\n"], Pacer()
    async for batch in content.batches:
        for resource in batch:
            yield [*opening, await _as_yaml(resource, b"[%b]")]
            opening = []
            if pacer.due():
                await pacer.rest()
    if opening:
        yield [b"data: []\n"]


async def _as_yaml(resource: bytes, form: bytes = b"%b") -> bytes:
    try:
        return await offload(len(resource) * 20, dump_yaml, msgspec.json.decode(form % resource))
    except RecursionError:
        raise ApiError(
            406, "NotAcceptable", "an object is nested too deeply for YAML; ask for JSON"
        ) from None


async def _html(call: Call, content: bytes | Collection) -> Parts:
    nonce = secrets.token_hex(16)
    schemas = dict(call.reply_headers).get(SCHEMAS_HEADER, "")
    start = _PAGE_START.format(assets=call.base + EXPLORER_PATH, nonce=nonce, schemas=schemas).encode()
    handlers = "; script-src-attr 'unsafe-inline'" if call.front.inline_handlers else ""
    call.reply_headers.append(("content-security-policy", _PAGE_POLICY.format(nonce) + handlers))
    yield [start]
    async for piece in _json(content):
        # In JSON, "<" stands only inside strings, where this escape means the same and cannot end the script.
        yield [part.replace(b"<", b"\\u003c") for part in piece]
    yield [_PAGE_END]


_WRITERS = {"json": _json, "jsonl": _jsonl, "yaml": _yaml}
