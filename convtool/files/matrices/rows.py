"""Lines of text to rows of cells, and cells to numbers."""

import csv
import math
import re

import numpy as np

from convtool.errors import ConvtoolError

Row = list[str]

NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
VALUE = rf"{NUMBER}f?(?:\s*/\s*{NUMBER}f?)?"
CELL = re.compile(rf"({NUMBER})f?(?:/({NUMBER})f?)?")
PLAIN_ROW = re.compile(rf"(?:{NUMBER}\0)*+")
DECIMAL_COMMA = re.compile(r"[-+]?[0-9]*+,[0-9]++(?:[eE][-+]?[0-9]++)?")
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
SPREADSHEET_ERROR = r"#(?:N/A|[A-Z]{3,8}(?:/0)?[!?]|#+(?=[\t,;]))"
NUMERIC = re.compile(rf"{SPREADSHEET_ERROR}|[-+(]?(?:[0-9.,/][-+0-9.,/eE]*+[f%)]?|nan|inf)", re.IGNORECASE)
WORD = re.compile(r"[^\W\d_]{3}|[^\W\d_a-zA-Z]{2}|\dx\d")
RULE = re.compile(r"[-=_+|:\s]*+")


def split_rows(lines: list[str], is_table: bool) -> list[Row]:
    """A row for each line, or several where semicolons end rows. An empty line gives an empty row."""
    lines = [line.replace("|", " ") for line in lines if "---" not in line or not RULE.fullmatch(line)]
    with_digits = [line for line in lines if re.search(r"\d", line)]
    numeric = [line for line in with_digits if not WORD.search(line)] or with_digits
    inner = [line.strip().rstrip("; \t") for line in numeric]
    parted = [line for line in inner if ";" in line]
    holds_rows = any(re.search(r"[\d,]\s+[-+.\d]|,[^;]*,|,[-+]", line) for line in parted)
    if parted and not holds_rows and (len(numeric) > 1 or is_table):
        return _trimmed(_decimal_points([_delimited(line, ";") for line in lines]))
    lines = [piece for line in lines for piece in line.rstrip("; \t").split(";")]
    numeric = [piece.strip() for line in inner for piece in line.split(";")]
    if any("\t" in line for line in numeric) and not any(
        re.search(r"\d ++(?!\d{3}\b)[-+.\d]|,\s", line) for line in numeric
    ):
        return _trimmed(_decimal_points([_delimited(line, "\t") for line in lines]))
    spaced = any(re.search(r"""[^\s,]\s+[^\s,]""", line) for line in numeric)
    if not spaced:
        _refuse_one_column_of_decimals(numeric)
        return _trimmed(_decimal_points([_delimited(line, ",") for line in lines]))
    if any(re.search(r",\s|\s,|,$", line) for line in numeric):
        return _trimmed([re.split(r" ?, ?| ", " ".join(line.replace('"', "").split())) for line in lines])
    return _trimmed(_decimal_points([line.replace('"', "").split() for line in lines]))


def _delimited(line: str, delimiter: str) -> Row:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise ConvtoolError(f"cannot split {line[:40]!r} into cells: {error}") from None
    return [cell.strip().strip("'") for cell in cells]


def _refuse_one_column_of_decimals(lines: list[str]) -> None:
    if not lines or not all(DECIMAL_COMMA.fullmatch(line) or line.lstrip("-").isdigit() for line in lines):
        return
    pairs = [line for line in lines if "," in line]
    starts_with_zero = pairs and all(re.fullmatch(r"-?0,\d*[1-9]\d*", line) for line in pairs)
    if starts_with_zero or any(re.search(r",0\d", line) for line in pairs):
        raise ConvtoolError(
            f"{pairs[0]!r} could be one number or two; write a decimal point, or a space after the comma"
        )


