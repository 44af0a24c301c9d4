"""Turns the body and parameters of a /v1 write into what Kubernetes expects."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from gateway.apispec.call import Call
from gateway.cache.shape import COMPUTED, RESERVED
from gateway.errors import bad_request, invalid_body
from gateway.kube.resources import Resource, object_id
from gateway.query.params import INTEGER
from gateway.shapes import dig, mapping
from gateway.state.summary import strip_conditions

_WRITE_OPTIONS = ("dryRun", "fieldManager", "fieldValidation", "force")


class _Preconditions(Struct, rename="camel", omit_defaults=True):
    uid: str | None = None
    resource_version: str | None = None


class DeleteOptions(Struct, rename="camel", omit_defaults=True):
    """Checked here, because the API server answers a field of the wrong type with a 500."""

    dry_run: list[str] | None = None
    grace_period_seconds: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    orphan_dependents: bool | None = None
    preconditions: _Preconditions | None = None
    propagation_policy: str | None = None


def write_options(call: Call) -> dict[str, Any]:
    return {name: call.params[name] for name in _WRITE_OPTIONS if name in call.params}


async def delete_options(call: Call) -> DeleteOptions:
    """Kubernetes ignores the query when there is a body, so both are merged here."""
    try:
        options = msgspec.convert(await call.document(), DeleteOptions)
    except msgspec.ValidationError as error:
        raise invalid_body(f"cannot read the DeleteOptions: {error}") from error
    if "dryRun" in call.params:
        options.dry_run = call.params["dryRun"]
    if policy := call.param("propagationPolicy"):
        options.propagation_policy = policy
    if orphan := call.param("orphanDependents"):
        options.orphan_dependents = orphan.lower() not in ("false", "0")
    if grace := call.param("gracePeriodSeconds"):
        if not INTEGER.fullmatch(grace):
            raise bad_request("gracePeriodSeconds must be a whole number of at most 18 digits")
        options.grace_period_seconds = int(grace)
    return options


async def asks_for_dry_run(call: Call) -> bool:
    """Uses up the body of a DELETE."""
    return bool((await delete_options(call)).dry_run) if call.method == "DELETE" else "dryRun" in call.params


def _addressed(obj: dict[str, Any], resource: Resource, namespace: str) -> str:
    """Gives the namespace: the body's, else the URL's."""
    obj["apiVersion"], obj["kind"] = resource.api_version, resource.kind
    metadata = obj["metadata"] = obj.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise invalid_body("metadata must be an object", "metadata")
    for key in "name", "namespace":
        if not isinstance(metadata.get(key) or "", str):
            raise invalid_body(f"metadata.{key} must be text: put it in quotes", f"metadata.{key}")
    if not resource.namespaced:
        return ""
    metadata["namespace"] = metadata.get("namespace") or namespace
    if not metadata["namespace"]:
        raise invalid_body("metadata.namespace is required, in the body or the URL", "metadata.namespace")
    return str(metadata["namespace"])


def for_create(obj: dict[str, Any], resource: Resource, namespace: str) -> str:
    """Gives the namespace to create the object in."""
    namespace = _addressed(obj, resource, namespace)
    metadata = obj["metadata"]
    # Reviews are never stored, and some refuse any metadata.
    if not (metadata.get("name") or metadata.get("generateName")) and "get" in resource.verbs:
        metadata["generateName"] = "".join(filter(str.isupper, resource.kind)).lower() + "-"
    return namespace


def for_update(obj: dict[str, Any], resource: Resource, namespace: str, name: str) -> None:
    target = _addressed(obj, resource, namespace)
    metadata = obj["metadata"]
    metadata["name"] = metadata.get("name") or name
    if (target, metadata["name"]) != (namespace, name):
        body, url = object_id(target, metadata["name"]), object_id(namespace, name)
        raise bad_request(f"the body is {body!r} but the URL names {url!r}")
    if not metadata.get("resourceVersion"):
        raise invalid_body("metadata.resourceVersion is required for update", "metadata.resourceVersion")
    restore(obj, resource, object_id(namespace, name))
    strip_conditions(obj)


def restore(obj: dict[str, Any], resource: Resource, id: str) -> None:
    """Drop what /v1 added to an object and put back what it moved aside.

    A body may also come from Kubernetes' own URL, where a top-level `type` or `id` is the object's own.
    """
    typed = obj.get("type") == resource.id
    from_v1 = typed or f"/v1/{resource.plural_name}/" in str(dig(obj, "links", "self"))
    ours = {"id": from_v1 and obj.get("id") == id, "type": typed, "links": from_v1, "actions": from_v1}
    for key in RESERVED:
        if ours[key]:
            obj.pop(key, None)
        if f"_{key}" in obj:
            obj.setdefault(key, obj.pop(f"_{key}"))
    obj.pop("resourcePermissions", None)
    for key in (*COMPUTED, "associatedData"):
        mapping(obj.get("metadata")).pop(key, None)
