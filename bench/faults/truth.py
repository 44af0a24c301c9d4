"""What really happened, read back from etcd's own history once the run is over."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from operator import attrgetter

import msgspec
from msgspec import Struct

from bench.faults.views import LABEL, View
from bench.rig.kube import Kube

COLLECTION = "/api/v1/configmaps"

# By id, the version of each object.
Mirror = dict[str, int]


class Metadata(Struct, rename="camel", gc=False):
    namespace: str = ""
    name: str = ""
    resource_version: str = "0"
    labels: dict[str, str] = {}


class Item(Struct, gc=False):
    """As much of a ConfigMap as the run looks at."""

    metadata: Metadata = msgspec.field(default_factory=Metadata)

    @property
    def id(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def version(self) -> int:
        return int(self.metadata.resource_version)

    @property
    def tier(self) -> str:
        return self.metadata.labels.get(LABEL, "")


class Listed(Item):
    items: list[Item] = []

    @classmethod
    def now(cls, kube: Kube) -> "Listed":
        return msgspec.json.decode(kube.http.get(COLLECTION).raise_for_status().content, type=cls)


class Event(Struct, gc=False):
    type: str
    object: Item


class Change(Struct, gc=False):
    """One change as a view shows it."""

    revision: int
    id: str
    was_shown: bool
    shown: bool


def mirror_of(items: list[Item], view: View) -> Mirror:
    return {item.id: item.version for item in items if view.shows(item.id, item.tier)}


@dataclass(frozen=True)
class History:
    start: Listed
    events: list[Event]

    @classmethod
    def read(cls, kube: Kube, start: Listed, end: int) -> "History":
        """Needs an API server without a watch cache, on an etcd that was never compacted."""
        events, decode = [], msgspec.json.Decoder(Event).decode
        with kube.http.stream(
            "GET", COLLECTION, params={"watch": 1, "resourceVersion": start.version}
        ) as reply:
            for event in map(decode, reply.raise_for_status().iter_lines()):
                events.append(event)
                if event.object.version >= end:
                    return cls(start, events)
        raise ConnectionError("the API server's history ended early")


class Truth:
    """The history as one view shows it."""

    def __init__(self, history: History, view: View) -> None:
        self._start = mirror_of(history.start.items, view)
        self._changes: list[Change] = []
        self._by_id: defaultdict[str, list[Change]] = defaultdict(list)
        shown = set(self._start)
        for event in history.events:
            item, id = event.object, event.object.id
            change = Change(
                item.version, id, id in shown, event.type != "DELETED" and view.shows(id, item.tier)
            )
            if change.was_shown or change.shown:
                (shown.add if change.shown else shown.remove)(id)
                self._changes.append(change)
                self._by_id[id].append(change)

    def between(self, after: int, until: int) -> list[Change]:
        return self._changes[_count(self._changes, after) : _count(self._changes, until)]

    def state(self, revision: int) -> Mirror:
        state = dict(self._start)
        for id, changes in self._by_id.items():
            if count := _count(changes, revision):
                state.pop(id, None)
                if (last := changes[count - 1]).shown:
                    state[id] = last.revision
        return state


_revision = attrgetter("revision")


def _count(changes: list[Change], revision: int) -> int:
    return bisect_right(changes, revision, key=_revision)
