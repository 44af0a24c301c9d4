"""An extension's computed type as a /v1 type.

Nothing is read until someone first asks. From then on one task keeps the rows current, a slice at a time. Callers
with the same rights on the inputs share a view, and views share their rows.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from operator import and_
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache

from gateway.access.scope import EVERYTHING, NOTHING, Scope
from gateway.cache.cache import Cache
from gateway.cache.cursor import Replaced
from gateway.cache.row import Row
from gateway.cache.shape import Shaper
from gateway.cache.tally import Tally, describe
from gateway.errors import ApiError, unavailable
from gateway.extensions.host.groups import Groups, Key, Rows, Source
from gateway.extensions.host.schemas import declaration, described
from gateway.extensions.interface import ComputedType, Extension, Object
from gateway.kube.resources import Resource
from gateway.kube.tables import Item
from gateway.query.table import Table
from gateway.signals import Pacer, Signal, Tasks, until
from gateway.v1.computed import READ_ONLY, Computed, table_of
from gateway.v1.kubetype import KubeType
from gateway.v1.types import Methods, Viewer

# Views that are kept current although no watch is open on them.
KEPT_VIEWS = 256
# Changes of the inputs are gathered for this long.
_GATHER_SECONDS = 0.05

_Scopes = tuple[Scope, ...]


class _Withdrawn(Replaced, ApiError):
    """Stops a watch, and fails a request that was under way."""


class _View(Signal):
    """The rows for one set of rights. Fires when they have changed."""

    def __init__(self, scopes: _Scopes, due: set[Key]) -> None:
        super().__init__()
        self.scopes = scopes
        self.due = due
        self.table = table_of(())
        self.tally = Tally()
        self.failed: set[Key] = set()
        # Whether the rows have changed since it last fired.
        self.changed = False
        # The count of the tally's signal when counts were last told; below zero until the rows are all there.
        self.counted = -1
        self._rows: dict[Key, Sequence[Row]] = {}

    def show(self, key: Key, rows: Rows) -> None:
        (self.failed.add if rows is None else self.failed.discard)(key)
        gone = {row.id for row in self._rows.pop(key, ())}
        if rows:
            self._rows[key] = rows
        for row in rows or ():
            gone.discard(row.id)
            if not ((old := self.table.get(row.id)) and old.same_as(row)):
                self.table.put(row)
                self.tally.update(old, row)
                self.changed = True
        for old in filter(None, map(self.table.get, gone)):
            self.table.remove(old.id)
            self.tally.update(old, None)
            self.changed = True


class Derived(Computed):
    """Made for one set of served inputs, and replaced when that changes."""

    queryable = True

    def __init__(self, name: str, extension: Extension, spec: ComputedType, cache: Cache) -> None:
        schema = extension.schemas[spec.id]
        super().__init__(spec.id, declaration(spec.id, schema))
        self._extension = name
        self._when = [each.split("/") for each in extension.when] or [[""]]
        self.read_only = True
        self._spec = spec
        self._schema = schema
        self._cache = cache
        self._served = self._feeds()
        group, _, kind = spec.id.rpartition(".")
        self._shaper = Shaper(Resource(group, "v1", kind, self.plural), [], cache.cluster_scoped)
        sources = [
            Source(input, feed.reflector.resource, feed.store, self.namespaced)
            for input in spec.inputs
            if (feed := cache.feeds.get(input.type))
        ]
        self._uncached = [
            input for input in spec.inputs if input.type in cache.resources and input.type not in cache.feeds
        ]
        self._groups = Groups(name, spec, sources, {input.type for input in self._uncached}, self._row)
        self._views: WeakValueDictionary[_Scopes, _View] = WeakValueDictionary()
        self._recent: LRUCache[_Scopes, _View] = LRUCache(KEPT_VIEWS)
        self._opened = Signal()
        self._updating = asyncio.Lock()
        self._tasks = Tasks()
        self._closed = False

    def _feeds(self) -> list[object]:
        cache = self._cache
        return [(each.type in cache.resources, cache.feeds.get(each.type)) for each in self._spec.inputs]

    @property
    def outdated(self) -> bool:
        return self._served != self._feeds()

    def close(self) -> None:
        self._closed = True
        self._tasks.cancel()
        for view in list(self._views.values()):
            view.fire()

    def describe(self) -> dict[str, Any]:
        return described(self._schema) | {"attributes": {"namespaced": self.namespaced}}

    def _scopes(self, viewer: Viewer) -> _Scopes:
        return tuple(_listable(viewer, source.input.type) for source in self._groups.sources)

    def methods(self, viewer: Viewer) -> Methods:
        needed = []
        for source, scope in zip(self._groups.sources, self._scopes(viewer), strict=True):
            if source.input.optional:
                continue
            if self.namespaced and not (source.shared or source.input.namespace):
                needed.append(scope if scope.everything else Scope(namespaces=scope.namespaces))
            elif not scope.allows(source.input.namespace):
                needed.append(NOTHING)
        # That the type exists may tell of an object that does.
        told = any(not id or _listable(viewer, type).allows(*["", *id][-2:]) for type, *id in self._when)
        return READ_ONLY if told and reduce(and_, needed, EVERYTHING) else Methods((), ())

    def visible(self, viewer: Viewer) -> bool:
        return bool(self.methods(viewer))

    def allows(self, viewer: Viewer, verb: str, namespace: str = "", name: str = "") -> bool:
        """Rows may differ with any right on the inputs, so no watch is safe from a change of `fingerprint`."""
        return False

    def fingerprint(self, viewer: Viewer) -> str:
        return "".join(scope.fingerprint[:8] for scope in self._scopes(viewer))

    async def prepare(self, viewer: Viewer) -> str:
        late = await self._inputs_ready(viewer)
        view = self._view(viewer)
        await self._update()
        if refusal := viewer.live.authority.refusal(viewer.identity):
            raise refusal
        if view.failed:
            return f"{self.id} is incomplete: the extension {self._extension} failed; Drover's log says why"
        return f"{self.id} may be out of date: no contact for {', '.join(late)}" if late else ""

    async def _inputs_ready(self, viewer: Viewer) -> list[str]:
        """Gives the inputs that are not being kept current."""
        late = []
        for input in self._spec.inputs:
            if input in self._uncached and not input.optional:
                raise unavailable(f"{self.id} is made from {input.type}, which is left out of the cache")
            if (feed := self._cache.feeds.get(input.type)) and _listable(viewer, input.type):
                await feed.reflector.ready()
                await feed.freshness.settled()
                if feed.store.lost_since or viewer.live.cluster.connection.lost_since:
                    late.append(input.type)
        return late

    async def prepare_counts(self, viewer: Viewer) -> None:
        if self.visible(viewer) and self._loaded(viewer):
            with suppress(ApiError):
                await self.prepare(viewer)

    def _loaded(self, viewer: Viewer) -> bool:
        sources = zip(self._groups.sources, self._scopes(viewer), strict=True)
        loaded = all(source.store.loaded for source, scope in sources if scope)
        return loaded and all(input.optional for input in self._uncached)

    def counts(self, viewer: Viewer) -> bytes | None:
        view = self._view(viewer)
        return describe(view.tally.by_namespace if view.counted >= 0 and self._loaded(viewer) else {})

    def signals(self, viewer: Viewer) -> Sequence[Signal]:
        return (self._view(viewer),)

    def compute(self, viewer: Viewer) -> Table[Row]:
        if self._closed:
            raise _Withdrawn(
                503, "ClusterUnavailable", f"the inputs of {self.id} have just changed; try again"
            )
        return self._view(viewer).table

    def _view(self, viewer: Viewer) -> _View:
        scopes = self._scopes(viewer)
        view = self._views.get(scopes)
        if view is None:
            view = self._views[scopes] = _View(scopes, self._groups.keys())
            self._opened.fire()
            if not (self._tasks.running or self._closed):
                self._tasks.start(self._keep_current())
        self._recent[scopes] = view
        return view

    async def _keep_current(self) -> None:
        signals = [self._opened, *(source.store.changed for source in self._groups.sources)]

        def fired() -> int:
            return sum(signal.count for signal in signals)

        while True:
            seen = fired()
            await self._update()
            await until(signals, lambda: fired() != seen)  # noqa: B023
            await asyncio.sleep(_GATHER_SECONDS)

    async def _update(self) -> None:
        async with self._updating:
            await Pacer().run(self._steps())

    def _steps(self) -> Iterator[None]:
        """What is left to do is kept in the sources and views, so a cancelled request loses none of it."""
        for touched in self._groups.follow():
            if touched:
                for view in self._views.values():
                    view.due.update(touched)
            yield
        for view in list(self._views.values()):
            while view.due:
                key = view.due.pop()
                view.show(key, self._groups.rows(key, view.scopes))
                yield
            if view.changed:
                view.changed = False
                view.fire()
            if view.counted != view.tally.changed.count:
                view.counted = view.tally.changed.count
                self._cache.recounted.fire()

    def _row(self, namespace: str, obj: Object) -> Row:
        metadata = obj["metadata"] | ({"namespace": namespace} if namespace else {})
        if not (metadata["name"] and "/" not in metadata["name"]):
            raise ValueError(f"{metadata['name']!r} cannot be a row's name")
        return self._shaper.row(Item(obj | {"metadata": metadata}), stored=False)


def _listable(viewer: Viewer, type_id: str) -> Scope:
    type = viewer.types.all().get(type_id)
    return type.sight(viewer).whole if isinstance(type, KubeType) and type.methods(viewer) else NOTHING
