"""Remove the headings and row labels that pandas and R write around a matrix."""

import re

from convtool.errors import ConvtoolError
from convtool.files.matrices.cells import Row, looks_numeric

# These are the names that stand over a column of row labels. The empty name is one of them.
INDEX_NAME = re.compile(r"(?i:|index|idx|id|rows?|row[._ ]?(names?|id)|unnamed: \d+|level_\d+)|\.\.\.1")
COLUMN_NAME = re.compile(r"[A-Za-z]|[A-Za-z][\w.]*\d")  # Examples are `a`, `V1` and `col_2`.
R_COLUMN_LABELS = re.compile(r"\s*(\[,\d+\]\s*)+")
R_ROW_LABEL = re.compile(r"^\s*\[\d+,\]")
SURE_INDEX_ROWS = 8  # A first column that counts up for this long is an index, whatever the table's shape.
AMBIGUOUS_INDEX = (
    "the first column counts up, and could be row labels or values; leave the labels out "
    "(index=False, row.names=FALSE), or put the rows in [ ]"
)


def without_r_margins(lines: list[str]) -> list[str]:
    """Remove the `[,1]` that R prints over a matrix's columns, and the `[1,]` before its rows."""
    other_lines = [line for line in lines if not R_COLUMN_LABELS.fullmatch(line)]
    heading_count = len(lines) - len(other_lines)
    if heading_count == 0:
        return lines
    if heading_count > 1:
        raise ConvtoolError("R printed this in several pieces; save it with write.csv")
    return [R_ROW_LABEL.sub("", line) for line in other_lines]


def without_labels(rows: list[Row], is_csv: bool) -> list[Row]:
    """Remove the row labels from each table that has them, and replace its heading by an empty row."""
    rows = list(rows)
    filled = [index for index, row in enumerate(rows) if row]
    has_labels = False
    # Each row is tried as a heading. `position` and `stop` count the rows that are not empty.
    position = 0
    while position + 1 < len(filled):
        heading = rows[filled[position]]
        stop = _end_of_body(rows, filled, position + 1)
        body = [rows[index] for index in filled[position + 1 : stop]]
        label_columns = _count_label_columns(heading, body) if body else 0
        if label_columns:
            # A row that lacks a value must lose its label too, or the label would make up for it.
            while stop < len(filled) and _continues_table(rows, filled[stop], heading):
                stop += 1
            for index in filled[position + 1 : stop]:
                rows[index] = rows[index][label_columns:] or [""]
            rows[filled[position]] = []
            has_labels = True
            position = stop
        elif body and len(heading) == len(body[0]) and looks_numeric(heading[-1]):
            position = stop - 1  # It was only the first row of this body, so the body is skipped.
        else:
            position += 1  # It may be a title that stands over the real heading.
    if is_csv and not has_labels:
        _refuse_a_likely_index(rows)
    return rows


def _end_of_body(rows: list[Row], filled: list[int], start: int) -> int:
    """Return the position after the run of equally wide rows that have a first cell and end in a number."""
    width = len(rows[filled[start]])
    for position in range(start, len(filled)):
        row = rows[filled[position]]
        if not (len(row) == width > 1 and row[0] and looks_numeric(row[-1])):
            return position
    return len(filled)


def _continues_table(rows: list[Row], index: int, heading: Row) -> bool:
    row = rows[index]
    if row == heading:
        return False
    if looks_numeric(row[0]):
        return True
    follows_directly = bool(rows[index - 1])
    return follows_directly and bool(row[0]) and looks_numeric(row[-1])


def _count_label_columns(heading: Row, body: list[Row]) -> int:
    """Return how many of the body's first columns hold labels. It is 0 if `heading` is no heading."""
    first_column = [row[0] for row in body]
    width = len(body[0])
    if len(heading) == width - 1:
        return 1 if _has_unnamed_labels(heading, first_column) else 0
    if len(heading) == width:
        return _count_named_label_columns(heading, first_column)
    if len(heading) > width and INDEX_NAME.fullmatch(heading[0]) and _could_be_labels(first_column):
        raise ConvtoolError(f"there is an empty cell under {heading[width][:40]!r}; write 0 if that is meant")
    return 0


def _has_unnamed_labels(heading: Row, first_column: Row) -> bool:
    """Judge a heading that is one cell short, as it is when nothing stands over the labels."""
    if len(first_column) < 2 or not _could_be_labels(first_column):
        return False
    are_words = _are_words(first_column)
    if _is_index(heading) and (heading[0] == "0" or are_words):
        return True
    if any(map(looks_numeric, heading)):
        return False
    if are_words or all(map(COLUMN_NAME.fullmatch, heading)):
        return True
    if len(first_column) > 2 and len(heading) > 1:
        # This may as well be a title that has one word fewer than the rows have numbers.
        raise ConvtoolError(AMBIGUOUS_INDEX)
    return False


def _count_named_label_columns(heading: Row, first_column: Row) -> int:
    """Judge a heading that has a cell over every column."""
    if looks_numeric(heading[0]):
        return 0
    index_columns = next((index for index, name in enumerate(heading) if not INDEX_NAME.fullmatch(name)), 0)
    if heading[index_columns : index_columns + 2] == ["X", "V1"]:
        index_columns += 1  # `X` is R's name for labels that it has read back.
    column_names = heading[max(index_columns, 1) :]
    if not any(map(looks_numeric, column_names)):
        return index_columns or int(_are_words(first_column))
    # The columns seem to be named by numbers. But a first row of numbers that starts with an empty cell may
    # only lack a weight, so more evidence is needed.
    starts_at_zero = column_names[0] == "0"
    has_one_label_column = index_columns < 2 and _could_be_labels(first_column)
    is_numbered = _is_index(column_names) and (has_one_label_column or (index_columns > 0 and starts_at_zero))
    if not is_numbered and column_names != first_column:
        return 0
    has_custom_index_name = len(first_column) > 1 and heading[0].isidentifier() and starts_at_zero
    return index_columns or int(has_custom_index_name)


def _refuse_a_likely_index(rows: list[Row]) -> None:
    """Refuse a table with no heading if its first column is probably an index."""
    body = [row for row in rows if row and looks_numeric(row[-1]) and looks_numeric(row[0])]
    if len(body) < 3 or min(map(len, body)) < 2:
        return
    is_square_without_index = len(body[0]) == len(body) + 1
    if not is_square_without_index and len(body) < SURE_INDEX_ROWS:
        return
    is_ramp = _counts_up([row[1] for row in body])
    if _is_index([row[0] for row in body]) and not is_ramp:
        raise ConvtoolError(AMBIGUOUS_INDEX)


def _could_be_labels(cells: Row) -> bool:
    return _are_words(cells) or _is_index(cells)


def _are_words(cells: Row) -> bool:
    return all(not looks_numeric(cell) and re.search(r"^\W*[^\W\d]", cell) for cell in cells)


def _is_index(cells: Row) -> bool:
    """Tell whether the cells count up from 0 or 1."""
    return cells[0] in ("0", "1") and _counts_up(cells)


def _counts_up(cells: Row) -> bool:
    """Tell whether the cells are whole numbers that rise by one."""
    if not re.fullmatch(r"-?[0-9]{1,9}", cells[0]):
        return False
    return all(cell == str(number) for number, cell in enumerate(cells, int(cells[0])))
