"""The one way in which Drover's users write management resources, through /v1 and /v3 alike."""

import asyncio
import re
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.json import encode

from gateway.access.identity import Identity
from gateway.access.rights import Rights
from gateway.clusters.writer import Options, Writer
from gateway.errors import ApiError, denied, invalid_body, not_found
from gateway.kube.client import JSON, Reply
from gateway.kube.resources import object_id
from gateway.management.admission import bindings, roles, settings, users
from gateway.management.admission.clusters import ClusterGuard
from gateway.management.admission.guard import Guard, Request, required
from gateway.management.admission.own import OwnWriter
from gateway.management.admission.projects import ProjectGuard
from gateway.management.kinds import OURS, generated_name
from gateway.management.model import Metadata, Record
from gateway.management.records import Records
from gateway.management.service import Management
from gateway.shapes import mapping, without_nulls

CREATOR = "field.cattle.io/creatorId"

_GUARDS: dict[str, Guard[Any]] = {
    "User": users.UserGuard(),
    "Token": users.TokenGuard(),
    "GlobalRole": roles.GlobalRoleGuard(),
    "RoleTemplate": roles.RoleTemplateGuard(),
    "GlobalRoleBinding": bindings.GlobalBindingGuard(),
    "ClusterRoleTemplateBinding": bindings.ClusterBindingGuard(),
    "ProjectRoleTemplateBinding": bindings.ProjectBindingGuard(),
    "Cluster": ClusterGuard(),
    "Project": ProjectGuard(),
    "Setting": settings.SettingGuard(),
    "Feature": settings.FeatureGuard(),
    "Preference": settings.PreferenceGuard(),
}
# A check that a name is free holds until the write.
_UNIQUE_NAMES = ("User", "Cluster")


@dataclass(frozen=True)
class ManagedWriter:
    """Offers what `Writer` does, by Drover's own rights and guards instead of Kubernetes' RBAC."""

    management: Management
    identity: Identity
    records: Records[Any]
    rights: Rights

    @property
    def _upstream(self) -> Writer:
        return OwnWriter(self.management.local, self.identity, self.records.resource)

    @property
    def _guard(self) -> Guard[Any]:
        return _GUARDS[self.records.resource.kind]

    def _require(self, verb: str, namespace: str, name: str = "") -> None:
        resource = self.records.resource

        def may(verb: str) -> bool:
            return self.rights.scope(verb, resource.group, resource.plural, resource.namespaced).allows(
                namespace, name
            )

        if not may(verb):
            # Clients look a name up as an id first, and go on only after a 404.
            if name and not may("get"):
                raise not_found(
                    f"there is no {resource.kind} {object_id(namespace, name)!r} that you may see"
                )
            raise denied(f"you may not {verb} {resource.plural}" + (f" in {namespace}" if namespace else ""))

    async def get(
        self, namespace: str, name: str, options: Options | None = None, accept: str = JSON
    ) -> Reply:
        self._require("get", namespace, name)
        return await self._upstream.get(namespace, name, options, accept)

    async def write(
        self,
        method: str,
        namespace: str,
        name: str,
        body: bytes,
        options: Options | None = None,
        content_type: str = JSON,
    ) -> Reply:
        options, old = options or {}, None
        if method != "POST":
            self._require("patch" if method == "PATCH" else "update", namespace, name)
            old = self._read((await self._upstream.get(namespace, name)).json())
        if method == "PATCH":
            # The API server works out what the patch would give, and that is judged like any update.
            body = (
                await self._upstream.write(
                    method, namespace, name, body, options | {"dryRun": "All"}, content_type
                )
            ).body
        obj = msgspec.json.decode(body)
        request = Request(self.management, self.identity, obj, bool(options.get("dryRun")))
        new, resource = self._read(obj), self.records.resource
        async with self.records.naming if resource.kind in _UNIQUE_NAMES else asyncio.Lock():
            if old is None:
                await self._admit_new(request, new, namespace)
            else:
                await self._admit_change(request, old, new)
            stored = {"apiVersion": resource.api_version, "kind": resource.kind, **msgspec.to_builtins(new)}
            stored["metadata"] = {key: value for key, value in stored["metadata"].items() if value}
            sent = {"dryRun": options.get("dryRun")}
            reply = await self._upstream.write(
                "PUT" if old else "POST", new.metadata.namespace, name, encode(stored), sent
            )
            await self.records.ready()
        if not request.dry_run:
            await self._guard.written(request, old, self._read(reply.json()))
        return reply

    async def _admit_new(self, request: Request, new: Record, namespace: str) -> None:
        resource, given = self.records.resource, new.metadata
        given.namespace = given.namespace or namespace
        namespace = self._guard.namespace(new) if resource.namespaced else ""
        self._require("create", namespace)
        if resource.kind in ("Setting", "Feature"):
            required(given.name, "name")
        name = "" if self._guard.names_itself else given.name
        while not name or (name != given.name and self.records.exists(object_id(namespace, name))):
            name = generated_name(resource)
        new.metadata = _merged(
            Metadata(name=name, namespace=namespace, annotations={CREATOR: self.identity.user}), given
        )
        await self._guard.create(request, new)

    async def _admit_change(self, request: Request, old: Record, new: Record) -> None:
        if new.metadata.resource_version != old.metadata.resource_version:
            raise ApiError(409, "Conflict", "the object has been modified; read it again and retry")
        new.metadata = _merged(old.metadata, new.metadata)
        await self._guard.update(request, old, new)

    async def delete(self, namespace: str, name: str, options: bytes = b"{}", dry_run: bool = False) -> Reply:
        self._require("delete", namespace, name)
        old = self._read((await self._upstream.get(namespace, name)).json())
        actual = {"uid": old.metadata.uid, "resourceVersion": old.metadata.resource_version}
        expected = mapping(msgspec.json.decode(options).get("preconditions"))
        for key, value in expected.items():
            if value != actual[key]:
                raise ApiError(409, "Conflict", f"precondition failed: {key} is {actual[key]}, not {value}")
        request = Request(self.management, self.identity, {}, dry_run)
        await self._guard.delete(request, old)
        exactly = {"preconditions": expected | {"uid": actual["uid"]}, "dryRun": ["All"] if dry_run else []}
        reply = await self._upstream.delete(namespace, name, encode(exactly), dry_run)
        if dry_run:
            return reply
        await self.records.ready()
        await self._guard.written(request, old, None)
        return reply if self.records.exists(object_id(namespace, name)) else Reply(204, b"", [])

    def _read(self, obj: dict[str, Any]) -> Any:
        try:
            return msgspec.convert({"metadata": {}} | without_nulls(obj), self.records.shape)
        except msgspec.ValidationError as error:
            field = re.search(r"`\$\.(?:spec\.)?(\w+)", str(error))
            raise invalid_body(str(error), field[1] if field else None) from error


def _merged(ours: Metadata, given: Metadata) -> Metadata:
    """A writer chooses only labels and annotations, and not those that Drover reads."""

    def merge(before: dict[str, str], after: dict[str, str]) -> dict[str, str]:
        kept = {key: value for key, value in before.items() if is_protected(key)}
        return {key: value for key, value in after.items() if not is_protected(key)} | kept

    labels, annotations = merge(ours.labels, given.labels) | OURS, merge(ours.annotations, given.annotations)
    return msgspec.structs.replace(ours, labels=labels, annotations=annotations)


def is_protected(key: str) -> bool:
    return key == CREATOR or ("cattle.io/" in key and not key.startswith("field.cattle.io/"))
