"""Joins a stored row with what varies between replies: ages, relationships, managed fields and links."""

import time
from collections.abc import Callable, Iterable

from msgspec.json import encode

from gateway.access.scope import NOTHING, Scope
from gateway.cache.relations import Referrers
from gateway.cache.row import Edge, Row
from gateway.times import format_age
from gateway.v1.links import with_links
from gateway.v1.types import Type, Viewer

_NO_RELATIONSHIPS = b',"relationships":null}'


class Renderer:
    def __init__(self, viewer: Viewer, type: Type, managed_fields: bool = True) -> None:
        self._viewer = viewer
        self._type = type
        linker = type.linker(viewer)
        self._links = with_links(linker, type.links, viewer.root) if type.links else linker
        self._managed_fields = managed_fields
        # For each related type: how to find a row, and which rows the caller may read.
        self._related: dict[str, tuple[Callable[[str], Row | None], Scope]] = {}

    def rows(self, rows: Iterable[Row]) -> list[bytes]:
        now, links, managed_fields = int(time.time()), self._links, self._managed_fields
        referred_to = self._viewer.live.cache.relations.referring_to(self._type.id)
        self._related.clear()
        declared: dict[int, bytes] = {}
        rendered = []
        for row in rows:
            unpack = row.unpack
            if row.state is None:
                rendered.append(unpack(row.body) + links(row))
                continue
            moments = row.moments
            if len(moments) == 1:
                cells = row.cells % format_age(now - moments[0])
            else:
                cells = row.cells % tuple([format_age(now - moment) for moment in moments])
            edges = row.edges
            if referrers := referred_to.get(row.id):
                relationships = self._relationships(edges, referrers)
            elif (known := declared.get(id(edges))) is None:
                relationships = declared[id(edges)] = self._relationships(edges, {})
            else:
                relationships = known
            managed = unpack(row.managed) if managed_fields and row.managed else b""
            rendered.append(b"".join((unpack(row.body), managed, cells, relationships, links(row))))
        return rendered

    def _relationships(self, edges: tuple[Edge, ...], referrers: Referrers) -> bytes:
        """An object's own declarations are always shown. What they say of another object needs the right to read it."""
        entries, related = [], self._related
        for edge in edges:
            find, scope = related.get(edge.type) or self._relate(edge.type)
            other = find(edge.id)
            known = other and other.state and (scope.everything or scope.allows(edge.namespace, edge.name))
            entries.append(edge.head + (other.state.brief if known else b"}"))  # type: ignore[union-attr]
        for kinship, ids in referrers.items():
            find, scope = related.get(kinship.type) or self._relate(kinship.type)
            for other in map(find, ids) if scope else ():
                if other and other.state and (scope.everything or scope.allows(other.namespace, other.name)):
                    entries.append(kinship.head + encode(other.id) + other.state.brief)
        return b',"relationships":[%b]}' % b",".join(entries) if entries else _NO_RELATIONSHIPS

    def _relate(self, type_id: str) -> tuple[Callable[[str], Row | None], Scope]:
        viewer = self._viewer
        feed = viewer.live.cache.feeds.get(type_id)
        if feed is None or viewer.live.authority.refusal(viewer.identity):
            self._related[type_id] = (lambda id: None), NOTHING
        else:
            resource = feed.reflector.resource
            readable = viewer.rights.readable(resource.group, resource.plural, resource.namespaced)
            self._related[type_id] = feed.store.table.get, readable
        return self._related[type_id]
