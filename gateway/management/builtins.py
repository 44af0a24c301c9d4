"""Stores the built-in roles, settings and features, and updates them after an upgrade."""

import asyncio
from collections.abc import Mapping
from typing import Any

from gateway import data
from gateway.management.kinds import DIGEST, GROUP, digest
from gateway.management.records import Records
from gateway.management.state import State

_READ = "get list watch"
_WORDS = {"read": _READ, "write": f"{_READ} create update patch delete", "mgmt": GROUP}
# An admin may change these on a built-in role, so an upgrade leaves them alone.
ADJUSTABLE = ("newUserDefault", "clusterCreatorDefault", "projectCreatorDefault", "locked")


async def seed_builtins(state: State, defaults: Mapping[str, str]) -> None:
    """`defaults` are those of the settings that depend on how this process was started."""
    roles, declared = data.load("roles"), data.load("settings")
    work = []
    for records in state.global_roles, state.templates:
        for name, role in roles[records.resource.kind].items():
            fields: dict[str, Any] = {"roleTemplateNames": []} if records is state.templates else {}
            fields |= role | {"builtin": True, "rules": [_rule(rule) for rule in role.get("rules", ())]}
            work.append(_store(records, name, fields, kept=ADJUSTABLE))
    version = {"server-version": f"{declared['rancherVersion']}-drover-{defaults['server-version']}"}
    for name, default in (declared["Setting"] | dict(defaults) | version).items():
        stored = state.settings.by_id.get(name)
        fields = {"default": default, "value": default, "customized": False, "source": "default"}
        kept = ("value", "customized", "source") if stored and stored.customized else ()
        work.append(_store(state.settings, name, fields, kept))
    for name, enabled in declared["Feature"].items():
        status = {"default": enabled, "dynamic": True, "lockedValue": enabled}
        work.append(_store(state.features, name, {"spec": {"value": enabled}, "status": status}))
    await asyncio.gather(*work)


async def _store(
    records: Records[Any], name: str, fields: dict[str, Any], kept: tuple[str, ...] = ()
) -> None:
    stored, labels = records.by_id.get(name), {DIGEST: digest(fields)}
    if stored is None:
        await records.ensure(name, metadata={"labels": labels}, **fields)
    elif stored.metadata.labels.get(DIGEST) != labels[DIGEST]:
        changes = {key: value for key, value in fields.items() if key not in kept}
        await records.patch(name, changes | {"metadata": {"labels": labels}})


def _rule(rule: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(rule, dict):
        return rule
    verbs, groups, resources = (
        " ".join(_WORDS.get(w, w) for w in part.split()).split() for part in rule.split("|")
    )
    return {"verbs": verbs, "apiGroups": groups or [""], "resources": resources}
