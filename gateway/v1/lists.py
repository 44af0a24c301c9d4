"""Answers a request for a collection."""

from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from operator import attrgetter
from typing import Any
from urllib.parse import urlencode

from gateway.apispec.call import Call
from gateway.apispec.replies import MAX_PAGE_ROWS, PAGE_ROWS, Collection, reply_format
from gateway.cache.row import Row
from gateway.errors import ApiError
from gateway.query.fields import NAME, NAMESPACE, label_field
from gateway.query.params import INTEGER, Params, Query, first, parse_query
from gateway.query.terms import Clause, equals
from gateway.signals import Pacer
from gateway.v1.following import Following
from gateway.v1.kubetype import KubeType
from gateway.v1.reshape import presenter
from gateway.v1.types import Stream, Type, Viewer

PROJECT_LABEL = "field.cattle.io/projectId"
_BATCH_KILOBYTES = 512
_MAX_BATCH_ROWS = 128
_REFERRERS_PER_KILOBYTE = 8
_kilobytes = attrgetter("kilobytes")

# About how many kilobytes a row takes in a reply.
Weigh = Callable[[Row], int]


async def list_collection(call: Call, viewer: Viewer, type: Type, namespace: str) -> Collection:
    params = call.params
    query, revision = parse_query(params), _revision(call.param("revision"))
    if not query.summary_only and reply_format(call) == "html":
        query = replace(query, size=min(query.size or PAGE_ROWS, MAX_PAGE_ROWS))
    listing = await type.list(viewer, query, await narrowing(viewer, type, namespace, params), revision)
    page, url = listing.page, call.base + call.path
    call.warn(listing.warning)

    collection = f"{viewer.root}/v1/{type.plural}"
    envelope: dict[str, Any] = {
        "type": "collection",
        "resourceType": type.id,
        "links": {"self": url},
        "actions": {name: f"{collection}?action={name}" for name in type.collection_actions},
    }
    if "POST" in type.methods(viewer).collection:
        envelope["createTypes"] = {type.id: collection}
    if listing.revision:
        envelope["revision"] = str(listing.revision)
    if page.count:
        envelope["count"] = page.count
    if page.next_offset is not None:
        envelope["continue"] = token = str(page.next_offset)
        kept = call.query if "continue" not in params else urlencode({**params, "continue": []}, doseq=True)
        envelope["pagination"] = {"first": url, "next": f"{url}?{kept}&continue={token}", "partial": True}
    present = await presenter(call, viewer, type, page.rows)
    return Collection(envelope, batches(page.rows, present, _weigher(viewer, type)), page.summary)


def _weigher(viewer: Viewer, type: Type) -> Weigh:
    """A small object is sent with a long list of relationships if thousands of pods refer to it."""
    referred_to = viewer.live.cache.relations.referring_to(type.id)

    def weigh(row: Row) -> int:
        referrers = referred_to.get(row.id)
        return row.kilobytes + (
            sum(map(len, referrers.values())) // _REFERRERS_PER_KILOBYTE if referrers else 0
        )

    return weigh if referred_to else _kilobytes


def _revision(text: str) -> int:
    if text and not INTEGER.fullmatch(text):
        raise ApiError(400, "invalid revision query param", "revision must be a whole number")
    return max(int(text or 0), 0)


async def narrowing(viewer: Viewer, type: Type, namespace: str, params: Params) -> list[Clause]:
    """The clauses for a namespace in the URL and for `projectsornamespaces`."""
    clauses: list[Clause] = [(equals(NAMESPACE, [namespace]),)] if namespace else []
    wanted = first(params, "projectsornamespaces")
    if names := set(
        filter(None, map(str.strip, (wanted or first(params, "projectsornamespaces!")).split(",")))
    ):
        # Projects are looked up among the namespaces as the caller sees them, so no hidden label is tested.
        if namespaces := viewer.types.find(viewer, "namespace"):
            in_projects = await namespaces.list(
                viewer, Query(), [(equals(label_field(PROJECT_LABEL), names),)]
            )
            names.update(row.name for row in in_projects.page.rows)
        clauses.append((equals(NAME if type.id == "namespace" else NAMESPACE, names, negated=not wanted),))
    return clauses


def names_projects(params: Params) -> bool:
    return "projectsornamespaces" in params or "projectsornamespaces!" in params


def following_projects(stream: Stream, viewer: Callable[[], Viewer]) -> Stream:
    """Also wakes when `narrowing` may find other namespaces in a project."""
    namespaces = viewer().types.all().get("namespace")
    if not (isinstance(namespaces, KubeType) and namespaces.feed):
        return stream
    changed = namespaces.feed.store.changed
    signals = changed, viewer().live.authority.changed
    return Following(stream, signals, lambda: (changed.count, namespaces.sight(viewer())))


async def batches(
    rows: Sequence[Row], present: Callable[[Sequence[Row]], list[bytes]], weigh: Weigh = _kilobytes
) -> AsyncIterator[list[bytes]]:
    """Few enough rows at a time that no batch holds up the event loop."""
    start, pacer = 0, Pacer()
    while batch := rows[start : start + _MAX_BATCH_ROWS]:
        batch = batch[: bisect_left([*accumulate(map(weigh, batch))], _BATCH_KILOBYTES) + 1]
        # A long reply queues even for its first slice, in case many arrive together.
        if pacer.due() or (not start and len(rows) > 2 * len(batch)):
            await pacer.rest()
        start += len(batch)
        yield present(batch)
