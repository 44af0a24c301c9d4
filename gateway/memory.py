"""Gives memory that is no longer used back to the operating system."""

import asyncio
import ctypes
import gc

TRIM_SECONDS = 5

# glibc keeps freed pages that lie below one in use, unless asked. Other C libraries have no such call.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda padding: 0)


def reclaim() -> None:
    """After a cache is released. It is full of cycles, and a quiet process may never get round to them."""
    gc.collect()
    _trim(0)


async def keep_trimming() -> None:
    """Otherwise the process would stay as large as its busiest moment, such as a relist, made it."""
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        _trim(0)
