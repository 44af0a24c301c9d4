"""Keeps the RBAC evaluator fed from the cache, and says when it can no longer be trusted."""

import time
from functools import partial

from gateway.access.identity import Identity
from gateway.access.policy import Binding, Policy, Role
from gateway.access.rights import UNRESTRICTED, Rights
from gateway.cache.cache import BINDINGS, ROLES, Cache, Feed
from gateway.cache.row import Row
from gateway.clusters.authorizers import OtherAuthorizers
from gateway.clusters.connection import Connection
from gateway.errors import ApiError, unavailable
from gateway.signals import Signal
from gateway.times import format_time

# Cached reads are refused once RBAC has been out of contact for this long.
MAX_STALE_SECONDS = 30


class Authority:
    """Made with its cache, so that it takes in roles and bindings at the pace at which they load."""

    def __init__(self, connection: Connection, cache: Cache) -> None:
        # Fires when anyone's rights may have changed.
        self.changed = Signal()
        self._connection = connection
        self._cache = cache
        self._policy = Policy()
        self._others = OtherAuthorizers(connection, cache, self.changed)
        self._unrestricted = self._policy.share(UNRESTRICTED)
        self._feeds: dict[str, Feed] = {}
        self._follow()
        cache.redefined.listen(self._follow)

    def close(self) -> None:
        self._others.close()

    def _follow(self) -> None:
        for id in (*ROLES, *BINDINGS):
            if (feed := self._cache.feeds.get(id)) and feed is not self._feeds.get(id):
                self._feeds[id] = feed
                feed.store.observe(partial(self._observe, id in ROLES))

    def _observe(self, is_role: bool, old: Row | None, new: Row | None) -> None:
        row, before = new or old, self._policy.generation
        assert row
        if is_role:
            self._policy.set_role((row.namespace, row.name), new.decode(Role) if new else None)
        else:
            self._policy.set_binding((row.namespace, row.name), new.decode(Binding) if new else None)
        if self._policy.generation != before:
            self.changed.fire()

    def _is_credential(self, identity: Identity) -> bool:
        """The cache holds only what the cluster's credential can read, so whoever acts as it may see it all."""
        return identity.local and identity.admin and self._connection.attached

    def rights(self, identity: Identity) -> Rights:
        if self._is_credential(identity):
            return self._unrestricted
        rbac = self._policy.rights(identity.user, identity.groups)
        found = self._others.found(identity)
        return self._policy.share(rbac.grants.union(found)) if found else rbac

    def refusal(self, identity: Identity | None) -> ApiError | None:
        """Why the cache may not be read now, if it may not."""
        if identity and self._is_credential(identity):
            return None
        lost_since = self._connection.lost_since
        for feed in self._feeds.values():
            store = feed.store
            if not store.loaded:
                cause = store.error.message if store.error else "it is still loading"
                return unavailable(f"the cluster's RBAC cannot be read: {cause}")
            if store.lost_since:
                lost_since = min(lost_since or store.lost_since, store.lost_since)
        if lost_since and time.time() - lost_since > MAX_STALE_SECONDS:
            return unavailable(f"the cluster's RBAC has been out of contact since {format_time(lost_since)}")
        return None

    async def prepare(self, identity: Identity, namespace: str = "") -> None:
        """Make `rights` reflect RBAC writes made through this process, and what other authorizers allow."""
        for feed in tuple(self._feeds.values()):
            if feed.freshness.writes.running:
                await feed.freshness.settled()
        if not identity.local and not self._connection.error:
            await self._others.search(
                identity, self._policy.rights(identity.user, identity.groups), namespace
            )
