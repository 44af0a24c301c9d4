"""Lets one process at a time run the reconcilers, by a Lease in the local cluster.

No process trusts another's clock: a lease has run out when it has looked the same for its duration.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from aiohttp import ClientTimeout

from gateway.errors import ApiError
from gateway.kube.client import Client
from gateway.kube.resources import Resource
from gateway.management.kinds import SYSTEM_NAMESPACE, manifest

logger = logging.getLogger(__name__)

LEASE_SECONDS = 10
RENEW_SECONDS = 2
# The holder stops its work once it has failed to renew for this long, well before anyone may take over.
GIVE_UP_SECONDS = 6
_POLL_SECONDS = 1

_LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases", namespaced=True)
_NAME = "drover"
_TIMEOUT = ClientTimeout(total=RENEW_SECONDS)


async def read_lease(client: Client) -> Any:
    """None where Drover has never served."""
    return await client.attempt("GET", _LEASES.path(SYSTEM_NAMESPACE, _NAME), unless=404, timeout=_TIMEOUT)


async def delete_lease(client: Client) -> None:
    await client.attempt("DELETE", _LEASES.path(SYSTEM_NAMESPACE, _NAME), unless=404)


async def in_use(client: Client) -> bool:
    """Whether any process is alive to renew the lease or take it over. A no takes as long as that could."""
    if (before := await read_lease(client)) is None:
        return False
    patience = 2 * _POLL_SECONDS + (LEASE_SECONDS if before["spec"].get("holderIdentity") else 0)
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS / 4)
        if await read_lease(client) != before:
            return True
    return False


class Lease:
    def __init__(self, client: Client, holder: str) -> None:
        """A process that restarts with the same `holder` takes its lease back at once."""
        self.held = False
        self._client = client
        self._holder = holder
        self._seen: tuple[str, float] = "", 0.0

    async def run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `work` whenever this process holds the lease."""
        while True:
            asked = time.monotonic()
            if await self._claim():
                logger.info("This process now runs the reconcilers")
                await self._lead(work, asked)
            await asyncio.sleep(_POLL_SECONDS)

    async def _lead(self, work: Callable[[], Coroutine[Any, Any, None]], renewed: float) -> None:
        self.held, task = True, asyncio.create_task(work())
        try:
            while not task.done() and time.monotonic() - renewed < GIVE_UP_SECONDS - RENEW_SECONDS:
                await asyncio.wait([task], timeout=max(renewed + RENEW_SECONDS - time.monotonic(), 0.2))
                asked = time.monotonic()
                renewed = asked if await self._claim() else renewed
            logger.warning(
                "This process no longer runs the reconcilers", exc_info=task.done() and task.exception()
            )
        finally:
            self.held = False
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def release(self) -> None:
        """After `run` has ended, so that the next process need not wait."""
        with suppress(ApiError):
            lease = await read_lease(self._client)
            if lease and lease["spec"].get("holderIdentity") == self._holder:
                await self._write(lease, "")

    async def _claim(self) -> bool:
        try:
            async with asyncio.timeout(RENEW_SECONDS):
                lease = await read_lease(self._client)
                if lease and lease["spec"].get("holderIdentity") not in (None, "", self._holder):
                    if self._seen[0] != lease["metadata"]["resourceVersion"]:
                        self._seen = lease["metadata"]["resourceVersion"], time.monotonic()
                    if time.monotonic() - self._seen[1] < LEASE_SECONDS:
                        return False
                await self._write(lease, self._holder)
        except (ApiError, TimeoutError):
            return False
        return True

    async def _write(self, lease: dict[str, Any] | None, holder: str) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": holder, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now}
        written = (lease or manifest(_LEASES, _NAME, SYSTEM_NAMESPACE)) | {"spec": spec}
        path = _LEASES.path(SYSTEM_NAMESPACE, _NAME if lease else "")
        await self._client.call("PUT" if lease else "POST", path, written, timeout=_TIMEOUT)
