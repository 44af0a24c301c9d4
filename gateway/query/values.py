"""Orders text by what it stands for: 9 before 86, 512Mi before 1Gi, 23h before 7d, .24 before .196.

A key is bytes that compare as the value does. No key is the start of another, so keys can be joined
into one, and inverted for descending order.
"""

import enum
import ipaddress
import re
import string
import struct

from gateway.quantities import DECIMAL, parse_quantity
from gateway.times import DAY, HOUR, MINUTE, YEAR, parse_time

_FIRST, _NUMBER, _TIME, _IPV4, _IPV6, _TEXT, _LAST = (bytes([kind]) for kind in range(7))

_DURATION_PART = re.compile(rf"({DECIMAL})(ms|us|µs|ns|[ydhms])", re.ASCII)
_DURATION = re.compile(rf"(?:{_DURATION_PART.pattern}){{1,8}}", re.ASCII)
_ADDRESS = re.compile(
    r"([0-9.]{7,15}|[0-9a-fA-F]{0,4}:[0-9a-fA-F:.]{1,44})(?:/(\d{1,2}|1[0-2]\d))?", re.ASCII
)

_SECONDS = {
    "y": YEAR,
    "d": DAY,
    "h": HOUR,
    "m": MINUTE,
    "s": 1,
    "ms": 1e-3,
    "us": 1e-6,
    "µs": 1e-6,
    "ns": 1e-9,
}
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_INVERTED = bytes(range(255, -1, -1))


class Order(enum.Enum):
    """How a field sorts when ascending."""

    TEXT = enum.auto()  # as text whatever it looks like; missing first
    VALUE = enum.auto()  # by value; missing first
    NUMBER = enum.auto()  # by value; missing last
    RECENT = enum.auto()  # highest first; missing last
    ELAPSED = enum.auto()  # shortest first, be it a duration or the time since a moment; missing first
    ADDRESS = enum.auto()  # by address; anything else first


# Looking a member up on its enum costs as much as making a name's key.
_AS_TEXT = Order.TEXT


def fold(text: str) -> str:
    """Lower-case ASCII letters only. Gives back the same object where nothing changes."""
    lowered = text.lower() if text.isascii() else text.translate(_ASCII_LOWER)
    return text if lowered == text else lowered


def invert(key: bytes) -> bytes:
    return key.translate(_INVERTED)


def sort_key(text: str | None, order: Order) -> bytes:
    if text and order is _AS_TEXT:
        return _text_key(text)
    if order is Order.ADDRESS:
        return _address_key(text or "") or _FIRST
    if text is None:
        return _LAST if order in (Order.NUMBER, Order.RECENT) else _FIRST
    if not text:
        return _FIRST
    key = value_key(text) or _text_key(text)
    backwards = order is Order.RECENT or (order is Order.ELAPSED and key.startswith(_TIME))
    return key[:1] + invert(key[1:]) if backwards else key


def value_key(text: str) -> bytes | None:
    """The key of a number, quantity, duration, time or address. Keys of one kind share their first byte."""
    if (quantity := parse_quantity(text)) is not None:
        return _NUMBER + _float_key(float(quantity))
    if _DURATION.fullmatch(text):
        # "5m" is both five minutes and five thousandths. Counting durations in thousands of minutes
        # gives it one place that is right among quantities and among durations.
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in _DURATION_PART.findall(text))
        return _NUMBER + _float_key(seconds / MINUTE / 1000)
    if text[10:11] == "T" and (moment := parse_time(text)) is not None:
        return _TIME + _float_key(moment)
    return _address_key(text)


def _text_key(text: str) -> bytes:
    return _TEXT + text.replace("\0", "\1").encode().lower() + b"\0"


def _address_key(text: str) -> bytes | None:
    if not (match := _ADDRESS.fullmatch(text)):
        return None
    try:
        address = ipaddress.ip_address(match[1])
    except ValueError:
        return None
    return (_IPV4 if address.version == 4 else _IPV6) + address.packed + bytes([int(match[2] or 255)])


def _float_key(number: float) -> bytes:
    packed = struct.pack(">d", abs(number))
    return b"\0" + invert(packed) if number < 0 else b"\1" + packed
