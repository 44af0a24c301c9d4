"""The base of the types that Drover computes for each caller. A watch computes again and sends the difference."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gateway import data
from gateway.cache.cursor import Event
from gateway.cache.readers import reader
from gateway.cache.row import Row
from gateway.errors import not_allowed, not_found
from gateway.kube.resources import object_id
from gateway.query.params import Query
from gateway.query.run import Page, run_query
from gateway.query.table import Table
from gateway.query.terms import Clause
from gateway.signals import Signal, until
from gateway.v1.links import template
from gateway.v1.types import Interest, Listing, Methods, Outcome, Stream, Type, Viewer

# The least time between two computations for one watch.
_SPACING_SECONDS = 0.25
_LINK_OF_METHOD = {"PUT": "update", "PATCH": "patch", "DELETE": "remove"}

READ_ONLY = Methods(("GET",), ("GET",))


def table_of(rows: Iterable[Row]) -> Table[Row]:
    return Table(reader, rows)


class Declared(Type):
    """A type described in schemas/v1.yaml. By itself it is only a schema, such as an action's input."""

    offered = Methods((), ())

    def __init__(self, id: str, declaration: dict[str, Any] | None = None) -> None:
        self.declaration = declaration or data.load("v1")[id]
        super().__init__(
            id, self.declaration["plural"], self.declaration.get("attributes", {}).get("namespaced", False)
        )

    def methods(self, viewer: Viewer) -> Methods:
        return self.offered

    def visible(self, viewer: Viewer) -> bool:
        return True

    def describe(self) -> dict[str, Any]:
        writable = self.declaration.get("writable") or "PUT" in self.offered.resource or not self.offered
        fields = {
            name: {"type": type, "create": writable, "update": writable}
            for name, type in self.declaration["fields"].items()
        }
        attributes = self.declaration.get("attributes")
        return {"resourceFields": fields, **({"attributes": attributes} if attributes else {})}

    def linker(self, viewer: Viewer) -> Callable[[Row], bytes]:
        links = [_LINK_OF_METHOD[method] for method in self.methods(viewer).resource if method != "GET"]
        parts = template(f"{viewer.root}/v1/{self.plural}", links, self.resource_actions)
        return lambda row: row.path.join(parts)

    async def list(
        self, viewer: Viewer, query: Query, within: Sequence[Clause] = (), revision: int = 0
    ) -> Listing:
        raise not_allowed(f"{self.id} cannot be listed")

    async def get(self, viewer: Viewer, namespace: str, name: str) -> Outcome:
        raise not_found(f"there is no {self.id} {object_id(namespace, name)!r}")

    async def follow(self, viewer: Callable[[], Viewer], interest: Interest) -> tuple[Stream, Sequence[Row]]:
        raise not_allowed(f"schema {self.id} does not support watching")


class Computed(Declared):
    offered = READ_ONLY
    # A watch sends the first change at once, and later ones at most this often, unless they are urgent.
    batch_seconds = 0.0
    # Any id fetches its one row.
    single = False

    @abstractmethod
    def compute(self, viewer: Viewer) -> Table[Row]: ...

    @abstractmethod
    def signals(self, viewer: Viewer) -> Sequence[Signal]:
        """What may change the rows, besides the caller's rights."""

    async def prepare(self, viewer: Viewer) -> str:
        """Wait for what the rows depend on. Gives a warning if they will be incomplete."""
        return ""

    def urgency(self, viewer: Viewer) -> object:
        """A change of this ends a watch's batching early."""
        return viewer.audience

    def difference(self, viewer: Viewer, known: dict[str, Row], rows: dict[str, Row]) -> list[Event]:
        events = [Event("remove", row, None) for id, row in known.items() if id not in rows]
        for id, row in rows.items():
            if id not in known or known[id].body != row.body:
                events.append(Event("change" if id in known else "create", row, None))
        return events

    def greeting(self, rows: Sequence[Row]) -> list[Event]:
        """What a watch starts with when it has not asked for a snapshot."""
        return []

    async def list(
        self, viewer: Viewer, query: Query, within: Sequence[Clause] = (), revision: int = 0
    ) -> Listing:
        warning = await self.prepare(viewer)
        table = self.compute(viewer)
        page = await run_query(table, query, within) if self.queryable else Page(table.rows(), 0, None, [])
        return Listing(page, None, warning)

    async def get(self, viewer: Viewer, namespace: str, name: str) -> Outcome:
        warning = await self.prepare(viewer)
        table = self.compute(viewer)
        row = table.rows()[0] if self.single else table.get(object_id(namespace, name))
        return Outcome(row, 200, [warning]) if row else await super().get(viewer, namespace, name)

    async def follow(self, viewer: Callable[[], Viewer], interest: Interest) -> tuple[Stream, Sequence[Row]]:
        await self.prepare(viewer())
        stream = _Recomputing(self, viewer, interest)
        return stream, stream.start()


class _Recomputing:
    revision: int | None = None

    def __init__(self, type: Computed, viewer: Callable[[], Viewer], interest: Interest) -> None:
        self._type = type
        self._viewer = viewer
        self._interest = interest
        live = viewer().live
        self._urgent_signals = live.authority.changed, live.cache.writers.changed
        self._signals = *type.signals(viewer()), live.authority.changed
        self._sent_at = float("-inf")
        self._waiting: list[Event] = []
        self._known = self._compute()

    def start(self) -> Sequence[Row]:
        rows = list(self._known.values())
        if self._interest.snapshot:
            return rows
        self._waiting = self._type.greeting(rows)
        return ()

    def _compute(self) -> dict[str, Row]:
        viewer = self._viewer()
        self._seen, self._urgency, self._computed_at = (
            self._fired(),
            self._type.urgency(viewer),
            time.monotonic(),
        )
        return {row.id: row for row in self._type.compute(viewer).rows() if self._interest.covers(row)}

    def _fired(self) -> int:
        return sum(signal.count for signal in self._signals)

    async def read(self) -> list[Event]:
        type = self._type
        while not self._waiting:
            await until(self._signals, lambda: self._fired() != self._seen)
            await asyncio.sleep(max(self._computed_at + _SPACING_SECONDS - time.monotonic(), 0.01))
            if (batching := self._sent_at + type.batch_seconds - time.monotonic()) > 0:
                await until(
                    self._urgent_signals, lambda: type.urgency(self._viewer()) != self._urgency, batching
                )
            known, self._known = self._known, self._compute()
            if events := type.difference(self._viewer(), known, self._known):
                self._waiting, self._sent_at = events, time.monotonic()
        events, self._waiting = self._waiting, []
        return events

    def skip(self) -> None:
        self._known = self._compute()

    def close(self) -> None:
        self._known.clear()
