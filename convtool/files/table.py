"""Flat results as rows of CSV."""

import os
import re

import numpy as np

PIECE = 1 << 16  # values to hold as Python objects at once
# A spreadsheet may take any other name for a formula, a number or a date.
SURELY_TEXT = re.compile(r"""\.{0,2}/|[^=+\-@\s"'].*\.[a-zA-Z]{3}""", re.DOTALL)
NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def header(columns: int, top: int | None) -> bytes:
    if top is None:
        pieces = (range(first, min(first + PIECE, columns)) for first in range(0, columns, PIECE))
        names = "".join(",f%d" * len(piece) % tuple(piece) for piece in pieces)
    else:
        names = "".join(f",class{rank},score{rank}" for rank in range(1, min(top, columns) + 1))
    return f"file{names}\n".encode()


def best(scores: np.ndarray, top: int) -> list[int]:
    return [int(index) for index in np.argsort(-scores, kind="stable")[:top]]


def row(name: str, values: np.ndarray, top: int | None) -> bytes:
    if top is None:
        pieces = (values[first : first + PIECE].tolist() for first in range(0, len(values), PIECE))
        cells = "".join(",%.9g" * len(piece) % tuple(piece) for piece in pieces)
    else:
        cells = "".join(f",{index},{values[index]:.9g}" for index in best(values, top))
    return os.fsencode(f"{_name_cell(name)}{cells}\n")


def _name_cell(name: str) -> str:
    name = name if SURELY_TEXT.match(name) else f"./{name}"
    return '"' + name.replace('"', '""') + '"' if NEEDS_QUOTES.search(name) else name
