"""A directory of static files, each compressed once however many browsers ask for it."""

import asyncio
import gzip
import mimetypes
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from starlette.responses import FileResponse, Response

from gateway.apispec.call import Call

_COMPRESSIBLE = frozenset({".css", ".html", ".js", ".json", ".map", ".svg", ".ttf", ".txt"})
# webpack puts a digest of the content in the name, so what such a name holds never changes.
_DIGEST_IN_NAME = re.compile(r"\.[0-9a-f]{8,}\.")


class Folder:
    def __init__(self, root: Path, policy: str) -> None:
        """`policy` is the content security policy. Scripts get it too, since a worker obeys its script's."""
        self._root = root.resolve()
        self._policy = policy
        self._compressed: dict[Path, tuple[str, asyncio.Task[bytes]]] = {}

    def find(self, segments: Sequence[str]) -> Path | None:
        """The file at a path, unless it is hidden or, once links are followed, outside the directory."""
        # The file system refuses a name that is too long or holds a NUL, and a loop of links.
        with suppress(OSError, ValueError, RuntimeError):
            if not any(name.startswith(".") or "/" in name for name in segments):
                path = self._root.joinpath(*segments).resolve()
                if path.is_relative_to(self._root) and path.is_file():
                    return path
        return None

    async def reply(self, call: Call, path: Path) -> Response:
        stat = path.stat()
        version = f'W/"{stat.st_mtime_ns:x}-{stat.st_size:x}"'
        lasting = _DIGEST_IN_NAME.search(path.name)
        headers = {
            "etag": version,
            # Private, because a browser's first reply sets its CSRF cookie.
            "cache-control": "private, max-age=31536000, immutable" if lasting else "private, no-cache",
            "vary": "Accept-Encoding",
            "content-security-policy": self._policy,
            "x-content-type-options": "nosniff",
        }
        media_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
        if version in call.headers.get("if-none-match", ""):
            response = Response(status_code=304, headers=headers)
        elif path.suffix in _COMPRESSIBLE and "gzip" in call.headers.get("accept-encoding", ""):
            body = await self._gzipped(path, version)
            response = Response(body, headers=headers | {"content-encoding": "gzip"}, media_type=media_type)
        else:
            response = FileResponse(path, headers=headers, media_type=media_type, stat_result=stat)
        for name, value in call.reply_headers:
            response.headers.append(name, value)
        return response

    async def _gzipped(self, path: Path, version: str) -> bytes:
        known, task = self._compressed.get(path, ("", None))
        if task is None or known != version or (task.done() and task.exception()):
            task = asyncio.create_task(asyncio.to_thread(lambda: gzip.compress(path.read_bytes(), 6)))
            self._compressed[path] = version, task
        return await asyncio.shield(task)
