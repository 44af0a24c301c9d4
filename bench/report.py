"""Results, and the Markdown table that sets them against the targets."""

import math
from dataclasses import dataclass, field
from statistics import median

from bench.measures import Samples
from bench.rows import Row

PER_SAMPLE_UNIT = {"s": 1, "ms": 1e3, "µs": 1e6, "MB": 1e-6}
HEADINGS = ("Row", "Steve p50", "Drover p50", "Drover p99", "Samples", "Ratio", "Target", "Verdict")


@dataclass
class Result:
    """One row's samples by server name, or why there are none to compare."""

    row: Row
    samples: dict[str, Samples] = field(default_factory=dict)
    problem: str | None = None


def table(size: str, results: list[Result]) -> str:
    lines = [HEADINGS, ("---", *["--:"] * 6, "---"), *(_cells(size, result) for result in results)]
    problems = [f"\n- {result.row.name}: {result.problem}" for result in results if result.problem]
    return "\n".join(
        [f"### {size.capitalize()}", "", *(f"| {' | '.join(line)} |" for line in lines), *problems]
    )


def figure(value: float, unit: str) -> str:
    return f"{_rounded(value * PER_SAMPLE_UNIT[unit])} {unit}"


def _cells(size: str, result: Result) -> tuple[str, ...]:
    row, target = result.row, result.row.target(size)
    steve, drover = result.samples.get("Steve", []), result.samples.get("Drover", [])
    ratio = median(steve) / median(drover) if steve and drover else None
    verdict = "" if ratio is None else "met" if ratio >= target else "missed"
    return (
        row.name,
        figure(median(steve), row.unit) if steve else "",
        figure(median(drover), row.unit) if drover else "",
        figure(_p99(drover), row.unit) if len(drover) > 1 else "",
        " / ".join(str(len(samples)) for samples in (steve, drover) if samples),
        "" if ratio is None else _rounded(ratio),
        f"{target:g}",
        "failed" if result.problem else verdict,
    )


def _p99(samples: Samples) -> float:
    """By nearest rank, so it is the slowest of fewer than a hundred."""
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
