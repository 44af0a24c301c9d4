"""Who refers to each object: the reverse of the relationships that rows declare."""

from functools import lru_cache
from typing import NamedTuple

from msgspec.json import encode

from gateway.cache.row import Row


class Kinship(NamedTuple):
    """One way in which objects of a type refer to another object."""

    type: str
    # The reversed relationship's JSON, up to the referrer's id.
    head: bytes


# The ids of the referrers
Referrers = dict[Kinship, dict[str, None]]


@lru_cache(maxsize=1024)
def _kinship(type_id: str, rel: str, inbound: bool) -> Kinship:
    side = "to" if inbound else "from"
    return Kinship(type_id, encode({f"{side}Type": type_id, "rel": rel, f"{side}Id": 0})[:-2])


class Relations:
    def __init__(self) -> None:
        self._referrers: dict[str, dict[str, Referrers]] = {}

    def referring_to(self, type_id: str) -> dict[str, Referrers]:
        """By the id of the object referred to. Empty and not kept current if nothing refers to the type."""
        return self._referrers.get(type_id, {})

    def update(self, type_id: str, old: Row | None, new: Row | None) -> None:
        if old and new and old.edges == new.edges:
            return
        if old:
            for edge in old.edges:
                if edge.id:
                    self._remove(edge.type, edge.id, _kinship(type_id, edge.rel, edge.inbound), old.id)
        if new:
            for edge in new.edges:
                if edge.id:
                    referrers = self._referrers.setdefault(edge.type, {}).setdefault(edge.id, {})
                    referrers.setdefault(_kinship(type_id, edge.rel, edge.inbound), {})[new.id] = None

    def _remove(self, type_id: str, id: str, kinship: Kinship, referrer: str) -> None:
        targets = self._referrers.get(type_id, {})
        ids = targets.get(id, {}).get(kinship)
        if ids is None:
            return
        ids.pop(referrer, None)
        if not ids:
            del targets[id][kinship]
            if not targets[id]:
                del targets[id]
                if not targets:
                    del self._referrers[type_id]
