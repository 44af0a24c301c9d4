"""Drover's management service in the test's own process, for work that a server does only by the clock."""

import asyncio

from gateway.clusters.cluster import CachePolicy
from gateway.clusters.registry import Registry
from gateway.kube.kubeconfig import from_file
from gateway.management.service import Management


def with_management(plane, work):
    """Runs `await work(management)` on a cluster where Drover has been started."""

    async def run():
        registry = Registry(from_file(plane.kubeconfig), CachePolicy())
        try:
            return await work(await Management.open(registry, install=False))
        finally:
            await registry.close()

    return asyncio.run(run())
