"""Answers a request for a collection."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any
from urllib.parse import urlencode

from gateway.apispec.call import Call
from gateway.apispec.replies import Collection
from gateway.cache.row import Row
from gateway.errors import ApiError
from gateway.kube.tables import revision_of
from gateway.query.fields import NAME, NAMESPACE, label_field
from gateway.query.params import Params, Query, first, parse_query
from gateway.query.terms import Clause, equals
from gateway.signals import Pacer
from gateway.v1.reshape import presenter
from gateway.v1.types import Type, Viewer

PROJECT_LABEL = "field.cattle.io/projectId"
_BATCH_BYTES = 512 << 10
_MAX_BATCH_ROWS = 128


async def list_collection(call: Call, viewer: Viewer, type: Type, namespace: str) -> Collection:
    params = call.params
    query, revision = parse_query(params), call.param("revision")
    if revision not in ("", "0") and not revision_of(revision):
        raise ApiError(400, "invalid revision query param", "revision must be a whole number")
    listing = await type.list(
        viewer, query, await narrowing(viewer, type, namespace, params), revision_of(revision)
    )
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
    return Collection(
        envelope, batches(page.rows, await presenter(call, viewer, type, page.rows)), page.summary
    )


async def narrowing(viewer: Viewer, type: Type, namespace: str, params: Params) -> list[Clause]:
    """The clauses for a namespace in the URL and for `projectsornamespaces`."""
    clauses: list[Clause] = [(equals(NAMESPACE, [namespace]),)] if namespace else []
    wanted = first(params, "projectsornamespaces")
    if names := {name.strip() for name in (wanted or first(params, "projectsornamespaces!")).split(",")} - {
        ""
    }:
        # Projects are looked up among the namespaces as the caller sees them, so no hidden label is tested.
        if namespaces := viewer.types.find(viewer, "namespace"):
            in_projects = await namespaces.list(
                viewer, Query(), [(equals(label_field(PROJECT_LABEL), names),)]
            )
            names.update(row.name for row in in_projects.page.rows)
        clauses.append((equals(NAME if type.id == "namespace" else NAMESPACE, names, negated=not wanted),))
    return clauses


async def batches(
    rows: Sequence[Row], present: Callable[[Sequence[Row]], list[bytes]]
) -> AsyncIterator[list[bytes]]:
    """Sizes each batch by the one before, so that large objects and slow edits come a few at a time."""
    start, count, pacer = 0, 8, Pacer()
    while start < len(rows):
        encoded = present(rows[start : start + count])
        start += count
        count = max(1, min(_MAX_BATCH_ROWS, _BATCH_BYTES * count // sum(map(len, encoded))))
        yield encoded
        if pacer.due():
            await pacer.rest()
