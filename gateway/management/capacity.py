"""What a cluster's nodes offer and its pods ask for."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct, field

from gateway.cache.store import Store
from gateway.clusters.cluster import Cluster
from gateway.errors import ApiError
from gateway.kube.client import JSON, with_query
from gateway.kube.resources import Resource
from gateway.kube.tables import TABLE, Listing, Source
from gateway.quantities import format_quantity, parse_quantity
from gateway.query.params import parse_query
from gateway.query.run import run_query
from gateway.signals import Pacer

_NODES = Resource("", "v1", "Node", "nodes")
_PODS = Resource("", "v1", "Pod", "pods")
_RESOURCES = ("cpu", "memory", "pods")
# Pods that take no room on a node. None matches two of these.
_ROOMLESS = ("status.phase=Succeeded", "status.phase=Failed", "status.phase=Pending,spec.nodeName=")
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
    return cluster.live.cache.loaded(type_id) if cluster.live else None


async def _nodes(cluster: Cluster) -> AsyncIterator[_Node]:
    if store := _loaded(cluster, "node"):
        for row in store.table.rows():
            yield row.decode(_Node)
        return
    async with aclosing(Source(cluster.connection.client, _NODES).pages(JSON)) as pages:
        async for page in pages:
            for raw in page.items or ():
                yield msgspec.json.decode(raw, type=_Node)


async def _count_pods(cluster: Cluster) -> int:
    """Without listing them all. The API server tells how many remain only where there is no selector."""

    async def count(**params: object) -> int:
        target = with_query(_PODS.path(), {"includeObject": "None", **params})
        reply = await cluster.connection.client.request("GET", target, accept=TABLE)
        table = msgspec.json.decode(reply.body, type=Listing)
        return len(table.rows or ()) + table.metadata.remaining_item_count

    # Version 0 is answered from the API server's memory, not by a scan of etcd.
    roomless = [await count(fieldSelector=selector, resourceVersion=0) for selector in _ROOMLESS]
    return max(await count(limit=1) - sum(roomless), 0)


async def _requested(cluster: Cluster) -> dict[str, Decimal]:
    pods = _loaded(cluster, "pod")
    if pods is None:
        return {"pods": Decimal(await _count_pods(cluster))}
    page = await run_query(pods.table, _REQUESTS)
    amounts = dict.fromkeys(_RESOURCES, Decimal(0)) | {"pods": Decimal(page.count)}
    for entry in page.summary:
        for text, count in entry["counts"].items():
            amounts[entry["property"].rpartition(".")[2]] += (
                sum(map(_amount, text.split("|"))) * count["total"]
            )
    return amounts


def can_tell_more(cluster: Cluster, measured: dict[str, Any]) -> bool:
    """Its pods have been cached since it was measured."""
    return "cpu" not in measured.get("requested", ()) and _loaded(cluster, "pod") is not None


async def measure(cluster: Cluster) -> dict[str, Any]:
    """Fields of the cluster's status. It wakes no cache, so requests are summed only while pods are cached."""
    totals = {name: dict.fromkeys(_RESOURCES, Decimal(0)) for name in ("capacity", "allocatable")}
    architectures, pacer = Counter[str](), Pacer()
    async for node in _nodes(cluster):
        architectures[node.status.node_info.architecture] += 1
        for name, offered in ("capacity", node.status.capacity), ("allocatable", node.status.allocatable):
            for resource in _RESOURCES:
                totals[name][resource] += _amount(offered.get(resource, ""))
        if pacer.due():
            await pacer.rest()
    # A credential may show nodes and not pods.
    with suppress(ApiError):
        totals["requested"] = await _requested(cluster)
    status: dict[str, Any] = {
        name: {resource: format_quantity(amount) for resource, amount in amounts.items()}
        for name, amounts in totals.items()
    }
    arch = "mixed" if len(architectures) > 1 else next(iter(architectures), "")
    return status | {
        "nodeCount": architectures.total(),
        "info": {"nodeCount": architectures.total(), "arch": arch},
    }


def _amount(text: str) -> Decimal:
    return parse_quantity(text) or Decimal(0)
