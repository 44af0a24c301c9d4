"""Finds rights that RBAC does not show, in clusters that have further authorizers, as EKS and GKE do.

Such an authorizer cannot list its rules, so it is asked about each type: throughout the cluster, and in the
namespaces that the caller's requests name. Nothing tells of a change there, so findings age out.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from cachetools import LRUCache

from gateway.access.identity import Identity
from gateway.access.rights import CLUSTER_WIDE, Rights, Rule, Rules
from gateway.cache.cache import Cache
from gateway.clusters.connection import Connection
from gateway.errors import ApiError
from gateway.kube.resources import Resource
from gateway.signals import Answers, Signal, Tasks

# Findings in use are renewed in the background after this long. Any are dropped after twice as long.
FINDING_SECONDS = 30
MAX_NAMESPACES = 16
MAX_CALLERS = 1000
_RETRY_SECONDS = 2
_PARALLEL_REVIEWS = 16
_VERBS = ("get", "watch", "create", "update", "patch", "delete")
_API = "/apis/authorization.k8s.io/v1"


@dataclass
class _Finding:
    """What one caller may do in one namespace, or in all."""

    rules: Rules = ()
    # The RBAC rights when it was last asked for. What they allowed was not asked about.
    beside: Rights | None = None
    due: float = 0
    sweep: asyncio.Task[None] | None = None
    # None until the first answer, and again once that has lapsed.
    lapse: asyncio.TimerHandle | None = None


class OtherAuthorizers:
    def __init__(self, connection: Connection, cache: Cache, changed: Signal) -> None:
        self._connection = connection
        self._cache = cache
        self._changed = changed
        self._present: Answers[bool] = Answers(600)
        self._findings: LRUCache[Identity, dict[str, _Finding]] = LRUCache(MAX_CALLERS)
        self._limit = asyncio.Semaphore(_PARALLEL_REVIEWS)
        self._tasks = Tasks()

    def close(self) -> None:
        self._tasks.cancel()

    def found(self, identity: Identity) -> list[tuple[Rules, frozenset[str]]]:
        findings = self._findings.get(identity, {}) if self._findings else {}
        return [(each.rules, frozenset([namespace])) for namespace, each in findings.items() if each.rules]

    async def search(self, identity: Identity, rbac: Rights, namespace: str) -> None:
        """Bring the findings up to date, those in `namespace` too. If that fails, RBAC's rights remain."""
        with suppress(ApiError):
            if await self._present.get(None, self._detect):
                await self._renew(identity, rbac, namespace)

    async def _detect(self) -> bool:
        """A rules review is incomplete where an authorizer, such as a webhook, cannot list its rules."""
        review = {"spec": {"namespace": "default"}}
        client = self._connection.client
        reply = await client.attempt("POST", f"{_API}/selfsubjectrulesreviews", review, unless=403)
        return bool(reply and reply["status"].get("incomplete"))

    async def _renew(self, identity: Identity, rbac: Rights, namespace: str) -> None:
        findings = self._findings.setdefault(identity, {})
        everywhere = findings.setdefault(CLUSTER_WIDE, _Finding())
        if self._may_exist(namespace):
            findings[namespace] = findings.pop(namespace, _Finding())
            for oldest in [each for each in findings if each != CLUSTER_WIDE][:-MAX_NAMESPACES]:
                self._record(findings.pop(oldest), ())
        for each, finding in list(findings.items()):
            outdated = finding.beside is not rbac
            if not finding.sweep and (outdated or time.monotonic() > finding.due):
                finding.sweep = self._tasks.start(self._sweep(identity, rbac, each, finding, everywhere))
            if finding.sweep and each in (CLUSTER_WIDE, namespace) and (outdated or not finding.lapse):
                await asyncio.wait([finding.sweep])

    def _may_exist(self, namespace: str) -> bool:
        feed = self._cache.feeds.get("namespace")
        return bool(namespace) and not (feed and feed.store.loaded and not feed.store.table.get(namespace))

    async def _sweep(
        self, identity: Identity, rbac: Rights, namespace: str, finding: _Finding, everywhere: _Finding
    ) -> None:
        known = () if finding is everywhere else everywhere.rules

        async def newly_allows(verb: str, resource: Resource) -> bool:
            named = verb, resource.group, resource.plural
            if rbac.scope(*named, resource.namespaced).allows(namespace) or any(
                r.covers(*named) for r in known
            ):
                return False
            async with self._limit:
                return await self._review(identity, verb, resource, namespace)

        async def rule(resource: Resource) -> Rule | None:
            # A wildcard is not asked about: an authorizer may allow "*" and still refuse Secrets.
            if not await newly_allows("list", resource):
                return None
            verbs = [verb for verb in _VERBS if await newly_allows(verb, resource)]
            return Rule(("list", *verbs), (resource.group,), (resource.plural,))

        resources = self._cache.resources.values()
        asked = [r for r in resources if "list" in r.verbs and (r.namespaced or namespace == CLUSTER_WIDE)]
        try:
            rules = tuple(filter(None, await asyncio.gather(*map(rule, asked))))
        except ApiError:
            finding.due = time.monotonic() + _RETRY_SECONDS
        else:
            self._record(finding, rules)
            finding.due = time.monotonic() + FINDING_SECONDS
            finding.lapse = asyncio.get_running_loop().call_later(
                2 * FINDING_SECONDS, self._record, finding, ()
            )
        finally:
            finding.beside, finding.sweep = rbac, None

    async def _review(self, identity: Identity, verb: str, resource: Resource, namespace: str) -> bool:
        connection = self._connection
        asked = {"verb": verb, "group": resource.group, "version": resource.version}
        review = {
            "spec": {"resourceAttributes": asked | {"resource": resource.plural, "namespace": namespace}}
        }
        reply = await connection.client.attempt(
            "POST", f"{_API}/selfsubjectaccessreviews", review, unless=403, actor=connection.actor(identity)
        )
        status = reply["status"] if reply else {}
        # The API server may see a binding a moment before or after Drover does. Kept as a finding, what it
        # granted would outlive it.
        return bool(status.get("allowed")) and not status.get("reason", "").startswith("RBAC: allowed")

    def _record(self, finding: _Finding, rules: Rules) -> None:
        if finding.lapse:
            finding.lapse.cancel()
        before, finding.rules, finding.lapse = finding.rules, rules, None
        if rules != before:
            self._changed.fire()
