"""What a cluster's nodes offer and its pods ask for."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import aclosing
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct, field

from gateway.cache.store import Store
from gateway.clusters.cluster import Cluster
from gateway.kube.client import JSON
from gateway.kube.resources import Resource
from gateway.kube.tables import Source
from gateway.quantities import format_quantity, parse_quantity
from gateway.query.params import parse_query
from gateway.query.run import run_query
from gateway.signals import Pacer

_NODES = Resource("", "v1", "Node", "nodes")
_RESOURCES = ("cpu", "memory", "pods")
_REQUESTS = parse_query(
    {
        "filter": ["status.phase notin (Succeeded,Failed)", 'spec.nodeName!=""'],
        "summary": ["spec.containers.resources.requests.cpu,spec.containers.resources.requests.memory"],
        "summaryonly": [""],
    }
)


class _Info(Struct):
    architecture: str = ""


class _Status(Struct, rename="camel"):
    capacity: dict[str, str] = {}
    allocatable: dict[str, str] = {}
    node_info: _Info = field(default_factory=_Info)


class _Node(Struct):
    status: _Status = field(default_factory=_Status)


def _loaded(cluster: Cluster, type_id: str) -> Store | None:
    feed = cluster.live.cache.feeds.get(type_id) if cluster.live else None
    return feed.store if feed and feed.store.loaded else None


async def _nodes(cluster: Cluster) -> AsyncIterator[_Node]:
    if store := _loaded(cluster, "node"):
        for row in store.table.rows():
            yield row.decode(_Node)
        return
    async with aclosing(Source(cluster.connection.client, _NODES).pages(JSON)) as pages:
        async for page in pages:
            for raw in page.items or ():
                yield msgspec.json.decode(raw, type=_Node)


async def measure(cluster: Cluster) -> dict[str, Any]:
    """Fields of the cluster's status. It wakes no cache, so `requested` is there only while the pods are cached."""
    totals: dict[str, dict[str, Decimal]] = {"capacity": {}, "allocatable": {}}
    architectures, pacer = Counter[str](), Pacer()
    async for node in _nodes(cluster):
        architectures[node.status.node_info.architecture] += 1
        for name, offered in ("capacity", node.status.capacity), ("allocatable", node.status.allocatable):
            for resource in _RESOURCES:
                totals[name][resource] = totals[name].get(resource, 0) + _amount(offered.get(resource, ""))
        if pacer.due():
            await pacer.rest()
    if pods := _loaded(cluster, "pod"):
        page = await run_query(pods.table, _REQUESTS)
        totals["requested"] = {"pods": Decimal(page.count)}
        for entry in page.summary:
            parts = (
                _amount(part) * count["total"]
                for text, count in entry["counts"].items()
                for part in text.split("|")
            )
            totals["requested"][entry["property"].rpartition(".")[2]] = sum(parts, Decimal(0))
    status: dict[str, Any] = {
        name: {resource: format_quantity(amounts.get(resource, Decimal(0))) for resource in _RESOURCES}
        for name, amounts in totals.items()
    }
    arch = "mixed" if len(architectures) > 1 else next(iter(architectures), "")
    return status | {
        "nodeCount": architectures.total(),
        "info": {"nodeCount": architectures.total(), "arch": arch},
    }


def _amount(text: str) -> Decimal:
    return parse_quantity(text) or Decimal(0)
