"""The two outputs of `drover watch`."""

import heapq
import json
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple, Protocol

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from gateway.cli.terminal import aligned, inert
from gateway.client.tracker import Event, Watch
from gateway.shapes import dig, mapping, text
from gateway.times import format_age, parse_time

# How long a row that has changed stays bold.
_FRESH_SECONDS = 3
_SHOWN_PROBLEMS = 3
_MESSAGE_CHARACTERS = 300


class Display(Protocol):
    def open(self) -> AbstractContextManager[object]: ...

    def show(self, event: Event, cluster: str) -> None:
        """`cluster` is the name of the event's cluster."""

    def forget(self, watch: Watch) -> None:
        """The watch has been dropped."""

    def refresh(self) -> None: ...


def _complaint(event: Event, cluster: str) -> str:
    where = " in ".join(filter(None, (event.watch.type, cluster))) if event.watch else ""
    return inert(f"{where}: {event.error}; retrying" if where else f"{event.error}; reconnecting")


class JsonLines:
    """Escapes everything outside ASCII, which covers the control characters that JSON itself lets through."""

    def __init__(self) -> None:
        self._last_errors: dict[Watch | None, str] = {}

    def open(self) -> AbstractContextManager[object]:
        return nullcontext()

    def show(self, event: Event, cluster: str) -> None:
        watch = event.watch
        if event.kind == "error" or watch is None:
            if watch is None or self._last_errors.get(watch) != event.error:
                click.echo(f"drover: {_complaint(event, cluster)}", err=True)
            self._last_errors[watch] = event.error
            return
        self.forget(watch)
        line = {
            "event": event.kind,
            "resourceType": watch.type,
            "cluster": watch.cluster,
            "object": event.object,
        }
        click.echo(json.dumps({key: value for key, value in line.items() if value}, separators=(",", ":")))

    def forget(self, watch: Watch) -> None:
        self._last_errors.pop(watch, None)

    def refresh(self) -> None:
        pass


class _Line(NamedTuple):
    cluster: str
    type: str
    namespace: str
    name: str
    state: str
    message: str
    error: bool
    transitioning: bool
    created: float | None
    # 0 for an object that has not changed since the watch began.
    changed: float


class LiveTable:
    """Where not all rows fit, those with errors are shown first, then the latest to change."""

    def __init__(self, several_types: bool, several_clusters: bool) -> None:
        self._optional = {"TYPE": several_types, "CLUSTER": several_clusters}
        self._lines: dict[tuple[Watch, str], _Line] = {}
        self._synced: set[Watch] = set()
        self._problems: dict[Watch | None, str] = {}
        self._console = Console()
        self._live = Live(console=self._console, screen=True, auto_refresh=False)
        self._drawn: object = None

    @contextmanager
    def open(self) -> Iterator[None]:
        with self._live:
            yield

    def show(self, event: Event, cluster: str) -> None:
        watch, obj = event.watch, event.object
        if event.kind == "error" or watch is None:
            self._problems[watch] = _complaint(event, cluster)
        elif event.kind in ("synced", "resumed"):
            self._synced.add(watch)
            self.forget(watch)
            self._problems.pop(None, None)
        elif event.kind == "remove":
            del self._lines[watch, obj["id"]]
        else:
            metadata = mapping(obj.get("metadata"))
            state = mapping(metadata.get("state"))
            self._lines[watch, obj["id"]] = _Line(
                cluster,
                watch.type,
                text(metadata.get("namespace")),
                text(metadata.get("name")) or obj["id"],
                text(state.get("name")),
                text(dig(state, "message"))[:_MESSAGE_CHARACTERS],
                bool(state.get("error")),
                bool(state.get("transitioning")),
                parse_time(metadata.get("creationTimestamp")),
                time.time() if watch in self._synced else 0,
            )

    def forget(self, watch: Watch) -> None:
        self._problems.pop(watch, None)

    def refresh(self) -> None:
        size, now = self._console.size, time.time()
        problems = list(self._problems.values())[-_SHOWN_PROBLEMS:]
        room = max(size.height - len(problems) - 2, 1)
        chosen = heapq.nlargest(
            room, self._lines.values(), lambda row: (row.error, row.changed, row.transitioning)
        )
        chosen.sort(key=lambda row: row[:4])
        columns = {
            "CLUSTER": [row.cluster for row in chosen],
            "TYPE": [row.type for row in chosen],
            "NAMESPACE": [row.namespace for row in chosen],
            "NAME": [row.name for row in chosen],
            "STATE": [row.state for row in chosen],
            "AGE": [format_age(int(now - row.created)).decode() if row.created else "" for row in chosen],
            "MESSAGE": [row.message for row in chosen],
        }
        kept = [
            [heading, *cells]
            for heading, cells in columns.items()
            if heading == "NAME" or self._optional.get(heading, any(cells))
        ]
        styles = ["bold underline", *(_style(row, now) for row in chosen)]
        lines = [*zip(aligned(list(zip(*kept, strict=True))), styles, strict=True)]
        lines += [(self._summary(len(chosen)), "dim"), *((problem, "red") for problem in problems)]
        if (lines, size) != self._drawn:
            self._drawn = lines, size
            screen = Text("\n", no_wrap=True, overflow="ellipsis").join(Text(*line) for line in lines)
            self._live.update(screen, refresh=True)

    def _summary(self, shown: int) -> str:
        total, errors = len(self._lines), sum(row.error for row in self._lines.values())
        if not (total or self._synced):
            return "Loading…"
        count = f"{shown} of {total}" if shown < total else str(total)
        return f"{count} shown{f', {errors} in error' if errors else ''}. Ctrl-C quits."


def _style(row: _Line, now: float) -> str:
    colour = "red" if row.error else "yellow" if row.transitioning else "default"
    return f"bold {colour}" if now - row.changed < _FRESH_SECONDS else colour
