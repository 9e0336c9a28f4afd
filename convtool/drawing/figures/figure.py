"""Panels laid out on a labelled sheet, shaped for a slide."""

from collections.abc import Sequence
from itertools import accumulate
from typing import BinaryIO

from convtool.drawing.figures.bars import BarChart
from convtool.drawing.figures.panels import Panel
from convtool.drawing.figures.sheet import FAINT, MARGIN, Box, Sheet, drawing, text_width
from convtool.drawing.figures.tiles import TileGrid
from convtool.terms import DEFAULT_QUALITY

# In inches.
WIDTH, HEIGHT, GUTTER, ROW_GAP, TITLE = 16.0, 9.0, 0.4, 0.25, 0.45
HEADING, NOTE, FOOT = 0.36, 0.2, 0.3  # a panel's title, a line under that, and its colour bar
NARROWEST, LOWEST, HIGHEST = 2.1, 1.7, 6.8

Body = BarChart | TileGrid


def write_figure(
    out: BinaryIO, kind: str, title: str, panels: Sequence[Panel], quality: int = DEFAULT_QUALITY
) -> None:
    alone = len(panels) == 1
    bodies = [TileGrid(panel, alone) if panel.tiles else BarChart(panel, alone) for panel in panels]
    heading = HEADING + NOTE * max(len(panel.notes) for panel in panels)
    rows, height = _arrange(bodies, heading + FOOT + ROW_GAP)
    top, pitch = MARGIN + TITLE * bool(title), height + heading + FOOT + ROW_GAP
    with drawing():
        sheet = Sheet(WIDTH, top + len(rows) * pitch)
        sheet.text(MARGIN, MARGIN - 0.1, title, 15, WIDTH - 2 * MARGIN, weight="bold")
        for number, row in enumerate(rows):
            widths = [_width(body, height) for body in row]
            gutter = min(1.5 * GUTTER, (WIDTH - 2 * MARGIN - sum(widths)) / max(1, len(row) - 1))
            lefts, y = accumulate((width + gutter for width in widths), initial=MARGIN), top + number * pitch
            for body, x, width in zip(row, lefts, widths, strict=False):
                room = WIDTH - MARGIN - x if body is row[-1] else width + gutter * 0.7
                sheet.text(x, y, body.panel.title, 14, room, weight="bold")
                for line, note in enumerate(body.panel.notes):
                    sheet.text(x, y + 0.28 + line * NOTE, note, 10.5, room, color=FAINT)
                body.draw(sheet, Box(x, y + heading, width, height))
        sheet.save(out, kind, quality)


def _width(body: Body, height: float) -> float:
    """With room for the headings."""
    notes = max(text_width(note, 8) for note in ("", *body.panel.notes))
    return max(body.aspect * height, NARROWEST, min(notes, 2 * NARROWEST))


def _arrange(bodies: Sequence[Body], trimmings: float) -> tuple[list[list[Body]], float]:
    """The rows, and the greatest panel height at which they fit the slide."""
    height, room = HIGHEST, WIDTH - 2 * MARGIN
    while True:
        rows = _flow(bodies, height, room)
        widest = max(_width(body, height) for body in bodies)
        tall = len(rows) * (height + trimmings) + MARGIN + TITLE
        if widest <= room and (tall <= HEIGHT or height < LOWEST):
            break
        height *= 0.98
    # As narrow as that many rows allow, which evens them out.
    while room > widest and len(narrower := _flow(bodies, height, room := room - 0.25)) == len(rows):
        rows = narrower
    return rows, height


def _flow(bodies: Sequence[Body], height: float, width: float) -> list[list[Body]]:
    rows: list[list[Body]] = []
    room = 0.0
    for body in bodies:
        if _width(body, height) > room:
            rows.append([])
            room = width
        rows[-1].append(body)
        room -= _width(body, height) + GUTTER
    return rows
