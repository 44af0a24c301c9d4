"""Creates, edits, relabels and deletes ConfigMaps as fast as the API server takes it, through its restarts."""

import asyncio
from itertools import count, product
from random import Random

from bench.faults.views import LABEL, NAMES, NAMESPACES, TIERS
from bench.rig.objects import named
from gateway.errors import ApiError
from gateway.kube.client import MERGE_PATCH, Client

WRITERS = 8
DELETE_SHARE = 0.12
RELABEL_SHARE = 0.3
_RETRY_SECONDS = 0.1
_PATIENCE_SECONDS = 300


class Writers:
    def __init__(self, client: Client, rng: Random) -> None:
        # Of the latest write that the API server has confirmed with one.
        self.revision = 0
        self._client = client
        self._rng = rng
        self._objects = list(product(NAMESPACES, NAMES))
        self._present: set[tuple[str, str]] = set()
        self._serial = count()

    async def write(self, changes: int) -> None:
        """No two writers share an object."""
        remaining = iter(range(changes))

        async def work(own: list[tuple[str, str]]) -> None:
            for _ in remaining:
                await self._insist(*self._rng.choice(own), self._rng.random())

        await asyncio.gather(*(work(self._objects[n::WRITERS]) for n in range(WRITERS)))

    async def finish(self) -> int:
        """Make a last change, and give its revision."""
        await self._insist(*self._objects[0], draw=1)
        return self.revision

    async def _insist(self, namespace: str, name: str, draw: float) -> None:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while True:
                try:
                    return await self._change(namespace, name, draw)
                except ApiError as error:
                    # A write whose reply was lost may still have happened.
                    if error.status in (404, 409):
                        self._present ^= {(namespace, name)}
                    await asyncio.sleep(_RETRY_SECONDS)

    async def _change(self, namespace: str, name: str, draw: float) -> None:
        client, collection = self._client, f"/api/v1/namespaces/{namespace}/configmaps"
        data, labels = {"data": {"serial": str(next(self._serial))}}, {LABEL: self._rng.choice(TIERS)}
        if (namespace, name) not in self._present:
            reply = await client.call(
                "POST", collection, named("v1", "ConfigMap", name, labels=labels) | data
            )
            self._present.add((namespace, name))
        elif draw < DELETE_SHARE:
            await client.call("DELETE", f"{collection}/{name}")
            self._present.remove((namespace, name))
            return
        else:
            patch = {**data, "metadata": {"labels": labels}} if draw < DELETE_SHARE + RELABEL_SHARE else data
            reply = await client.call("PATCH", f"{collection}/{name}", patch, content_type=MERGE_PATCH)
        self.revision = max(self.revision, int(reply["metadata"]["resourceVersion"]))
