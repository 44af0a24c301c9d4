"""`includeAssociatedData`: the states of the pods of each workload, or the Jobs of each CronJob."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from gateway.cache.row import Row
from gateway.errors import ApiError
from gateway.query.fields import NAMESPACE
from gateway.query.params import Query
from gateway.query.selectors import parse_label_selector
from gateway.query.terms import Op, Term, equals, labels_match
from gateway.signals import paced
from gateway.v1.types import Type, Viewer

_WORKLOADS = ("apps.deployment", "apps.daemonset", "apps.replicaset", "apps.statefulset", "batch.job")
_POD = {"group": "", "version": "v1", "kind": "Pod"}
_JOB = {"group": "batch", "version": "v1", "kind": "Job"}

Associate = Callable[[Row], list[dict[str, Any]]]


async def associator(viewer: Viewer, type: Type, rows: Sequence[Row]) -> Associate | None:
    """Gives `metadata.associatedData` for any of `rows`, from children that the caller may list."""
    cron = type.id == "batch.cronjob"
    child_type = (
        viewer.types.find(viewer, "batch.job" if cron else "pod") if cron or type.id in _WORKLOADS else None
    )
    if child_type is None or not rows:
        return None
    within = [(equals(NAMESPACE, {row.namespace for row in rows}),)]
    children = (await child_type.list(viewer, Query(), within)).page.rows
    find = await (_owned if cron else _selected)(children)

    def associate(row: Row) -> list[dict[str, Any]]:
        data = [
            {"podName" if cron else "childName": child.name, "state": _state(child)} for child in find(row)
        ]
        return [{"gvk": _JOB if cron else _POD, "data": data}] if data else []

    return associate


def _state(row: Row) -> dict[str, str]:
    """The Dashboard compares the flags here with the strings "true" and "false"."""
    shown = row.state.shown if row.state else {}
    return {key: str(value).lower() if isinstance(value, bool) else value for key, value in shown.items()}


async def _owned(children: list[Row]) -> Callable[[Row], list[Row]]:
    by_owner: dict[str, list[Row]] = defaultdict(list)
    async for child in paced(children):
        for edge in child.edges:
            if edge.rel == "owner" and edge.type == "batch.cronjob":
                by_owner[edge.id].append(child)
    return lambda row: by_owner.get(row.id, [])


async def _selected(children: list[Row]) -> Callable[[Row], list[Row]]:
    # Pods of one workload share one labels object, so each distinct set of labels is tested once.
    alike: dict[tuple[str, int], list[Row]] = defaultdict(list)
    async for child in paced(children):
        alike[child.namespace, id(child.labels)].append(child)
    index: dict[tuple[str, ...], list[list[Row]]] = defaultdict(list)
    async for (namespace, _), group in paced(alike.items()):
        index[namespace,].append(group)
        for label in group[0].labels.items():
            index[namespace, *label].append(group)

    def find(row: Row) -> list[Row]:
        terms = next((_terms(edge.selector) for edge in row.edges if edge.rel == "creates"), ())
        required = [term for term in terms if term.op is Op.IN and len(term.values) == 1 and not term.negated]
        keys = [(row.namespace, term.field.path[2], *term.values) for term in required]
        groups = min((index.get(key, []) for key in [(row.namespace,), *keys]), key=len)
        return [pod for group in groups if terms and labels_match(terms, group[0].labels) for pod in group]

    return find


@lru_cache(maxsize=1024)
def _terms(selector: str) -> tuple[Term, ...]:
    try:
        return parse_label_selector(selector)
    except ApiError:
        return ()
