"""/v1/schemas and /v1/schemaDefinitions: the types that a caller may use, and their fields."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from cachetools import LRUCache

from gateway.cache.cache import CRDS, Cache
from gateway.cache.row import Row, plain_row
from gateway.errors import ApiError, not_found
from gateway.kube.client import Client
from gateway.kube.resources import Resource
from gateway.query.table import Table
from gateway.shapes import dig
from gateway.signals import Answers, Signal, Tasks
from gateway.v1.computed import Computed, Declared, table_of
from gateway.v1.definitions import Models
from gateway.v1.kubetype import KubeType
from gateway.v1.types import Methods, Outcome, Type, Viewer

# How long the first request for schemas waits for columns and descriptions. Later ones arrive as changes.
DESCRIBE_SECONDS = 2
_COLLECTION_TYPE = re.compile(r"(array|map)\[(.*)\]")


class OpenAPI:
    """The cluster's OpenAPI models, fetched when first needed and again once kinds have changed."""

    def __init__(self, client: Client) -> None:
        self.models: Models | None = None
        self.changed = Signal()
        self._client = client
        self._fetches: Answers[None] = Answers(1)

    async def fetch(self) -> None:
        await self._fetches.get(None, self._fetch)

    async def _fetch(self) -> None:
        reply = await self._client.request("GET", "/openapi/v2")
        with suppress(msgspec.DecodeError):
            self.models = await asyncio.to_thread(Models, reply.body)
            self.changed.fire()

    def description(self, resource: Resource) -> str:
        return self.models.description(resource.group, resource.version, resource.kind) if self.models else ""


class Schemas(Computed):
    def __init__(self, cache: Cache, openapi: OpenAPI) -> None:
        super().__init__("schema")
        self._cache = cache
        self._openapi = openapi
        self._asked: set[Resource] = set()
        self._asked_at = -1
        self._lookups = Tasks()
        self._unawaited = Tasks()
        self._deadline = 0.0
        self._made_at = -1
        self._tables: LRUCache[object, Table[Row]] = LRUCache(256)
        self._rows: dict[tuple[str, Methods], Row] = {}
        self._ends: LRUCache[str, dict[bytes, bytes]] = LRUCache(8)

    def signals(self, viewer: Viewer) -> Sequence[Signal]:
        return self._cache.redefined, self._openapi.changed

    async def prepare(self, viewer: Viewer) -> str:
        loop = asyncio.get_running_loop()
        if self._asked_at != self._cache.redefined.count:
            if self._asked_at < 0:
                self._lookups.start(_quietly(self._openapi.fetch))
            self._asked_at = self._cache.redefined.count
            reflectors = (feed.reflector for feed in self._cache.feeds.values())
            unknown = {
                each.resource: each for each in reflectors if each.columns is None and not each.store.error
            }
            for resource in unknown.keys() - self._asked:
                # An aggregated API may hang, so nobody waits for one.
                (self._unawaited if resource.aggregated else self._lookups).start(
                    _quietly(unknown[resource].describe)
                )
            if unknown.keys() - self._asked or not self._deadline:
                self._deadline = loop.time() + DESCRIBE_SECONDS
            self._asked = set(unknown)
        if self._lookups.running and loop.time() < self._deadline:
            await asyncio.wait(self._lookups.running, timeout=self._deadline - loop.time())
        return ""

    def compute(self, viewer: Viewer) -> Table[Row]:
        if self._made_at != (now := self._cache.redefined.count + self._openapi.changed.count):
            self._made_at = now
            for kept in self._tables, self._rows, self._ends:
                kept.clear()
        table = self._tables.get(viewer.audience)
        if table is None:
            visible = (type for type in viewer.types.all().values() if type.visible(viewer))
            table = self._tables[viewer.audience] = table_of(
                self._row(type, type.methods(viewer)) for type in visible
            )
        return table

    def _row(self, type: Type, methods: Methods) -> Row:
        if (type.id, methods) not in self._rows:
            optional: dict[str, Any] = {
                "collectionMethods": methods.collection,
                "resourceMethods": methods.resource,
            }
            for name, actions in (
                ("resourceActions", type.resource_actions),
                ("collectionActions", type.collection_actions),
            ):
                optional[name] = {
                    key: {"input": each.input, "output": each.output} for key, each in actions.items()
                }
            fields = {
                "pluralName": type.plural,
                **{k: v for k, v in optional.items() if v},
                **type.describe(),
            }
            fields["resourceFields"] = fields["resourceFields"] or None
            if (resource := _borrowed(type)) and (description := self._openapi.description(resource)):
                fields["description"] = description
            self._rows[type.id, methods] = plain_row("schema", type.id, fields)
        return self._rows[type.id, methods]

    def linker(self, viewer: Viewer) -> Callable[[Row], bytes]:
        v1 = f"{viewer.root}/v1"
        ends = self._ends.setdefault(v1, {})

        def end(row: Row) -> bytes:
            if (key := row.body) not in ends:
                schema = msgspec.json.decode(row.json())
                collection = (
                    {"collection": f"{v1}/{schema['pluralName']}"} if "collectionMethods" in schema else {}
                )
                ends[key] = b',"links":%b}' % msgspec.json.encode(
                    {"self": f"{v1}/schemas/{row.id}", **collection}
                )
            return ends[key]

        return end

    async def get(self, viewer: Viewer, namespace: str, name: str) -> Outcome:
        type = viewer.types.find(viewer, name)
        return await super().get(viewer, namespace, type.id if type else name)


