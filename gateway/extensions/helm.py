"""Helm keeps each release, compressed, in a Secret or ConfigMap that any tenant may have written."""

import zlib
from base64 import b64decode
from typing import Any

import msgspec

from gateway.extensions.interface import Extension, Payload

# An object holds at most 1 MiB, and the largest charts, full of CRDs, compress about twentyfold.
MAX_RELEASE_BYTES = 32 * 2**20
# Decoded, a container costs far more than its few bytes of JSON.
MAX_RELEASE_VALUES = 1_000_000
# Shallow enough for the JSON and YAML encoders, which recurse.
MAX_RELEASE_DEPTH = 100

_GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS


def decode_release(kind: str, text: str) -> Any | None:
    """The release held in data.release, or None if it is malformed or beyond the limits above."""
    try:
        packed = b64decode(b64decode(text) if kind == "Secret" else text)
        document = _gunzip(packed) if packed.startswith(_GZIP_MAGIC) else packed
        if document is None or sum(map(document.count, (b",", b"[", b"{"))) > MAX_RELEASE_VALUES:
            return None
        release = msgspec.json.decode(document)
    except (ValueError, RecursionError, zlib.error):
        return None
    return release if _is_shallow(release) else None


def _gunzip(packed: bytes) -> bytes | None:
    stream = zlib.decompressobj(_GZIP_WINDOW)
    document = stream.decompress(packed, MAX_RELEASE_BYTES)
    return document if stream.eof else None


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_RELEASE_DEPTH + 1):
        containers = [item for item in level if type(item) in (dict, list)]
        if not containers:
            return True
        level = [child for item in containers for child in (item.values() if type(item) is dict else item)]
    return False


EXTENSION = Extension(
    payloads=[
        Payload(["secret", "configmap"], {"owner": "helm"}, "release", "includeHelmData", decode_release)
    ]
)
