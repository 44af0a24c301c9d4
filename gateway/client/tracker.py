"""What a client must remember of one watch to keep an exact mirror through any interruption. No I/O.

A watch starts with a snapshot and from then on resumes. Where Drover cannot resume it, a new snapshot is
compared with what was already given out, so the consumer sees only the difference, removals included.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, to_builtins

from gateway.shapes import Object, dig, text

Kind = Literal["create", "change", "remove", "synced", "resumed", "error"]

# After these the caller may see nothing of the type: it is gone, or their right to it is.
_REFUSALS = ("failed to find schema", "watch not allowed", "permissiondenied")


class Watch(Struct, frozen=True, omit_defaults=True, rename={"type": "resourceType"}):
    type: str
    namespace: str = ""
    selector: str = ""
    # One object's name.
    id: str = ""
    # A cluster's id. Empty for the cluster that the endpoint's URL addresses.
    cluster: str = ""


class Place(Struct):
    """How far a watch has got. Saved and given back, it carries the watch on in another process."""

    # Empty while there is nothing to resume from.
    revision: str = ""
    # The fingerprint of the rights under which `revision` was reached.
    access: str = ""
    # The resourceVersion of each object that the consumer holds, by id.
    versions: dict[str, str] = {}


class Event(Struct, frozen=True):
    kind: Kind
    # None for an error of the connection itself.
    watch: Watch | None
    # For create, change and remove. An object that was found missing has only its id, name and namespace.
    object: Object = {}
    error: str = ""


class Frame(Struct):
    name: str
    revision: str = ""
    access: str = ""
    data: Object = {}


class Tracker:
    """The place moves just before each event is given out, so between events it is safe to save."""

    def __init__(self, watch: Watch, place: Place) -> None:
        self.watch = watch
        self.place = place
        # The ids that the snapshot under way has shown.
        self._seen: set[str] | None = None

    def request(self) -> Object:
        place = self.place
        self._seen = None if place.revision else set()
        start = (
            {"resourceVersion": place.revision, "access": place.access}
            if place.revision
            else {"snapshot": True}
        )
        return {**to_builtins(self.watch), "bookmarks": True, **start}

    def receive(self, frame: Frame) -> Iterator[Event]:
        place = self.place
        match frame.name.removeprefix("resource."):
            case "start" if self._seen is None:
                yield Event("resumed", self.watch)
            case "start":
                place.access = frame.access
            case "create" | "change" | "remove" | "bookmark" as kind:
                # A type without revisions gives none, and starts from a snapshot every time.
                if self._seen is None:
                    place.revision = frame.revision or place.revision
                if kind != "bookmark":
                    yield from self._apply(frame.data, gone=kind == "remove")
            case "synced":
                yield from self._remove(place.versions.keys() - (self._seen or ()))
                place.revision, self._seen = frame.revision, None
                yield Event("synced", self.watch)
            case "error":
                error = text(frame.data.get("error"))
                if error.lower().startswith(_REFUSALS):
                    yield from self.clear()
                elif "too old" in error:
                    place.revision = ""
                    return
                yield Event("error", self.watch, error=error)

    def clear(self) -> Iterator[Event]:
        self.place.revision = ""
        return self._remove(set(self.place.versions))

    def _apply(self, obj: Object, gone: bool) -> Iterator[Event]:
        """What is already held is passed over: a snapshot repeats it, and so does a relist that was cut short."""
        id, version = obj["id"], text(dig(obj, "metadata", "resourceVersion"))
        versions = self.place.versions
        if self._seen is not None:
            self._seen.add(id)
        if gone:
            if versions.pop(id, None) is not None:
                yield Event("remove", self.watch, obj)
        elif not version or versions.get(id) != version:
            kind: Kind = "change" if id in versions else "create"
            versions[id] = version
            yield Event(kind, self.watch, obj)

    def _remove(self, ids: set[str]) -> Iterator[Event]:
        for id in sorted(ids):
            namespace, _, name = id.rpartition("/")
            metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
            yield from self._apply({"id": id, "metadata": metadata}, gone=True)
