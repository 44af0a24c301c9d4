"""Small pieces of coordination on the event loop."""

import asyncio
import contextvars
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import Any, Generic, TypeVar

T = TypeVar("T")

logger = logging.getLogger(__name__)

# How long one piece of work may hold the event loop before it lets others run.
SLICE_SECONDS = 0.001


class Signal:
    """Says that something changed. Listeners run at once, inside `fire`."""

    def __init__(self) -> None:
        # How often it has fired: whatever was derived at the same count still holds.
        self.count = 0
        self._listeners: dict[Callable[[], object], None] = {}

    @property
    def listeners(self) -> int:
        return len(self._listeners)

    def fire(self) -> None:
        self.count += 1
        for listener in tuple(self._listeners):
            listener()

    def listen(self, listener: Callable[[], object]) -> None:
        self._listeners[listener] = None

    @contextmanager
    def listening(self, listener: Callable[[], object]) -> Iterator[None]:
        self.listen(listener)
        try:
            yield
        finally:
            del self._listeners[listener]

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Wait until `condition` holds, testing it after each change. False if time runs out first."""
        return await until([self], condition, timeout)


async def until(
    signals: Iterable[Signal], condition: Callable[[], object], timeout: float | None = None
) -> bool:
    """`Signal.until` for a condition that any of several signals may bring about."""
    if condition():
        return True
    woken = asyncio.Event()
    with ExitStack() as stack, suppress(TimeoutError):
        for signal in signals:
            stack.enter_context(signal.listening(woken.set))
        async with asyncio.timeout(timeout):
            while not condition():
                woken.clear()
                await woken.wait()
    return bool(condition())


class Tasks:
    """Background tasks with one owner, who ends them together."""

    def __init__(self) -> None:
        self.running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        # It outlives the request that may have started it, and must not be logged as part of that.
        task = asyncio.create_task(work, context=contextvars.Context())
        self.running.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self.running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("A background task failed", exc_info=error)

    def cancel(self) -> None:
        for task in self.running:
            task.cancel()

    async def close(self) -> None:
        self.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)


class Answers(Generic[T]):
    """Shares one answer between everyone who asks the same question within `seconds` of its asking."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._answers: dict[Hashable, asyncio.Future[T]] = {}

    async def get(self, question: Hashable, ask: Callable[[], Awaitable[T]]) -> T:
        answer = self._answers.get(question)
        if answer is None:
            answer = self._answers[question] = asyncio.ensure_future(ask())
            loop = asyncio.get_running_loop()
            expiry = loop.time() + self._seconds

            def forget(done: asyncio.Future[T]) -> None:
                failed = done.cancelled() or done.exception()
                loop.call_at(0 if failed else expiry, self._answers.pop, question)

            answer.add_done_callback(forget)
        return answer.result() if answer.done() else await asyncio.shield(answer)


@lru_cache(maxsize=1)
def _queue_for_slices(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()


class Pacer:
    """Lets a long loop share the event loop: `if pacer.due(): await pacer.rest()`."""

    def __init__(self) -> None:
        self._until = time.perf_counter() + SLICE_SECONDS

    def due(self) -> bool:
        return time.perf_counter() > self._until

    async def rest(self) -> None:
        """Those who rest go on one at a time. A short request then waits for one slice, not for one of each."""
        async with _queue_for_slices(asyncio.get_running_loop()):
            await asyncio.sleep(0)
        self._until = time.perf_counter() + SLICE_SECONDS

    async def run(self, steps: Iterable[None]) -> None:
        for _ in steps:
            if self.due():
                await self.rest()


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """For a long loop over something that does not change meanwhile."""
    pacer = Pacer()
    for item in items:
        yield item
        if pacer.due():
            await pacer.rest()
