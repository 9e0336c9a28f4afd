"""Results as rows of CSV: a row for a flat vector, or for each position of some maps."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.scores import require_rankable, score_per_class
from convtool.errors import ConvtoolError

PIECE = 1 << 16  # values to hold as Python objects at once
# A spreadsheet may take any other name for a formula, a number or a date.
SURELY_TEXT = re.compile(r"""\.{0,2}/|[^=+\-@\s"'].*\.[a-zA-Z]{3}""", re.DOTALL)
FORMULA = re.compile(r"\s*[=+\-@]")
# Digits with only the marks of a number, an amount, a date or a time among them: 007, 1e5, 50%, 3/4, 12:30.
NUMBER = re.compile(r"[\s($€£.]*\d[\d\s.,:/-]*([eE][+-]?\d+)?[\s%)]*")
# A spreadsheet shows such a number just as it is written, so classes named 0 to 9 keep their names.
PLAIN_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")
NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


class Ranking(NamedTuple):
    top: int
    labels: Sequence[str] = ()
    is_sigmoid: bool = False  # whether a single value is a probability already, or a raw score

    def scores(self, values: np.ndarray) -> np.ndarray:
        """One for each class."""
        scores = score_per_class(values, self.is_sigmoid)
        if self.labels and len(self.labels) != len(scores):
            raise ConvtoolError(f"there are {len(self.labels)} labels for {len(scores)} classes")
        return scores

    def best(self, values: np.ndarray) -> list[tuple[int, str, np.floating]]:
        """The number, label and score of each."""
        require_rankable(values)
        scores = self.scores(values)
        classes = np.argsort(-scores, kind="stable")[: self.top].tolist()
        return [(at, self.labels[at] if self.labels else "", scores[at]) for at in classes]


def header(columns: int, ranking: Ranking | None) -> bytes:
    if ranking is None:
        pieces = (range(first, min(first + PIECE, columns)) for first in range(0, columns, PIECE))
        names = "".join(",f%d" * len(piece) % tuple(piece) for piece in pieces)
    else:
        words = ("class", "label", "score") if ranking.labels else ("class", "score")
        ranks = range(1, len(ranking.best(np.zeros(columns))) + 1)
        names = "".join(f",{word}{rank}" for rank in ranks for word in words)
    return f"file{names}\n".encode()


def row(name: str, values: np.ndarray, ranking: Ranking | None) -> bytes:
    if ranking is None:
        pieces = (values[first : first + PIECE].tolist() for first in range(0, len(values), PIECE))
        cells = "".join(",%.9g" * len(piece) % tuple(piece) for piece in pieces)
    else:
        cells = "".join(
            f",{at}{f',{_label_cell(label)}' if ranking.labels else ''},{score:.9g}"
            for at, label, score in ranking.best(values)
        )
    return _name_cell(name) + f"{cells}\n".encode()


def map_header(names: Sequence[str]) -> bytes:
    return ",".join(["file", "row", "column", *map(_label_cell, names)]).encode() + b"\n"


def map_rows(name: str, maps: np.ndarray) -> Iterator[bytes]:
    """From (C, H, W)."""
    line = _name_cell(name).replace(b"%", b"%%") + b",%d,%d" + b",%.9g" * len(maps) + b"\n"
    values, step = maps.reshape(len(maps), -1), max(1, PIECE // len(maps))
    for first in range(0, values.shape[1], step):
        piece = values[:, first : first + step]
        cells = np.vstack([*np.divmod(np.arange(first, first + piece.shape[1]), maps.shape[2]), piece])
        yield line * piece.shape[1] % tuple(cells.T.ravel().tolist())


def _name_cell(name: str) -> bytes:
    return os.fsencode(_quoted(name if SURELY_TEXT.match(name) else f"./{name}"))


def _label_cell(label: str) -> str:
    """Put an apostrophe before a label that a spreadsheet would run or rewrite."""
    is_rewritten = NUMBER.fullmatch(label) and not PLAIN_NUMBER.fullmatch(label)
    return _quoted(f"'{label}" if FORMULA.match(label) or is_rewritten else label)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text
