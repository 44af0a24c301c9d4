"""The one place that reads the JSON and YAML that users send, and writes YAML for them.

A manifest must mean here what it means to kubectl, whose YAML is not PyYAML's: `y` is true, `1e3` and
`0o7` are numbers, dates and `1:30` are strings. So values are built from the C parser's events. That
also keeps out PyYAML's composer, which recurses in C and overflows the stack on deep nesting.

No error quotes the text: a kubeconfig holds tokens.
"""

import base64
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

# The deepest real documents, CRD schemas, nest about 60 levels.
MAX_DEPTH = 200
# What all the aliases of one text may expand to.
MAX_ALIASED_VALUES = 100_000
MAX_ALIASED_CHARACTERS = 8 * 2**20

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_NOT_FINITE = "a number is infinite or NaN, which JSON cannot hold"

_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}
_WORDS: dict[str, Any] = {
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"], False),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"], None),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
    **{sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")},
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# Line breaks to YAML, which only survive a round trip as escapes.
_ODD_BREAKS = re.compile("[\x85\u2028\u2029]")


class DocumentError(ValueError):
    """The text is not a document that Drover accepts."""


def load_json(data: bytes | str) -> Any:
    try:
        value = json.loads(_as_bytes(data), parse_float=_finite, parse_constant=_finite)
        # The standard library lets half of a surrogate pair through, which nothing could send on.
        msgspec.json.encode(value)
    except json.JSONDecodeError as error:
        raise _located("JSON", error.msg.removesuffix(" at"), error.lineno, error.colno) from None
    except RecursionError:
        raise DocumentError(f"invalid JSON: {_TOO_DEEP}") from None
    except UnicodeError:
        raise DocumentError("invalid JSON: the text is not valid Unicode; save it as UTF-8") from None
    except ValueError:
        raise DocumentError("invalid JSON: a number is NaN, infinite or too large") from None
    if _too_deep(value):
        raise DocumentError(f"invalid JSON: {_TOO_DEEP}")
    return value


def load_yaml(data: bytes | str) -> list[Any]:
    """Every document that is not empty, as values that JSON can hold. No two share a part."""
    data = _as_bytes(data)
    try:
        _refuse_tag_directives(data)
        return _Builder(yaml.parse(data, Loader=yaml.CBaseLoader)).documents()
    except yaml.MarkedYAMLError as error:
        # libyaml words its problems with fixed strings.
        cause = " ".join(filter(None, [error.problem, error.context]))
        raise _marked(cause + _invisible_cause(data, error.problem_mark), error.problem_mark) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        column = error.position - data.rfind(b"\n", 0, error.position)
        raise _located("YAML", f"{error.reason}; the text must be UTF-8", line, column) from None
    except UnicodeDecodeError:
        raise DocumentError("invalid YAML: a tag is not valid Unicode") from None


def dump_yaml(value: Any) -> bytes:
    """One document that `load_yaml`, kubectl and PyYAML all read back as `value`."""
    return yaml.dump(
        value, Dumper=_Dumper, encoding="utf-8", allow_unicode=True, sort_keys=False, width=2**30
    )


def _as_bytes(data: bytes | str) -> bytes:
    return data.encode(errors="surrogatepass") if isinstance(data, str) else data


def _located(language: str, cause: str, line: int, column: int) -> DocumentError:
    return DocumentError(f"invalid {language} at line {line}, column {column}: {cause}")


def _marked(cause: str, mark: Any) -> DocumentError:
    return _located("YAML", cause, mark.line + 1, mark.column + 1)


def _invisible_cause(data: bytes, mark: Any) -> str:
    """The mistakes that nobody finds by looking at the line."""
    nearby = data.split(b"\n", mark.line + 1)[max(mark.line - 1, 0) : mark.line + 1]
    if any(line.lstrip(b" ").startswith(b"\t") for line in nearby):
        return " (indent with spaces, not tabs)"
    if any("\N{NO-BREAK SPACE}".encode() in line for line in nearby):
        return " (this line or the one above holds a no-break space)"
    return ""


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(_NOT_FINITE)
    return number


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        collections = [item for item in level if isinstance(item, (dict, list))]
        if not collections:
            return False
        level = [item for each in collections for item in (each.values() if isinstance(each, dict) else each)]
    return True


def _refuse_tag_directives(data: bytes) -> None:
    """libyaml's parser spends quadratic time on %TAG, which kubectl's manifests cannot use anyway."""
    # Dropping the zero bytes finds the word in UTF-16 as well.
    if b"%TAG" not in data.replace(b"\0", b""):
        return
    depth = 0
    for token in yaml.scan(data, Loader=yaml.CBaseLoader):
        if isinstance(token, yaml.DirectiveToken) and token.name == "TAG":
            raise _marked("%TAG directives are not supported", token.start_mark)
        depth += isinstance(token, (yaml.FlowSequenceStartToken, yaml.FlowMappingStartToken))
        depth -= isinstance(token, (yaml.FlowSequenceEndToken, yaml.FlowMappingEndToken)) and depth > 0
        if depth > MAX_DEPTH:
            raise _marked(_TOO_DEEP, token.start_mark)


def _plain(text: str) -> Any:
    """What kubectl makes of a scalar without quotes."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and not text.startswith("._") and math.isfinite(number := float(digits)):
        # Go writes 3.0 as 3, so `replicas: 3.0` reaches the API server as an integer.
        return int(number) if number.is_integer() and abs(number) <= 2**53 else number
    return text


def _scalar(event: yaml.ScalarEvent) -> Any:
    value: Any = event.value
    tag = (event.tag or "").removeprefix(_TAG)
    if not (tag or event.style):
        value = _plain(value)
    elif tag in _TAGGED_TYPES:
        value = _plain(value)
        if type(value) not in _TAGGED_TYPES[tag]:
            raise _marked(f"the value does not fit its !!{tag} tag", event.start_mark)
    elif tag == "binary":
        try:
            value = base64.b64decode("".join(value.split()), validate=True).decode(errors="replace")
        except ValueError:
            raise _marked("a !!binary value is not base64", event.start_mark) from None
    if isinstance(value, float) and not math.isfinite(value):
        raise _marked(_NOT_FINITE, event.start_mark)
    return value


def _is_merge(event: yaml.Event) -> bool:
    return (
        isinstance(event, yaml.ScalarEvent)
        and event.value == "<<"
        and (event.implicit[0] or event.tag == f"{_TAG}merge")
    )


class _Builder:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._anchors: dict[str | None, Any] = {}
        self._aliased_values = 0
        self._aliased_characters = 0

    def documents(self) -> list[Any]:
        documents = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                documents.append(self._value(next(self._events), 0))
        return [document for document in documents if document is not None]

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _marked("an alias names no anchor that is complete before it", event.start_mark)
            return self._copy(self._anchors[event.anchor], depth, event)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif depth >= MAX_DEPTH:
            raise _marked(_TOO_DEEP, event.start_mark)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._members()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _members(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._members():
            key = self._value(event, depth)
            value = self._value(next(self._events), depth)
            if _is_merge(event):
                # Unlike the YAML specification, kubectl lets a merge replace the keys above it.
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise _marked("<< takes a mapping or a list of mappings", event.start_mark)
                    mapping.update(merged)
            elif key is None or isinstance(key, (dict, list)):
                raise _marked("a key must be a string, a number or a boolean", event.start_mark)
            else:
                mapping[key if isinstance(key, str) else json.dumps(key)] = value
        return mapping

    def _copy(self, value: Any, depth: int, alias: yaml.AliasEvent) -> Any:
        self._aliased_values += 1
        if isinstance(value, str):
            self._aliased_characters += len(value)
        if self._aliased_values > MAX_ALIASED_VALUES or self._aliased_characters > MAX_ALIASED_CHARACTERS:
            limit = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS:,} characters"
            raise _marked(f"aliases expand to more than {limit}", alias.start_mark)
        if not isinstance(value, (dict, list)):
            return value
        if depth >= MAX_DEPTH:
            raise _marked(_TOO_DEEP, alias.start_mark)
        if isinstance(value, list):
            return [self._copy(item, depth + 1, alias) for item in value]
        return {
            self._copy(key, depth, alias): self._copy(item, depth + 1, alias) for key, item in value.items()
        }


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # The emitter also quotes what PyYAML would misread, and text that a literal block cannot hold.
        # kubectl reads a sign inside a binary number, as in 0b-1.
        style = "|" if "\n" in text else None
        if _ODD_BREAKS.search(text) or _plain(text) is not text or text.replace("_", "").startswith("0b"):
            style = '"'
        return self.represent_scalar(f"{_TAG}str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
