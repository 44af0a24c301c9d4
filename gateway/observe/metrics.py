"""Prometheus metrics. Labels hold only fixed words and the ids of clusters and types."""

import asyncio
import time
from collections.abc import Callable, Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gateway.clusters.registry import Registry

_LAG_SAMPLE_SECONDS = 0.02
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


class Metrics(Collector):
    def __init__(self, clusters: Registry) -> None:
        # By name, the help text and the source of each further gauge.
        self.gauges: dict[str, tuple[str, Callable[[], float]]] = {}
        self._clusters = clusters
        self._registry = registry = CollectorRegistry()
        requests = Histogram(
            "drover_request_seconds",
            "Time to the start of a reply.",
            ("api", "method", "status"),
            buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10),
            registry=registry,
        )
        self._requests = cache(requests.labels)
        self._lag = Histogram(
            "drover_loop_lag_seconds",
            "How late the event loop ran a timer.",
            buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1),
            registry=registry,
        )
        self._longest_lag = 0.0
        self.gauges["drover_loop_lag_max_seconds"] = (
            "The most that a timer has been late.",
            lambda: self._longest_lag,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def request(self, api: str, method: str, status: int, seconds: float) -> None:
        self._requests(api, method if method in _METHODS else "other", status).observe(seconds)

    async def sample_lag(self) -> None:
        while True:
            due = time.perf_counter() + _LAG_SAMPLE_SECONDS
            await asyncio.sleep(_LAG_SAMPLE_SECONDS)
            lag = max(time.perf_counter() - due, 0)
            self._lag.observe(lag)
            self._longest_lag = max(lag, self._longest_lag)

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("drover_cluster_up", "Whether the cluster answers.", labels=["cluster"])
        cached = GaugeMetricFamily(
            "drover_cluster_cached", "Whether its cache is running.", labels=["cluster"]
        )
        behind = GaugeMetricFamily(
            "drover_types_behind", "Types that are failing or out of date.", labels=["cluster"]
        )
        objects = GaugeMetricFamily(
            "drover_cached_objects", "Objects in the cache.", labels=["cluster", "type"]
        )
        for id, cluster in self._clusters.clusters.items():
            up.add_metric([id], bool(cluster.connection.version) and not cluster.connection.error)
            cached.add_metric([id], cluster.awake)
            feeds = cluster.live.cache.feeds if cluster.live else {}
            behind.add_metric([id], sum(bool(feed.store.lost_since) for feed in feeds.values()))
            for type_id, feed in feeds.items():
                if count := len(feed.store.table):
                    objects.add_metric([id, type_id], count)
        yield from (up, cached, behind, objects)
        for name, (text, source) in self.gauges.items():
            yield GaugeMetricFamily(name, text, source())

    def render(self) -> bytes:
        return generate_latest(self._registry)
