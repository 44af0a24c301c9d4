"""Table cells that keep ageing after the API server has printed them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from msgspec.json import encode

from gateway import data
from gateway.cache.row import Row
from gateway.kube.jsonpath import first_match
from gateway.kube.resources import Resource
from gateway.kube.tables import Columns
from gateway.query.columns import Reader
from gateway.query.fields import is_index, walk
from gateway.query.values import Order
from gateway.times import format_time, parse_time

# Takes the object and the printed cell. Gives the moment and the text around its age, if the cell ages.
Clock = Callable[[dict[str, Any], Any], tuple[float, bytes] | None]


class Cells:
    """How one type's cells are stored and queried."""

    def __init__(self, resource: Resource, columns: Columns) -> None:
        self._columns = columns
        self._clocks: dict[int, Clock] = {}
        # A custom resource's date columns are sent as timestamps, which need no ageing.
        self._dates: dict[int, str] = {}
        self._restarts: int | None = None
        # Columns that stop ageing at some point, and from then on hold a duration.
        self._spans: set[int] = set()
        rules = data.load("cells")
        timed = {**rules["*"], **rules.get(resource.id, {})}
        for index, column in enumerate(columns):
            name = column.get("name")
            if resource.definition:
                declared = resource.definition.columns
                if 0 < index <= len(declared) and declared[index - 1].type == "date":
                    self._dates[index] = declared[index - 1].path
            elif name in timed:
                self._clocks[index] = partial(_age, timed[name]["since"], timed[name].get("until"))
                if "until" in timed[name]:
                    self._spans.add(index)
            elif name == "Restarts" and resource.id == "pod":
                self._clocks[index] = _last_restart
                self._restarts = index

    def store(self, obj: dict[str, Any], cells: list[Any], dates: bool) -> tuple[bytes, tuple[int, ...]]:
        """The `cells` and `moments` of a row."""
        parts = [encode(cell).replace(b"%", b"%%") for cell in cells]
        moments = []
        for index, clock in self._clocks.items():
            if index < len(cells) and (timed := clock(obj, cells[index])):
                moments.append(int(timed[0]))
                parts[index] = timed[1]
        for index, path in self._dates.items() if dates else ():
            if index < len(cells) and parse_time(value := first_match(obj, path)) is not None:
                parts[index] = encode(value)
        return b',"fields":[%b]' % b",".join(parts), tuple(moments)

    def reader(self, path: tuple[str, ...]) -> Reader:
        """For a path below metadata.fields. A cell that ages reads as its moment in Unix milliseconds."""
        index = int(path[0]) if path and is_index(path[0]) else len(self._columns)
        if index == self._restarts:
            if path[1:] == ("1",):
                return Reader(
                    lambda row: str(walk(_values(row), path[:1])).partition("(")[2][:-5] or None, Order.RECENT
                )
            return Reader(lambda row: str(walk(_values(row), path[:1])).partition(" ")[0], Order.NUMBER)
        if index in self._spans:
            return Reader(lambda row: _span(walk(_values(row), path)), Order.ELAPSED)
        if index in self._clocks:
            return Reader(lambda row: _known(walk(_values(row), path)), Order.VALUE)
        column = self._columns[index] if index < len(self._columns) else {}
        if column.get("format") == "name":
            order = Order.TEXT
        elif (
            column.get("type") in ("integer", "number")
            or "number of" in column.get("description", "").lower()
        ):
            order = Order.NUMBER
        else:
            order = Order.VALUE
        return Reader(lambda row: walk(_values(row), path), order)


def _values(row: Row) -> Any:
    if not row.cells:
        return None
    filled = row.cells % tuple([b"%d000" % moment for moment in row.moments])
    return msgspec.json.decode(filled[len(b',"fields":') :])


def _known(cell: Any) -> Any:
    return None if cell in ("<none>", "<unknown>") else cell


def _span(cell: Any) -> Any:
    """A duration once it has ended, and until then the time at which it began."""
    return format_time(int(cell) // 1000) if str(cell).isdigit() else cell


def _age(since: list[str], until: str | None, obj: dict[str, Any], cell: Any) -> tuple[float, bytes] | None:
    if not (until and first_match(obj, until)):
        for path in since:
            if (moment := parse_time(first_match(obj, path))) is not None:
                return moment, b'"%b"'
    return None


def _last_restart(pod: dict[str, Any], cell: Any) -> tuple[float, bytes] | None:
    count, _, ago = str(cell).partition(" ")
    if not ago:
        return None
    status = pod["status"]
    statuses = status.get("initContainerStatuses", [])
    if first_match(status, '.conditions[?(@.type=="Initialized")].status') != "False":
        # From here on, kubectl counts only the init containers that keep running.
        sidecars = {
            c["name"] for c in pod["spec"].get("initContainers", ()) if c.get("restartPolicy") == "Always"
        }
        statuses = [each for each in statuses if each["name"] in sidecars] + status.get(
            "containerStatuses", []
        )
    moments = filter(None, map(parse_time, walk(statuses, ("lastState", "terminated", "finishedAt")) or ()))
    latest = max(moments, default=None)
    return None if latest is None else (latest, b'"%d (%%b ago)"' % int(count))
