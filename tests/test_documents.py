"""Users' JSON and YAML mean what they mean to kubectl, and hostile ones are refused quickly."""

import json
import subprocess
import time

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.documents import MAX_DEPTH, DocumentError, dump_yaml, load_json, load_yaml
from gateway.embedded.install import install_packages

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)

SCALARS = {
    **dict.fromkeys(["y", "Yes", "on", "TRUE"], True),
    **dict.fromkeys(["n", "NO", "off", "false"], False),
    **dict.fromkeys(["~", "null", ""], None),
    **dict.fromkeys(["8", "+8", "010", "0o10", "0x8", "0b1000", "08", "8.0", "8.", "0.8e1", "8_"], 8),
    **dict.fromkeys(["1e3", "1_000", "1E+3", "!!int '1000'", "!!float 1000"], 1000),
    **dict.fromkeys([".5", "0.5", "5e-1"], 0.5),
    **dict.fromkeys(["'12'", '"12"', "!!str 12", "! 12", "!other 12", "!!binary MTI="], "12"),
    **{text: text for text in ["2024-01-02", "2024-01-02T03:04:05Z", "1:30", "1.2.3", "yEs", "=", "<<"]},
    **{text: text for text in ["1e999", "0x", "_1", "._5", "500m", "+", "1,000", "inf"]},
    "-0x10": -16,
    "9223372036854775807": 2**63 - 1,
}
LOOKALIKES = [*SCALARS, "0b-1", ".inf", "-.inf", ".nan", "0o7", "a: b", "# c", "---", " a ", "\t", "%TAG ! a"]
PARAGRAPHS = [
    "a\nb\n",
    "a\nb",
    "a\n\n",
    " a\nb",
    "\n",
    "a \nb",
    "a\r\nb",
    "a\n---\nb",
    "a\x85b\n",
    "\u2028\n",
]
MERGES = """
base: &base {a: 1, b: 1}
other: &other {b: 2, c: 2}
after: {<<: *base, a: 3}
before: {a: 3, <<: *base}
several: {<<: [*base, *other]}
quoted: {"<<": *base}
keys: {1: a, 0x10: b, yes: c, 1.50: d, 2024-01-02: e}
repeated: {a: 1, a: 2}
"""

texts = st.text() | st.text("0123456789+-._:eExob \n") | st.sampled_from(LOOKALIKES + PARAGRAPHS)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e300, 1e300) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)


def read_by_kubectl(spec: bytes):
    manifest = b"apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n" + spec
    kubectl = install_packages("kubernetes-client 1.34.3") / "kubectl"
    command = [kubectl, "--kubeconfig=/dev/null", "label", "--local", "-f-", "-ojson", "a=b"]
    return json.loads(subprocess.run(command, input=manifest, stdout=subprocess.PIPE, check=True).stdout)[
        "spec"
    ]


def refusal(load, text):
    with pytest.raises(DocumentError) as caught:
        load(text)
    return str(caught.value)


def test_scalars_read_as_kubectl_reads_them():
    text = "spec:\n" + "".join(f"- {scalar}\n" for scalar in SCALARS)
    expected = json.dumps(list(SCALARS.values()))
    assert json.dumps(load_yaml(text)[0]["spec"]) == expected
    assert json.dumps(read_by_kubectl(text.encode())) == expected


def test_merges_and_keys_read_as_kubectl_reads_them():
    text = "spec:" + MERGES.replace("\n", "\n  ")
    spec = load_yaml(text)[0]["spec"]
    assert spec["several"] == {"a": 1, "b": 1, "c": 2}
    assert spec == read_by_kubectl(text.encode())


def test_an_alias_is_a_copy():
    [document] = load_yaml("a: &labels {app: web}\nb: *labels")
    document["a"]["app"] = "changed"
    assert document["b"] == {"app": "web"}


def test_empty_documents_are_left_out():
    assert load_yaml("---\n# nothing\n---\na: 1\n---\n---\n{}\n...\n") == [{"a": 1}, {}]
    assert load_yaml(b"") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_are_read(encoding):
    assert load_yaml("a: |\r\n  é\r\n".encode(encoding)) == [{"a": "é\n"}]
    assert load_json('{"a": "é"}\r\n'.encode(encoding)) == {"a": "é"}


def test_kubectl_reads_back_what_is_dumped():
    spec = {"strings": {text: text for text in LOOKALIKES + PARAGRAPHS}, "numbers": [1e-7, 1e30, -1.5, 0]}
    assert read_by_kubectl(dump_yaml({"spec": spec})) == spec


