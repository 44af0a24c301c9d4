"""Hypothesis strategies for objects that a careless controller or CRD could leave in a cluster."""

import copy

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

quick = settings(
    derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=5,
)

ONE_OF_EACH_TYPE = [None, True, 7, 1.5, "", "x", [], [None], [[]], [{}], {}, {"x": None}]


def _paths(value, path=()):
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from _paths(child, (*path, key))


def _replaced(obj, path, value):
    parent = result = copy.deepcopy(obj)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = copy.deepcopy(value)
    return result


def mistypings(obj):
    """`obj` with each of its values in turn replaced by one of every JSON type."""
    return (_replaced(obj, path, value) for path in _paths(obj) for value in ONE_OF_EACH_TYPE)


@st.composite
def damaged(draw, obj):
    """`obj` with a few values replaced by arbitrary JSON."""
    for _ in range(draw(st.integers(1, 4))):
        obj = _replaced(obj, draw(st.sampled_from(list(_paths(obj)))), draw(values))
    return obj
