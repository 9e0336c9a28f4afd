"""Split lines of text into rows of cells, once their delimiter and their decimal mark have been found."""

import csv
import re

from convtool.errors import ConvtoolError
from convtool.files.matrices.cells import Row, looks_numeric
from convtool.files.matrices.titles import WORD

DECIMAL_COMMA = re.compile(r"[-+]?[0-9]*+,[0-9]++(?:[eE][-+]?[0-9]++)?")
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
HORIZONTAL_RULE = re.compile(r"[-=_+|:\s]*+")
# Each of these patterns shows that something other than the delimiter separates values. A lone comma does
# not, since it may be a decimal mark. Nor does a space before three digits, which may group thousands.
SEPARATOR_BESIDES_SEMICOLON = r"[\d,]\s+[-+.\d]|,[^;]*,|,[-+]"
SEPARATOR_BESIDES_TAB = r"\d ++(?!\d{3}\b)[-+.\d]|,\s"
SEPARATOR_BESIDES_COMMA = r"[^\s,]\s+[^\s,]"
SEPARATOR_BESIDES_SPACE = r",\s|\s,|,$"


def split_rows(lines: list[str], is_csv: bool) -> list[Row]:
    """Return a row for each line, or several where semicolons end rows. An empty line gives an empty row."""
    lines = [line.replace("|", " ") for line in lines if not _is_horizontal_rule(line)]
    return _without_padding(_split_cells(lines, is_csv))


def _is_horizontal_rule(line: str) -> bool:
    return "---" in line and HORIZONTAL_RULE.fullmatch(line) is not None


def _split_cells(lines: list[str], is_csv: bool) -> list[Row]:
    data_lines = _data_lines(lines)
    if _semicolons_separate_cells(data_lines, is_csv):
        return _split_at(lines, ";")
    # Any semicolons end rows, as they do in MATLAB.
    lines = [piece for line in lines for piece in line.rstrip("; \t").split(";")]
    data_lines = [piece.strip() for line in data_lines for piece in line.split(";")]
    if any("\t" in line for line in data_lines) and not _occurs(SEPARATOR_BESIDES_TAB, data_lines):
        return _split_at(lines, "\t")
    if not _occurs(SEPARATOR_BESIDES_COMMA, data_lines):
        _refuse_one_column_of_decimals(data_lines)
        return _split_at(lines, ",")
    spaced_rows = [line.replace('"', "").split() for line in lines]
    if _occurs(SEPARATOR_BESIDES_SPACE, data_lines):
        return [re.split(r" ?, ?| ", " ".join(row)) for row in spaced_rows]
    return _with_decimal_points(spaced_rows)


def _data_lines(lines: list[str]) -> list[str]:
    """Return the lines that show which delimiter is in use. The punctuation of a title would mislead."""
    with_digits = [line for line in lines if re.search(r"\d", line)]
    without_words = [line for line in with_digits if not WORD.search(line)]
    return [line.strip().rstrip("; \t") for line in without_words or with_digits]


def _semicolons_separate_cells(data_lines: list[str], is_csv: bool) -> bool:
    with_semicolons = [line for line in data_lines if ";" in line]
    if not with_semicolons or _occurs(SEPARATOR_BESIDES_SEMICOLON, with_semicolons):
        return False
    return len(data_lines) > 1 or is_csv  # A typed `1;2;3` is a column.


def _occurs(pattern: str, lines: list[str]) -> bool:
    return any(re.search(pattern, line) for line in lines)


def _split_at(lines: list[str], delimiter: str) -> list[Row]:
    return _with_decimal_points([_split_line(line, delimiter) for line in lines])


def _split_line(line: str, delimiter: str) -> Row:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise ConvtoolError(f"cannot split {line[:40]!r} into cells: {error}") from None
    return [cell.strip().strip("'") for cell in cells]


def _refuse_one_column_of_decimals(lines: list[str]) -> None:
    """Refuse lines such as `0,25` and `1,05`, which may well be single numbers with decimal commas."""
    if not all(DECIMAL_COMMA.fullmatch(line) or line.lstrip("-").isdigit() for line in lines):
        return
    with_comma = [line for line in lines if "," in line]
    if not with_comma:
        return
    are_all_below_one = all(re.fullmatch(r"-?0,\d*[1-9]\d*", line) for line in with_comma)
    has_leading_zero = _occurs(r",0\d", with_comma)
    if are_all_below_one or has_leading_zero:
        raise ConvtoolError(
            f"{with_comma[0]!r} could be one number or two; write a decimal point, or a space after the comma"
        )


def _with_decimal_points(rows: list[Row]) -> list[Row]:
    """Replace decimal commas by points. Refuse the rows if a mark could be grouping thousands instead."""
    with_comma = [cell for row in rows for cell in row if "," in cell and DECIMAL_COMMA.fullmatch(cell)]
    if not with_comma:
        return rows
    comma_is_decimal = not all(MAYBE_THOUSANDS.fullmatch(cell) for cell in with_comma)
    ambiguous_cells = (cell for row in rows for cell in row if MAYBE_THOUSANDS.fullmatch(cell))
    for cell in ambiguous_cells:
        if "." in cell or not comma_is_decimal:
            raise ConvtoolError(
                f"{cell!r} could have a decimal mark or a thousands mark; use decimal points and no grouping"
            )
    return [
        [cell.replace(",", ".") if DECIMAL_COMMA.fullmatch(cell) else cell for cell in row] for row in rows
    ]


def _without_padding(rows: list[Row]) -> list[Row]:
    """Remove a spreadsheet's padding: empty cells at the end of a row, and empty columns at the start."""
    indents = []
    for row in rows:
        while row and not row[-1]:
            row.pop()
        if row:
            first_filled = next(index for index, cell in enumerate(row) if cell)
            if looks_numeric(row[first_filled]):
                indents.append(first_filled)
    indent = min(indents, default=0)
    return [row if any(row[:indent]) else row[indent:] for row in rows]
