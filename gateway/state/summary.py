"""Boils an object down to the one state that lists, counts and relationships show.

Names and messages are Steve's, since its clients match on them. `error` means that someone has
to act, which is not always where Steve sets it: docs/state.md has the steps and the differences.
Nothing here raises, whatever the object holds.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from gateway.shapes import Object, dig, entries, group_of, mapping, text
from gateway.state.pods import judge_pod
from gateway.state.profiles import Profile, profile_of
from gateway.state.verdict import Verdict

_STATUS_ANNOTATION = "cattle.io/status"
_ACTIVE_NAMES = {"true": "active", "false": "inactive"}
_POD_STATUS_CELL = 2
_LEADING_CAPITALS = re.compile(r"^[A-Z](?:[A-Z](?=[A-Z]|$))*")


class State(NamedTuple):
    name: str
    error: bool
    transitioning: bool
    messages: tuple[str, ...]
    """metadata.state joins these with ":", a relationship with "; "."""


def summarize(group: str, kind: str, obj: Object) -> State:
    """The state of an object, which may be metadata only and is left unchanged."""
    profile = profile_of(group, kind)
    verdict = Verdict()
    if not (profile.states and profile.states.judge(obj, verdict)):
        _judge(profile, obj, verdict)
    messages = verdict.messages and dict.fromkeys(filter(None, map(str.strip, verdict.messages)))
    return _shared(verdict.name, verdict.error, verdict.transitioning, tuple(messages))


@lru_cache(maxsize=1024)
def _shared(name: str, error: bool, transitioning: bool, messages: tuple[str, ...]) -> State:
    """Most objects are in one of a few states, and a cache keeps the state of each."""
    return State(name.lower(), error, transitioning, messages)


def _judge(profile: Profile, obj: Object, verdict: Verdict) -> None:
    metadata, status = mapping(obj.get("metadata")), mapping(obj.get("status"))
    if "display" in status or "summary" in status:
        _copy_own_summary(mapping(status.get("display")) or mapping(status.get("summary")), verdict)
    if conditions := _conditions(metadata, status):
        profile.conditions.judge(conditions, conditions, verdict)

    if not verdict.name and (active := dig(obj, "spec", "active")) is not None:
        verdict.name = _ACTIVE_NAMES.get(_spelled(active), "")
    phase = text(status.get("phase")).strip()
    if phase in profile.settled_phases:
        verdict.name, verdict.transitioning = phase, False
    elif not verdict.name:
        verdict.name = phase
    if not verdict.name:
        profile.fallback.judge(obj, verdict)

    if phase.lower() in profile.failed_phases:
        verdict.fail(text(status.get("message")))
    if profile.container_faults:
        judge_pod(metadata, status, profile.container_faults, verdict)


def _spelled(value: Any) -> str:
    """A boolean as JSON spells it: custom resources hold some as strings."""
    return str(value).lower() if type(value) is bool else text(value)


def _copy_own_summary(summary: Object, verdict: Verdict) -> None:
    verdict.name = text(summary.get("state")).strip()
    verdict.error = _spelled(summary.get("error")) == "true"
    verdict.transitioning = _spelled(summary.get("transitioning")) == "true"
    verdict.messages.append(text(summary.get("message")))


def _conditions(metadata: Object, status: Object) -> list[Any]:
    conditions = status.get("conditions")
    if type(conditions) is not list:
        conditions = []
    annotations = metadata.get("annotations")
    if type(annotations) is dict and _STATUS_ANNOTATION in annotations:
        try:
            noted = msgspec.json.decode(text(annotations[_STATUS_ANNOTATION]))
        except (ValueError, RecursionError):
            return conditions
        return conditions + entries(dig(noted, "conditions"))
    return conditions


def displayed(group: str, kind: str, state: State, cells: list[Any]) -> State:
    """The state that goes with an object's Table row: a pod takes the name that kubectl shows."""
    if kind == "Pod" and not group and len(cells) > _POD_STATUS_CELL:
        return _renamed(state, text(cells[_POD_STATUS_CELL]))
    return state


@lru_cache(maxsize=1024)
def _renamed(state: State, cell: str) -> State:
    return state._replace(name=_LEADING_CAPITALS.sub(lambda match: match[0].lower(), cell) or state.name)


def annotate_conditions(group: str, kind: str, obj: Object) -> None:
    """Gives each of status.conditions the flags it would raise alone, and a lastUpdateTime."""
    profile = profile_of(group, kind)
    conditions = entries(dig(obj, "status", "conditions"))
    for condition in conditions:
        verdict = Verdict()
        profile.conditions.judge([condition], conditions, verdict)
        condition["error"] = verdict.error or (
            profile.explained_unready_is_error and _is_explained_unready(condition)
        )
        condition["transitioning"] = verdict.transitioning
        if not condition.get("lastUpdateTime"):
            condition["lastUpdateTime"] = text(condition.get("lastTransitionTime"))


def _is_explained_unready(condition: Object) -> bool:
    unready = condition.get("type") == "Ready" and condition.get("status") == "False"
    return unready and bool(condition.get("message"))


def strip_conditions(obj: Object) -> None:
    """Takes out of a request body what annotate_conditions put in."""
    profile = profile_of(group_of(obj.get("apiVersion")), text(obj.get("kind")))
    for condition in entries(dig(obj, "status", "conditions")):
        if _update_time_was_added(condition, profile):
            del condition["lastUpdateTime"]
        for flag in ("error", "transitioning"):
            if type(condition.get(flag)) is bool:
                del condition[flag]


def _update_time_was_added(condition: Object, profile: Profile) -> bool:
    updated = condition.get("lastUpdateTime")
    if updated == "":
        return True
    if updated is None or updated != condition.get("lastTransitionTime") or profile.has_update_time:
        return False
    # The two times are often equal by themselves. An added one follows the flags; an own one is before them.
    keys = list(condition)
    return "error" in keys[: keys.index("lastUpdateTime")]
