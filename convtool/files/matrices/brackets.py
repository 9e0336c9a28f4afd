"""Read matrices in brackets, as source code has them: `k = np.array([[1, 2], [3, 4]]) / 10`."""

import re
from typing import Any

import numpy as np

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.files.matrices.cells import VALUE, Row, read_cell, to_matrix
from convtool.files.matrices.titles import require_only_titles, stray_text_error

Nested = str | list[Any]
"""This is the text inside a pair of innermost brackets, or the list of what an outer pair holds."""

CLOSING_BRACKETS = {"[": "]", "{": "}", "(": ")"}
MAX_DEPTH = 4  # The levels are filters, channels, rows and columns.
# The bracket must have numbers in it. The `(3x3)` or `[v2]` of a title does not count, nor does a call's `(`.
OPENING_BRACKET = re.compile(
    r"(?<![A-Za-z_\]])\[(?=\s*+(\[|[-+]?\.?\d(?!\d*+x\d)))"  # [1 or [[
    r"|\{(?=\s*+[-+.\d{])"  # {1 or {{
    r"|\((?=\s*+\(\s*+[-+.\d]++\s*+,)"  # ((1,
    r"|^[ \t]*+\((?=\s*+[-+.\d]++[ ,;]++[-+.\d])",  # (1, 2 at the start of a line
    re.MULTILINE,
)
# Each part of the code before and after the brackets is optional.
PREFIX = re.compile(
    r"(?:.*[=:])?\s*"  # kernel =
    rf"(?:\(?\s*(?P<factor>{VALUE})\s*\)?\s*(?:\.?\*|x)?\s*)?"  # (1/9) *
    r"(?:[A-Za-z_][\w.]*\s*\(\s*)?"  # np.array(
)
SUFFIX = re.compile(
    r"""(?:,\s*(?:dtype\s*=\s*)?[A-Za-z"'][\w."']*\s*)?\)?\s*"""  # , dtype=float)
    rf"(?:\.?(?P<operator>[*/])\s*(?P<operand>{VALUE}))?"  # / 9
    r"[\s;}]*"
)
MAX_AFFIX_LENGTH = 200  # Those patterns backtrack, so they are given no more characters than this.
ENDS_AS_ARITHMETIC = r"[*/]$|[=:].*\d$"


def read_bracketed(text: str, start: int) -> list[np.ndarray]:
    """Read the matrices whose first bracket is `text[start]`, times any factor that stands beside them.

    Each has the shape (h, w) or (C, h, w).
    """
    opening = text[start]
    stop = text.rfind(CLOSING_BRACKETS[opening]) + 1
    if stop <= start:
        raise ConvtoolError(f"a {opening!r} is never closed")
    factor_text = _factor_in_prefix(text[:start])
    suffix = SUFFIX.fullmatch(" ".join(text[stop:].split())[:MAX_AFFIX_LENGTH])
    if not suffix:
        raise stray_text_error(text[stop:], "after")
    factor = read_cell(factor_text or "1", "the factor")
    if suffix["operator"] == "*":
        factor *= read_cell(suffix["operand"], "the factor")
    elif suffix["operator"] == "/":
        divisor = read_cell(suffix["operand"], "the factor")
        if divisor == 0:
            raise ConvtoolError("the divisor is zero")
        factor /= divisor
    arrays = _to_arrays(_parse_nesting(text[start:stop], opening))
    with np.errstate(all="ignore"):
        return [array * factor for array in arrays]


def _factor_in_prefix(text: str) -> str | None:
    """Check the text before the first bracket, and return the factor that it ends with, if any."""
    titles, _, last_line = text.rstrip().rpartition("\n")
    prefix = PREFIX.fullmatch(last_line[-MAX_AFFIX_LENGTH:].strip())
    if not prefix:
        require_only_titles(f"{titles}\n{last_line}")
        bracket_starts_line = text.rstrip(" \t").endswith("\n")
        if not bracket_starts_line or re.search(ENDS_AS_ARITHMETIC, last_line):
            raise stray_text_error(last_line, "before")
        return None
    require_only_titles(titles)
    # In a title such as `Kernel: 2`, on a line of its own, the number is no factor.
    is_on_own_line = "\n" in text[len(text.rstrip()) :]
    is_title = is_on_own_line and ":" in last_line and not last_line.endswith(("*", "x"))
    return None if is_title else prefix["factor"]


def _parse_nesting(text: str, opening: str) -> list[Nested]:
    """Return what each outermost pair of brackets holds."""
    closing = CLOSING_BRACKETS[opening]
    pieces = re.split(f"([{re.escape(opening + closing)}])", text)
    open_lists: list[list[Nested]] = [[]]
    previous_bracket = ""
    for between, bracket in zip(pieces[::2], pieces[1::2], strict=False):
        is_innermost = previous_bracket == opening and bracket == closing
        if not is_innermost and re.search(r"[^\s,;]", between):
            raise ConvtoolError(
                f"{between.strip()[:40]!r} stands between brackets; move it inside or remove it"
            )
        if bracket == opening:
            open_lists.append([])
            limits.check("the depth of brackets", len(open_lists) - 1, MAX_DEPTH)
        elif len(open_lists) == 1:
            raise ConvtoolError(f"a {closing!r} closes nothing")
        else:
            closed_list = open_lists.pop()
            open_lists[-1].append(between if is_innermost else closed_list)
        previous_bracket = bracket
    if len(open_lists) > 1:
        raise ConvtoolError(f"a {opening!r} is never closed")
    return open_lists[0]


def _to_arrays(items: list[Nested]) -> list[np.ndarray]:
    if len(items) == 1:
        if isinstance(items[0], str):
            return [_to_array(_unwrap_list(items[0]))]
        items = items[0]
    are_rows = all(isinstance(item, str) and ";" not in item for item in items)
    if are_rows:
        return [_to_array(items)]
    return [_to_array(item) for item in items]


def _unwrap_list(text: str) -> str:
    """Join the lines of a flat list that was printed a value a line, since it is a row and not a column."""
    lines = text.strip().split("\n")
    is_flat_list = re.fullmatch(r"(\s*+[^\s,;]++,)++\s*+[^\s,;]++\s*", text)
    return " ".join(lines) if is_flat_list and text.count(",") < len(lines) else text


def _to_array(item: Nested) -> np.ndarray:
    if isinstance(item, str):
        return to_matrix(_split_rows(item))
    if all(isinstance(row_text, str) for row_text in item):
        rows: list[Row] = []
        for row_text in item:
            # Inside a row's own brackets, a line break only wraps a long row. `[]` is a row of no values.
            rows += _split_rows(row_text.replace("\n", " ")) or [[]]
        return to_matrix(rows)
    planes = [_to_array(plane) for plane in item]
    if len({plane.shape for plane in planes}) > 1 or planes[0].ndim > 2:
        raise ConvtoolError("the brackets do not hold equal matrices; nest them as (F,h,w) or (F,C,h,w)")
    return np.stack(planes)


def _split_rows(text: str) -> list[Row]:
    lines = (line.strip().removesuffix(",") for line in re.split("[;\n]", text))
    return [re.split(r"\s*,\s*|\s+", " ".join(line.split())) for line in lines if line.strip()]
