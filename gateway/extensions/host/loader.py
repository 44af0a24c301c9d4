"""Finds the installed extensions. One that cannot be imported, is malformed or clashes is left out whole."""

import re
from importlib.metadata import entry_points
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gateway.extensions.host.faults import guarded, report
from gateway.extensions.interface import Extension
from gateway.state import profiles
from gateway.state.payloads import PAYLOADS

GROUP = "drover.extensions"

# The first segments of what Drover serves itself. An alias below /api or /apis is welcome.
_OWN_ROOTS = (
    *("v1", "v3", "v1-public", "v3-public", "k8s", "api-ui", "dashboard", "favicon.png"),
    *("healthz", "readyz", "metrics", "rancherversion"),
)
# These go into URLs and JSON unescaped.
_NAME = r"[A-Za-z][-A-Za-z0-9.]*"
_LINK = r"(?:/|https?://)(?:[-\w.~:/?#@!$&'()*+,;=%\[\]]|\{name\}|\{namespace\})*"


class _Field(Struct, forbid_unknown_fields=True):
    type: str
    description: str = ""
    default: Any = None
    required: bool = False
    options: list[str] = []


class _Schema(Struct, forbid_unknown_fields=True):
    fields: dict[str, str | _Field]
    description: str = ""
    namespaced: bool = False


class _Rule(Struct, forbid_unknown_fields=True, rename={"required": "if"}):
    required: dict[str, Any] = {}
    unless: dict[str, Any] = {}
    name: str = ""
    flag: Literal["error", "transitioning", None] = None
    message: str | list[str] = ""


class _States(Struct, forbid_unknown_fields=True):
    states: list[_Rule]
    numbers: dict[str, dict[str, str | int]] = {}


_Selection = tuple[str, str, list[str], dict[str, str]]
_Marks = tuple[list[str], dict[str, str], str]


def load() -> dict[str, Extension]:
    """By name. Their state rules and payloads hold from now on, so this comes before any cache is started."""
    loaded: dict[str, Extension] = {}
    owners: dict[str, str] = {}
    # Drover's own come first, so that a clash costs the newcomer.
    for point in sorted(
        entry_points(group=GROUP), key=lambda p: (not p.module.startswith("gateway."), p.name)
    ):
        try:
            extension = point.load()
            _check(extension)
            claims = [f"the name {point.name}", *_claims(extension)]
            if taken := next((claim for claim in claims if claim in owners), None):
                raise ValueError(f"{taken} belongs to the extension {owners[taken]}")
            profiles.add_states(extension.states)
        except Exception as error:
            report(point.name, "to load, and is left out", error)
            continue
        for each in extension.payloads:
            decode = guarded(point.name, f"to decode data.{each.key}", each.decode)
            PAYLOADS.update(dict.fromkeys(each.types, msgspec.structs.replace(each, decode=decode)))
        loaded[point.name] = extension
        owners |= dict.fromkeys(claims, point.name)
    return loaded


def _check(extension: object) -> None:
    if not isinstance(extension, Extension):
        raise TypeError("its entry point does not name an Extension")
    msgspec.convert(extension.when, list[str])
    msgspec.convert([(p.types, p.labels, p.key) for p in extension.payloads], list[_Marks])
    msgspec.convert(extension.schemas, dict[str, _Schema])
    msgspec.convert(extension.states, dict[str, _States])
    used = [name for action in extension.actions for name in (action.input, action.output) if name]
    for id in *used, *(type.id for type in extension.types):
        if id not in extension.schemas:
            raise ValueError(f"it has no schema {id}")
    for type in extension.types:
        if not (type.id.islower() and "." in type.id):
            raise ValueError(f"the id {type.id} must have the form <ecosystem>.<kind>, in lower case")
        msgspec.convert([(i.type, i.namespace, i.prefixes, i.labels) for i in type.inputs], list[_Selection])
        if len({input.type for input in type.inputs}) < len(type.inputs):
            raise ValueError(f"{type.id} has two inputs of one kind")
    links = [link for each in extension.links.values() for link in each.items()]
    for name in *extension.schemas, *(each.name for each in extension.actions), *(name for name, _ in links):
        _require(_NAME, name, "a name")
    for _, url in links:
        _require(_LINK, url, "a link")
    for alias in extension.aliases:
        _require(rf"(?:/{_NAME})+", alias.prefix, "an alias's prefix")
        if alias.prefix.split("/")[1] in _OWN_ROOTS:
            raise ValueError(f"{alias.prefix} is Drover's own")


def _require(pattern: str, value: str, what: str) -> None:
    if not re.fullmatch(pattern, value, re.ASCII):
        raise ValueError(f"{value!r} cannot be {what}")


def _claims(extension: Extension) -> list[str]:
    return [
        *(f"the schema {id}" for id in extension.schemas),
        *(f"the state of {id}" for id in extension.states),
        *(f"the path {alias.prefix}" for alias in extension.aliases),
        *(f"the payload of {id}" for payload in extension.payloads for id in payload.types),
    ]
