"""What conditions say about an object, by the condition tables of schemas/state.yaml.

The tables are merged into one, keyed by type and status, so a healthy condition costs one look-up.
"""

import re
from enum import IntEnum
from typing import Any, NamedTuple

from cachetools import cached

from gateway.shapes import Object, entries, text
from gateway.state.verdict import Flag, Verdict

_STEP_COUNT = re.compile(r"\d+ of \d+ completed")


class Rank(IntEnum):
    """The order in which conditions are heard."""

    FAULT = 0
    MILESTONE = 1
    ACTIVITY = 2
    READINESS = 3
    NOT_READY = 4


class Effect(NamedTuple):
    rank: Rank
    name: str | None
    """None stands for the condition's reason."""
    flag: Flag | None
    insists: bool = False
    """Applies even when the state already has a name."""
    excused_if_ready: bool = False


_FAULT = Effect(Rank.FAULT, "error", Flag.ERROR, insists=True)
_FLAG_ONLY = Effect(Rank.FAULT, "", None, insists=True)


_TABLE_SETTINGS = (
    *("faults", "milestones", "activities", "readiness", "flags", "fault_reason"),
    *("healthy_when_false", "healthy_when_false_if_ready"),
)


@cached({}, key=lambda settings: repr([settings.get(name) for name in _TABLE_SETTINGS]))
def condition_table(settings: dict[str, Any]) -> "ConditionTable":
    """Most kinds have the same, and share it."""
    return ConditionTable({name: settings[name] for name in _TABLE_SETTINGS if name in settings})


class ConditionTable:
    def __init__(self, settings: dict[str, Any]) -> None:
        effects = dict.fromkeys(settings["faults"].items(), _FAULT)
        for type_, name in settings["milestones"].items():
            effects[type_, "Unknown"] = Effect(Rank.MILESTONE, name, Flag.TRANSITIONING)
            effects[type_, "False"] = Effect(Rank.MILESTONE, name, Flag.ERROR, insists=True)
        for type_, name in settings["activities"].items():
            effects[type_, "True"] = Effect(Rank.ACTIVITY, name, Flag.TRANSITIONING)
        for type_, name in settings["readiness"].items():
            rank = Rank.NOT_READY if type_ == "Ready" else Rank.READINESS
            effects[type_, "False"] = Effect(rank, name, Flag.TRANSITIONING)
            effects[type_, "Unknown"] = Effect(Rank.READINESS, name, Flag.ERROR)
        for type_ in settings["healthy_when_false"]:
            del effects[type_, "False"]
        for type_ in settings["healthy_when_false_if_ready"]:
            effects[type_, "False"] = effects[type_, "False"]._replace(excused_if_ready=True)

        # The innermost key is a reason, or None for any other.
        self._effects: dict[tuple[str, str], dict[str | None, Effect]] = {
            key: {None: effect} for key, effect in effects.items()
        }
        for row in settings.get("flags", ()):
            key = row["type"], row["status"]
            effect = effects.get(key, _FLAG_ONLY)._replace(flag=row["flag"] and Flag(row["flag"]))
            self._effects.setdefault(key, {})[row.get("reason")] = effect
        self._fault_reason: str = settings["fault_reason"]

    def judge(self, conditions: list[Any], among: list[Any], verdict: Verdict) -> None:
        """Hears `conditions`, which are some or all of `among`, the object's own."""
        heard: list[tuple[Effect, Object]] = []
        for condition in conditions:
            if type(condition) is not dict:
                continue
            reason = condition.get("reason")
            if reason == self._fault_reason:
                heard.append((_FAULT, condition))
            try:
                by_reason = self._effects.get((condition["type"], condition["status"]))
            except (KeyError, TypeError):
                continue
            if by_reason:
                effect = by_reason.get(text(reason)) or by_reason.get(None)
                if effect and effect.flag and not (effect.excused_if_ready and _is_ready(among)):
                    heard.append((effect, condition))
        if heard:
            for effect, condition in sorted(heard, key=lambda pair: pair[0].rank):
                _apply(effect, condition, verdict)


def _is_ready(conditions: list[Any]) -> bool:
    return any(
        entry.get("type") == "Ready" and entry.get("status") == "True" for entry in entries(conditions)
    )


def _apply(effect: Effect, condition: Object, verdict: Verdict) -> None:
    if verdict.name and not effect.insists:
        return
    verdict.raise_flag(effect.flag)
    name = text(condition.get("reason")) if effect.name is None else effect.name
    if name and (effect.rank is not Rank.FAULT or verdict.name in ("", "active")):
        verdict.name = name
    message = text(condition.get("message"))
    if not (effect.rank is Rank.NOT_READY and _STEP_COUNT.fullmatch(message)):
        verdict.messages.append(message)
