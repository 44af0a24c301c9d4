"""Which rows are measured on which data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from bench import agreement, measures, replay
from bench.dashboard import Request, search_page
from bench.dataset import DATASETS, Dataset, in_parallel
from bench.replay import shape, untargeted
from bench.rig.kube import Kube
from bench.rig.objects import named
from bench.rows import LONGEST_HOLD, MEMORY_AT_END, MEMORY_LOADED, ROWS, Row

BULKY_OBJECTS, BULKY_BYTES = 50, 1_000_000
CRDS, CRD_GROUPS, OBJECTS_PER_CRD = 300, 30, 5


@dataclass(frozen=True)
class Scenario:
    name: str
    minutes: int
    about: str
    data: Dataset
    rows: Sequence[Row]
    # Where set, Drover is compared with itself on this data, and Steve is left out.
    baseline: Dataset | None = None


def _add_bulk(kube: Kube, data: Dataset) -> None:
    def create(number: int) -> None:
        text = {"blob": Random(number).randbytes(BULKY_BYTES // 2).hex()}
        kube.create(named("v1", "ConfigMap", f"bulky-{number}", data.namespaces[0]) | {"data": text})
        kube.create(named("v1", "Secret", f"bulky-{number}", data.namespaces[0]) | {"stringData": text})

    in_parallel(create, range(BULKY_OBJECTS))


def _add_crds(kube: Kube, data: Dataset) -> None:
    def define(number: int) -> None:
        group, kind = f"group{number % CRD_GROUPS}.example.com", f"Thing{number}"
        kube.crd(group, kind, columns=[{"name": "Size", "type": "integer", "jsonPath": ".spec.size"}])
        for size in range(OBJECTS_PER_CRD):
            kube.create(
                named(f"{group}/v1", kind, f"thing-{size}", data.namespaces[size]) | {"spec": {"size": size}}
            )

    in_parallel(define, range(CRDS))


def _any_custom_type(rng: Random, data: Dataset) -> Request:
    number = rng.randrange(CRDS)
    return shape(f"group{number % CRD_GROUPS}.example.com.thing{number}s?sort=metadata.name")(rng, data)


def _bulky_rows(plural: str) -> list[Row]:
    page = f"{plural}/ns-0000?pagesize=10&sort=metadata.name"
    return [
        untargeted(f"ten {plural}", shape(page)),
        untargeted(f"ten {plural} without their values", shape(f"{page}&excludeValues=data")),
        untargeted(f"all {plural} of a namespace", shape(f"{plural}/ns-0000"), agreement.members),
        untargeted(f"one of the {plural}", shape(f"{plural}/ns-0000/bulky-0"), agreement.identity),
    ]


def _among(*names: str) -> list[Row]:
    return [replace(row, crowd=None) if row.crowd else row for row in ROWS if row.name in names]


_SMALL, _LARGE, _HUGE = DATASETS.values()

SCENARIOS = {
    each.name: each
    for each in (
        Scenario("small", 4, "1,000 pods and 1,000 ConfigMaps", _SMALL, ROWS),
        Scenario("large", 7, "20,000 pods and 20,000 ConfigMaps", _LARGE, ROWS),
        Scenario(
            "replay",
            3,
            "every shape of the Dashboard's GETs",
            replace(_SMALL, size="varied", pod_count=3_000, extras=replay.add_workloads),
            replay.ROWS,
        ),
        Scenario(
            "bulky",
            2,
            "ConfigMaps and Secrets of 1 MB",
            replace(_SMALL, size="bulky", extras=_add_bulk),
            [*_bulky_rows("configmaps"), *_bulky_rows("secrets"), MEMORY_AT_END, LONGEST_HOLD],
        ),
        Scenario(
            "crds",
            2,
            f"{CRDS} CRDs",
            replace(_SMALL, size="crds", extras=_add_crds),
            [
                *_among("start", "any page", "counts", "schemas"),
                untargeted("a list of any custom type", _any_custom_type),
                MEMORY_AT_END,
                LONGEST_HOLD,
            ],
        ),
        Scenario(
            "huge",
            5,
            "200,000 pods, against Drover itself on the large data",
            _HUGE,
            [
                *_among("start", "whole list", "first page", "any page"),
                Row("first search", measures.requests(search_page, count=1)),
                *_among("search page", "state summary"),
                MEMORY_LOADED,
                *_among("a page's p99 during a whole list", "a page's p99 during a relist"),
                LONGEST_HOLD,
            ],
            baseline=_LARGE,
        ),
    )
}
