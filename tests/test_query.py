"""The list grammar and the order of values, which need no cluster."""

import re
from ipaddress import IPv4Address, IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import ApiError
from gateway.query.fields import Field, parse_field
from gateway.query.filters import parse_filter
from gateway.query.params import parse_query
from gateway.query.selectors import parse_field_selector, parse_label_selector
from gateway.query.terms import Op, Term, equals, labels_match
from gateway.query.values import Order, invert, sort_key
from gateway.times import format_time

NAME = Field(("metadata", "name"))
gaps = st.sampled_from(["", " ", "  "])
label_keys = st.sampled_from(["a", "in", "app.kubernetes.io/name", "x_y-z"])
label_values = st.sampled_from(["", "1", "20", "web", "notin", "a.b-c"])
noise = st.lists(
    st.sampled_from([*"=!(),<>~\"'\\[]. -", "in", "notin", "metadata.labels", "a", "1", "é", "\0"]),
    max_size=12,
).map("".join)


def quoted(text, mark):
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


@given(st.text(), st.sampled_from("\"'"), st.sampled_from(["=", "==", "!="]), gaps)
def test_any_text_in_quotes_is_read_back_literally(text, mark, op, gap):
    assert parse_filter(gap.join(["", "metadata.name", op, quoted(text, mark), ""])) == (
        equals(NAME, [text], negated=op == "!="),
    )


@given(st.lists(st.text(), min_size=1, max_size=5), gaps)
def test_ored_equalities_are_the_same_as_a_set(values, gap):
    spelled = [quoted(value, '"') for value in values]
    ored = f"{gap},{gap}".join(f"metadata.name={value}" for value in spelled)
    assert parse_filter(ored) == parse_filter(f"metadata.name IN{gap}({','.join(spelled)})")
    assert parse_filter(ored) == (equals(NAME, values),)


@given(noise, st.sampled_from(["filter", "sort", "summary", "labelSelector", "fieldSelector", "continue"]))
def test_any_parameter_is_understood_or_refused_with_a_reason(text, name):
    try:
        parse_query({name: [text]})
    except ApiError as error:
        assert error.status == 400
        assert len(error.message) > 20


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("metadata.labels[a.b/c]", Term(Field(("metadata", "labels", "a.b/c")), Op.EXISTS)),
        ("!metadata.labels.a", Term(Field(("metadata", "labels", "a")), Op.EXISTS, negated=True)),
        ("metadata.labels[a] > (1)", Term(Field(("metadata", "labels", "a")), Op.GREATER, operand="1")),
        ("metadata.name lt '-2'", Term(NAME, Op.LESS, operand="-2")),
        ("metadata.name !~ AbÇ", Term(NAME, Op.LIKE, operand="abÇ", negated=True)),
        ("metadata.name NotIn (a,,b)", equals(NAME, ["a", "", "b"], negated=True)),
        ("metadata.name in ()", equals(NAME, [""])),
        ("metadata.name=in", equals(NAME, ["in"])),
        ("metadata.fields.2=a/b:c", equals(Field(("metadata", "fields", "2")), ["a/b:c"])),
    ],
)
def test_each_operator_has_its_meaning(text, term):
    assert parse_filter(text) == (term,)


@pytest.mark.parametrize(
    "path", ["id", "metadata.fields[3][0]", "metadata.labels[a.b/c]", "spec.ports[0].name"]
)
def test_a_field_is_named_as_it_was_written(path):
    assert str(parse_field(path)) == path


requirements = st.tuples(
    label_keys,
    st.sampled_from(["=", "==", "!=", "in", "notin", "", "!", "<", ">"]),
    st.lists(label_values, min_size=1, max_size=3),
)


