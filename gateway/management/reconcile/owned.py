"""Makes the objects that Drover owns in one cluster equal to a wanted set, and touches no others."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.errors import ApiError
from gateway.kube.client import Client, with_query
from gateway.kube.resources import Resource
from gateway.management.kinds import DIGEST, SECRETS, digest, manifest
from gateway.management.registration import CLUSTER_LABEL
from gateway.quantities import parse_quantity

logger = logging.getLogger(__name__)

_PARALLEL_WRITES = 8
_PAGE_ROWS = 250
# A label with the digest of an object's namespace and name. A copy that someone makes has Drover's labels too.
_PLACE = "drover.cattle.io/place"

# (kind, namespace, name)
Key = tuple[Resource, str, str]
# Everything but apiVersion, kind and metadata.
Content = Mapping[str, Any]


@dataclass
class _Present:
    # Of what Drover last wrote. Empty if someone has changed the object since.
    digest: str
    labels: dict[str, str] = field(default_factory=dict)


class Owned:
    """It remembers what is there, so that between two calls of `survey` a change costs only its own writes."""

    def __init__(self, client: Client, cluster_id: str, kinds: Iterable[Resource]) -> None:
        self._client = client
        self._cluster_id = cluster_id
        self._kinds = list(kinds)
        self._present: dict[Key, _Present] = {}
        self._writing = asyncio.Semaphore(_PARALLEL_WRITES)
        self._reported: set[Key] = set()

    async def survey(self, wanted: Mapping[Key, Content]) -> None:
        """Read what is really there, which shows what others have changed or deleted."""
        present = {}
        for resource in self._kinds:
            token = ""
            while True:
                params = {
                    "labelSelector": f"{CLUSTER_LABEL}={self._cluster_id},{DIGEST}",
                    "limit": _PAGE_ROWS,
                }
                page = await self._client.attempt(
                    "GET", with_query(resource.path(), params | {"continue": token}), unless=404
                )
                for obj in page["items"] if page else ():
                    metadata = obj["metadata"]
                    key = resource, metadata.get("namespace", ""), metadata["name"]
                    if not _is_ours(obj, key):
                        continue
                    intact = all(_holds(obj.get(name), value) for name, value in wanted.get(key, {}).items())
                    present[key] = _Present(metadata["labels"][DIGEST] if intact else "", metadata["labels"])
                if not (token := page and page["metadata"].get("continue")):
                    break
        self._present = present

    async def converge(
        self, wanted: Mapping[Key, Content], keep: Callable[[dict[str, str]], bool] = lambda labels: False
    ) -> bool:
        """False if a write failed. Removals go first, then kinds in their given order. `keep` takes labels."""
        unwanted = [
            key for key, present in self._present.items() if key not in wanted and not keep(present.labels)
        ]
        results = await asyncio.gather(*(self._try(key, None) for key in unwanted))
        differing = [
            key
            for key, content in wanted.items()
            if key not in self._present or self._present[key].digest != digest(content)
        ]
        for resource in self._kinds:
            results += await asyncio.gather(
                *(self._try(key, wanted[key]) for key in differing if key[0] is resource)
            )
        return all(results)

    def has(self, key: Key) -> bool:
        return key in self._present

    async def _try(self, key: Key, content: Content | None) -> bool:
        try:
            async with self._writing:
                await (self._delete(key) if content is None else self._write(key, content))
        except ApiError as error:
            if key not in self._reported:
                self._reported.add(key)
                logger.warning(
                    "Cannot reconcile %s %r in cluster %s: %r",
                    key[0].kind,
                    key[1:],
                    self._cluster_id,
                    error.message,
                )
            return False
        self._reported.discard(key)
        return True

    async def _delete(self, key: Key) -> None:
        await self._client.attempt("DELETE", key[0].path(*key[1:]), unless=404)
        self._present.pop(key, None)

    async def _write(self, key: Key, content: Content) -> None:
        resource, namespace, name = key
        fields = dict(content)
        metadata = dict(fields.pop("metadata", {}))
        labels = metadata["labels"] = metadata.get("labels", {}) | {
            CLUSTER_LABEL: self._cluster_id,
            DIGEST: digest(content),
            _PLACE: digest(key[1:]),
        }
        obj = manifest(resource, name, namespace, metadata=metadata, **fields)
        path = resource.path(namespace, name)
        if key in self._present or not await self._client.attempt(
            "POST", resource.path(namespace), obj, unless=409
        ):
            current = await self._client.attempt("GET", path, unless=404)
            # Drover chooses every name but a Secret's, so only that can meet someone else's object.
            if current and resource is SECRETS and not _is_ours(current, key):
                raise ApiError(409, "AlreadyExists", "an object of that name exists and is not Drover's")
            if current:
                obj["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"]
            # A binding's role and a Secret's type cannot be changed, only replaced.
            if not (current and await self._client.attempt("PUT", path, obj, unless=422)):
                await self._delete(key)
                obj["metadata"].pop("resourceVersion", None)
                await self._client.call("POST", resource.path(namespace), obj)
        self._present[key] = _Present(labels[DIGEST], labels)


def _is_ours(obj: Mapping[str, Any], key: Key) -> bool:
    return bool(obj["metadata"].get("labels", {}).get(_PLACE) == digest(key[1:]))


def _holds(actual: Any, wanted: Any) -> bool:
    """Whether a stored value is the wanted one, allowing for fields that the API server adds."""
    if isinstance(wanted, Mapping):
        return all(_holds((actual or {}).get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list | tuple):
        return len(actual or ()) == len(wanted) and all(map(_holds, actual or (), wanted))
    # The API server respells quantities.
    if isinstance(actual, str) and isinstance(wanted, str) and (amount := parse_quantity(wanted)) is not None:
        return parse_quantity(actual) == amount
    return bool(actual == wanted or not (actual or wanted))
