"""What is measured, in order, and how far ahead of Steve Drover aims to be.

A target is Steve's figure divided by Drover's, on the small data and then on the large.
"""

from dataclasses import dataclass

from bench import agreement, dashboard, measures
from bench.agreement import Check, Essence
from bench.dashboard import Draw
from bench.measures import Measure


@dataclass(frozen=True)
class Row:
    name: str
    small: float
    large: float
    measure: Measure
    check: Check | None = None
    unit: str = "ms"

    def target(self, size: str) -> float:
        return {"small": self.small, "large": self.large}[size]


def timed(
    name: str, small: float, large: float, draw: Draw, essence: Essence = agreement.listing, clients: int = 1
) -> Row:
    """A row that checks and times one shape of request."""
    return Row(name, small, large, measures.requests(draw, clients=clients), Check(draw, essence))


START = Row("start", 2, 7, lambda run: run.starts, Check(dashboard.first_page), unit="s")

ROWS = (
    START,
    Row("second type", 30, 100, lambda run: run.second_type, Check(dashboard.config_map_page)),
    timed("pods of 100 nodes", 20, 30, dashboard.pods_of_nodes),
    timed("whole list", 20, 20, dashboard.all_of("pods")),
    timed("first page", 20, 40, dashboard.first_page),
    timed("any page", 30, 200, dashboard.any_page),
    timed("gzipped page", 30, 200, dashboard.gzipped_page),
    timed("16 clients", 15, 200, dashboard.any_page, clients=16),
    timed("page by label", 30, 200, dashboard.page_by_label),
    timed("restricted page", 15, 30, dashboard.restricted_page),
    timed("search page", 10, 15, dashboard.search_page),
    timed("state summary", 5, 20, dashboard.state_summary, agreement.summary),
    timed("counts", 1.5, 25, dashboard.all_of("counts"), agreement.counts),
    timed("schemas", 3, 3, dashboard.all_of("schemas"), agreement.schemas),
    timed("one object", 1, 1, dashboard.one_pod, agreement.one_object),
    timed("proxied GET", 0.8, 0.8, dashboard.proxied_pod, agreement.one_object),
    Row("delivered event", 6, 6, measures.delivered_event, unit="µs"),
    Row("memory loaded", 1.25, 8, lambda run: run.memory_loaded, unit="MB"),
    Row("memory at the end", 1.5, 8, measures.memory, unit="MB"),
)
