"""Matrices as people type, paste and export them. This file finds the form; `rows.py` reads the cells."""

import re
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.files.matrices.labels import without_labels, without_r_margins
from convtool.files.matrices.rows import (
    SPREADSHEET_ERROR,
    VALUE,
    Row,
    read_cell,
    split_rows,
    to_matrix,
    without_titles,
)
from convtool.grammar import FLOAT32_MAX
from convtool.terms import dimensions

PLAIN = str.maketrans(
    dict.fromkeys("\u2212\u2010\u2011\u2012\u2013\u2014", "-")
    | dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", " ")
    | dict.fromkeys("\ufeff\u200b\u200e\u200f", "")
    | dict.fromkeys("\u201c\u201d", '"')
    | {"×": "x", "\u2044": "/", "\u00b7": "*"}
)
SETTINGS = re.compile(r"^[ \t]*# convtool:(.*)$", re.MULTILINE)
COMMENT = re.compile(rf"""(^"#|^```|(?<!#)(?!{SPREADSHEET_ERROR})#|//|(?<![\d.])%).*""")
# A bracket with numbers in it: not the `(3x3)` or `[v2]` of a title, nor the `(` of a call.
OPENING = re.compile(
    r"""(?<![A-Za-z_\]])\[(?=\s*+(\[|[-+]?\.?\d(?!\d*+x\d)))|\{(?=\s*+[-+.\d{])|\((?=\s*+\(\s*+[-+.\d]++\s*+,)"""
    r"""|^[ \t]*+\((?=\s*+[-+.\d]++[ ,;]++[-+.\d])""",
    re.MULTILINE,
)
CALL = r"(?:[A-Za-z_][\w.]*\s*\(\s*)?"
BEFORE = re.compile(rf"""(?:.*[=:])?\s*(?:\(?\s*({VALUE})\s*\)?\s*(?:\.?\*|x)?\s*)?{CALL}""")
AFTER = re.compile(
    rf"""(?:,\s*(?:dtype\s*=\s*)?[A-Za-z"'][\w."']*\s*)?\)?\s*(?:\.?([*/])\s*({VALUE}))?[\s;}}]*"""
)
MAGICK = re.compile(
    r"(?:^|(?<=;))[ \t]*(\d{1,9})(?:x(\d{1,9}))?([+-]\d{1,9}[+-]\d{1,9})?([@<>]?)[ \t]*:", re.M
)
FIRST_LINES = 12
HOW_TO_BRACKET = "write one kernel with no empty rows, or several as [[[1,2,3],[4,5,6]], [[...],[...]]]"


class Matrices(NamedTuple):
    arrays: list[np.ndarray]  # each (h, w), or (C, h, w) from four levels of brackets
    settings: str  # from a `# convtool:` line, which `bank show` writes


def read_matrices(stream: BinaryIO, name: str, most_bytes: int) -> Matrices:
    content = stream.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise ConvtoolError(f"the text is over the limit of {most_bytes:,} bytes; save the numbers as .npy")
    try:
        text, extension = content.decode("utf-8-sig"), name.lower().rpartition(".")[2]
    except UnicodeDecodeError:
        raise ConvtoolError("it is not UTF-8 text; save it as UTF-8") from None
    return _long_table(text, extension) or parse_matrices(text, extension)


def _long_table(text: str, extension: str) -> Matrices | None:
    """NumPy reads a plain table far faster. It is trusted where it agrees on the first lines."""
    lines = text.rstrip().splitlines()
    if len(lines) < 10 * FIRST_LINES or not all(map(str.strip, lines)):
        return None
    for delimiter in (None, ",", ";"):
        with suppress(ValueError):  # ours too
            (start,), settings = parse_matrices("\n".join(lines[:FIRST_LINES]), extension)
            rows, columns = start.shape
            table = np.loadtxt(lines[FIRST_LINES - rows :], delimiter=delimiter, comments=None, ndmin=2)[
                :, -columns:
            ]
            if columns > 2 and np.array_equal(table[:rows], start) and np.abs(table).max() <= FLOAT32_MAX:
                return Matrices([table], settings)
    return None


