"""/v1/search: one collection across clusters and kinds."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from cachetools import LRUCache
from msgspec import structs
from starlette.responses import Response

from gateway.apispec import replies
from gateway.apispec.call import Call
from gateway.auth.authenticator import Caller, reach
from gateway.cache.cache import Feed
from gateway.clusters.cluster import LOCAL, Cluster
from gateway.errors import ApiError, bad_request, not_allowed, not_found
from gateway.management.service import Management
from gateway.query.fields import NAME, Field
from gateway.query.params import Query, parse_query
from gateway.query.terms import Clause, Op, Term, equals
from gateway.query.values import fold
from gateway.signals import Pacer
from gateway.v1.directory import Directories
from gateway.v1.hits import Hit, Source, page_of
from gateway.v1.kubetype import KubeType
from gateway.v1.lists import names_projects, narrowing
from gateway.v1.prospects import may_hold
from gateway.v1.types import Type, Viewer

PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
# A sorted page is found by merging everything before it.
MAX_SORTED_DEPTH = 10_000
# How long a search waits for clusters to load, and how many may be loading before it wakes no more.
WAIT_SECONDS = 5
MAX_LOADING = 4
_POLL_SECONDS = 0.05
_NAMED_IN_WARNINGS = 5

_HEALTH = {name: Field(("metadata", "state", name)) for name in ("error", "transitioning")}
# Kinds that serve another kind's objects over again.
_SAME_OBJECTS = {"events.k8s.io.event": "event"}

_Searched = list[tuple[KubeType, Feed, tuple[Clause, ...]]]


async def serve_search(
    call: Call, caller: Caller, management: Management, directories: Directories
) -> Response:
    if call.method != "GET":
        raise not_allowed("/v1/search takes only GET")
    query, names = _query(call), set(filter(None, call.params.get("type", ())))
    clusters = _clusters(management, caller, set(filter(None, call.params.get("cluster", ()))))
    problems = await _wake(clusters, management.registry.clusters.values())

    sources: list[Source] = []
    unknown, sought = set(names), (fold(call.param("q")), "health" in call.params)
    # Rights are read only now, since they may have changed during the wait.
    for cluster in clusters:
        if cluster.live is None:
            problems.setdefault(cluster.id, f"it did not load within {WAIT_SECONDS} s")
            continue
        root = call.base if cluster.id == LOCAL else f"{call.base}/k8s/clusters/{cluster.id}"
        viewer = await directories.enter(caller.identity, cluster, root)
        await viewer.live.cache.writers.settled()
        if refusal := viewer.live.authority.refusal(viewer.identity):
            problems[cluster.id] = refusal.message
            continue
        named = {name: type for name in names if _feed(type := viewer.types.find(viewer, name)) and type}
        unknown -= named.keys()
        for type, feed, within in _searched(viewer, named.values()) if names else _all_searched(viewer):
            if not feed.store.loaded:
                problems[cluster.id] = f"{type.id} has not loaded"
            # A source that is out of date says so, even if it has no hit.
            elif feed.store.lost_since or cluster.connection.lost_since or may_hold(feed.store, *sought):
                sources.append(Source(viewer, type, feed, within))
    if unknown and not problems:
        raise not_found(f"there is no type {min(unknown)!r} that you can search")
    if names_projects(call.params):
        for source in sources:
            source.within = [*source.within, *await narrowing(source.viewer, source.type, "", call.params)]

    hits, count = await page_of(sources, query)
    problems |= {source.viewer.live.cluster.id: source.problem for source in sources if source.problem}
    incomplete = sorted(problems)
    call.warn(*(f"cluster {id}: {problems[id]}" for id in incomplete[:_NAMED_IN_WARNINGS]))
    envelope = _envelope(call, count, query.offset + len(hits)) | {"incomplete": incomplete}
    return await replies.reply(call, replies.Collection(envelope, _encoded(hits)))


def _query(call: Call) -> Query:
    query = parse_query(call.params)
    if query.size is None:
        query = parse_query({**call.params, "pagesize": [str(PAGE_SIZE)]})
    assert query.size
    if query.summary:
        raise bad_request("a search has no summary")
    if query.size > MAX_PAGE_SIZE:
        raise bad_request(f"a page of a search may hold at most {MAX_PAGE_SIZE} hits")
    if query.sort and query.offset + query.size > MAX_SORTED_DEPTH:
        raise bad_request(f"a sorted search reaches only its first {MAX_SORTED_DEPTH} hits; narrow it")
    clauses = list(query.clauses)
    if text := call.param("q"):
        clauses.append((Term(NAME, Op.LIKE, operand=fold(text)),))
    if health := set(call.params.get("health", ())):
        if not health <= _HEALTH.keys():
            raise bad_request("`health` takes error or transitioning")
        clauses.append(tuple(equals(_HEALTH[name], ["true"]) for name in health))
    return replace(query, clauses=tuple(clauses))


def _clusters(management: Management, caller: Caller, named: set[str]) -> list[Cluster]:
    """Those named by id or name, or else all, out of the clusters that the caller may enter."""
    reachable = []
    for id in sorted(management.registry.clusters):
        with suppress(ApiError):
            reachable.append(reach(management, caller, id))
    if missing := named.difference(*((cluster.id, cluster.name) for cluster in reachable)):
        raise not_found(f"there is no cluster {min(missing)!r} that you may use")
    return [cluster for cluster in reachable if not named or cluster.id in named or cluster.name in named]


async def _wake(clusters: list[Cluster], fleet: Collection[Cluster]) -> dict[str, str]:
    """Give idle clusters their time to load. Says why for those that cannot."""
    problems: dict[str, str] = {}
    turn = asyncio.Lock()

    async def load(cluster: Cluster) -> None:
        if not (cluster.awake or cluster.connection.error):
            async with turn:
                while not cluster.awake and sum(each.loading for each in fleet) >= MAX_LOADING:
                    await asyncio.sleep(_POLL_SECONDS)
        try:
            await cluster.wake()
        except ApiError as error:
            problems[cluster.id] = error.message
        while cluster.loading and cluster.id not in problems:
            await asyncio.sleep(_POLL_SECONDS)

    if cold := [cluster for cluster in clusters if cluster.live is None or cluster.loading]:
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                with ExitStack() as stack:
                    for cluster in clusters:
                        stack.enter_context(cluster.held())
                    await asyncio.gather(*map(load, cold))
    return problems


def _feed(type: Type | None) -> Feed | None:
    """A kind that cannot be watched is in the cache only while someone lists it, so it is not searched."""
    return type.feed if isinstance(type, KubeType) and type.feed and not type.feed.reflector.polled else None


def _all_searched(viewer: Viewer) -> _Searched:
    live = viewer.live
    if __name__ not in live.derived:
        live.derived[__name__] = LRUCache(256)
    kept: LRUCache[object, _Searched] = live.derived[__name__]
    key = viewer.audience, live.cache.redefined.count
    if (searched := kept.get(key)) is None:
        searched = kept[key] = _searched(viewer, viewer.types.all().values())
    return searched


def _searched(viewer: Viewer, types: Collection[Type]) -> _Searched:
    """The types of which the caller can list something, with clauses that leave out repeated objects."""
    kinds = {type.id: type for type in types if isinstance(type, KubeType) and type.visible(viewer)}
    searched: _Searched = []
    for id, type in sorted(kinds.items()):
        feed, sight = _feed(type), type.sight(viewer)
        within: tuple[Clause, ...] = ()
        if (original := kinds.get(_SAME_OBJECTS.get(id, ""))) and _feed(original):
            shown = original.sight(viewer)
            if shown.whole.everything:
                continue
            within = tuple((structs.replace(term, negated=True),) for term in shown.within[0])
        if feed and (sight.whole or sight.bare):
            searched.append((type, feed, within))
    return searched


def _envelope(call: Call, count: int, end: int) -> dict[str, Any]:
    url = call.base + call.path
    envelope: dict[str, Any] = {
        "type": "collection",
        "resourceType": "search",
        "links": {"self": url},
        "actions": {},
        "count": count,
    }
    if end < count:
        following = urlencode({**call.params, "continue": [end]}, doseq=True)
        envelope["continue"] = str(end)
        envelope["pagination"] = {"first": url, "next": f"{url}?{following}", "partial": True}
    return envelope


async def _encoded(hits: list[Hit]) -> AsyncIterator[list[bytes]]:
    pacer = Pacer()
    for start in range(0, len(hits), 10):
        yield [encode(row) for encode, row in hits[start : start + 10]]
        if pacer.due():
            await pacer.rest()
