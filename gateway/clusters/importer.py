"""Applies a file of YAML documents as the caller. Nothing is written unless every check that can be made passes."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

from msgspec.json import encode

from gateway.access.identity import Identity
from gateway.cache.cache import CRDS, ROLES
from gateway.clusters.cluster import Live
from gateway.clusters.writer import Writer
from gateway.documents import DocumentError, load_yaml
from gateway.errors import ApiError, invalid_body
from gateway.kube.client import APPLY_PATCH, Reply
from gateway.kube.resources import Resource, object_id
from gateway.kube.tables import TABLE
from gateway.offload import offload
from gateway.shapes import dig, group_of, mapping, text, type_id

MAX_DOCUMENTS = 1000
_NEW_KIND_SECONDS = 10
# The API server takes up a changed CRD, or a new class, a moment after it has stored it.
_UPTAKE_PAUSES = (0.05, 0.2, 0.5, 1)
# Others may depend on these, wherever they stand in the file.
_FIRST = (
    "namespace",
    CRDS,
    "scheduling.k8s.io.priorityclass",
    "node.k8s.io.runtimeclass",
    "serviceaccount",
    *ROLES,
)
# How the API server says that one of those is missing.
_ABSENCES = ('"{}" not found', "with name {} was found")


@dataclass
class _Document:
    obj: dict[str, Any]
    type: str
    name: str
    namespace: str

    def __str__(self) -> str:
        return f"{self.obj['kind']} {object_id(self.namespace, self.name or self.obj['metadata']['generateName'])}"


async def import_yaml(
    live: Live, identity: Identity, source: str, default_namespace: str, forced_namespace: str = ""
) -> list[tuple[Resource, Reply]]:
    """The results, in the file's order, each as a Table of one row where its kind has that form."""
    documents = await _read(source)
    ordered = sorted(
        documents, key=lambda each: _FIRST.index(each.type) if each.type in _FIRST else len(_FIRST)
    )
    crds = [mapping(each.obj.get("spec")) for each in documents if each.type == CRDS]
    defined = {type_id(text(spec.get("group")), text(dig(spec, "names", "kind"))) for spec in crds}
    absences = [form.format(each.name) for each in documents if each.type in _FIRST for form in _ABSENCES]
    importer = _Importer(live, identity, default_namespace or "default", forced_namespace, defined, absences)
    await importer.check(ordered)
    results: dict[int, tuple[Resource, Reply]] = {}
    for done, document in enumerate(ordered):
        try:
            results[id(document)] = await importer.apply(document)
        except ApiError as error:
            applied, left = (
                ", ".join(map(str, part)) or "nothing" for part in (ordered[:done], ordered[done:])
            )
            message = f"{document}: {error.message}. Applied: {applied}. Not applied: {left}."
            raise ApiError(error.status, error.code, message) from error
    return [results[id(document)] for document in documents]


async def _read(source: str) -> list[_Document]:
    try:
        values = await offload(len(source) * 20, load_yaml, source)
    except DocumentError as error:
        raise invalid_body(str(error), "yaml") from error
    objects = [item for value in values for item in (value["items"] if _is_list(value) else [value])]
    if not 0 < len(objects) <= MAX_DOCUMENTS:
        raise invalid_body(
            f"the YAML holds {len(objects)} objects; it must hold 1 to {MAX_DOCUMENTS}", "yaml"
        )
    documents = []
    for number, obj in enumerate(objects, 1):
        metadata = mapping(dig(obj, "metadata"))
        name = text(metadata.get("name"))
        needed = {field: dig(obj, field) for field in ("apiVersion", "kind")}
        needed["metadata.name"] = name or metadata.get("generateName")
        if missing := [field for field, value in needed.items() if not text(value)]:
            raise invalid_body(f"document {number} needs text for {' and '.join(missing)}", "yaml")
        if not isinstance(metadata.get("namespace") or "", str):
            raise invalid_body(
                f"document {number} needs text for metadata.namespace: put it in quotes", "yaml"
            )
        kind = type_id(group_of(obj["apiVersion"]), obj["kind"])
        documents.append(_Document(obj, kind, name, text(metadata.get("namespace"))))
    return documents


def _is_list(value: Any) -> bool:
    return text(dig(value, "kind")).endswith("List") and isinstance(dig(value, "items"), list)


@dataclass
class _Importer:
    live: Live
    identity: Identity
    default_namespace: str
    forced_namespace: str
    # The types whose CRDs are in the file.
    defined: set[str]
    # The words in which the API server would say that something in the file is not there yet.
    absences: list[str]

    def _premature(self, error: ApiError) -> bool:
        return any(absence in error.message for absence in self.absences)

    def _resource(self, document: _Document) -> Resource | None:
        version = document.obj["apiVersion"]
        served = (
            r
            for r in self.live.cache.discovery.resources
            if (r.kind, r.api_version) == (document.obj["kind"], version)
        )
        return max(served, key=lambda resource: "patch" in resource.verbs, default=None)

    async def check(self, documents: list[_Document]) -> None:
        for document in documents:
            try:
                await self._send(document, {"dryRun": "All"})
            except ApiError as error:
                # What an earlier document will create or redefine is not there yet.
                redefined = document.type in self.defined and error.status != 403
                if not (redefined or self._premature(error)):
                    message = f"{document}: {error.message}. Nothing was applied."
                    raise ApiError(error.status, error.code, message) from error

    async def apply(self, document: _Document) -> tuple[Resource, Reply]:
        await self.live.cache.redefined.until(lambda: self._resource(document), _NEW_KIND_SECONDS)
        for pause in _UPTAKE_PAUSES:
            try:
                return await self._send(document, {})
            except ApiError as error:
                if not (
                    self._premature(error) or (document.type in self.defined and error.code == "Invalid")
                ):
                    raise
                await asyncio.sleep(pause)
        return await self._send(document, {})

    async def _send(self, document: _Document, options: dict[str, str]) -> tuple[Resource, Reply]:
        resource = self._resource(document)
        if resource is None:
            raise invalid_body(
                f"the cluster serves no kind {document.obj['kind']} in {document.obj['apiVersion']}"
            )
        namespace = self.forced_namespace or document.namespace or self.default_namespace
        document.namespace = namespace = namespace if resource.namespaced else ""
        # An exported object names the version and the field managers that it had where it came from.
        dropped = ("managedFields", "resourceVersion", "uid", "creationTimestamp", "namespace")
        metadata = {key: value for key, value in document.obj["metadata"].items() if key not in dropped}
        body = encode(document.obj | {"metadata": metadata})
        writer = Writer(self.live, self.identity, resource, TABLE)
        options = options | {"fieldManager": "drover-import", "includeObject": "Object"}
        shown = replace(self.live.cache.resources.get(resource.id, resource), version=resource.version)
        if not document.name:
            return shown, await writer.write("POST", namespace, "", body, options)
        try:
            return shown, await writer.write(
                "PATCH", namespace, document.name, body, options | {"force": "true"}, APPLY_PATCH
            )
        except ApiError as refusal:
            if refusal.status not in (403, 405):
                raise
            # A new object needs only the right to create.
            try:
                return shown, await writer.write("POST", namespace, "", body, options)
            except ApiError as error:
                raise (refusal if error.status == 409 else error) from None
