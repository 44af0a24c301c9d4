"""Writes what servers and objects say so that a terminal shows it and obeys none of it."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size


def inert(text: str) -> str:
    """Control characters, line breaks and direction marks become their escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """One line for each row, in columns."""
    cells = [[inert(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells]
