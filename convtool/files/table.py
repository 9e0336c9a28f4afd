"""Flat results as rows of CSV."""

import os
import re

import numpy as np

PIECE = 1 << 16  # values to hold as Python objects at once
ORDINARY = re.compile(r"[\w/][\w/ .-]*\.[a-zA-Z]{3,4}")
# A spreadsheet takes these for a formula, a number or a date, unless they start like a path.
NOT_TEXT = re.compile(r"""[=+\-@\s"'].*|[^./]*|.*[^a-zA-Z]|[^/]*\d[ ]?[aApP][mM]""", re.DOTALL)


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
    if ORDINARY.fullmatch(name):
        return name
    if NOT_TEXT.fullmatch(name) and not name.startswith(("/", "./", "../")):
        name = f"./{name}"
    return '"' + name.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', name) else name
