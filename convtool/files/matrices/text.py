"""Read matrices from text: remove the comments, find which notation it is in, and call that one's reader."""

import re
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import numpy as np

from convtool.errors import ConvtoolError
from convtool.files.matrices.brackets import OPENING_BRACKET, read_bracketed
from convtool.files.matrices.cells import SPREADSHEET_ERROR, to_matrix
from convtool.files.matrices.labels import without_r_margins
from convtool.files.matrices.tables import read_table
from convtool.files.matrices.titles import require_only_titles
from convtool.grammar import FLOAT32_MAX

# Word processors and web pages have their own dashes, spaces, invisible marks, quotes and operators.
TO_ASCII = str.maketrans(
    dict.fromkeys("\u2212\u2010\u2011\u2012\u2013\u2014", "-")
    | dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", " ")
    | dict.fromkeys("\ufeff\u200b\u200e\u200f", "")
    | dict.fromkeys("\u201c\u201d", '"')
    | {"×": "x", "\u2044": "/", "\u00b7": "*"}
)
SETTINGS_LINE = re.compile(r"^[ \t]*# convtool:(.*)$", re.MULTILINE)
# A comment starts with `#`, `//`, `%` or a Markdown fence. `#N/A` and `50%` are cells, not comments.
COMMENT = re.compile(rf"""(^"#|^```|(?<!#)(?!{SPREADSHEET_ERROR})#|//|(?<![\d.])%).*""")
# This matches `3x3+1+1@:`. Its groups are the width, the height, the origin and the flag for rotations.
IMAGEMAGICK_HEADER = re.compile(
    r"(?:^|(?<=;))[ \t]*(\d{1,9})(?:x(\d{1,9}))?([+-]\d{1,9}[+-]\d{1,9})?([@<>]?)[ \t]*:", re.MULTILINE
)
LONG_TABLE_LINES = 120  # NumPy reads a table of this many lines or more.
CHECKED_LINES = 12  # Our own parser reads this many of them too, as a check.
NOT_UTF_8 = "it is not UTF-8 text; save it as UTF-8"


class Matrices(NamedTuple):
    """The matrices that one text holds."""

    arrays: list[np.ndarray]
    """Each has the shape (h, w), or (C, h, w) if the text has four levels of brackets."""
    settings: str
    """The rest of the `# convtool:` line, which `bank show` writes."""


def read_matrices(stream: BinaryIO, name: str, most_bytes: int) -> Matrices:
    """Read a file of at most `most_bytes`. The extension of its name settles some ambiguous layouts."""
    content = stream.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise ConvtoolError(f"the text is over the limit of {most_bytes:,} bytes; save the numbers as .npy")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConvtoolError(NOT_UTF_8) from None
    extension = name.lower().rpartition(".")[2]
    return _read_long_table(text, extension) or parse_matrices(text, extension)


def parse_matrices(text: str, extension: str = "") -> Matrices:
    """Parse text in ImageMagick's notation, in brackets, or as a table. The extension has no dot."""
    if "\0" in text:
        raise ConvtoolError(NOT_UTF_8)
    text = "\n".join(text.translate(TO_ASCII).splitlines())
    settings = SETTINGS_LINE.search(text)
    # A line of nothing but a comment is dropped, since an empty line would separate two kernels.
    lines = [COMMENT.sub("", line) for line in text.split("\n") if not COMMENT.match(line.lstrip())]
    arrays = _read_any_notation(without_r_margins(lines), extension)
    if not all(np.abs(array).max() <= np.finfo(np.float32).max for array in arrays):
        raise ConvtoolError("a value is too large for float32")
    return Matrices(arrays, settings[1].strip() if settings else "")


def _read_long_table(text: str, extension: str) -> Matrices | None:
    """Read a long, plain table with NumPy, which is far faster. Return None if the text is not one.

    NumPy's result is trusted only if it agrees with our own parser on the first lines.
    """
    lines = text.rstrip().splitlines()
    if len(lines) < LONG_TABLE_LINES or not all(map(str.strip, lines)):
        return None
    for delimiter in (None, ",", ";"):
        # This covers our own errors, and first lines that are not exactly one 2-D matrix.
        with suppress(ValueError):
            (first_rows,), settings = parse_matrices("\n".join(lines[:CHECKED_LINES]), extension)
            height, width = first_rows.shape
            heading_lines = CHECKED_LINES - height
            table = np.loadtxt(lines[heading_lines:], delimiter=delimiter, comments=None, ndmin=2)
            table = table[:, -width:]  # Any columns before these are row labels.
            agrees = np.array_equal(table[:height], first_rows)
            if width > 2 and agrees and np.abs(table).max() <= FLOAT32_MAX:
                return Matrices([table], settings)
    return None


def _read_any_notation(lines: list[str], extension: str) -> list[np.ndarray]:
    text = "\n".join(lines)
    if not re.search(r"\d", text):
        raise ConvtoolError("no numbers found")
    header = IMAGEMAGICK_HEADER.search(text)
    if header and re.match(r"\s*[-+.\d]", text[header.end() :]):
        require_only_titles(text[: header.start()])
        return _read_imagemagick(text[header.start() :])
    if opening := OPENING_BRACKET.search(text):
        return read_bracketed(text, opening.end() - 1)
    return read_table(lines, extension)


def _read_imagemagick(text: str) -> list[np.ndarray]:
    """Read kernels such as `3x1: 1,2,1; 1x3: 1,0,-1`."""
    _, *fields = IMAGEMAGICK_HEADER.split(text)
    fields_per_kernel = IMAGEMAGICK_HEADER.groups + 1
    kernels = []
    for start in range(0, len(fields), fields_per_kernel):
        width_text, height_text, origin, rotations, body = fields[start : start + fields_per_kernel]
        width = int(width_text)
        height = int(height_text or width_text)
        centre = f"+{(width - 1) // 2}+{(height - 1) // 2}"
        if rotations or origin not in (None, centre):
            raise ConvtoolError(
                f"ImageMagick's {rotations or origin!r} is not supported; write the kernel out, centred"
            )
        cells = re.findall(r"[^\s,;]+", body)
        if len(cells) != width * height or not cells:
            raise ConvtoolError(f"{width}x{height}: {width * height} values expected, {len(cells)} found")
        kernels.append(to_matrix([cells[first : first + width] for first in range(0, len(cells), width)]))
    return kernels
