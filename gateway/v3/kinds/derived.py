"""Objects that follow from another, such as a workload's Services. The caller writes them, and it owns them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.json import encode

from gateway.clusters.writer import Objects
from gateway.errors import ApiError
from gateway.kube.client import MERGE_PATCH
from gateway.query.fields import NAMESPACE, Field
from gateway.query.terms import Clause, Op, Term, equals
from gateway.shapes import Object, dig, entries, group_of, text, type_id
from gateway.v1.types import Viewer
from gateway.v3.context import Context, visible_rows
from gateway.v3.mapped import document

_OWNERS = Field(("metadata", "ownerReferences", "uid"))
_MARK = "cattle.io/derived"
# On the owner, the names of those that could not be changed or deleted. Its next write tries again.
_UNFINISHED = "cattle.io/unfinished"

# Objects by name. None stands for one whose content is not known.
Wanted = Mapping[str, Object | None]


def owned_by(namespace: str, uid: str) -> tuple[Clause, Clause]:
    return (equals(NAMESPACE, [namespace]),), (Term(_OWNERS, Op.HAS, operand=uid),)


async def derive(
    context: Context, owner: Object, source: str, earlier: Wanted, wanted: Wanted, essential: bool
) -> None:
    """Make the missing objects that are `wanted`, and change or delete those for which that differs from `earlier`.

    So a request never undoes an edit from elsewhere that it has nothing to do with. Failures are an error if the
    objects are `essential` to the request, and a warning if not.
    """
    viewer, metadata = await context.enter(), owner["metadata"]
    namespace, objects = metadata["namespace"], viewer.types.all()[source].objects(viewer)
    rows = await visible_rows(viewer, source, *owned_by(namespace, metadata["uid"]))
    # What others have made and merely handed to the owner is not Drover's to change.
    existing = {row.name: document(row) for row in rows if row.labels.get(_MARK) == "true"}
    done, failed = [f"{owner['kind']} {metadata['name']} was written"], []
    unfinished = set(text(dig(metadata, "annotations", _UNFINISHED)).split())
    earlier = {**earlier, **dict.fromkeys(unfinished)}
    due = [name for name in wanted if name not in existing or wanted[name] != earlier.get(name)]
    left: set[str] = set()
    for name in [*((existing.keys() & earlier.keys()) - wanted.keys()), *due]:
        noun = f"{source.rpartition('.')[2]} {name}"
        try:
            if name not in wanted:
                await objects.delete(namespace, name)
                done.append(f"{noun} was deleted")
            elif (body := wanted[name]) and not _includes(existing.get(name), body):
                await _write(objects, owner, name, body, existing.get(name))
                done.append(f"{noun} was written")
        except ApiError as error:
            left |= {name} & existing.keys()
            failed.append(
                (error, f"{noun} was not {'written' if name in wanted else 'deleted'}: {error.message}")
            )
    if left != unfinished:
        await _note_unfinished(viewer, owner, left)
    if not failed:
        return
    first, message = failed[0][0], "; ".join([*done, *(why for _, why in failed)])
    if not essential:
        context.call.warn(message)
    elif first.status == 409:
        # Clients repeat a request that got a 409, and the second would find nothing left to change.
        raise ApiError(422, "NotUnique", message)
    else:
        raise ApiError(first.status, first.code, message)


async def _note_unfinished(viewer: Viewer, owner: Object, names: set[str]) -> None:
    metadata, kind = owner["metadata"], type_id(group_of(owner["apiVersion"]), owner["kind"])
    patch = encode({"metadata": {"annotations": {_UNFINISHED: " ".join(sorted(names)) or None}}})
    with suppress(ApiError):
        await (
            viewer.types.all()[kind]
            .objects(viewer)
            .write("PATCH", metadata["namespace"], metadata["name"], patch, content_type=MERGE_PATCH)
        )


async def _write(objects: Objects, owner: Object, name: str, body: Object, existing: Object | None) -> None:
    namespace = owner["metadata"]["namespace"]
    if existing and _headless(existing) == _headless(body):
        if selector := dig(existing, "spec", "selector"):
            body = body | {
                "spec": body["spec"] | {"selector": dict.fromkeys(selector) | body["spec"]["selector"]}
            }
        await objects.write("PATCH", namespace, name, encode(body), content_type=MERGE_PATCH)
        return
    if existing:
        # A Service cannot gain or lose its address.
        await objects.delete(namespace, name)
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    metadata = body.get("metadata", {})
    metadata = metadata | {
        "name": name,
        "labels": metadata.get("labels", {}) | {_MARK: "true"},
        "ownerReferences": [reference | {"controller": True}],
    }
    try:
        await objects.write("POST", namespace, "", encode(body | {"metadata": metadata}))
    except ApiError as error:
        if error.status != 409 or not await _clear_leftover(objects, owner, name):
            raise
        await objects.write("POST", namespace, "", encode(body | {"metadata": metadata}))


async def _clear_leftover(objects: Objects, owner: Object, name: str) -> bool:
    """Delete what an earlier owner of the same name has left for the garbage collector. Whether the name is free."""
    namespace, kin = owner["metadata"]["namespace"], (owner["kind"], owner["metadata"]["name"])
    try:
        found = (await objects.get(namespace, name)).json()["metadata"]
        owners = entries(found.get("ownerReferences"))
        if dig(found, "labels", _MARK) != "true" or not any(
            (each["kind"], each["name"]) == kin and each["uid"] != owner["metadata"]["uid"] for each in owners
        ):
            return False
        await objects.delete(namespace, name, encode({"preconditions": {"uid": found["uid"]}}))
    except ApiError as error:
        return error.status == 404
    return True


def _headless(obj: Object) -> bool:
    return bool(dig(obj, "spec", "clusterIP") == "None")


def _includes(found: Any, wanted: Any) -> bool:
    """Whether they are equal but for the fields that Kubernetes has added."""
    if type(wanted) is dict and type(found) is dict:
        return all(_includes(found.get(key), value) for key, value in wanted.items())
    if type(wanted) is list and type(found) is list:
        return len(found) == len(wanted) and all(map(_includes, found, wanted))
    return bool(found == wanted)