def parse_matrices(text: str, extension: str = "") -> Matrices:
    if "\0" in text:
        raise ConvtoolError("it is not UTF-8 text; save it as UTF-8")
    text = "\n".join(text.translate(PLAIN).splitlines())
    settings = SETTINGS.search(text)
    # A line of nothing but a comment does not part two kernels, as an empty line does.
    lines = [COMMENT.sub("", line) for line in text.split("\n") if not COMMENT.match(line.lstrip())]
    lines = without_r_margins(lines)
    text = "\n".join(lines)
    if not re.search(r"\d", text):
        raise ConvtoolError("no numbers found")
    if (header := MAGICK.search(text)) and re.match(r"\s*[-+.\d]", text[header.end() :]):
        _require_titles(text[: header.start()])
        arrays = _imagemagick(text[header.start() :])
    elif opening := OPENING.search(text):
        arrays = _bracketed(text, opening.end() - 1)
    else:
        arrays = _plain(lines, extension)
    if not all(np.abs(array).max() <= np.finfo(np.float32).max for array in arrays):
        raise ConvtoolError("a value is too large for float32")
    return Matrices(arrays, settings[1].strip() if settings else "")


def _require_titles(text: str) -> None:
    for line in text.split("\n"):
        if re.search(r"\d", line) and not re.search(r"[^\W\d]{2}|\dx\d", line):
            raise ConvtoolError(f"cannot tell what {line.strip()[:40]!r} before the matrix means; remove it")


def _imagemagick(text: str) -> list[np.ndarray]:
    _, *fields = MAGICK.split(text)
    kernels = []
    for at in range(0, len(fields), 5):
        columns, rows, origin, turns, body = fields[at : at + 5]
        width, height = int(columns), int(rows or columns)
        if turns or origin not in (None, f"+{(width - 1) // 2}+{(height - 1) // 2}"):
            raise ConvtoolError(
                f"ImageMagick's {turns or origin!r} is not supported; write the kernel out, centred"
            )
        cells = re.findall(r"[^\s,;]+", body)
        if len(cells) != width * height or not cells:
            raise ConvtoolError(f"{width}x{height}: {width * height} values expected, {len(cells)} found")
        kernels.append(to_matrix([cells[top : top + width] for top in range(0, len(cells), width)]))
    return kernels


def _bracketed(text: str, start: int) -> list[np.ndarray]:
    pair = {"[": "[]", "{": "{}", "(": "()"}[text[start]]
    stop = text.rfind(pair[1]) + 1
    if stop <= start:
        raise ConvtoolError(f"a {pair[0]!r} is never closed")
    titles, _, lead = text[:start].rstrip().rpartition("\n")
    before, after = (
        BEFORE.fullmatch(lead[-200:].strip()),
        AFTER.fullmatch(" ".join(text[stop:].split())[:200]),
    )
    _require_titles(titles if before else f"{titles}\n{lead}")
    if not before and (text[:start].rstrip(" \t")[-1:] != "\n" or re.search(r"[*/]$|[=:].*\d$", lead)):
        raise ConvtoolError(f"cannot tell what {lead.strip()[:40]!r} before the matrix means; remove it")
    if not after:
        raise ConvtoolError(
            f"cannot tell what {text[stop:].strip()[:40]!r} after the matrix means; remove it"
        )
    own_line = "\n" in text[len(text[:start].rstrip()) : start]
    # In a title such as `Kernel: 2`, on a line of its own, the number is no factor.
    is_title = own_line and ":" in lead and not lead.endswith(("*", "x"))
    factor = read_cell(before[1], "the factor") if before and before[1] and not is_title else 1.0
    if after[2]:
        amount = read_cell(after[2], "the factor")
        if after[1] == "/" and amount == 0:
            raise ConvtoolError("the divisor is zero")
        factor = factor / amount if after[1] == "/" else factor * amount
    arrays = _arrays_of(_nest(text[start:stop], pair))
    with np.errstate(all="ignore"):
        return [array * factor for array in arrays]


def _nest(text: str, pair: str) -> list[Any]:
    """Lists within lists, with the text between the innermost brackets at the leaves."""
    stack: list[list[Any]] = [[]]
    pieces = re.split(f"([{re.escape(pair)}])", text)
    for previous, between, bracket in zip(["", *pieces[1::2]], pieces[::2], pieces[1::2], strict=False):
        is_leaf = previous + bracket == pair
        if not is_leaf and re.search(r"[^\s,;]", between):
            raise ConvtoolError(
                f"{between.strip()[:40]!r} stands between brackets; move it inside or remove it"
            )
        if bracket == pair[0]:
            stack.append([])
            limits.check("the depth of brackets", len(stack) - 1, 4)
        elif len(stack) == 1:
            raise ConvtoolError(f"a {pair[1]!r} closes nothing")
        else:
            inner = stack.pop()
            stack[-1].append(between if is_leaf else inner)
    if len(stack) > 1:
        raise ConvtoolError(f"a {pair[0]!r} is never closed")
    return stack[0]


