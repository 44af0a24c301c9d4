"""One line for each record, as JSON or text, with the id of the request that caused it."""

import logging
import time
from contextvars import ContextVar
from typing import Any

from msgspec.json import encode

request_id: ContextVar[str] = ContextVar("request_id", default="")


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03d}Z"
    fields = {
        "time": moment,
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": record.getMessage(),
    }
    return fields | ({"request": id} if (id := request_id.get()) else {}) | getattr(record, "fields", {})


def _json(value: object) -> str:
    return encode(value, enc_hook=str).decode()


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        trace = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        return _json(_fields(record) | trace)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        start = " ".join(fields.pop(key) for key in ("time", "level", "message"))
        line = " ".join(
            [start, *(f"{key}={_json(value)}" for key, value in fields.items() if key != "logger")]
        )
        # A message may hold anyone's text, which must not start a line or steer a terminal.
        line = line if line.isprintable() else ascii(line)[1:-1]
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line


def configure(as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if as_json else TextFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
