"""Each person's latest refresh token, in a Secret.

Many providers replace a refresh token whenever it is used, and end the whole grant if an old one comes back.
So every write but a login's holds only if the Secret is still as it was read.
"""

import base64
import time
from dataclasses import dataclass, field
from typing import Any

from gateway.kube.client import MERGE_PATCH, Client, with_query
from gateway.management.kinds import CREDENTIAL, SECRETS, SYSTEM_NAMESPACE, ensure, manifest

_OWNER = "drover.cattle.io/refresh-token-of"
_ASKED = "drover.cattle.io/asked-at"
_KEY = "refreshToken"


@dataclass(frozen=True)
class Entry:
    user_id: str
    refresh_token: str = field(repr=False)
    # When the provider was last asked about this person.
    asked_at: float
    version: str


def _name(user_id: str) -> str:
    return f"oidc-{user_id}"


def _content(refresh_token: str, **metadata: object) -> dict[str, Any]:
    return {
        "metadata": {"annotations": {_ASKED: f"{time.time():.3f}"}, **metadata},
        "stringData": {_KEY: refresh_token},
    }


def _entry(secret: dict[str, Any]) -> Entry:
    metadata, token = secret["metadata"], base64.b64decode(secret["data"][_KEY]).decode()
    return Entry(
        metadata["labels"][_OWNER], token, float(metadata["annotations"][_ASKED]), metadata["resourceVersion"]
    )


class Vault:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def entries(self) -> list[Entry]:
        params = {"labelSelector": _OWNER, "fieldSelector": f"type={CREDENTIAL}"}
        secrets = await self._client.call("GET", with_query(SECRETS.path(SYSTEM_NAMESPACE), params))
        return [_entry(secret) for secret in secrets["items"]]

    async def keep(self, user_id: str, refresh_token: str) -> None:
        content = _content(refresh_token, labels={_OWNER: user_id})
        secret = manifest(SECRETS, _name(user_id), SYSTEM_NAMESPACE, type=CREDENTIAL, **content)
        while not (await ensure(self._client, SECRETS, secret) or await self._patch(user_id, content, 404)):
            pass

    async def replace(self, entry: Entry, refresh_token: str) -> Entry | None:
        """None if a login or another process has come between."""
        content = _content(refresh_token, resourceVersion=entry.version)
        secret = await self._patch(entry.user_id, content, 409)
        return _entry(secret) if secret else None

    async def drop(self, entry: Entry) -> None:
        path = SECRETS.path(SYSTEM_NAMESPACE, _name(entry.user_id))
        await self._client.attempt(
            "DELETE", path, {"preconditions": {"resourceVersion": entry.version}}, unless=409
        )

    async def _patch(self, user_id: str, content: dict[str, Any], unless: int) -> Any:
        path = SECRETS.path(SYSTEM_NAMESPACE, _name(user_id))
        return await self._client.attempt("PATCH", path, content, unless=unless, content_type=MERGE_PATCH)
