"""What a list request should give, worked out naively from the whole list. It shares no code with Drover.

With `quirks` it makes Steve's mistakes instead, each by its name in docs/differences.md. So a difference in a
list is explained only if the model reproduces both answers.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cmp_to_key
from ipaddress import ip_address
from typing import Any, Literal

from bench.rig.objects import Object

QUIRKS = (
    "literal-match",
    "numeric-comparison",
    "order-by-value",
    "list-parameters",
    "real-ages",
    "ties",
    "label-queries",
)

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365 * 86400}
_BYTES = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
# The timestamps that each ageing column may count from.
_CLOCKS = {
    "Age": ("metadata.creationTimestamp",),
    "Last Seen": ("lastTimestamp", "deprecatedLastTimestamp"),
    "First Seen": ("firstTimestamp", "deprecatedFirstTimestamp"),
    "Last Schedule": ("status.lastScheduleTime",),
    "Duration": ("status.startTime",),
    "Restarts": ("status.containerStatuses.0.lastState.terminated.finishedAt",),
}


def lookup(value: Any, path: str) -> Any:
    for step in re.findall(r"(?<=\[)[^]]+|[^.\[\]]+", path):
        if isinstance(value, list) and step.isdigit():
            value = value[int(step)] if int(step) < len(value) else None
        elif isinstance(value, list):
            value = [item[step] for item in value if step in item] or None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def moment(row: Object, column: str) -> float | None:
    stamps = filter(None, (lookup(row, path) for path in _CLOCKS.get(column, ())))
    return next((datetime.fromisoformat(stamp).timestamp() for stamp in stamps), None)


def seconds(text: str) -> int | None:
    parts = re.findall(r"(\d+)([smhdy])", text) if re.fullmatch(r"(\d+[smhdy])+", text) else ()
    return sum(int(amount) * _SECONDS[unit] for amount, unit in parts) if parts else None


def spelled(value: Any) -> str:
    if isinstance(value, list):
        return "|".join(map(spelled, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Field:
    path: str
    kind: Literal["name", "text", "number", "label", "age", "restarts", "last restart"] = "text"
    # The Table column's name, if it is one.
    column: str = ""
    # Steve can query it.
    indexed: bool = True

    def of(self, row: Object) -> Any:
        if self.kind == "restarts":
            return int(row["metadata"]["fields"][3].split()[0])
        return moment(row, self.column) if self.kind in ("age", "last restart") else lookup(row, self.path)

    def rank(self, row: Object, quirks: Collection[str]) -> tuple[Any, ...]:
        value = self.of(row)
        if value is None:
            return (0,) if self.kind in ("name", "text", "age") else (9,)
        if self.kind not in ("name", "text", "label"):
            return 1, -value if self.kind == "last restart" else value
        text = spelled(value)
        if text and self.kind != "name" and "order-by-value" not in quirks:
            if self.column == "Duration" and not lookup(row, "status.completionTime"):
                return 2, -(moment(row, self.column) or 0)
            if (amount := _amount(text)) is not None:
                return 1, amount
            with suppress(ValueError):
                return 3, int(ip_address(text))
        return (5, text.encode().lower()) if text else (0,)


def _amount(text: str) -> float | None:
    if match := re.fullmatch(r"(-?\d+(?:\.\d+)?)([KMG]i)?", text):
        return float(match[1]) * _BYTES.get(match[2], 1)
    return seconds(text)


@dataclass(frozen=True)
class Term:
    field: Field
    # As a filter spells it; "" and "!" test whether a label exists.
    op: str
    values: tuple[str, ...] = ()

    def holds(self, row: Object, quirks: Collection[str]) -> bool:
        value, op = self.field.of(row), self.op.lower()
        text, negated = spelled(value), op.startswith(("!", "not"))
        if value is None and self.field.kind == "label":
            return negated
        if op in ("", "!"):
            return not negated
        wanted = self.values[0]
        if op in ("<", ">", "lt", "gt"):
            return self._compare(value, op in ("<", "lt"), "numeric-comparison" in quirks)
        if op.endswith("~"):
            return (wanted.encode().lower() in text.encode().lower()) != negated
        if op.endswith("in"):
            return (text in self.values) != negated
        if op.endswith("contains") and self.field.kind != "label":
            return (wanted in text.split("|")) != negated
        if "literal-match" in quirks:
            wanted = re.sub(r"[_%\\]", r"\\\g<0>", wanted)
        return (text == wanted) != negated

    def _compare(self, value: Any, less: bool, as_steve: bool) -> bool:
        limit = self.values[0]
        if as_steve and self.field.kind == "label":
            return bool(value < f"{limit}.0" if less else value > f"{limit}.0")
        if (amount := _amount(spelled(value))) is None:
            return as_steve and not less
        return amount < int(limit) if less else amount > int(limit)


@dataclass(frozen=True)
class Sort:
    field: Field
    descending: bool = False
    address: bool = False

    def rank(self, row: Object, quirks: Collection[str]) -> tuple[Any, ...]:
        if not self.address:
            return self.field.rank(row, quirks)
        try:
            return (int(ip_address(spelled(self.field.of(row)))),)
        except ValueError:
            return (0,)


@dataclass(frozen=True)
class Question:
    filters: Sequence[Sequence[Term]] = ()
    # From labelSelector and fieldSelector.
    selected: Sequence[Term] = ()
    places: Sequence[str] = ()
    outside_places: bool = False
    sort: Sequence[Sort] = ()
    page: int = 1
    pagesize: int = 0
    limit: int = 0
    summary: Sequence[Field] = ()
    summary_only: bool = False
    summary_by_namespace: bool = False

    def explains(
        self, reply: Object, rows: Sequence[Object], projects: Mapping[str, str], quirks: Collection[str] = ()
    ) -> bool:
        """Whether `reply` is the answer for a caller whose whole list is `rows`. `projects` is by namespace."""
        passed = sorted(
            (row for row in rows if self._passes(row, projects, quirks)),
            key=lambda row: (row["id"].lower(), row["id"]),
        )
        order = self._order(quirks)
        passed.sort(key=order)
        size = min(
            filter(None, (self.pagesize, "list-parameters" not in quirks and self.limit)), default=None
        )
        start = (self.page - 1) * self.pagesize
        end = start + size if size else len(passed)
        page = passed[start:end]
        if not self.summary_only:
            by_id = {row["id"]: row for row in passed}
            given = [by_id.pop(row["id"], {}) for row in reply["data"]]
            if len(given) != len(page) or not all(given):
                return False
            if any(
                a is not b and ("ties" not in quirks or order(a) != order(b))
                for a, b in zip(given, page, strict=True)
            ):
                return False
            page = given
        following = str(end) if end < len(passed) and not self.summary_only else None
        # Steve then counts other rows, or the values of other labels.
        miscounted = "label-queries" in quirks and (size or self._filtered_labels)
        expected, found = (
            [each for each in summary if not (miscounted and "labels" in each["property"])]
            for summary in (self._summarize(page), reply.get("summary", []))
        )
        return (len(passed), following, expected) == (reply.get("count", 0), reply.get("continue"), found)

    @property
    def _filtered_labels(self) -> set[Field]:
        return {term.field for clause in self.filters for term in clause if term.field.kind == "label"}

    def _passes(self, row: Object, projects: Mapping[str, str], quirks: Collection[str]) -> bool:
        if self.places:
            namespace = row["id"] if row["kind"] == "Namespace" else row["metadata"].get("namespace")
            if (namespace in self.places or projects.get(namespace) in self.places) == self.outside_places:
                return False
        selected = () if "list-parameters" in quirks else self.selected
        clauses = (*self.filters, *([term] for term in selected))
        return all(any(term.holds(row, quirks) for term in clause) for clause in clauses)

    def _order(self, quirks: Collection[str]) -> Any:
        def compare(a: Object, b: Object) -> int:
            for key in self.sort or [Sort(Field("id", "name"))]:
                if "real-ages" in quirks and (
                    key.field.kind in ("age", "last restart") or key.field.column == "Duration"
                ):
                    # Steve's order by an age depends on when it read each rounded cell.
                    return 0
                if "label-queries" in quirks and key.field in self._filtered_labels:
                    # Steve then sorts a row that lacks the label by another of its labels.
                    return 0
                one, two = key.rank(a, quirks), key.rank(b, quirks)
                if one != two:
                    return 1 if (one > two) != key.descending else -1
            return 0

        return cmp_to_key(compare)

    def _summarize(self, page: Sequence[Object]) -> list[Object]:
        entries = []
        for field in self.summary:
            counts: Object = {}
            for row in page:
                if text := spelled(field.of(row)):
                    entry = counts.setdefault(text, {"total": 0})
                    entry["total"] += 1
                    if self.summary_by_namespace and (namespace := row["metadata"].get("namespace")):
                        entry.setdefault("namespace", Counter())[namespace] += 1
            name = re.sub(r"\.(\d)", r"[\1]", re.sub(r"\[([a-z]+)\]", r".\1", field.path))
            name = re.sub(r"\.(\w+-\w+)$", r"[\1]", name)
            if counts:
                entries.append({"property": name, "counts": counts})
        return sorted(entries, key=lambda entry: str(entry["property"]))
