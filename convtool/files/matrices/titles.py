"""Tell the titles and captions around a matrix from its rows."""

import re

from convtool.errors import ConvtoolError
from convtool.files.matrices.cells import Row, are_decimals, looks_numeric

# A word is three letters, two letters from outside ASCII, or a size such as `3x3`.
WORD = re.compile(r"[^\W\d_]{3}|[^\W\d_a-zA-Z]{2}|\dx\d")
STARTS_AS_NUMBER = re.compile(r"[-+.]?\d(?!\d*x\d)")


def require_only_titles(text: str) -> None:
    """Refuse the text before a matrix if a line of it has digits and no word, since that may be data."""
    for line in text.split("\n"):
        if re.search(r"\d", line) and not re.search(r"[^\W\d]{2}|\dx\d", line):
            raise stray_text_error(line, "before")


def stray_text_error(text: str, side: str) -> ConvtoolError:
    """Return the error for text that stands "before" or "after" the matrix, and cannot be passed over."""
    return ConvtoolError(f"cannot tell what {text.strip()[:40]!r} {side} the matrix means; remove it")


def without_titles(rows: list[Row]) -> list[Row]:
    """Replace each title by an empty row. A row with a mistyped number stays, for an error to name it."""
    numeric_indices = [index for index, row in enumerate(rows) if _is_all_numeric(row)]
    if not numeric_indices:
        return rows
    first, last = numeric_indices[0], numeric_indices[-1]
    width = len(rows[first])
    result = list(rows)
    for index in set(range(len(rows))).difference(numeric_indices):
        row = rows[index]
        starts_block = index < first or (index < last and not rows[index - 1])
        if row and _is_title(row, width, starts_block, has_rows_below=index < last):
            result[index] = []
    return result


def _is_all_numeric(row: Row) -> bool:
    return bool(row) and (are_decimals(row) or all(map(looks_numeric, row)))


def _is_title(row: Row, width: int, starts_block: bool, has_rows_below: bool) -> bool:
    """Judge a row that is not all numbers. Less evidence is needed above a block, where titles belong."""
    text = " ".join(row)
    tokens = text.split()
    if all(map(STARTS_AS_NUMBER.match, tokens)):
        return False
    number_count = sum(map(looks_numeric, tokens))
    has_word = WORD.search(text.lower().replace("nan", "")) is not None
    has_other_width = len(row) != width
    if not starts_block:
        is_numbered_title = has_rows_below and has_word and number_count == 1  # An example is `Kernel 2`.
        return has_other_width and (number_count == 0 or is_numbered_title)
    if number_count == 0:
        return True
    has_few_numbers = 2 * number_count <= len(tokens)
    if has_word:
        return has_few_numbers or has_other_width
    return has_few_numbers and has_other_width
