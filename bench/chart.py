"""The ratios to Steve as an SVG. It brings its own background, so it reads on a light or a dark page."""

import math
from collections.abc import Mapping
from html import escape

from bench.report import Result, rounded
from bench.rows import TIMES

_LABELS, _PANEL, _GAP, _TOP, _LINE = 140, 330, 30, 78, 22
_LOWEST, _HIGHEST = 0.5, 4000
_STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 } .title { font-size: 15px; font-weight: 600 }
.page { fill: #fff } .note { fill: #59636e } .grid { stroke: #d1d9e0 } .target { stroke: #1f2328; stroke-width: 2 }
.met { fill: #54aeff } .missed { fill: #e16f24 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .page { fill: #0d1117 } .note { fill: #9198a1 } .grid { stroke: #3d444d }
  .target { stroke: #f0f6fc } .met { fill: #1f6feb }
}"""


def draw(by_scenario: Mapping[str, list[Result]]) -> str:
    panels = {name: [each for each in results if each.row.ahead] for name, results in by_scenario.items()}
    names = [result.row.name for result in next(iter(panels.values()))]
    width, bottom = _LABELS + len(panels) * (_PANEL + _GAP), _TOP + len(names) * _LINE
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 30}" width="{width}" role="img">',
        f"<title>Steve's figures divided by Drover's</title><style>{_STYLE}</style>",
        '<rect class="page" width="100%" height="100%" rx="6"/>',
        _text(16, 26, "Steve's time or memory, divided by Drover's", "title"),
        _text(
            16,
            44,
            "Longer is better, on a log scale. A tick marks the target; an orange bar misses it.",
            "note",
        ),
        *(
            _text(_LABELS - 10, _TOP + line * _LINE + 15, name, anchor="end")
            for line, name in enumerate(names)
        ),
    ]
    for number, (scenario, results) in enumerate(panels.items()):
        parts.append(f'<g transform="translate({_LABELS + number * (_PANEL + _GAP)})">')
        parts.append(_text(0, _TOP - 8, scenario.capitalize(), "title"))
        for ratio in 1, 10, 100, 1000:
            parts.append(_rule(_x(ratio), _TOP, bottom, "grid"))
            parts.append(_text(_x(ratio), bottom + 16, f"{ratio:,}{TIMES}", "note", "middle"))
        for line, result in enumerate(results):
            parts += _bar(_TOP + line * _LINE, result.ratio, result.row.ahead[scenario])
        parts.append("</g>")
    return "\n".join([*parts, "</svg>\n"])


def _bar(top: int, ratio: float | None, target: float) -> list[str]:
    if ratio is None:
        return []
    kind = "met" if ratio >= target else "missed"
    return [
        f'<rect class="{kind}" y="{top + 4}" width="{_x(ratio):.1f}" height="14" rx="2"/>',
        _rule(_x(target), top + 2, top + 20, "target"),
        _text(_x(max(ratio, target)) + 6, top + 15, f"{rounded(ratio)}{TIMES}"),
    ]


def _x(ratio: float) -> float:
    return _PANEL * math.log(min(max(ratio, _LOWEST), _HIGHEST) / _LOWEST, _HIGHEST / _LOWEST)


def _rule(x: float, top: int, bottom: int, kind: str) -> str:
    return f'<path class="{kind}" d="M{x:.1f} {top}V{bottom}"/>'


def _text(x: float, y: int, text: str, kind: str = "", anchor: str = "start") -> str:
    return f'<text class="{kind}" x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'
