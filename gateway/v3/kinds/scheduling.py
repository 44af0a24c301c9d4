"""A pod's node selector and node affinity, as expressions such as `zone in (a, b) && !spot`."""

import re
from collections import defaultdict, deque

from gateway.shapes import Object, dig, entries, mapping
from gateway.v3.declarations import Codec, Where
from gateway.v3.mapper import store
from gateway.v3.validation import invalid

_REQUIRED = (
    "affinity",
    "nodeAffinity",
    "requiredDuringSchedulingIgnoredDuringExecution",
    "nodeSelectorTerms",
)
_PREFERRED = ("affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
_HEAVIEST = 100

_SIGNS = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}
_OPERATORS = {sign: operator for operator, sign in _SIGNS.items()} | {"in": "In", "notin": "NotIn"}
_EXPRESSION = re.compile(
    r"(!?)([\w./-]+)(?:\s*(!=|[=<>])\s*([\w.-]*)|\s+(in|notin)\s*\(([\w.,\s-]*)\))?", re.ASCII
)


def _spell(expression: Object) -> str:
    key, operator, values = expression["key"], expression["operator"], expression.get("values") or []
    if operator not in _SIGNS:
        return key if operator == "Exists" else f"!{key}"
    if len(values) == 1:
        return f"{key} {_SIGNS[operator]} {values[0]}"
    return f"{key} {operator.lower()} ({', '.join(values)})"


def _parse(text: str, field: str) -> list[Object]:
    expressions: list[Object] = []
    for part in text.split("&&"):
        match = _EXPRESSION.fullmatch(part.strip())
        if not match or (match[1] and (match[3] or match[5])):
            problem = (
                f"holds {part.strip()!r}, which is not an expression such as `k = v`, `k in (a, b)` or `!k`"
            )
            raise invalid("InvalidFormat", f"scheduling.node.{field}", problem)
        absent, key, sign, value, word, listed = match.groups()
        if sign or word:
            values = [value] if sign else [each.strip() for each in listed.split(",")]
            expressions.append({"key": key, "operator": _OPERATORS[sign or word], "values": values})
        else:
            expressions.append({"key": key, "operator": "DoesNotExist" if absent else "Exists"})
    return expressions


def _spelled(term: Object) -> list[str]:
    return [_spell(each) for each in entries(term.get("matchExpressions"))]


def _required(spec: Object) -> tuple[list[str], list[tuple[str, Object]]]:
    """The expressions that all terms share, and each term with the rest of its own."""
    terms = entries(dig(spec, *_REQUIRED))
    spelled = [_spelled(term) for term in terms]
    shared = set.intersection(*map(set, spelled)) if terms else set()
    if len({set(own) == shared for own in spelled}) > 1:
        # A term with nothing of its own left could not be shown among the alternatives.
        shared = set()
    rests = [" && ".join(each for each in own if each not in shared) for own in spelled]
    return [each for each in (spelled or [[]])[0] if each in shared], list(zip(rests, terms, strict=True))


def _preferred(spec: Object) -> list[tuple[str, Object]]:
    terms = sorted(entries(dig(spec, *_PREFERRED)), key=lambda term: -term["weight"])
    return [(" && ".join(_spelled(mapping(term.get("preference")))), term) for term in terms]


def _read(spec: Object, where: Where) -> Object:
    shared, terms = _required(spec)
    shown = {
        "nodeName": spec.get("nodeName"),
        "requireAll": [f"{key} = {value}" for key, value in mapping(spec.get("nodeSelector")).items()]
        + shared,
        "requireAny": [rest for rest, _ in terms if rest],
        "preferred": [text for text, _ in _preferred(spec) if text],
    }
    return {key: value for key, value in shown.items() if value}


def _write(given: Object, spec: Object, where: Where) -> Object:
    before = _read(spec, where)
    changed = {key for key in given | before if given.get(key) != before.get(key)}
    store(spec, ("nodeName",), given.get("nodeName"))
    if changed & {"requireAll", "requireAny"}:
        _require(spec, given.get("requireAll", []), given.get("requireAny", []))
    if "preferred" in changed:
        _prefer(spec, given.get("preferred", []))
    return spec


def _require(spec: Object, every: list[str], either: list[str]) -> None:
    """Terms keep their `matchFields`, which /v3 does not show."""
    shared, earlier = _required(spec)
    selector: dict[str, str] = {}
    common = []
    for expression in (each for text in every for each in _parse(text, "requireAll")):
        key, values = expression["key"], expression.get("values", ())
        simple = expression["operator"] == "In" and len(values) == 1
        if simple and key not in selector and _spell(expression) not in shared:
            selector[key] = values[0]
        else:
            common.append(expression)
    store(spec, ("nodeSelector",), selector or None)
    if [*map(_spell, common)] == shared and either == [rest for rest, _ in earlier if rest]:
        return
    only = earlier[0][1] if len(earlier) == 1 else {}
    known: defaultdict[str, deque[Object]] = defaultdict(deque)
    for rest, term in earlier:
        known[rest].append(term)
    terms = [(known[text].popleft() if known[text] else only, _parse(text, "requireAny")) for text in either]
    # Terms that show nothing of their own stay, unless they would make the new alternatives pointless.
    terms += [
        (term, []) for term in known[""] if term is not only and (term.get("matchFields") or not either)
    ]
    built = [
        {key: value for key, value in (term | {"matchExpressions": common + own}).items() if value}
        for term, own in terms or [(only, [])]
    ]
    store(spec, _REQUIRED, [term for term in built if term] or None)


def _prefer(spec: Object, wanted: list[str]) -> None:
    """Terms keep their weights unless the new order needs others."""
    earlier = _preferred(spec)
    known = dict(earlier)
    terms = [
        known.get(text) or {"weight": 0, "preference": {"matchExpressions": _parse(text, "preferred")}}
        for text in wanted
    ]
    weights = [term["weight"] for term in terms]
    if 0 in weights or weights != sorted(weights, reverse=True):
        terms = [term | {"weight": max(_HEAVIEST - place, 1)} for place, term in enumerate(terms)]
    store(spec, _PREFERRED, terms + [term for text, term in earlier if not text] or None)


CODECS = {"nodeScheduling": Codec(_read, _write)}
