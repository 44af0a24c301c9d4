"""Reads the data files under schemas/."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml


@cache
def load(name: str) -> Any:
    """The parsed content of schemas/<name>.yaml, shared between callers."""
    return yaml.load(files("drover_schemas").joinpath(f"{name}.yaml").read_bytes(), yaml.CSafeLoader)
