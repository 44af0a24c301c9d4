"""The rule language of schemas/state.yaml: lists of tests on an object, of which the first to pass decides.

Rules are compiled to closures once per kind. docs/state.md describes the language.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gateway.shapes import Object, dig, entries, gather, text
from gateway.state.verdict import Flag, Verdict

_PLACEHOLDER = re.compile(r"\{([\w.]+)\}")
_CONDITION_TEXTS = ("type", "status", "reason", "message")

Reader = Callable[[Object], Any]
Numbers = dict[str, Callable[[Object], int]]
# A test passes with any true value. `condition` passes with the condition, for its message.
Test = Callable[[Object], Any]


def _field(path: str) -> Reader:
    keys = path.split(".")
    return lambda obj: dig(obj, *keys)


def _operand(term: str | int, numbers: Numbers) -> Callable[[Object], int]:
    if isinstance(term, str):
        return numbers[term]
    constant = int(term)
    return lambda _: constant


def _number(spec: Object, numbers: Numbers) -> Callable[[Object], int]:
    read, default = _field(spec["at"]), _operand(spec.get("default", 0), numbers)

    def value(obj: Object) -> int:
        found = read(obj)
        return found if type(found) is int else default(obj)

    if "minus" not in spec:
        return value
    minus = _operand(spec["minus"], numbers)
    return lambda obj: value(obj) - minus(obj)


def _below(terms: list[str | int], numbers: Numbers) -> Test:
    low, high = (_operand(term, numbers) for term in terms)
    return lambda obj: low(obj) < high(obj)


def _set(path: str, _: Numbers) -> Test:
    read = _field(path)
    return lambda obj: bool(read(obj))


def _whole(paths: list[str], _: Numbers) -> Test:
    readers = [_field(path) for path in paths]
    return lambda obj: all(type(read(obj)) is int for read in readers)


def _equal(wanted: Object, _: Numbers) -> Test:
    pairs = [(_field(path), value) for path, value in wanted.items()]
    return lambda obj: all(read(obj) == value for read, value in pairs)


def _differ(paths: list[str], _: Numbers) -> Test:
    one, other = map(_field, paths)
    return lambda obj: one(obj) != other(obj)


def _condition(wanted: Object, _: Numbers) -> Test:
    path = wanted.get("at", "status.conditions").split(".")
    fields = {key: value for key, value in wanted.items() if key != "at"}.items()

    def find(obj: Object) -> Object | None:
        if path[0] in obj:
            for condition in gather(obj, path):
                if fields <= condition.items():
                    return condition
        return None

    return find


def _mistyped(path: str, _: Numbers) -> Test:
    read = _field(path)

    def test(obj: Object) -> bool:
        status = read(obj)
        if type(status) is not dict:
            return status is not None
        if type(status.get("observedGeneration", 0)) is not int:
            return True
        conditions = status.get("conditions")
        if type(conditions) is not list:
            return conditions is not None
        fields = (condition.get(field) for condition in entries(conditions) for field in _CONDITION_TEXTS)
        return not all(value is None or type(value) is str for value in fields)

    return test


_TESTS: dict[str, Callable[[Any, Numbers], Test]] = {
    "below": _below,
    "condition": _condition,
    "differ": _differ,
    "equal": _equal,
    "mistyped": _mistyped,
    "set": _set,
    "whole": _whole,
}


def _template(source: str, kind: str, numbers: Numbers) -> Callable[[Object, str], str]:
    """Gives a function of the object and of the message of the condition that its rule found."""
    source = source.replace("{kind}", kind)
    readers = {name: numbers.get(name) or _field(name) for name in _PLACEHOLDER.findall(source)}
    if not readers:
        return lambda _obj, _message: source

    def render(obj: Object, message: str) -> str:
        def fill(match: re.Match[str]) -> str:
            value = message if match[1] == "message" else readers[match[1]](obj)
            return str(value) if type(value) is int else text(value)

        return _PLACEHOLDER.sub(fill, source)

    return render


@dataclass(frozen=True, slots=True)
class _Rule:
    required: list[Test]
    excluded: list[Test]
    name: str
    flag: Flag | None
    messages: list[Callable[[Object, str], str]]

    def apply(self, obj: Object, verdict: Verdict) -> bool:
        message = ""
        for test in self.required:
            found = test(obj)
            if not found:
                return False
            if found is not True:
                message = text(found.get("message"))
        for test in self.excluded:
            if test(obj):
                return False
        verdict.name = self.name
        verdict.raise_flag(self.flag)
        for render in self.messages:
            verdict.messages.append(render(obj, message))
        return True


class Rules:
    def __init__(self, rules: list[Object], kind: str, numbers: dict[str, Object]) -> None:
        compiled: Numbers = {}
        for name, spec in numbers.items():
            compiled[name] = _number(spec, compiled)
        self._rules = [_rule(rule, kind, compiled) for rule in rules]

    def judge(self, obj: Object, verdict: Verdict) -> bool:
        """Applies the first rule that fits, and says whether there was one."""
        for rule in self._rules:  # noqa: SIM110 - a generator would double the cost of a short list
            if rule.apply(obj, verdict):
                return True
        return False


def _rule(rule: Object, kind: str, numbers: Numbers) -> _Rule:
    required, excluded = (
        [_TESTS[test](argument, numbers) for test, argument in rule.get(clause, {}).items()]
        for clause in ("if", "unless")
    )
    message = rule.get("message", [])
    sources = [message] if isinstance(message, str) else message
    return _Rule(
        required,
        excluded,
        rule.get("name", "active"),
        Flag(rule["flag"]) if "flag" in rule else None,
        [_template(source, kind, numbers) for source in sources],
    )
