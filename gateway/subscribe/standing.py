"""Whether a watch's caller still has the rights with which it began.

Events say how objects change, not how a caller's view does. So a watch whose view changes ends with `too old`,
which makes clients list again, and every other watch keeps running.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from gateway.cache.history import TooOld
from gateway.v1.types import Interest, Type, Viewer

# Bindings change in bursts, and each check costs every open watch.
_RECHECK_SECONDS = 0.05
_DISTRUST_POLL_SECONDS = 0.5


class Standing:
    def __init__(self, viewer: Viewer, type: Type, interest: Interest) -> None:
        self.type = type
        self.interest = interest
        self.access = type.fingerprint(viewer)
        self._viewer = viewer
        self._authority = viewer.live.authority
        self._whole = self._sees_whole(viewer)
        self._checked_at = -1

    def viewer(self) -> Viewer:
        """The caller as they are now. Raises TooOld if the watch would now show them other objects."""
        authority = self._authority
        if self._checked_at != authority.changed.count:
            viewer = replace(self._viewer, rights=authority.rights(self._viewer.identity))
            if not self.type.visible(viewer):
                self.require(None)
            elif not (self._whole and self._sees_whole(viewer)):
                self.require(self.type.fingerprint(viewer))
            self._viewer, self._checked_at = viewer, authority.changed.count
        return self._viewer

    def _sees_whole(self, viewer: Viewer) -> bool:
        """The watch names a namespace or an object and shows all of it, whatever the rights elsewhere."""
        part = self.interest.namespace, self.interest.name
        return any(part) and all(self.type.allows(viewer, verb, *part) for verb in ("list", "watch"))

    def require(self, access: str | None) -> None:
        if access != self.access:
            raise TooOld(f"your rights on {self.type.id} have changed")

    async def trusted(self) -> Viewer:
        """Holds events back while RBAC is out of contact. The stream keeps their place."""
        while self._authority.refusal(self._viewer.identity):
            await asyncio.sleep(_DISTRUST_POLL_SECONDS)
        return self.viewer()

    @contextmanager
    def monitored(self, end: Callable[[Exception], None]) -> Iterator[None]:
        """Call `end` when the rights change, even if the watch is quiet."""
        timers: list[asyncio.TimerHandle] = []

        def check() -> None:
            timers.clear()
            try:
                self.viewer()
            except TooOld as error:
                end(error)

        def plan_check() -> None:
            if not timers:
                timers.append(asyncio.get_running_loop().call_later(_RECHECK_SECONDS, check))

        try:
            with self._authority.changed.listening(plan_check):
                yield
        finally:
            for timer in timers:
                timer.cancel()
