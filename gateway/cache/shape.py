"""Turns a Kubernetes object into a row. This is all the work that a change costs, and it is done once."""

import sys
from collections.abc import Callable, Mapping
from functools import lru_cache

from msgspec.json import encode
from msgspec.structs import astuple, replace

from gateway.cache.cells import Cells
from gateway.cache.packing import Packer
from gateway.cache.readers import reader
from gateway.cache.row import NO_LABELS, Edge, Row, standing, url_path
from gateway.kube.resources import Resource, object_id
from gateway.kube.tables import Columns, Item, revision_of
from gateway.query.columns import Reader
from gateway.query.fields import Field
from gateway.query.selectors import selected_fields
from gateway.query.values import Order
from gateway.shapes import Object
from gateway.state.payloads import PAYLOADS
from gateway.state.references import Reference, references
from gateway.state.summary import annotate_conditions, displayed, summarize

# /v1 uses these top-level names itself. An object's own are sent with "_" in front.
RESERVED = ("id", "type", "links", "actions")
# What /v1 adds to metadata.
COMPUTED = ("fields", "state", "relationships")

# The data of a Secret of this type never enters a row.
UNSHOWN_SECRET = "drover.cattle.io/credential"

# About how many times larger a payload is once decoded.
_PAYLOAD_GROWTH = 10
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def is_unshown(resource: Resource, obj: Object) -> bool:
    return resource.id == "secret" and obj.get("type") == UNSHOWN_SECRET


class Shaper:
    def __init__(self, resource: Resource, columns: Columns, cluster_scoped: Callable[[str], bool]) -> None:
        self.resource = resource
        self.columns = columns
        self._cells = Cells(resource, columns)
        self._packer = Packer()
        self._payload = PAYLOADS.get(resource.id)
        self._cluster_scoped = cluster_scoped
        # The pods of one workload declare the same relationships, and share them.
        self._shared = lru_cache(maxsize=512)(lambda declared, scopes: tuple(map(self._edge, declared)))

    def reader(self, field: Field) -> Reader:
        readers = [reader(each, self._cells) for each in selected_fields(self.resource.id, field)]
        if len(readers) == 1:
            return readers[0]
        return Reader(lambda row: next(filter(None, (each.read(row) for each in readers)), None), Order.TEXT)

    def row(self, item: Item, stored: bool = True) -> Row:
        """Uses up `item`. A row that is not `stored` serves one reply, and is not compressed."""
        resource, obj = self.resource, item.object
        group, kind = resource.group, resource.kind
        metadata = obj["metadata"] = obj.get("metadata") or {}
        if is_unshown(resource, obj):
            obj.pop("data", None)
        if resource.id == "secret" and "data" not in obj:
            # This annotation repeats the content that was left out on purpose.
            metadata.get("annotations", {}).pop(_LAST_APPLIED, None)
        obj["apiVersion"], obj["kind"] = resource.api_version, kind
        namespace, name = sys.intern(metadata.get("namespace", "")), metadata.get("name", "")
        id = object_id(namespace, name)

        state = summarize(group, kind, obj)
        shown = standing(state, displayed(group, kind, state, item.cells).name if item.cells else state.name)
        cells, moments = self._cells.store(obj, item.cells, dates=stored) if item.cells else (b"", ())
        edges = self._edges(obj)
        annotate_conditions(group, kind, obj)
        held = self._payload
        payload = obj["data"].pop(held.key).encode() if held and held.of(obj) else b""
        managed_fields = metadata.pop("managedFields", None)
        managed = b',"managedFields":' + encode(managed_fields) if managed_fields else b""

        for key in RESERVED:
            if key in obj:
                obj[f"_{key}"] = obj.pop(key)
        metadata["state"] = shown.shown
        del obj["metadata"]
        body = encode({"id": id, "type": resource.id, **obj, "metadata": metadata})[:-2]

        kilobytes = (len(body) + len(managed) + _PAYLOAD_GROWTH * len(payload)) >> 10
        unpack: Callable[[bytes], bytes] = bytes
        if stored:
            codec = self._packer.codec_for(managed, body)
            body, managed, payload, unpack = (
                codec.pack(body),
                codec.pack(managed),
                codec.pack(payload),
                codec.unpack,
            )
        labels = metadata.get("labels")
        return Row(
            id=id,
            namespace=namespace,
            name=name,
            path=url_path(namespace, name),
            body=body,
            unpack=unpack,
            uid=metadata.get("uid", ""),
            revision=revision_of(metadata.get("resourceVersion")),
            labels=_shared_labels(tuple(labels.items())) if labels else NO_LABELS,
            state=shown,
            managed=managed,
            cells=cells,
            moments=moments,
            edges=edges,
            payload=payload,
            kilobytes=kilobytes,
        )

    def relinked(self, row: Row) -> Row:
        """The row with its relationships as the types' scopes now have them."""
        return replace(row, edges=self._edges(row.decode(dict)))

    def _edges(self, obj: Object) -> tuple[Edge, ...]:
        declared = references(self.resource.group, self.resource.kind, obj)
        # An owner's kind may come later, or come back with another scope, so its scope is part of the key.
        return self._shared(declared, tuple([self._cluster_scoped(r.type) for r in declared if r.inbound]))

    def _edge(self, reference: Reference) -> Edge:
        return _shared_edge(reference, self._cluster_scoped(reference.type))


@lru_cache(maxsize=2048)
def _shared_labels(items: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    return {sys.intern(key): sys.intern(value) for key, value in items}


@lru_cache(maxsize=4096)
def _shared_edge(reference: Reference, cluster_scoped: bool) -> Edge:
    rel, inbound, type_id, namespace, name, selector = astuple(reference)
    namespace = "" if cluster_scoped else namespace
    id = object_id(namespace, name) if name else ""
    side = "from" if inbound else "to"
    fields = {f"{side}Id": id, f"{side}Type": type_id, "rel": rel}
    if rel in ("creates", "selects"):
        fields |= {"toNamespace": namespace, "selector": selector}
    head = encode({key: value for key, value in fields.items() if value})[:-1]
    return Edge(rel, inbound, type_id, namespace, name, id, selector, head)
