"""Encodes a changed object once for all the sockets that are shown the same."""

import asyncio

from gateway.cache.row import Row
from gateway.v1.render import Renderer
from gateway.v1.types import Type, Viewer

# An encoding holds ages and other objects' states, so it is shared only for a moment.
_KEEP_SECONDS = 0.25
_KEEP_BYTES = 4 << 20


class SharedEncodings:
    def __init__(self) -> None:
        self._kept: dict[tuple[object, ...], bytes] = {}
        self._size = 0

    def encode(self, viewer: Viewer, type: Type, row: Row) -> bytes:
        key = row, viewer.audience, viewer.root
        encoded = self._kept.get(key)
        if encoded is None:
            [encoded] = Renderer(viewer, type).rows((row,))
            # Only a Kubernetes object's rendering follows from the rights alone.
            if row.state and self._size < _KEEP_BYTES:
                if not self._kept:
                    asyncio.get_running_loop().call_later(_KEEP_SECONDS, self._forget)
                self._kept[key] = encoded
                self._size += len(encoded)
        return encoded

    def _forget(self) -> None:
        self._kept.clear()
        self._size = 0