def test_a_dump_keeps_order_and_uses_blocks_but_no_anchors():
    shared = {"é": 1}
    dumped = dump_yaml({"z": shared, "a": shared, "script": "one\ntwo\n"})
    assert dumped.decode() == "z:\n  é: 1\na:\n  é: 1\nscript: |\n  one\n  two\n"


@quick
@given(values)
def test_any_value_survives_a_round_trip(value):
    dumped = dump_yaml({"value": value})
    assert load_yaml(dumped) == [{"value": value}]
    assert yaml.load(dumped, yaml.CSafeLoader) == {"value": value}
    assert load_json(json.dumps(value)) == value


@quick
@given(st.binary(max_size=30) | st.text("[]{}:,-?&*!|>'\"\\%#<\n a1.", max_size=30))
def test_any_input_gives_json_or_a_document_error(text):
    for load in (load_yaml, load_json):
        try:
            value = load(text)
        except DocumentError as error:
            assert str(error).startswith("invalid ")
        else:
            assert json.loads(json.dumps(value, allow_nan=False)) == value


@pytest.mark.parametrize("load", [load_json, lambda text: load_yaml(text)[0]], ids=["json", "yaml"])
def test_nesting_is_allowed_up_to_the_limit(load):
    def nested(depth):
        return '{"a": ' * depth + "1" + "}" * depth

    deepest = load(nested(MAX_DEPTH))
    assert load_yaml(dump_yaml(deepest)) == [deepest]
    assert f"more than {MAX_DEPTH} levels" in refusal(load, nested(MAX_DEPTH + 1))


LAUGHS = "a0: &a0 [lol]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
TAGS = "".join(f"%TAG !a{n}! b\n" for n in range(100_000)) + "--- 1"
HOSTILE = {
    "json brackets": (load_json, "[" * 10**6, "nest"),
    "brackets": (load_yaml, "[" * 10**6, "nest"),
    "dashes": (load_yaml, "- " * 10**6, "nest"),
    "depth by alias": (load_yaml, f"- &a {'[' * 150}{']' * 150}\n- {'[' * 150}*a{']' * 150}", "nest"),
    "billion laughs": (load_yaml, LAUGHS, "aliases expand"),
    "one long laugh": (load_yaml, f"- &a {'x' * 10**5}\n" + "- *a\n" * 10**4, "aliases expand"),
    "cycle": (load_yaml, "&a [*a]", "no anchor"),
    "tag directives": (load_yaml, TAGS, "%TAG"),
    "tag directives in UTF-16": (load_yaml, TAGS.encode("utf-16"), "%TAG"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_documents_are_refused_quickly(name):
    load, text, cause = HOSTILE[name]
    started = time.process_time()
    assert cause in refusal(load, text)
    assert time.process_time() - started < 1


@pytest.mark.parametrize(
    ("load", "text", "expected"),
    [
        (load_yaml, "a: 1\ntoken: hunter2: x", "line 2, column 15: mapping values are not allowed"),
        (load_yaml, "a:\n\ttoken: hunter2", "line 2, column 1: found character that cannot start"),
        (load_yaml, "a:\n\ttoken: hunter2", "not tabs"),
        (load_yaml, "token:\xa0hunter2\na: 1", "no-break space"),
        (load_yaml, "token: *hunter2", "line 1, column 8: an alias"),
        (load_yaml, "token: !!int hunter2", "line 1, column 8: the value does not fit"),
        (load_yaml, "token: !!binary hunter2", "line 1, column 8: a !!binary"),
        (load_yaml, "hunter2: .inf", "line 1, column 10: a number is infinite"),
        (load_yaml, "[hunter2]: 1", "line 1, column 1: a key must be"),
        (load_yaml, "<<: hunter2", "line 1, column 1: << takes a mapping"),
        (load_yaml, b"a: 1\ntoken: hunter2\xff", "line 2, column 15: invalid leading UTF-8"),
        (load_json, '{\n"token": "hunter2" "a"}', "line 2, column 20: Expecting ','"),
        (load_json, '{"hunter2": NaN}', "a number is NaN"),
        (load_json, '{"hunter2": 1e999}', "too large"),
        (load_json, '"hunter2\\ud800"', "not valid Unicode"),
        (load_json, b'"hunter2\xff"', "not valid Unicode"),
    ],
)
def test_errors_name_the_cause_and_never_quote_the_text(load, text, expected):
    message = refusal(load, text)
    assert expected in message
    assert "hunter2" not in message
