"""Write results as CSV, with a row for a flat vector, or for each position of some maps."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.scores import require_label_for_each_class, require_rankable, score_per_class

PIECE_VALUES = 1 << 16  # Only this many values are held as Python objects at once.
# A spreadsheet may take any other name for a formula, a number or a date.
SURELY_TEXT = re.compile(r"""\.{0,2}/|[^=+\-@\s"'].*\.[a-zA-Z]{3}""", re.DOTALL)
FORMULA = re.compile(r"\s*[=+\-@]")
# A spreadsheet reads these as a number, an amount, a date or a time: 007, 1e5, 50%, 3/4, 12:30.
NUMBER = re.compile(r"[\s($€£.]*\d[\d\s.,:/-]*([eE][+-]?\d+)?[\s%)]*")
# A spreadsheet shows such a number just as it is written, so classes named 0 to 9 keep their names.
PLAIN_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")
NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


class Ranking(NamedTuple):
    """How to list the `top` classes with the highest scores, in place of all the values."""

    top: int
    labels: Sequence[str] = ()
    is_sigmoid: bool = False
    """Whether a single value is a probability already, and not a raw score."""

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Return a score for each class, from a model's output of shape (K,)."""
        scores = score_per_class(values, self.is_sigmoid)
        if self.labels:
            require_label_for_each_class(self.labels, len(scores))
        return scores

    def best(self, values: np.ndarray) -> list[tuple[int, str, np.floating]]:
        """Return the index, label and score of each of the top classes, best first."""
        require_rankable(values)
        scores = self.scores(values)
        indices = np.argsort(-scores, kind="stable")[: self.top].tolist()
        return [(index, self.labels[index] if self.labels else "", scores[index]) for index in indices]


def header(columns: int, ranking: Ranking | None) -> bytes:
    """Return the header line for flat vectors of `columns` values."""
    if ranking is None:
        starts = range(0, columns, PIECE_VALUES)
        names = _format_pieces(",f%d", (range(columns)[start : start + PIECE_VALUES] for start in starts))
    else:
        fields = ("class", "label", "score") if ranking.labels else ("class", "score")
        rank_count = len(ranking.best(np.zeros(columns)))
        names = "".join(f",{field}{rank}" for rank in range(1, rank_count + 1) for field in fields)
    return f"file{names}\n".encode()


def row(name: str, values: np.ndarray, ranking: Ranking | None) -> bytes:
    """Return the line for one file's flat vector, which has the shape (K,)."""
    if ranking is None:
        starts = range(0, len(values), PIECE_VALUES)
        cells = _format_pieces(",%.9g", (values[start : start + PIECE_VALUES].tolist() for start in starts))
    elif ranking.labels:
        cells = "".join(
            f",{index},{_label_cell(label)},{score:.9g}" for index, label, score in ranking.best(values)
        )
    else:
        cells = "".join(f",{index},{score:.9g}" for index, _, score in ranking.best(values))
    return _name_cell(name) + f"{cells}\n".encode()


def map_header(names: Sequence[str]) -> bytes:
    """Return the header line for maps with these names."""
    return ",".join(["file", "row", "column", *map(_label_cell, names)]).encode() + b"\n"


def map_rows(name: str, maps: np.ndarray) -> Iterator[bytes]:
    """Yield a line for each position of maps of shape (C, H, W), many lines at a time."""
    map_count, height, width = maps.shape
    line_format = _name_cell(name).replace(b"%", b"%%") + b",%d,%d" + b",%.9g" * map_count + b"\n"
    values = maps.reshape(map_count, -1)
    lines_per_piece = max(1, PIECE_VALUES // map_count)
    for start in range(0, height * width, lines_per_piece):
        stop = min(start + lines_per_piece, height * width)
        rows, columns = np.divmod(np.arange(start, stop), width)
        cells = np.vstack([rows, columns, values[:, start:stop]]).T
        yield (line_format * len(cells)) % tuple(cells.ravel().tolist())


def _format_pieces(cell_format: str, pieces: Iterable[Sequence[float]]) -> str:
    """Format every number of every piece. One `%` for a whole piece is faster than one for each number."""
    return "".join((cell_format * len(piece)) % tuple(piece) for piece in pieces)


def _name_cell(name: str) -> bytes:
    """Put `./` before a file's name if a spreadsheet might not take it for text."""
    return os.fsencode(_quoted(name if SURELY_TEXT.match(name) else f"./{name}"))


def _label_cell(label: str) -> str:
    """Put an apostrophe before a label that a spreadsheet would run or rewrite."""
    is_rewritten = NUMBER.fullmatch(label) and not PLAIN_NUMBER.fullmatch(label)
    return _quoted(f"'{label}" if FORMULA.match(label) or is_rewritten else label)


def _quoted(text: str) -> str:
    if not NEEDS_QUOTES.search(text):
        return text
    return '"' + text.replace('"', '""') + '"'
