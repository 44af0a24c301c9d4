"""Timestamps and ages, written as Kubernetes writes them."""

from datetime import UTC, datetime

MINUTE, HOUR, DAY, YEAR = 60, 3600, 86400, 365 * 86400


def parse_time(text: object) -> float | None:
    """Unix seconds of an RFC 3339 timestamp, or None for anything else."""
    if not isinstance(text, str):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo else None


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def format_age(seconds: int) -> bytes:
    if seconds < 3 * HOUR:
        if seconds >= 10 * MINUTE:
            return b"%dm" % (seconds // MINUTE)
        if seconds >= 2 * MINUTE:
            return _two_units(seconds, MINUTE, b"m", 1, b"s")
        return b"%ds" % max(seconds, 0)
    if seconds < 2 * DAY:
        return (
            b"%dh" % (seconds // HOUR)
            if seconds >= 8 * HOUR
            else _two_units(seconds, HOUR, b"h", MINUTE, b"m")
        )
    if seconds < 2 * YEAR:
        return b"%dd" % (seconds // DAY) if seconds >= 8 * DAY else _two_units(seconds, DAY, b"d", HOUR, b"h")
    return b"%dy" % (seconds // YEAR) if seconds >= 8 * YEAR else _two_units(seconds, YEAR, b"y", DAY, b"d")


def _two_units(seconds: int, large: int, large_name: bytes, small: int, small_name: bytes) -> bytes:
    whole, rest = seconds // large, seconds % large // small
    return b"%d%b%d%b" % (whole, large_name, rest, small_name) if rest else b"%d%b" % (whole, large_name)
