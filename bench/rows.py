"""What is measured on the small and the large data, in order, and what Drover aims for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from statistics import median

from bench import agreement, dashboard, disturbances, floors, measures
from bench.agreement import Check, Essence
from bench.dashboard import Draw
from bench.measures import CROWD, Measure, Samples

TIMES = "\N{MULTIPLICATION SIGN}"


def p99(samples: Samples) -> float:
    """By nearest rank, so it is the slowest of fewer than a hundred."""
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


@dataclass(frozen=True)
class Row:
    name: str
    measure: Measure
    # By scenario, the least that Steve's figure divided by Drover's should be.
    ahead: Mapping[str, float] = field(default_factory=dict)
    check: Check | None = None
    unit: str = "ms"
    floor: Measure | None = None
    # The same measure with many clients.
    crowd: Measure | None = None
    # The most that Drover's own figure should be.
    bound: float | None = None
    statistic: Callable[[Samples], float] = median
    drover_only: bool = False


def by(small: float, large: float) -> dict[str, float]:
    return {"small": small, "large": large}


def timed(
    name: str,
    ahead: Mapping[str, float],
    draw: Draw,
    essence: Essence = agreement.listing,
    floor: Measure = floors.same_bytes,
) -> Row:
    """A row that checks and times one shape of request."""
    crowd = measures.requests(draw, clients=CROWD, seconds=1)
    return Row(name, measures.requests(draw), ahead, Check(draw, essence), floor=floor, crowd=crowd)


def relayed(name: str, ahead: Mapping[str, float], draw: Draw, direct: Draw) -> Row:
    """Most of such a request is the API server's time, which swings, so it is sampled for longer."""
    row = timed(name, ahead, draw, agreement.one_object, floors.api_server(direct))
    return replace(row, measure=measures.requests(draw, count=10_000, seconds=10))


def disturbed(name: str, measure: Measure) -> Row:
    return Row(f"a page's p99 during {name}", measure, bound=0.06, statistic=p99, drover_only=True)


def _second_type_floor(run: measures.Run) -> Samples:
    measures.requests(dashboard.config_map_page, count=1)(run)
    return floors.same_bytes(run)


START = Row(
    "start",
    lambda run: run.starts,
    by(2, 7),
    Check(dashboard.first_page),
    "s",
    floors.api_server(dashboard.pod_table),
)
MEMORY_LOADED = Row(
    "memory loaded", lambda run: run.memory_loaded, by(1.25, 8), unit="MB", floor=floors.imports
)
MEMORY_AT_END = Row("memory at the end", measures.memory, by(1.5, 8), unit="MB", floor=floors.imports)
LONGEST_HOLD = Row("the event loop's longest delay", disturbances.longest_hold, bound=0.05, drover_only=True)

ROWS = (
    START,
    Row(
        "second type",
        lambda run: run.second_type,
        by(30, 100),
        Check(dashboard.config_map_page),
        floor=_second_type_floor,
    ),
    timed("pods of 100 nodes", by(20, 30), dashboard.pods_of_nodes),
    timed("whole list", by(20, 20), dashboard.all_of("pods")),
    timed("first page", by(20, 40), dashboard.first_page),
    timed("any page", by(30, 200), dashboard.any_page),
    timed("gzipped page", by(30, 200), dashboard.gzipped_page),
    Row(
        f"{CROWD} clients",
        measures.requests(dashboard.any_page, clients=CROWD),
        by(15, 200),
        floor=floors.same_bytes,
    ),
    timed("page by label", by(30, 200), dashboard.page_by_label),
    timed("restricted page", by(15, 30), dashboard.restricted_page),
    timed("search page", by(10, 15), dashboard.search_page),
    timed("state summary", by(5, 20), dashboard.state_summary, agreement.summary),
    timed("counts", by(1.5, 25), dashboard.all_of("counts"), agreement.counts),
    timed("schemas", by(3, 3), dashboard.all_of("schemas"), agreement.schemas),
    relayed("one object", by(1, 1), dashboard.one_pod, dashboard.one_pod_table),
    relayed("proxied GET", by(0.8, 0.8), dashboard.proxied_pod, dashboard.proxied_pod),
    Row("delivered event", measures.delivered_event, by(6, 6), unit="µs", floor=floors.socket_write),
    MEMORY_LOADED,
    MEMORY_AT_END,
    Row("memory at its peak", measures.peak_memory, unit="MB", floor=floors.imports),
    Row("the user's own delete shows in a list", disturbances.own_delete, bound=1),
    Row("a /v3 page, over a /v1 page", disturbances.v3_page, unit=TIMES, bound=3, drover_only=True),
    Row(
        "a proxied stream's time, over direct",
        disturbances.proxied_stream,
        unit=TIMES,
        bound=2,
        drover_only=True,
    ),
    disturbed("a whole list", disturbances.beside_whole_list),
    disturbed("a log stream", disturbances.beside_log),
    disturbed("a relist", disturbances.beside_relist),
    LONGEST_HOLD,
)
