"""The small types that every cluster's /v1 has."""

from collections.abc import Callable, Sequence

import msgspec

from gateway.apispec.call import Call
from gateway.cache.row import Row, plain_row
from gateway.cache.tally import describe
from gateway.errors import invalid_body
from gateway.management.preferences import Preferences
from gateway.query.table import Table
from gateway.signals import Signal
from gateway.times import format_time
from gateway.v1.computed import Computed, Declared, table_of
from gateway.v1.kubetype import KubeType
from gateway.v1.types import Methods, Outcome, Viewer


class ApiRoots(Computed):
    def __init__(self) -> None:
        super().__init__("apiRoot")

    def signals(self, viewer: Viewer) -> Sequence[Signal]:
        return ()

    def compute(self, viewer: Viewer) -> Table[Row]:
        return table_of(
            [plain_row(self.id, "v1", {"apiVersion": {"version": "v1"}}), plain_row(self.id, "proxy", {})]
        )

    def linker(self, viewer: Viewer) -> Callable[[Row], bytes]:
        v1, types = f"{viewer.root}/v1", viewer.types.all().values()
        collections = {
            type.plural: f"{v1}/{type.plural}" for type in types if "GET" in type.methods(viewer).collection
        }
        links = {
            "v1": {"self": v1, "root": v1, **collections},
            "proxy": {"self": f"{v1}/{self.plural}/proxy", "root": f"{viewer.root}/apis"},
        }
        return lambda row: b',"links":%b}' % msgspec.json.encode(links[row.id])


class Subscribe(Declared):
    offered = Methods(("GET",), ())

    def __init__(self) -> None:
        super().__init__("subscribe")


class ApiGroups(Computed):
    def __init__(self) -> None:
        super().__init__("apigroup")

    def signals(self, viewer: Viewer) -> Sequence[Signal]:
        return (viewer.live.cache.redefined,)

    def compute(self, viewer: Viewer) -> Table[Row]:
        rows = []
        for group, names in viewer.live.cache.discovery.groups.items():
            versions = [{"groupVersion": f"{group}/{name}".lstrip("/"), "version": name} for name in names]
            fields = {"name": group or "core", "versions": versions, "preferredVersion": versions[0]}
            rows.append(plain_row(self.id, group or "core", fields))
        return table_of(rows)

    def counts(self, viewer: Viewer) -> bytes | None:
        return describe({})


class UserPreferences(Computed):
    offered = Methods(("GET",), ("GET", "PUT", "DELETE"))
    single = True

    def __init__(self, preferences: Preferences) -> None:
        super().__init__("userpreference")
        self._preferences = preferences

    def signals(self, viewer: Viewer) -> Sequence[Signal]:
        return (self._preferences.records.changed,)

    async def prepare(self, viewer: Viewer) -> str:
        await self._preferences.records.ready()
        return ""

    def compute(self, viewer: Viewer) -> Table[Row]:
        return table_of(
            [plain_row(self.id, viewer.identity.user, {"data": self._preferences.get(viewer.identity)})]
        )

    async def write(self, call: Call, viewer: Viewer, namespace: str, name: str) -> Outcome:
        if call.method == "DELETE":
            await self._preferences.clear(viewer.identity)
        else:
            try:
                values = msgspec.convert((await call.document()).get("data") or {}, dict[str, str])
            except msgspec.ValidationError as error:
                raise invalid_body(f"data must map names to text: {error}", "data") from error
            await self._preferences.replace(viewer.identity, values)
        return await self.get(viewer, namespace, name)

    def counts(self, viewer: Viewer) -> bytes | None:
        return describe({})


class SyncStatuses(Computed):
    queryable = True
    batch_seconds = 1

    def __init__(self) -> None:
        super().__init__("syncstatus")

    def signals(self, viewer: Viewer) -> Sequence[Signal]:
        return viewer.live.cache.recounted, viewer.live.cluster.connection.changed

    def compute(self, viewer: Viewer) -> Table[Row]:
        rows, connection = [], viewer.live.cluster.connection
        for type in viewer.types.all().values():
            if not (isinstance(type, KubeType) and type.feed and type.visible(viewer)):
                continue
            sight, store, reflector = type.sight(viewer), type.feed.store, type.feed.reflector
            if not (sight.whole or sight.bare):
                continue
            error = store.error.message if store.error else connection.error or reflector.stall
            # A polled type that nobody is using holds nothing, so nothing in it is out of date.
            current = not store.lost_since and (store.loaded or reflector.polled)
            contact = store.lost_since or connection.lost_since or store.last_contact
            fields = {
                "status": "failing" if error else "synced" if current else "loading",
                "count": msgspec.json.decode(type.counts(viewer) or b"")["summary"].get("count", 0),
                "lastContact": format_time(contact) if contact and store.last_contact else None,
                # An error may quote any object of the type.
                "lastError": error and (error if sight.whole.everything else "the type cannot be read"),
            }
            rows.append(plain_row(self.id, type.id, fields))
        return table_of(rows)