def _arrays_of(items: list[Any]) -> list[np.ndarray]:
    if len(items) == 1 and isinstance(items[0], str):
        # `[1,\n2,\n3]` is a list that was printed a value a line.
        is_list = re.fullmatch(r"(\s*+[^\s,;]++,)++\s*+[^\s,;]++\s*", items[0])
        lines = items[0].strip().split("\n")
        text = " ".join(lines) if is_list and items[0].count(",") < len(lines) else items[0]
        return [to_matrix(_leaf_rows(text))]
    items = items[0] if len(items) == 1 else items
    if all(isinstance(item, str) and ";" not in item for item in items):
        return [_array_of(items)]
    return [_array_of(item) for item in items]


def _array_of(item: str | list[Any]) -> np.ndarray:
    if isinstance(item, str):
        return to_matrix(_leaf_rows(item))
    if all(isinstance(row, str) for row in item):
        # Here a line break is only a long row's wrapping.
        return to_matrix([row for text in item for row in _leaf_rows(text.replace("\n", " ")) or [[]]])
    planes = [_array_of(plane) for plane in item]
    if len({plane.shape for plane in planes}) > 1 or planes[0].ndim > 2:
        raise ConvtoolError("the brackets do not hold equal matrices; nest them as (F,h,w) or (F,C,h,w)")
    return np.stack(planes)


def _leaf_rows(text: str) -> list[Row]:
    rows = (row.strip().removesuffix(",") for row in re.split("[;\n]", text))
    return [re.split(r"\s*,\s*|\s+", " ".join(row.split())) for row in rows if row.strip()]


def _plain(lines: list[str], extension: str) -> list[np.ndarray]:
    is_table = extension in ("csv", "tsv")
    rows = without_titles(without_labels(split_rows(lines, is_table), is_table))
    filled = [row for row in rows if row]
    if not filled:
        raise ConvtoolError("no numbers found")
    if (
        scaled := _libvips(filled, extension, any(re.search(r"\d\s*;\s*[-+.\d]", line) for line in lines))
    ) is not None:
        return [scaled]
    blocks = _blocks(rows)
    if len(blocks) > 1 and all(len(block) == len(block[0]) > 1 for block in blocks):
        firsts = accumulate((len(block) for block in blocks), initial=1)
        return [to_matrix(block, first) for block, first in zip(blocks, firsts, strict=False)]
    whole, heights = to_matrix(filled), {len(block) for block in blocks}
    if len(blocks) > 1 and len(heights) == 1 and heights != {1}:
        raise ConvtoolError(
            f"this could be one {dimensions(whole.shape)} kernel or {len(blocks)} of "
            f"{len(blocks[0])}x{whole.shape[1]}; {HOW_TO_BRACKET}"
        )
    if len(heights) > 1 and len(whole) > whole.shape[1] and min(heights) > 1:
        raise ConvtoolError(
            f"this could be one {dimensions(whole.shape)} kernel or {len(blocks)} of different heights; "
            + HOW_TO_BRACKET
        )
    return [whole]


def _blocks(rows: list[Row]) -> list[list[Row]]:
    """Rows parted by empty ones. Where every row has a gap after it, only wider gaps part them."""
    places = [place for place, row in enumerate(rows) if row]
    gaps = [below - above for above, below in pairwise(places)]
    blocks, narrowest = [[rows[places[0]]]], min(gaps, default=0)
    for place, gap in zip(places[1:], gaps, strict=True):
        if gap > narrowest:
            blocks.append([])
        blocks[-1].append(rows[place])
    return blocks


def _libvips(rows: list[Row], extension: str, has_semicolons: bool) -> np.ndarray | None:
    """A first row of width, height, and perhaps scale and offset."""
    header, body = rows[0], rows[1:]
    if not (body and 2 <= len(header) <= 4 and header[:2] == [str(len(body[0])), str(len(body))]):
        return None
    # `1 1;1` and `3 1;1 2 3` are ragged rows, which fit a header by chance.
    is_thin = min(len(body), len(body[0])) == 1
    by_chance = header[:2] == ["1", "1"] or (has_semicolons and (len(header) == 2 or is_thin))
    if by_chance and extension not in ("con", "mat"):
        return None
    scale, offset = to_matrix([header + ["1", "0"][len(header) - 2 :]])[0, 2:]
    if len(header) == len(body[0]) and extension not in ("con", "mat"):
        if header[:2] != ["4", "4"] or offset or not scale:
            return None
        raise ConvtoolError(
            "the first row could be weights or a libvips header; name the file .con, or put the rows in [ ]"
        )
    if not scale:
        raise ConvtoolError("the libvips scale, a divisor, is zero")
    if offset:
        raise ConvtoolError(f"a libvips offset is not read; set it to 0 and pass --bias {offset / 255:.6g}")
    with np.errstate(all="ignore"):
        return np.asarray(to_matrix(body) / scale)
