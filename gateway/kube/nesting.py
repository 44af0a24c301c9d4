"""Kubernetes stores JSON nested 10,000 deep, and Python reads about 1,000. One such object must not stop its type."""

import re
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Well beyond what a write may hold, so an object that was cut here can never be written back.
KEPT_DEPTH = 500
# What decodes here must also decode wherever else in the program it is read, which may be this much deeper.
_SPARE_FRAMES = 100
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]', re.S)


def decode_any_depth(decode: Callable[[bytes], T], data: bytes) -> T:
    """Where the JSON is too deep to read, whatever lies below KEPT_DEPTH reads as null."""
    try:
        return _deeper(_SPARE_FRAMES, decode, data)
    except RecursionError:
        return decode(_cut(data))


def _deeper(frames: int, decode: Callable[[bytes], T], data: bytes) -> T:
    return _deeper(frames - 1, decode, data) if frames else decode(data)


def _cut(data: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(data):
        if token[0] in b"[{":
            depth += 1
            if depth == KEPT_DEPTH + 1:
                kept.append(data[start : token.start()])
        elif token[0] in b"]}":
            depth -= 1
            if depth == KEPT_DEPTH:
                start = token.end()
    return b"null".join([*kept, data[start:]])
