"""Clusters and caches settle in their own time, so the rig polls for a condition instead of sleeping."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(probe: Callable[[], T | None], what: str, *, timeout: float = 30, interval: float = 0.02) -> T:
    """Return the first true result of `probe`, or raise a TimeoutError that names `what`."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
    return result
