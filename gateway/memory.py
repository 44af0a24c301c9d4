"""Helps Python and the C library to free memory: soon, and without long pauses."""

import asyncio
import ctypes
import gc
from typing import TypeVar

T = TypeVar("T")

TRIM_SECONDS = 5

# glibc keeps freed pages that lie below one in use, unless asked. Other C libraries have no such call.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda padding: 0)


def acyclic(items: list[T]) -> list[T]:
    """Hide a long list from the cycle collector, which would visit every item in one go.

    No item may ever lead back to the list: that cycle could not be freed.
    """
    ctypes.pythonapi.PyObject_GC_UnTrack(ctypes.py_object(items))
    return items


def reclaim() -> None:
    """After a cache is released. It is full of cycles, and a quiet process may never get round to them."""
    gc.collect()
    _trim(0)


async def keep_trimming() -> None:
    """Otherwise the process would stay as large as its busiest moment, such as a relist, made it."""
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        _trim(0)
