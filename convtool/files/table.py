"""Flat results as rows of CSV."""

import os
import re

import numpy as np

ORDINARY = re.compile(r"[\w/][\w/ .-]*\.[a-zA-Z]{3,4}")
# A spreadsheet takes these for a formula, a number or a date, unless they start like a path.
NOT_TEXT = re.compile(r"""[=+\-@\s"'].*|[^./]*|.*[^a-zA-Z]|[^/]*\d[ ]?[aApP][mM]""", re.DOTALL)


def header(columns: int, top: int | None) -> bytes:
    if top is None:
        names = [f"f{index}" for index in range(columns)]
    else:
        names = [f"{word}{rank}" for rank in range(1, min(top, columns) + 1) for word in ("class", "score")]
    return ",".join(["file", *names]).encode() + b"\n"


def best(scores: np.ndarray, top: int) -> list[int]:
    return [int(index) for index in np.argsort(-scores, kind="stable")[:top]]


def row(name: str, values: np.ndarray, top: int | None) -> bytes:
    if top is None:
        cells = ",%.9g" * len(values) % tuple(values.tolist())
    else:
        cells = "".join(f",{index},{values[index]:.9g}" for index in best(values, top))
    return os.fsencode(f"{_name_cell(name)}{cells}\n")


def _name_cell(name: str) -> str:
    if ORDINARY.fullmatch(name):
        return name
    if NOT_TEXT.fullmatch(name) and not name.startswith(("/", "./", "../")):
        name = f"./{name}"
    return '"' + name.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', name) else name
