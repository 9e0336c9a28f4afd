"""Tell which cells of text are numbers, and turn rows of them into a matrix."""

import math
import re

import numpy as np

from convtool.errors import ConvtoolError

Row = list[str]

DECIMAL = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
# A value is a decimal or a fraction of two, each of which may have C's suffix `f`.
VALUE = rf"{DECIMAL}f?(?:\s*/\s*{DECIMAL}f?)?"
VALUE_PARTS = re.compile(rf"({DECIMAL})f?(?:/({DECIMAL})f?)?")
ROW_OF_DECIMALS = re.compile(rf"(?:{DECIMAL}\0)*+")
SPREADSHEET_ERROR = r"#(?:N/A|[A-Z]{3,8}(?:/0)?[!?]|#+(?=[\t,;]))"
LOOKS_NUMERIC = re.compile(
    rf"{SPREADSHEET_ERROR}|[-+(]?(?:[0-9.,/][-+0-9.,/eE]*+[f%)]?|nan|inf)", re.IGNORECASE
)


def looks_numeric(cell: str) -> bool:
    """Tell whether a cell is meant as a number, even one that cannot be read, such as `nan` or `#N/A`."""
    return LOOKS_NUMERIC.fullmatch(cell) is not None


def are_decimals(row: Row) -> bool:
    """Tell whether every cell is a plain decimal. One match for the whole row is faster than one a cell."""
    return ROW_OF_DECIMALS.fullmatch("\0".join(row) + "\0") is not None


def to_matrix(rows: list[Row], first_row_number: int = 1) -> np.ndarray:
    """Return the rows as a float64 array of shape (h, w). Errors count the rows from `first_row_number`."""
    if not any(rows):
        raise ConvtoolError("no numbers found")
    values = [_read_row(row, row_number) for row_number, row in enumerate(rows, first_row_number)]
    width = len(rows[0])
    for row_number, row in enumerate(rows, first_row_number):
        if len(row) != width:
            noun = "value" if len(row) == 1 else "values"
            raise ConvtoolError(f"row {row_number} has {len(row)} {noun}, not {width}")
    return np.array(values)


def _read_row(row: Row, row_number: int) -> np.ndarray:
    if are_decimals(row):
        values = np.array(row, np.float64)
        if np.isfinite(values).all():
            return values
    return np.array([read_cell(cell, f"row {row_number}, cell {index}") for index, cell in enumerate(row, 1)])


def read_cell(cell: str, location: str) -> float:
    """Read a finite decimal or fraction. `location` says in an error where the cell is."""
    if not cell:
        raise ConvtoolError(f"there is an empty cell in {location}; write 0 if that is meant")
    if match := VALUE_PARTS.fullmatch(re.sub(r" ?/ ?", "/", cell)):
        divisor = float(match[2] or 1)
        if divisor == 0:
            raise ConvtoolError(f"{cell[:40]!r} in {location} has a zero divisor")
        value = float(match[1]) / divisor
        if math.isfinite(value):
            return value
    raise ConvtoolError(f"{cell[:40]!r} in {location} is not a finite number")