async def _quietly(look_up: Callable[[], Any]) -> None:
    """A type that cannot describe itself still has a schema, and says why when it is listed."""
    with suppress(ApiError, msgspec.DecodeError):
        await look_up()


class SchemaDefinitions(Declared):
    offered = Methods((), ("GET",))

    def __init__(self, cache: Cache, openapi: OpenAPI) -> None:
        super().__init__("schemaDefinition")
        self._cache = cache
        self._openapi = openapi
        self._fetched_at = -1

    async def get(self, viewer: Viewer, namespace: str, name: str) -> Outcome:
        type = viewer.types.find(viewer, name)
        if type is None:
            raise not_found(f"there is no schema {name!r}")
        resource = type.resource if isinstance(type, KubeType) else _borrowed(type)
        fields = await self._of_kind(resource) if resource else _of_declared(type)
        return Outcome(plain_row(self.id, type.id, fields))

    async def _of_kind(self, resource: Resource) -> dict[str, Any]:
        crd_schema = None
        if resource.definition and (
            crd := self._cache.feeds[CRDS].store.table.get(f"{resource.plural}.{resource.group}")
        ):
            versions = crd.decode(dict)["spec"]["versions"]
            crd_schema = next(
                (dig(v, "schema", "openAPIV3Schema") for v in versions if v["name"] == resource.version), None
            )

        def described() -> dict[str, Any] | None:
            models = self._openapi.models
            return (
                models.describe(resource.group, resource.version, resource.kind, crd_schema)
                if models
                else None
            )

        changes = self._cache.redefined.count
        if (found := described() if self._fetched_at == changes else None) is None:
            await self._openapi.fetch()
            self._fetched_at = changes
            found = described()
        if found is None:
            raise ApiError(
                503, "SchemasNotRefreshed", f"the cluster's OpenAPI has no model of {resource.id} yet"
            )
        return found


def _borrowed(type: Type) -> Resource | None:
    """The Kubernetes kind whose model describes a type that declares no fields."""
    if not isinstance(type, Declared) or type.declaration["fields"]:
        return None
    named = type.declaration.get("attributes")
    return Resource(named["group"], named["version"], named["kind"], type.plural) if named else None


def _of_declared(type: Type) -> dict[str, Any]:
    fields = {}
    for name, declared in type.describe()["resourceFields"].items():
        nested = _COLLECTION_TYPE.fullmatch(declared["type"])
        fields[name] = {"type": nested[1], "subtype": nested[2]} if nested else {"type": declared["type"]}
    definition = {"type": type.id, "description": "", "resourceFields": fields}
    return {"definitionType": type.id, "definitions": {type.id: definition}}
