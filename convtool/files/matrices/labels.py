"""Tables as pandas and R write them: their column of row labels is no part of the matrix."""

import re

from convtool.errors import ConvtoolError
from convtool.files.matrices.rows import NUMERIC, Row

INDEX_HEADING = re.compile(r"(?i:|index|idx|id|rows?|row[._ ]?(names?|id)|unnamed: \d+|level_\d+)|\.\.\.1")
COLUMN_NAME = re.compile(r"[A-Za-z]|[A-Za-z][\w.]*\d")  # `a`, `V1`, `col_2`
R_HEADINGS, R_LABEL = re.compile(r"\s*(\[,\d+\]\s*)+"), re.compile(r"^\s*\[\d+,\]")
SURE_COUNT = 8  # so many rows that count up are an index, whatever the table's shape


def without_r_margins(lines: list[str]) -> list[str]:
    """R prints `[,1]` over a matrix's columns, and `[1,]` before its rows."""
    headings = sum(R_HEADINGS.fullmatch(line) is not None for line in lines)
    if headings > 1:
        raise ConvtoolError("R printed this in several pieces; save it with write.csv")
    return [R_LABEL.sub("", line) for line in lines if not R_HEADINGS.fullmatch(line)] if headings else lines


def without_labels(rows: list[Row], is_table: bool) -> list[Row]:
    """The heading of a table with labels becomes an empty row, and the rows under it lose them."""
    rows, places = list(rows), [place for place, row in enumerate(rows) if row]
    at, found = 0, False
    while at + 1 < len(places):
        stop = _end_of_body(rows, places, at + 1)
        heading, body = rows[places[at]], [rows[place] for place in places[at + 1 : stop]]
        if body and (labels := _label_columns(heading, body)):
            # A row that lacks a value must lose its label too, or the label would make up for it.
            while stop < len(places) and _goes_on(rows, places[stop], heading):
                stop += 1
            for place in places[at + 1 : stop]:
                rows[place] = rows[place][labels:] or [""]
            rows[places[at]], at, found = [], stop, True
        elif body and len(heading) == len(body[0]) and _is_number(heading[-1]):
            at = stop - 1  # it was the first row of this body; any other line may stand over a heading
        else:
            at += 1
    if is_table and not found:
        _refuse_a_likely_index([row for row in rows if row and _is_number(row[-1]) and _is_number(row[0])])
    return rows


def _end_of_body(rows: list[Row], places: list[int], first: int) -> int:
    """Past the rows of one width that end in a number, and have something at the start."""
    width, stop = len(rows[places[first]]), first
    while stop < len(places) and len(row := rows[places[stop]]) == width > 1:
        if not (row[0] and _is_number(row[-1])):
            break
        stop += 1
    return stop


def _goes_on(rows: list[Row], place: int, heading: Row) -> bool:
    row = rows[place]
    return row != heading and (
        _is_number(row[0]) or (bool(rows[place - 1] and row[0]) and _is_number(row[-1]))
    )


def _label_columns(heading: Row, body: list[Row]) -> int:
    labels, width = [row[0] for row in body], len(body[0])
    are_words = not any(map(_is_number, labels)) and all(re.search(r"^\W*[^\W\d]", label) for label in labels)
    are_labels = are_words or _counts(labels)
    if len(heading) == width - 1:  # nothing stands over the labels
        if _counts(heading) and len(body) > 1 and (heading[0] == "0" or are_words):
            return int(are_labels)
        if not are_labels or any(map(_is_number, heading)):
            return 0
        if all(COLUMN_NAME.fullmatch(name) for name in heading) and len(body) > 1:
            return 1
        if len(body) > 2 and not are_words and len(heading) > 1:
            raise _doubt()  # a title may have one word fewer than the rows have numbers
        return int(are_words and len(body) > 1)
    if len(heading) > width and are_labels and INDEX_HEADING.fullmatch(heading[0]):
        raise ConvtoolError(f"there is an empty cell under {heading[width][:40]!r}; write 0 if that is meant")
    if len(heading) != width or _is_number(heading[0]):
        return 0
    named = next((place for place, name in enumerate(heading) if not INDEX_HEADING.fullmatch(name)), 0)
    named += heading[named : named + 2] == ["X", "V1"]  # R's name for labels that it has read back
    names = heading[max(named, 1) :]
    if not any(map(_is_number, names)):
        return named or int(are_words)
    # A first row of numbers that starts with an empty cell may only lack a weight.
    if names == labels or (_counts(names) and ((are_labels and named < 2) or (named and names[0] == "0"))):
        return named or int(len(body) > 1 and heading[0].isidentifier() and names[0] == "0")
    return 0


def _refuse_a_likely_index(body: list[Row]) -> None:
    if len(body) < 3 or min(map(len, body)) < 2:
        return
    is_square_without = len(body[0]) == len(body) + 1
    is_ramp = _counts([row[1] for row in body], anywhere=True)
    if (is_square_without or len(body) >= SURE_COUNT) and _counts([row[0] for row in body]) and not is_ramp:
        raise _doubt()


def _doubt() -> ConvtoolError:
    return ConvtoolError(
        "the first column counts up, and could be row labels or values; leave the labels out "
        "(index=False, row.names=FALSE), or put the rows in [ ]"
    )


def _is_number(cell: str) -> bool:
    return NUMERIC.fullmatch(cell) is not None


def _counts(cells: Row, anywhere: bool = False) -> bool:
    """Up by one, from 0 or 1."""
    if not cells or not re.fullmatch(r"-?[0-9]{1,9}" if anywhere else "[01]", cells[0]):
        return False
    return all(cell == str(number) for number, cell in enumerate(cells, int(cells[0])))
