"""Slows down the guessing of passwords, without letting a stranger lock a user out."""

import math
import time
from collections import deque

from cachetools import TTLCache

from gateway.errors import ApiError

WINDOW_SECONDS = 60
# Failures in the window: from one address for one name, and from one address for all names.
MAX_PER_NAME = 10
MAX_PER_ADDRESS = 50


class Throttle:
    def __init__(self) -> None:
        self._failures: TTLCache[tuple[str, str | None], deque[float]] = TTLCache(100_000, WINDOW_SECONDS)

    def attempt(self, address: str, username: str) -> None:
        """Counts as a failure until `succeeded`, so that attempts sent all at once are counted too."""
        now, limits = (
            time.monotonic(),
            {(address, username[:256]): MAX_PER_NAME, (address, None): MAX_PER_ADDRESS},
        )
        for key, limit in limits.items():
            times = self._failures.get(key, ())
            if len(times) >= limit and (wait := times[-limit] + WINDOW_SECONDS - now) > 0:
                raise ApiError(
                    429, "TooManyRequests", f"too many failed logins: try again in {math.ceil(wait)} s"
                )
        for key, limit in limits.items():
            self._failures[key] = deque([*self._failures.get(key, ()), now], limit)

    def succeeded(self, address: str, username: str) -> None:
        self._failures.pop((address, username[:256]), None)
        if times := self._failures.get((address, None)):
            times.pop()
