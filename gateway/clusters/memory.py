"""Gives the memory of a released cache back to the operating system."""

import ctypes
import gc


def reclaim() -> None:
    # A cache is full of cycles, and a quiet process may never get round to a full collection.
    gc.collect()
    # glibc keeps freed pages that lie below one in use, unless asked. Other C libraries have no such call.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
