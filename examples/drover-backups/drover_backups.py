"""An extension for an imagined operator, whose Backup objects each copy one PersistentVolumeClaim."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

from gateway.extensions.interface import (
    Action,
    Alias,
    ApiError,
    Caller,
    ComputedType,
    Extension,
    Forward,
    Group,
    Input,
    Object,
    Request,
    dig,
    text,
)

BACKUP = "example.com.backup"
CLAIM = "persistentvolumeclaim"

STATES: Object = {
    BACKUP: {
        "states": [
            {"if": {"set": "status.error"}, "name": "failed", "flag": "error", "message": "{status.error}"},
            {"if": {"set": "status.finished"}, "name": "kept"},
            {"name": "copying", "flag": "transitioning"},
        ]
    },
    "backups.coverage": {"states": [{"unless": {"set": "latest"}, "name": "exposed", "flag": "error"}]},
}

LINKS = {CLAIM: {"backups": "/v1/example.com.backups/{namespace}?filter=spec.claim={name}"}}

SCHEMAS: Object = {
    "backups.coverage": {"namespaced": True, "fields": {"backups": "int", "latest": "date"}},
    "backups.startInput": {"fields": {"keepDays": {"type": "int", "default": 7}}},
    "backups.startOutput": {"fields": {"name": "string"}},
}


def read_claim(claim: Object) -> Iterator[tuple[str, None]]:
    yield claim["metadata"]["name"], None


def read_backup(backup: Object) -> Iterator[tuple[str, str]]:
    if finished := text(dig(backup, "status", "finished")):
        yield text(dig(backup, "spec", "claim")), finished


def coverage(group: Group) -> Iterator[Object]:
    if group.found[CLAIM]:
        times = group.found[BACKUP]
        yield {"metadata": {"name": group.key}, "backups": len(times), "latest": max(times, default=None)}


class StartInput(Struct, rename="camel"):
    keep_days: Annotated[int, Meta(gt=0)] = 7


async def start(request: Request) -> Object:
    claim = request.object["metadata"]
    backup = {
        "apiVersion": "example.com/v1",
        "kind": "Backup",
        "metadata": {"namespace": claim["namespace"], "generateName": f"{claim['name']}-"},
        "spec": {"claim": claim["name"], "keepDays": request.input(StartInput).keep_days},
    }
    created = await request.write("POST", BACKUP, backup)
    return {"name": created["metadata"]["name"]}


async def short_path(caller: Caller, path: str) -> Forward:
    if await caller.get("/apis/example.com/v1", unless=[404]) is None:
        raise ApiError(404, "NotFound", "the backup operator is not installed")
    return Forward("/apis/example.com/v1" + path.removeprefix("/backups"))


EXTENSION = Extension(
    when=[BACKUP],
    states=STATES,
    links=LINKS,
    schemas=SCHEMAS,
    types=[
        ComputedType("backups.coverage", [Input(CLAIM, read_claim), Input(BACKUP, read_backup)], coverage)
    ],
    actions=[Action(CLAIM, "backUp", start, "backups.startInput", "backups.startOutput")],
    aliases=[Alias("/backups", short_path)],
)
