"""Tables of numbers and wrapped sentences, as the indented paragraphs that `explain` prints."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from convtool.drawing.wording import number

LINE_WIDTH = 110
INDENT = "  "
TABLE_GAP = 4


def wrapped(text: str) -> str:
    """Return a text as an indented paragraph. A minus sign stays with its number."""
    return textwrap.fill(
        text, LINE_WIDTH, initial_indent=INDENT, subsequent_indent=INDENT, break_on_hyphens=False
    )


def table(title: str, cells: Sequence[Sequence[str]]) -> list[str]:
    """Return the lines of a table under its title, with every column as wide as the widest cell."""
    width = max(len(cell) for row in cells for cell in row)
    return [title, *(" ".join(cell.rjust(width) for cell in row) for row in cells)]


def number_table(title: str, matrix: np.ndarray) -> list[str]:
    """Return the lines of a table of (h, w) values."""
    return table(title, [[number(value) for value in row] for row in matrix])


def side_by_side(tables: Sequence[list[str]]) -> Iterator[str]:
    """Yield paragraphs, each with as many of these equally tall tables as fit across a line."""
    width = max(len(line) for lines in tables for line in lines) + TABLE_GAP
    tables_across = max(1, LINE_WIDTH // width)
    for first in range(0, len(tables), tables_across):
        rows = zip(*tables[first : first + tables_across], strict=True)
        yield "\n".join(INDENT + "".join(part.ljust(width) for part in row).rstrip() for row in rows)
