"""How Drover reaches one cluster, as whom, and whether it still can."""

import asyncio
import time
from typing import Any

from aiohttp import ClientTimeout

from gateway.access.identity import Identity
from gateway.errors import ApiError
from gateway.kube.client import DROVER, Actor, Client
from gateway.kube.credentials import Credentials
from gateway.signals import Signal

HEARTBEAT_SECONDS = 5
# Two misses in a row mark a cluster as lost, so at most 5 + 4 + 0.5 + 4 s pass before that shows.
_HEARTBEAT_TIMEOUT = ClientTimeout(total=4)
_SECOND_TRY_SECONDS = 0.5

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Connection:
    def __init__(self, credentials: Credentials, attached: bool = False) -> None:
        self.client = Client(credentials)
        # Drover installs nothing in an attached cluster, so its admins act there as the credential itself.
        self.attached = attached
        # The reply to /version. None until the first.
        self.version: dict[str, Any] | None = None
        # Why the cluster cannot be reached, and the Unix time at which it last could.
        self.error: str | None = None
        self.lost_since: float | None = None
        self.changed = Signal()

    def use(self, credentials: Credentials) -> None:
        """Change to another credential for the same server and proxy. Requests under way keep the old one."""
        self.client.credentials = credentials

    def actor(self, identity: Identity) -> Actor:
        if not identity.local:
            return Actor(identity.token, identity.impersonation)
        if self.attached:
            return DROVER
        groups = (("Impersonate-Group", group) for group in identity.groups)
        return Actor(None, (("Impersonate-User", identity.user), *groups))

    async def allows(self, identity: Identity, **attributes: str) -> bool:
        """Ask all of the cluster's authorizers. Takes the fields of a review's attributes, of either kind."""
        review = {
            "spec": {"nonResourceAttributes" if "path" in attributes else "resourceAttributes": attributes}
        }
        reply = await self.client.attempt("POST", _REVIEWS, review, unless=403, actor=self.actor(identity))
        return bool(reply and reply["status"]["allowed"])

    async def keep_checking(self) -> None:
        reached_at, missed = time.time(), False
        while True:
            before = self.version, self.error
            try:
                self.version = await self.client.call("GET", "/version", timeout=_HEARTBEAT_TIMEOUT)
                self.error = self.lost_since = None
                reached_at, missed = time.time(), False
            except (ApiError, ValueError) as error:
                if missed:
                    self.error, self.lost_since = str(error), reached_at
                missed = True
            if before != (self.version, self.error):
                self.changed.fire()
            await asyncio.sleep(_SECOND_TRY_SECONDS if missed and not self.error else HEARTBEAT_SECONDS)
