"""A flat stage on the sheet: a named bar for each of a few values, or a stroke for each of many."""

import math

import numpy as np

from convtool.drawing.figures.panels import Bar, Panel
from convtool.drawing.figures.sheet import ACCENT, FAINT, FRAME, Box, Sheet, text_width
from convtool.drawing.wording import number

PALE = "#a6c5e0"
MOST_STROKES = 2000


class BarChart:
    def __init__(self, panel: Panel, alone: bool) -> None:
        self.panel = panel
        self.aspect = 2.0 if alone else 1.5 if any(len(bar.name) > 6 for bar in panel.bars) else 0.95

    def draw(self, sheet: Sheet, box: Box) -> None:
        if self.panel.vector is None:
            _draw_bars(sheet, box, self.panel)
        else:
            _draw_strokes(sheet, box, np.nan_to_num(self.panel.vector, posinf=0, neginf=0))


def _draw_bars(sheet: Sheet, box: Box, panel: Panel) -> None:
    """Names, bars and numbers each have a column of their own, so that none can meet."""
    bars = [bar if math.isfinite(bar.value) else Bar(bar.name, 0, bar.text) for bar in panel.bars]
    pitch = min(box.height / len(bars), box.height / 5)
    size = min(72 * pitch * 0.7, 5 + 2.5 * box.height, 18)
    names = min(max(text_width(bar.name, size) for bar in bars) + 0.05, box.width / 2)
    numbers = max(text_width(bar.text, size) for bar in bars) + 0.12
    values = [bar.value for bar in bars]
    low, high = min(0, *values), max(float(panel.is_probability), *values)
    per_unit = (box.width - names - numbers - 0.1) / (high - low or 1)
    zero = box.x + names + 0.1 - low * per_unit
    for row, bar in enumerate(bars):
        y = box.y + (row + 0.5) * pitch
        start, length = zero + min(0, bar.value) * per_unit, abs(bar.value) * per_unit
        sheet.text(box.x + names, y, bar.name, size, names, ha="right", va="center_baseline")
        sheet.rectangle(
            Box(start, y - 0.38 * pitch, length, 0.76 * pitch), ACCENT if bar.value == max(values) else PALE
        )
        sheet.text(start + length + 0.06, y, bar.text, size, numbers, va="center_baseline", color=FAINT)
    sheet.lines([[(zero, box.y), (zero, box.y + pitch * len(bars))]], FRAME, 0.8)


def _draw_strokes(sheet: Sheet, box: Box, values: np.ndarray) -> None:
    """Each stroke spans a run of values, so that a million draw as fast as a thousand."""
    starts = np.arange(0, len(values), math.ceil(len(values) / MOST_STROKES))
    lows = np.minimum(np.minimum.reduceat(values, starts), 0).astype(float)
    highs = np.maximum(np.maximum.reduceat(values, starts), 0).astype(float)
    low, high = lows.min(), highs.max()
    room = max(text_width(number(end, 3), 9.5) for end in (low, high)) + 0.1
    plot = Box(box.x + room, box.y, box.width - room, box.height)

    def level(value: float) -> float:
        return float(plot.bottom - (value - low) / (high - low or 1) * plot.height)

    places = plot.x + (np.arange(len(starts)) + 0.5) / len(starts) * plot.width
    strokes = [
        [(x, level(bottom)), (x, level(top))] for x, bottom, top in zip(places, lows, highs, strict=True)
    ]
    sheet.lines(strokes, ACCENT, max(0.5, 50 * plot.width / len(starts)))
    sheet.rectangle(plot, edge=FRAME, linewidth=0.6)
    for value in sorted({low, high}):
        sheet.text(
            plot.x - 0.06, level(value), number(value, 3), 9.5, room, ha="right", va="center", color=FAINT
        )
    sheet.text(plot.x, plot.bottom + 0.06, "0", 9.5, 1, color=FAINT)
    sheet.text(plot.right, plot.bottom + 0.06, str(len(values) - 1), 9.5, 1, ha="right", color=FAINT)
