"""Parses the `filter` parameter."""

import re
from functools import lru_cache

from gateway.errors import ApiError, bad_request
from gateway.query.fields import ELEMENT_MARK, PATH, Field, parse_field
from gateway.query.terms import Clause, Op, Term, equals
from gateway.query.values import fold, value_key

_PATH = re.compile(rf"\s*({PATH})")
_OPERATOR = re.compile(r"\s*(==|!=|!~|[=~<>]|(?:(?i:notin|in|notcontains|contains)|lt|gt)(?![^\s(\"']))")
_VALUE = re.compile(
    r"""\s*(?:"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)'|([^\s=!(),<>~"'][^\s=!(),<>~]*))""", re.S
)
_ESCAPE = re.compile(r"\\(.)", re.S)
_BANG, _COMMA, _OPEN, _CLOSE, _END = (re.compile(rf"\s*{mark}") for mark in ("!", ",", r"\(", r"\)", r"\Z"))


@lru_cache(maxsize=128)
def parse_filter(text: str) -> Clause:
    """The terms of one parameter, with the equalities on each field merged into one set."""
    terms: list[Term] = []
    sets: dict[Field, set[str]] = {}
    for term in _Parser(text).terms():
        if term.op is Op.IN and not term.negated:
            sets.setdefault(term.field, set()).update(term.values)
        else:
            terms.append(term)
    return (*(equals(field, values) for field, values in sets.items()), *terms)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    def terms(self) -> list[Term]:
        terms = [self._term()]
        while self._take(_COMMA):
            terms.append(self._term())
        self._need(_END, "a comma or the end; put a value in quotes if it holds a space or one of =!(),<>~")
        return terms

    def _term(self) -> Term:
        absent = bool(self._take(_BANG))
        field = parse_field(self._need(_PATH, "a field path")[1])
        is_label = field.label is not None
        operator = None if absent else self._take(_OPERATOR)
        if operator is None:
            if not is_label:
                raise self._error("an operator; only labels can be tested for existence")
            return Term(field, Op.EXISTS, negated=absent)
        word = operator[1].lower()
        negated = word.startswith(("!", "not"))
        if word in ("in", "notin"):
            return equals(field, self._list(), negated)
        if word in ("<", ">", "lt", "gt"):
            return Term(field, Op.LESS if word in ("<", "lt") else Op.GREATER, operand=self._limit())
        value = self._value()
        if word in ("~", "!~"):
            return Term(field, Op.LIKE, operand=fold(value), negated=negated)
        if word.endswith("contains") and not is_label:
            element = f"{ELEMENT_MARK}{value}{ELEMENT_MARK}"
            return Term(Field(field.path, elements=True), Op.HAS, operand=element, negated=negated)
        return equals(field, [value], negated)

    def _list(self) -> list[str]:
        self._need(_OPEN, "'('")
        values = []
        while True:
            values.append(self._value() if _VALUE.match(self._text, self._at) else "")
            if not self._take(_COMMA):
                self._need(_CLOSE, "a comma or ')'")
                return values

    def _limit(self) -> str:
        bracketed = self._take(_OPEN)
        start = self._at
        value = self._value()
        if value_key(value) is None:
            self._at = start
            raise self._error("a number, quantity, duration, time or address to compare with")
        if bracketed:
            self._need(_CLOSE, "')'")
        return value

    def _value(self) -> str:
        match = self._need(
            _VALUE, 'a value, with its closing quote if it has an opening one (an empty value is "")'
        )
        return match[3] or _ESCAPE.sub(r"\1", match[1] or match[2] or "")

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _need(self, pattern: re.Pattern[str], expected: str) -> re.Match[str]:
        if match := self._take(pattern):
            return match
        raise self._error(expected)

    def _error(self, expected: str) -> ApiError:
        before = self._text[max(0, self._at - 40) : self._at]
        return bad_request(f"invalid filter at position {self._at}, after {before!r}: expected {expected}")
