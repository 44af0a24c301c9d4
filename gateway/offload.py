"""Moves work off the event loop when its input is large enough to hold the loop up."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Args = TypeVarTuple("Args")

# In bytes of JSON, or the equivalent: about 3 ms of work.
_INLINE_COST = 256 << 10


async def offload(cost: int, work: Callable[[*Args], T], *args: *Args) -> T:
    return work(*args) if cost < _INLINE_COST else await asyncio.to_thread(work, *args)
