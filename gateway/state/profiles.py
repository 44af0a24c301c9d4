"""Everything that schemas/state.yaml says about one kind, compiled when the kind is first met."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from gateway import data
from gateway.shapes import Object, type_id
from gateway.state.conditions import ConditionTable, condition_table
from gateway.state.rules import Rules


@dataclass(frozen=True, slots=True)
class Profile:
    states: Rules | None
    """A kind's own rules, which replace every other step when one fits."""
    conditions: ConditionTable
    settled_phases: frozenset[str]
    failed_phases: frozenset[str]
    fallback: Rules
    container_faults: frozenset[str]
    """Empty for all but pods."""
    explained_unready_is_error: bool
    """A Ready False entry that has a message is marked as an error, though the object is not."""
    has_update_time: bool
    """Its conditions have a lastUpdateTime of their own."""


# By type id.
_added: dict[str, Object] = {}


def add_states(kinds: Mapping[str, Object]) -> None:
    """Give kinds `states` rules of an extension's. If any is malformed, this raises and adds none."""
    for id, settings in kinds.items():
        _states(settings, id)
    _added.update(kinds)
    profile_of.cache_clear()


def _states(settings: Object, kind: str) -> Rules | None:
    return Rules(settings["states"], kind, settings.get("numbers", {})) if "states" in settings else None


@lru_cache(maxsize=1024)
def profile_of(group: str, kind: str) -> Profile:
    source = data.load("state")
    settings: Object = dict(source["defaults"])
    for suffix, overlay in source["groups"].items():
        if f".{group}".endswith(f".{suffix}"):
            settings |= overlay
    settings |= source["kinds"].get(type_id(group, kind), {})
    numbers = settings.get("numbers", {})
    return Profile(
        states=_states(_added.get(type_id(group, kind), settings), kind),
        conditions=condition_table(settings),
        settled_phases=frozenset(settings["settled_phases"]),
        failed_phases=frozenset(settings["failed_phases"]),
        fallback=Rules(source["common_fallback"] + settings["fallback"], kind, numbers),
        container_faults=frozenset(settings.get("container_faults", ())),
        explained_unready_is_error=settings.get("explained_unready_is_error", False),
        has_update_time=settings.get("has_update_time", False),
    )
