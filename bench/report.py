"""Results, and the Markdown tables that set them against the targets."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from bench.measures import CROWD, Samples
from bench.rows import TIMES, Row, p99

PER_SAMPLE_UNIT = {"s": 1, "ms": 1e3, "µs": 1e6, "MB": 1e-6, TIMES: 1}
# How much a figure may grow with ten times the objects.
GROWTH = {"start": 10, "memory loaded": 10, "first page": 3, "any page": 3}


@dataclass
class Result:
    """One row's samples by server name, or why there are none to compare."""

    row: Row
    samples: dict[str, Samples] = field(default_factory=dict)
    crowded: dict[str, Samples] = field(default_factory=dict)
    floor: Samples = field(default_factory=list)
    problem: str | None = None

    @property
    def ratio(self) -> float | None:
        return _ratio(self.samples.get("Steve"), self.samples.get("Drover"))

    def shown(self, samples: Samples | None, statistic: Callable[[Samples], float] | None = None) -> str:
        return figure((statistic or self.row.statistic)(samples), self.row.unit) if samples else ""

    def verdict(self, met: bool | None) -> str:
        return "failed" if self.problem else "" if met is None else "met" if met else "**missed**"


def tables(scenario: str, results: list[Result]) -> str:
    compared = [result for result in results if result.row.bound is None]
    crowded = [result for result in results if result.crowded]
    parts = [
        table(
            ("Work", "Steve", "p99", "Drover", "p99", "Floor", "Samples", "Ratio", "Target", ""),
            [_compared(scenario, result) for result in compared],
        ),
        _worst(scenario, compared),
        table(
            (f"{CROWD} clients, time per reply", "Steve", "p99", "Drover", "p99", "Ratio"),
            map(_crowded, crowded),
        ),
        table(
            ("Work", "Steve", "Drover", "Worst sample", "At most", ""),
            [_bounded(result, result.row.bound) for result in results if result.row.bound is not None],
        ),
        _problems(results),
    ]
    return "\n\n".join(filter(None, parts))


def growth(before: list[Result], after: list[Result]) -> str:
    lines = []
    for old, new in zip(before, after, strict=True):
        row, fewer, more = new.row, old.samples.get("Drover"), new.samples.get("Drover")
        times, most = _ratio(more, fewer), GROWTH.get(row.name)
        if row.bound is not None:
            aim = (
                "",
                figure(row.bound, row.unit),
                new.verdict(row.statistic(more) <= row.bound if more else None),
            )
        else:
            aim = _times(times), _times(most), new.verdict(times <= most if times and most else None)
        lines.append((row.name, old.shown(fewer), new.shown(more), *aim))
    grown = table(("Work", "Large", "Huge", "Growth", "At most", ""), lines)
    return "\n\n".join(filter(None, (grown, _problems(before + after))))


def replace_section(page: Path, name: str, text: str) -> None:
    """Put `text` between the page's two comments that hold `name`, or add them at its end."""
    opening, closing, old = f"<!-- {name} -->", f"<!-- /{name} -->", page.read_text()
    section = f"{opening}\n\n{text}\n\n{closing}"
    new, found = re.subn(f"{opening}.*?{closing}", lambda _: section, old, flags=re.S)
    page.write_text(new if found else f"{old}\n{section}\n")


def figure(value: float, unit: str) -> str:
    return _times(value) if unit == TIMES else f"{rounded(value * PER_SAMPLE_UNIT[unit])} {unit}"


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _compared(scenario: str, result: Result) -> tuple[str, ...]:
    ratio, target = result.ratio, result.row.ahead.get(scenario)
    return (
        result.row.name,
        *_spreads(result, result.samples),
        result.shown(result.floor),
        " / ".join(str(len(samples)) for samples in result.samples.values()),
        _times(ratio),
        _times(target),
        result.verdict(ratio >= target if ratio and target else None),
    )


def _crowded(result: Result) -> tuple[str, ...]:
    ratio = _ratio(result.crowded.get("Steve"), result.crowded.get("Drover"))
    return result.row.name, *_spreads(result, result.crowded), _times(ratio)


def _bounded(result: Result, bound: float) -> tuple[str, ...]:
    row, ours = result.row, result.samples.get("Drover")
    return (
        row.name,
        result.shown(result.samples.get("Steve")),
        result.shown(ours),
        result.shown(ours, max),
        figure(bound, row.unit),
        result.verdict(row.statistic(ours) <= bound if ours else None),
    )


def _spreads(result: Result, by_server: dict[str, Samples]) -> Iterable[str]:
    for samples in (by_server.get(name, []) for name in ("Steve", "Drover")):
        yield result.shown(samples)
        yield result.shown(samples, p99) if len(samples) > 1 else ""


def _worst(scenario: str, results: list[Result]) -> str:
    """Nothing where the scenario has targets."""
    compared = [each for each in results if each.ratio]
    if not compared or any(scenario in each.row.ahead for each in compared):
        return ""
    ratio, name = min((each.ratio or 0, each.row.name) for each in compared)
    return f"The worst ratio is {_times(ratio)}: {name}."


def _problems(results: list[Result]) -> str:
    return "\n".join(f"- {result.row.name}: {result.problem}" for result in results if result.problem)


def _ratio(above: Samples | None, below: Samples | None) -> float | None:
    return median(above) / median(below) if above and below else None


def _times(ratio: float | None) -> str:
    return f"{rounded(ratio)}{TIMES}" if ratio else ""


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns in which no row has anything."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    lines = list(zip(*columns, strict=True))
    lines[1:1] = [("---", *["--:"] * (len(columns) - 1))] if lines else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
