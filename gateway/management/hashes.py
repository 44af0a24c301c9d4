"""Tokens' hashes: one Secret each, with the token's name.

They are kept apart from the Token objects so that no list, filter, event, patch or write-back of a token can show
or lose one. A hash never changes, so a process reads it at most once.
"""

import base64
import hashlib
import hmac
from collections.abc import AsyncIterator

from cachetools import LRUCache

from gateway.cache.cache import Cache
from gateway.kube.client import Client, with_query
from gateway.management.kinds import CREDENTIAL, SECRETS, SYSTEM_NAMESPACE, ensure, manifest
from gateway.management.model import Token
from gateway.management.records import Records
from gateway.shapes import Object, dig, text
from gateway.signals import Answers

_LABEL = "drover.cattle.io/token-hash"
_PAGE = 500


def _digest(secret: str) -> str:
    # The secret is long and random, so a fast hash protects it as well as a slow one would.
    return "sha256:" + hashlib.sha256(secret.encode()).hexdigest()


class Hashes:
    def __init__(self, client: Client) -> None:
        self._client = client
        # By the token's uid, since a name may be given out again.
        self._known: LRUCache[str, bytes] = LRUCache(100_000)
        self._reads: Answers[bytes] = Answers(0)

    async def store(self, name: str, secret: str) -> bool:
        """False if the name is taken."""
        content = {"type": CREDENTIAL, "immutable": True, "stringData": {"hash": _digest(secret)}}
        stored = manifest(SECRETS, name, SYSTEM_NAMESPACE, metadata={"labels": {_LABEL: "true"}}, **content)
        return bool(await ensure(self._client, SECRETS, stored))

    def remember(self, token: Token, secret: str) -> None:
        self._known[token.metadata.uid] = _digest(secret).encode()

    async def matches(self, token: Token, secret: str) -> bool:
        uid = token.metadata.uid
        stored = self._known.get(uid) or await self._reads.get(uid, lambda: self._read(token))
        return hmac.compare_digest(stored, _digest(secret).encode())

    async def _read(self, token: Token) -> bytes:
        found = await self._client.attempt("GET", SECRETS.path(SYSTEM_NAMESPACE, token.name), unless=404)
        stored = self._known[token.metadata.uid] = base64.b64decode(text(dig(found, "data", "hash")))
        return stored

    async def listed(self) -> AsyncIterator[Object]:
        """The metadata of each."""
        query = {"labelSelector": _LABEL, "limit": _PAGE}
        while True:
            page = await self._client.call("GET", with_query(SECRETS.path(SYSTEM_NAMESPACE), query))
            for secret in page["items"]:
                yield secret["metadata"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def remove(self, name: str) -> None:
        await self._client.attempt("DELETE", SECRETS.path(SYSTEM_NAMESPACE, name), unless=404)


class TokenRecords(Records[Token]):
    def __init__(self, client: Client, cache: Cache) -> None:
        super().__init__(Token, client, cache)
        self.hashes = Hashes(client)

    async def delete(self, name: str, namespace: str = "") -> None:
        await super().delete(name)
        await self.hashes.remove(name)
