"""Kubernetes quantities such as 500m and 2Gi."""

import re
from decimal import Decimal

DECIMAL = r"(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})"
_QUANTITY = re.compile(rf"([+-]?{DECIMAL}(?:[eE][+-]?\d{{1,2}})?)([KMGTPE]i|[numkMGTPE])?", re.ASCII)
_SCALES: dict[str | None, Decimal] = {
    None: Decimal(1),
    **{unit: Decimal(1000) ** power for power, unit in enumerate("num kMGTPE", -3)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}


def parse_quantity(text: str) -> Decimal | None:
    match = _QUANTITY.fullmatch(text)
    return Decimal(match[1]) * _SCALES[match[2]] if match else None


def format_quantity(amount: Decimal) -> str:
    # Rancher's CLI reads no larger unit.
    for unit in "Mi", "Ki":
        if amount >= _SCALES["Mi"] and amount / _SCALES[unit] == int(amount / _SCALES[unit]):
            return f"{int(amount / _SCALES[unit])}{unit}"
    return str(int(amount)) if amount == int(amount) else f"{int(amount * 1000)}m"
