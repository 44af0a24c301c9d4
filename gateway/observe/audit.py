"""Who did what. An entry holds names and paths only: never a header, a body or a query, where secrets travel."""

import logging
import logging.handlers
import os
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path

from gateway.errors import SetupError
from gateway.observe.logs import JsonFormatter

logger = logging.getLogger("audit")

# Describes whoever made the request that is being served.
caller: ContextVar[Callable[[], dict[str, object]]] = ContextVar("caller", default=dict)


def to_file(path: Path) -> None:
    """Instead of among the other logs. The file is opened again after it has been rotated."""
    try:
        os.close(os.open(path, os.O_CREAT | os.O_APPEND | os.O_WRONLY, 0o600))
        handler = logging.handlers.WatchedFileHandler(path, encoding="utf-8")
    except OSError as error:
        raise SetupError(f"cannot write the audit log {path}: {error.strerror}") from error
    handler.setFormatter(JsonFormatter())
    logger.handlers, logger.propagate = [handler], False


def record(event: str, **fields: object) -> None:
    described = caller.get()() | fields
    logger.info(event, extra={"fields": {key: value for key, value in described.items() if value}})
