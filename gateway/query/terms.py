"""The conditions that filters, selectors and access scopes all come down to."""

import enum
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from operator import contains

from msgspec import Struct

from gateway.query.fields import Field
from gateway.query.values import value_key


class Op(enum.Enum):
    IN = enum.auto()
    # Holds `operand`, ignoring ASCII case. The term is given folded text.
    LIKE = enum.auto()
    # Holds `operand` exactly.
    HAS = enum.auto()
    LESS = enum.auto()
    GREATER = enum.auto()
    EXISTS = enum.auto()


class Term(Struct, frozen=True):
    field: Field
    op: Op
    values: frozenset[str] = frozenset()
    operand: str = ""
    negated: bool = False

    def test(self, texts: Iterable[str]) -> Iterator[bool]:
        """Whether each text passes, before negation."""
        match self.op:
            case Op.IN:
                return map(self.values.__contains__, texts)
            case Op.LIKE | Op.HAS:
                return map(contains, texts, repeat(self.operand))
            case Op.EXISTS:
                return (True for _ in texts)
        limit = value_key(self.operand) or b""
        less = self.op is Op.LESS
        keys = map(value_key, texts)
        return (
            key is not None and key[0] == limit[0] and (key < limit if less else key > limit) for key in keys
        )

    @property
    def passes_missing(self) -> bool:
        """Before negation: a missing label passes nothing, and any other missing field reads as ""."""
        return self.field.label is None and next(self.test([""]))


# A row must pass at least one term of the clause.
Clause = tuple[Term, ...]


def equals(field: Field, values: Iterable[str], negated: bool = False) -> Term:
    return Term(field, Op.IN, frozenset(values), negated=negated)


def labels_match(selector: Iterable[Term], labels: Mapping[str, str]) -> bool:
    for term in selector:
        value = labels.get(term.field.path[2])
        if (value is not None and next(term.test((value,)))) == term.negated:
            return False
    return True
