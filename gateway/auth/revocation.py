"""Ends long-lived streams when the credential that opened them stops being valid."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gateway.auth.authenticator import Authenticator, Caller
from gateway.auth.credential import Credential
from gateway.clusters.cluster import Cluster
from gateway.errors import ApiError
from gateway.signals import Pacer, Tasks

SWEEP_SECONDS = 0.5

# Takes the reason.
End = Callable[[str], object]


class Revocations:
    """Authenticates each distinct credential again, twice a second, however many streams it has open."""

    def __init__(self, authenticator: Authenticator) -> None:
        self._authenticator = authenticator
        self._streams: dict[tuple[Credential, Cluster], dict[End, Caller]] = {}
        self._checking: set[tuple[Credential, Cluster]] = set()
        self._tasks = Tasks()
        self._tasks.start(self._sweep())

    async def close(self) -> None:
        await self._tasks.close()

    def end_all(self, reason: str) -> None:
        for streams in list(self._streams.values()):
            for end in list(streams):
                end(reason)

    @contextmanager
    def guarding(self, caller: Caller, end: End) -> Iterator[None]:
        """Call `end` if the caller loses their credential, their identity or the cluster."""
        key = caller.credential, caller.cluster
        streams = self._streams.setdefault(key, {})
        streams[end] = caller
        try:
            yield
        finally:
            del streams[end]
            if not streams:
                del self._streams[key]

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            pacer = Pacer()
            for key in [key for key in self._streams if key not in self._checking]:
                self._checking.add(key)
                self._tasks.start(self._check(*key))
                if pacer.due():
                    await pacer.rest()

    async def _check(self, credential: Credential, cluster: Cluster) -> None:
        identity, reason = None, "the caller's groups or roles have changed"
        try:
            if cluster.closed:
                reason = "the cluster was removed, or its credential replaced"
            else:
                identity = (await self._authenticator.authenticate(credential, cluster.id)).identity
                if cluster.live:
                    await cluster.live.authority.prepare(identity)
        except ApiError as error:
            if error.status >= 500 or error.status == 429:
                # An outage says nothing about the credential.
                return
            reason = "the credential is no longer valid" if error.status == 401 else error.message
        finally:
            self._checking.discard((credential, cluster))
        for end, caller in list(self._streams.get((credential, cluster), {}).items()):
            if caller.identity != identity:
                end(reason)
