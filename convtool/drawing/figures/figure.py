"""Panels laid out in rows on a labelled sheet, which is shaped for a presentation."""

from collections.abc import Sequence
from typing import BinaryIO

from convtool.drawing.figures.bars import BarChart
from convtool.drawing.figures.panel_types import Panel
from convtool.drawing.figures.sheet import FAINT, MARGIN, TITLE_TOP, Box, Sheet, drawing, text_width
from convtool.drawing.figures.tiles import TileGrid
from convtool.terms import DEFAULT_QUALITY

# These lengths are in inches.
SHEET_WIDTH = 16.0
SHEET_HEIGHT = 9.0
ROW_WIDTH = SHEET_WIDTH - 2 * MARGIN
TITLE_HEIGHT = 0.45
GUTTER = 0.4
MAX_GUTTER = 1.5 * GUTTER
ROW_GAP = 0.25
HEADING_HEIGHT = 0.36  # This is for a panel's title. Each of its notes adds a line.
FIRST_NOTE_OFFSET = 0.28
NOTE_HEIGHT = 0.2
COLOUR_BAR_HEIGHT = 0.3
MIN_PANEL_WIDTH = 2.1
MIN_BODY_HEIGHT = 1.7
MAX_BODY_HEIGHT = 6.8
NARROWING_STEP = 0.25

SHRINKING_FACTOR = 0.98
HEADING_OVERHANG = 0.7  # A heading may run into this share of the gutter.

# These sizes of type are in points.
TITLE_SIZE = 15
HEADING_SIZE = 14
NOTE_SIZE = 10.5
SQUEEZED_NOTE_SIZE = 8

Body = BarChart | TileGrid
"""What is drawn under a panel's heading."""


def write_figure(
    out: BinaryIO, kind: str, title: str, panels: Sequence[Panel], quality: int = DEFAULT_QUALITY
) -> None:
    """Draw the panels under a title, and write the figure in the format `kind`."""
    is_alone = len(panels) == 1
    bodies = [TileGrid(panel, is_alone) if panel.tiles else BarChart(panel, is_alone) for panel in panels]
    heading_height = HEADING_HEIGHT + NOTE_HEIGHT * max(len(panel.notes) for panel in panels)
    body_height = _body_height(bodies, heading_height + COLOUR_BAR_HEIGHT + ROW_GAP)
    rows = _balanced_rows(bodies, body_height)
    row_pitch = body_height + heading_height + COLOUR_BAR_HEIGHT + ROW_GAP
    top = MARGIN + TITLE_HEIGHT if title else MARGIN
    with drawing():
        sheet = Sheet(SHEET_WIDTH, top + len(rows) * row_pitch)
        sheet.text(MARGIN, TITLE_TOP, title, TITLE_SIZE, ROW_WIDTH, weight="bold")
        for index, row in enumerate(rows):
            _draw_row(sheet, row, top + index * row_pitch, heading_height, body_height)
        sheet.save(out, kind, quality)


def _draw_row(sheet: Sheet, row: Sequence[Body], y: float, heading_height: float, body_height: float) -> None:
    widths = [_panel_width(body, body_height) for body in row]
    gutter = min(MAX_GUTTER, (ROW_WIDTH - sum(widths)) / max(1, len(row) - 1))
    x = MARGIN
    for body, width in zip(row, widths, strict=True):
        heading_width = SHEET_WIDTH - MARGIN - x if body is row[-1] else width + gutter * HEADING_OVERHANG
        sheet.text(x, y, body.panel.title, HEADING_SIZE, heading_width, weight="bold")
        for line, note in enumerate(body.panel.notes):
            note_y = y + FIRST_NOTE_OFFSET + line * NOTE_HEIGHT
            sheet.text(x, note_y, note, NOTE_SIZE, heading_width, color=FAINT)
        body.draw(sheet, Box(x, y + heading_height, width, body_height))
        x += width + gutter


def _panel_width(body: Body, body_height: float) -> float:
    """Return the width of a panel. A narrow one is widened for its notes, up to a point."""
    notes_width = max((text_width(note, SQUEEZED_NOTE_SIZE) for note in body.panel.notes), default=0)
    return max(body.aspect * body_height, MIN_PANEL_WIDTH, min(notes_width, 2 * MIN_PANEL_WIDTH))


def _widest_panel(bodies: Sequence[Body], body_height: float) -> float:
    return max(_panel_width(body, body_height) for body in bodies)


def _body_height(bodies: Sequence[Body], extra_row_height: float) -> float:
    """Return the greatest height at which the bodies fit. If that is too low, the sheet grows instead."""
    height = MAX_BODY_HEIGHT
    while True:
        row_count = len(_wrapped(bodies, height, ROW_WIDTH))
        fits_down = row_count * (height + extra_row_height) + MARGIN + TITLE_HEIGHT <= SHEET_HEIGHT
        fits_across = _widest_panel(bodies, height) <= ROW_WIDTH
        if fits_across and (fits_down or height < MIN_BODY_HEIGHT):
            return height
        height *= SHRINKING_FACTOR


def _balanced_rows(bodies: Sequence[Body], body_height: float) -> list[list[Body]]:
    """Wrap the panels as narrowly as the least number of rows allows, which evens the rows out."""
    row_width = ROW_WIDTH
    rows = _wrapped(bodies, body_height, row_width)
    while row_width > _widest_panel(bodies, body_height):
        row_width -= NARROWING_STEP
        narrower = _wrapped(bodies, body_height, row_width)
        if len(narrower) != len(rows):
            break
        rows = narrower
    return rows


def _wrapped(bodies: Sequence[Body], body_height: float, row_width: float) -> list[list[Body]]:
    """Fill rows of this width with the panels, as words fill lines."""
    rows: list[list[Body]] = []
    free_width = 0.0
    for body in bodies:
        width = _panel_width(body, body_height)
        if width > free_width:
            rows.append([])
            free_width = row_width
        rows[-1].append(body)
        free_width -= width + GUTTER
    return rows
