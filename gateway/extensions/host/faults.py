"""An extension's exception is logged under its name, and goes no further than what it was asked to do."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from cachetools import TTLCache

from gateway.errors import ApiError

T = TypeVar("T")

logger = logging.getLogger(__name__)

# A fault may recur for each of thousands of objects, so the same one is logged only this often.
REPEAT_SECONDS = 60

_logged: TTLCache[tuple[str, str, type], bool] = TTLCache(1024, REPEAT_SECONDS)


def report(extension: str, work: str, error: Exception) -> None:
    if (key := (extension, work, type(error))) not in _logged:
        _logged[key] = True
        logger.error("The extension %s failed %s", extension, work, exc_info=error)


@contextmanager
def blaming(extension: str, work: str) -> Iterator[None]:
    """Around an extension's part in a request."""
    try:
        yield
    except ApiError:
        raise
    except Exception as error:
        report(extension, work, error)
        message = f"the extension {extension} failed {work}; Drover's log says why"
        raise ApiError(500, "ServerError", message) from error


def guarded(extension: str, work: str, function: Callable[..., T]) -> Callable[..., T | None]:
    """The same function, giving None in place of an exception."""

    def call(*arguments: object) -> T | None:
        try:
            return function(*arguments)
        except Exception as error:
            report(extension, work, error)
            return None

    return call