@given(st.lists(requirements, max_size=3), st.dictionaries(label_keys, label_values), gaps)
def test_a_label_selector_selects_as_in_kubernetes(wanted, labels, gap):
    spelled, holds = [], []
    for key, op, values in wanted:
        value = labels.get(key)
        number = int(value) if value and value.isdigit() else None
        text, held = {
            "=": (f"{key}{gap}={gap}{values[0]}", value == values[0]),
            "==": (f"{key}=={values[0]}", value == values[0]),
            "!=": (f"{key}{gap}!={values[0]}", value != values[0]),
            "in": (f"{key} in{gap}({f',{gap}'.join(values)})", value in values),
            "notin": (f"{key} notin ({','.join(values)}{gap})", value not in values),
            "": (key, value is not None),
            "!": (f"!{gap}{key}", value is None),
            "<": (f"{key}<{gap}5", number is not None and number < 5),
            ">": (f"{key}{gap}>5", number is not None and number > 5),
        }[op]
        spelled.append(text)
        holds.append(held)
    assert labels_match(parse_label_selector(f"{gap},{gap}".join(spelled)), labels) == all(holds)


@pytest.mark.parametrize(
    "text", ["a=b,", ",a", "a b", "a in b", "a=(b)", "-a", "a=" + "x" * 64, "a>b", "!a=b"]
)
def test_a_malformed_label_selector_is_refused(text):
    with pytest.raises(ApiError, match="invalid label selector"):
        parse_label_selector(text)


@given(st.lists(st.tuples(st.text(min_size=1).map(lambda text: f"<{text}>"), st.booleans()), max_size=3))
def test_a_field_selector_unescapes_its_values(wanted):
    text = ",".join(
        "metadata.name" + ("!=" if negated else "=") + re.sub(r"[\\,=]", r"\\\g<0>", value)
        for value, negated in wanted
    )
    assert parse_field_selector(text) == tuple(equals(NAME, [value], negated) for value, negated in wanted)


def _quantity(amount, unit):
    return amount * {"m": 0.001, "": 1, "k": 1000, "Ki": 2**10, "Mi": 2**20, "G": 1e9}[
        unit
    ], f"{amount}{unit}"


def _duration(amount, unit, rest):
    return amount * {"m": 60, "h": 3600, "d": 86400}[unit] + rest, f"{amount}{unit}" + (
        f"{rest}s" if rest else ""
    )


valued = st.sampled_from(
    [
        st.integers(-(10**15), 10**15).map(lambda n: (n, str(n))),
        st.integers(-(10**6), 10**6).map(lambda n: (n / 8, str(n / 8))),
        st.builds(_quantity, st.integers(0, 2000), st.sampled_from(["m", "", "k", "Ki", "Mi", "G"])),
        st.builds(_duration, st.integers(0, 400), st.sampled_from("mhd"), st.integers(0, 59)),
        st.integers(0, 2**32).map(lambda n: (n, format_time(n))),
        st.integers(0, 2**32 - 1).map(lambda n: (n, str(IPv4Address(n)))),
        st.integers(0, 2**128 - 1).map(lambda n: (n, str(IPv6Address(n)))),
        st.text("abAB-", min_size=1).map(lambda text: (text.lower(), text)),
    ]
).flatmap(lambda kind: st.tuples(kind, kind))


@given(valued)
def test_values_of_one_kind_sort_by_what_they_stand_for(pair):
    (one, one_text), (two, two_text) = pair
    keys = sort_key(one_text, Order.VALUE), sort_key(two_text, Order.VALUE)
    assert (keys[0] < keys[1], keys[0] > keys[1]) == (one < two, one > two)


@given(
    *[st.none() | noise | st.sampled_from(["5m", "5", "1.2.3.4", "::1", "2024-01-01T00:00:00Z"])] * 2,
    st.sampled_from(Order),
)
def test_keys_can_be_joined_and_inverted_because_none_starts_another(one, two, order):
    a, b = sort_key(one, order), sort_key(two, order)
    assert a == b or not (a.startswith(b) or b.startswith(a))
    assert (a < b) == (invert(a) > invert(b))


def test_missing_values_come_first_in_text_and_last_in_numbers():
    def ordered(order):
        return sorted(["86", None, "9"], key=lambda text: sort_key(text, order))

    assert ordered(Order.TEXT) == [None, "86", "9"]
    assert ordered(Order.VALUE) == [None, "9", "86"]
    assert ordered(Order.NUMBER) == ["9", "86", None]
    assert ordered(Order.RECENT) == ["86", "9", None]