def _decimal_points(rows: list[Row]) -> list[Row]:
    commas = [cell for row in rows for cell in row if "," in cell and DECIMAL_COMMA.fullmatch(cell)]
    if not commas:
        return rows
    proven = not all(MAYBE_THOUSANDS.fullmatch(cell) for cell in commas)
    for cell in (cell for row in rows for cell in row if MAYBE_THOUSANDS.fullmatch(cell)):
        if "." in cell or not proven:
            raise ConvtoolError(
                f"{cell!r} could have a decimal mark or a thousands mark; use decimal points and no grouping"
            )
    return [
        [cell.replace(",", ".") if DECIMAL_COMMA.fullmatch(cell) else cell for cell in row] for row in rows
    ]


def _trimmed(rows: list[Row]) -> list[Row]:
    """Without a spreadsheet's padding: empty cells at the end of a row, and empty columns at the start."""
    for row in rows:
        while row and not row[-1]:
            row.pop()
    indents = ((next(place for place, cell in enumerate(row) if cell), row) for row in rows if row)
    indent = min((indent for indent, row in indents if _numbers_in(row[indent : indent + 1])), default=0)
    return [row if any(row[:indent]) else row[indent:] for row in rows]


def _numbers_in(cells: Row) -> int:
    return sum(NUMERIC.fullmatch(cell) is not None for cell in cells)


def without_titles(rows: list[Row]) -> list[Row]:
    """Titles become empty rows. A row with a mistyped number is no title: it stays, to be named."""
    all_numbers = [bool(row) and (_is_plain(row) or _numbers_in(row) == len(row)) for row in rows]
    widths = [len(row) for row, numeric in zip(rows, all_numbers, strict=True) if numeric]
    if not widths:
        return rows
    first, last = all_numbers.index(True), len(rows) - 1 - all_numbers[::-1].index(True)
    kept: list[Row] = []
    for place, row in enumerate(rows):
        is_title = False
        if row and not all_numbers[place]:
            words = " ".join(row).split()
            numbers, has_word = _numbers_in(words), WORD.search(" ".join(row).lower().replace("nan", ""))
            row_like = len(row) == widths[0]
            if place < first or (place < last and not rows[place - 1]):
                minority = 2 * numbers <= len(words)
                is_title = not numbers or (
                    minority or not row_like if has_word else minority and not row_like
                )
            else:
                is_title = not row_like and (
                    not numbers or (place < last and bool(has_word) and numbers == 1)
                )
            is_title = is_title and not all(re.match(r"[-+.]?\d(?!\d*x\d)", word) for word in words)
        kept.append([] if is_title else row)
    return kept


def _is_plain(row: Row) -> bool:
    return PLAIN_ROW.fullmatch("\0".join(row) + "\0") is not None


def to_matrix(rows: list[Row], first_row: int = 1) -> np.ndarray:
    if not any(rows):
        raise ConvtoolError("no numbers found")
    values = [_read_row(row, number) for number, row in enumerate(rows, first_row)]
    for number, row in enumerate(rows, first_row):
        if len(row) != len(rows[0]):
            raise ConvtoolError(
                f"row {number} has {len(row)} value{'s' * (len(row) != 1)}, not {len(rows[0])}"
            )
    return np.array(values)


def _read_row(row: Row, number: int) -> np.ndarray:
    if _is_plain(row) and np.isfinite(values := np.array(row, np.float64)).all():
        return values
    return np.array([read_cell(cell, f"row {number}, cell {place}") for place, cell in enumerate(row, 1)])


def read_cell(cell: str, place: str) -> float:
    if not cell:
        raise ConvtoolError(f"there is an empty cell in {place}; write 0 if that is meant")
    match = CELL.fullmatch(re.sub(r" ?/ ?", "/", cell))
    if match and match[2] and float(match[2]) == 0:
        raise ConvtoolError(f"{cell[:40]!r} in {place} has a zero divisor")
    value = float(match[1]) / float(match[2] or 1) if match else math.nan
    if not math.isfinite(value):
        raise ConvtoolError(f"{cell[:40]!r} in {place} is not a finite number")
    return value
