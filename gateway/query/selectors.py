"""Parses Kubernetes label and field selectors. Each gives terms that must all hold."""

import re

from gateway.errors import bad_request
from gateway.query.fields import Field, label_field, parse_field
from gateway.query.terms import Op, Term, equals

_KEY = r"(?:[a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_VALUE = r"(?:[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?)?"
_REQUIREMENT = re.compile(
    rf"""\s*+(?:
        !\s*+(?P<absent>{_KEY})
        | (?P<key>{_KEY})(?:
            \s*+(?P<sign>==?|!=)\s*+(?P<value>{_VALUE})
            | \s*+(?P<order>[<>])\s*+(?P<limit>\d{{1,18}})
            | \s++(?P<word>in|notin)\s*+\((?P<values>\s*+{_VALUE}\s*+(?:,\s*+{_VALUE}\s*+)*+)\)
        )?
    )\s*+(?:,(?!\s*+\Z)|\Z)""",
    re.VERBOSE | re.ASCII,
)
_FIELD_REQUIREMENT = re.compile(r"([^=!,]++)(==?|!=)((?:[^\\,=]|\\[\\,=])*+)(?:,|\Z)")

# Kubernetes' field labels that are not paths, by type. Each reads the first of these paths that has a value.
_FIELD_LABELS: dict[str, dict[str, tuple[str, ...]]] = {
    "source": {"event": ("source.component", "reportingComponent")},
    "spec.host": {"pod": ("spec.nodeName",)},
    "status.successful": {"batch.job": ("status.succeeded",)},
}


def parse_label_selector(text: str) -> tuple[Term, ...]:
    terms = []
    for match in _requirements(_REQUIREMENT, text, "label selector"):
        field = label_field(match["absent"] or match["key"])
        if match["sign"]:
            terms.append(equals(field, [match["value"]], match["sign"] == "!="))
        elif match["word"]:
            terms.append(equals(field, map(str.strip, match["values"].split(",")), match["word"] == "notin"))
        elif match["order"]:
            terms.append(
                Term(field, Op.LESS if match["order"] == "<" else Op.GREATER, operand=match["limit"])
            )
        else:
            terms.append(Term(field, Op.EXISTS, negated=bool(match["absent"])))
    return tuple(terms)


def parse_field_selector(text: str) -> tuple[Term, ...]:
    terms = []
    for match in _requirements(_FIELD_REQUIREMENT, text, "field selector"):
        path, value = match[1].strip(), re.sub(r"\\(.)", r"\1", match[3])
        # Kubernetes leaves false and 0 out of objects, yet selects by them.
        values = [value, ""] if value in ("false", "0") and not path.startswith("metadata.") else [value]
        # Field selectors use the object's own names, and /v1 moves `type` aside.
        field = Field(parse_field("_type" if path == "type" else path).path, selected=path in _FIELD_LABELS)
        terms.append(equals(field, values, match[2] == "!="))
    return tuple(terms)


def selected_fields(type_id: str, field: Field) -> list[Field]:
    """What a field stands for in one type: the first of these that has a value."""
    paths = _FIELD_LABELS[str(field)].get(type_id, ()) if field.selected else ()
    return [*map(parse_field, paths)] or [field]


def _requirements(pattern: re.Pattern[str], text: str, what: str) -> list[re.Match[str]]:
    text = text.strip()
    matches: list[re.Match[str]] = []
    at = 0
    while at < len(text):
        match = pattern.match(text, at)
        if match is None:
            raise bad_request(
                f"invalid {what}: cannot read the requirement that starts at {text[at : at + 60]!r}"
            )
        matches.append(match)
        at = match.end()
    return matches
