"""Finds rights that RBAC does not show, in clusters that have further authorizers, as EKS and GKE do."""

import asyncio
import time
from collections.abc import Iterable
from functools import partial

from cachetools import LRUCache
from msgspec import Struct

from gateway.access.identity import Identity
from gateway.access.rights import CLUSTER_WIDE, Rights, Rule, Rules
from gateway.clusters.connection import Connection
from gateway.kube.resources import Resource
from gateway.signals import Answers

# Findings are asked for again after this long, and dropped after twice as long.
FINDING_SECONDS = 30
MAX_NAMESPACES = 16
_PARALLEL_REVIEWS = 16
_VERBS = ("get", "watch", "create", "update", "patch", "delete")
_UNASKED: tuple[Rules, float] = (), float("-inf")


class _Findings(Struct):
    # The RBAC rights beside which they were found. Once those change, a review may have reflected the old ones.
    beside: Rights
    by_namespace: dict[str, tuple[Rules, float]]


class OtherAuthorizers:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._present: Answers[bool] = Answers(600)
        self._sweeps: Answers[Rules] = Answers(0)
        self._findings: LRUCache[Identity, _Findings] = LRUCache(1000)
        self._limit = asyncio.Semaphore(_PARALLEL_REVIEWS)

    def found(self, identity: Identity, rbac: Rights) -> list[tuple[Rules, frozenset[str]]]:
        findings = self._findings.get(identity) if self._findings else None
        if findings is None or findings.beside is not rbac:
            return []
        oldest = time.monotonic() - 2 * FINDING_SECONDS
        return [
            (rules, frozenset([ns]))
            for ns, (rules, at) in findings.by_namespace.items()
            if rules and at > oldest
        ]

    async def search(
        self, identity: Identity, rbac: Rights, resources: Iterable[Resource], namespace: str
    ) -> bool:
        """Bring the findings up to date, those in `namespace` too. True if they changed."""
        if not await self._present.get(None, self._detect):
            return False
        findings = self._findings.get(identity)
        if findings is None or findings.beside is not rbac:
            earlier = findings.by_namespace if findings else {}
            findings = self._findings[identity] = _Findings(rbac, dict.fromkeys(earlier, _UNASKED))
        known, changed = findings.by_namespace, False
        for each in dict.fromkeys((CLUSTER_WIDE, namespace, *known)):
            before, at = known.get(each, _UNASKED)
            if (now := time.monotonic()) - at > FINDING_SECONDS:
                sweep = partial(self._sweep, identity, rbac, resources, each)
                rules = await self._sweeps.get((identity, rbac, each), sweep)
                known[each] = rules, now
                changed |= rules != before
        for each in [ns for ns in known if ns not in (CLUSTER_WIDE, namespace)][:-MAX_NAMESPACES]:
            changed |= bool(known.pop(each)[0])
        return changed

    async def _detect(self) -> bool:
        """A rules review is incomplete where an authorizer, such as a webhook, cannot list its rules."""
        review = {"spec": {"namespace": "default"}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
        reply = await self._connection.client.attempt("POST", path, review, unless=403)
        return bool(reply and reply["status"].get("incomplete"))

    async def _sweep(
        self, identity: Identity, rbac: Rights, resources: Iterable[Resource], namespace: str
    ) -> Rules:
        async def newly_allows(verb: str, group: str, plural: str) -> bool:
            if rbac.scope(verb, group, plural, namespaced=True).allows(namespace):
                return False
            async with self._limit:
                return await self._connection.allows(
                    identity, verb=verb, group=group, resource=plural, namespace=namespace
                )

        async def rule(resource: Resource) -> Rule | None:
            # A wildcard is not asked about: an authorizer may allow "*" and still refuse Secrets.
            if not await newly_allows("list", resource.group, resource.plural):
                return None
            verbs = [verb for verb in _VERBS if await newly_allows(verb, resource.group, resource.plural)]
            return Rule(("list", *verbs), (resource.group,), (resource.plural,))

        asked = (r for r in resources if "list" in r.verbs and (r.namespaced or namespace == CLUSTER_WIDE))
        return tuple(filter(None, await asyncio.gather(*map(rule, asked))))
