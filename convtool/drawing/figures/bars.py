"""A flat stage on the sheet: a named bar for each of a few values, or a thin stroke for each of many."""

import math

import numpy as np

from convtool.drawing.figures.panel_types import Panel
from convtool.drawing.figures.sheet import ACCENT, FAINT, FRAME, POINTS_PER_INCH, Box, Sheet, text_width
from convtool.drawing.wording import number

PALE = "#a6c5e0"
# An aspect is a chart's width divided by its height.
LONE_ASPECT = 2.0
LONG_NAMES_ASPECT = 1.5
SHORT_NAMES_ASPECT = 0.95
MAX_SHORT_NAME = 6

MIN_ROWS = 5  # Fewer bars than this do not grow to fill the chart.
# These are shares of the height of a row.
BAR_THICKNESS = 0.76
TEXT_HEIGHT = 0.7

MAX_BAR_TEXT_SIZE = 18
AXIS_TEXT_SIZE = 9.5
LABEL_GAP = 0.06  # This is in inches.

MAX_STROKES = 2000
STROKE_POINTS_PER_INCH = 50  # An inch has 72 points, so this leaves gaps between the strokes.
MIN_STROKE_POINTS = 0.5


class BarChart:
    """The layout of a panel's bars or vector."""

    def __init__(self, panel: Panel, is_alone: bool) -> None:
        self.panel = panel
        if is_alone:
            self.aspect = LONE_ASPECT
        elif any(len(bar.name) > MAX_SHORT_NAME for bar in panel.bars):
            self.aspect = LONG_NAMES_ASPECT
        else:
            self.aspect = SHORT_NAMES_ASPECT

    def draw(self, sheet: Sheet, box: Box) -> None:
        """Draw the chart in a box. A value that is not finite is drawn as 0."""
        if self.panel.vector is None:
            _draw_bars(sheet, box, self.panel)
        else:
            _draw_strokes(sheet, box, np.nan_to_num(self.panel.vector, posinf=0, neginf=0))


def _draw_bars(sheet: Sheet, box: Box, panel: Panel) -> None:
    """Draw a row for each bar. Names, bars and numbers each have their own width, so that none overlap."""
    bars = [bar if math.isfinite(bar.value) else bar._replace(value=0) for bar in panel.bars]
    row_height = box.height / max(len(bars), MIN_ROWS)
    size_for_chart = 5 + 2.5 * box.height
    size = min(POINTS_PER_INCH * row_height * TEXT_HEIGHT, size_for_chart, MAX_BAR_TEXT_SIZE)
    names_width = min(max(text_width(bar.name, size) for bar in bars) + 0.05, box.width / 2)
    numbers_width = max(text_width(bar.text, size) for bar in bars) + 2 * LABEL_GAP
    gap_after_names = 0.1

    largest = max(bar.value for bar in bars)
    low = min(0, *(bar.value for bar in bars))
    high = max(1 if panel.is_probability else 0, largest)
    inches_per_unit = (box.width - names_width - numbers_width - gap_after_names) / (high - low or 1)
    zero_x = box.x + names_width + gap_after_names - low * inches_per_unit
    for row, bar in enumerate(bars):
        y = box.y + (row + 0.5) * row_height
        bar_box = Box(
            x=zero_x + min(0, bar.value) * inches_per_unit,
            y=y - BAR_THICKNESS / 2 * row_height,
            width=abs(bar.value) * inches_per_unit,
            height=BAR_THICKNESS * row_height,
        )
        sheet.text(box.x + names_width, y, bar.name, size, names_width, ha="right", va="center_baseline")
        sheet.rectangle(bar_box, ACCENT if bar.value == largest else PALE)
        number_x = bar_box.right + LABEL_GAP
        sheet.text(number_x, y, bar.text, size, numbers_width, va="center_baseline", color=FAINT)
    sheet.lines([[(zero_x, box.y), (zero_x, box.y + row_height * len(bars))]], FRAME, 0.8)


def _draw_strokes(sheet: Sheet, box: Box, values: np.ndarray) -> None:
    """Draw upright strokes. Each spans a run of values, so that a million draw as fast as a thousand."""
    starts = np.arange(0, len(values), math.ceil(len(values) / MAX_STROKES))
    lows = np.minimum(np.minimum.reduceat(values, starts), 0).astype(float)
    highs = np.maximum(np.maximum.reduceat(values, starts), 0).astype(float)
    low, high = lows.min(), highs.max()
    axis_width = max(text_width(number(end, 3), AXIS_TEXT_SIZE) for end in (low, high)) + 0.1
    plot = Box(box.x + axis_width, box.y, box.width - axis_width, box.height)

    def y_of(value: float) -> float:
        return float(plot.bottom - (value - low) / (high - low or 1) * plot.height)

    def label(x: float, y: float, text: str, max_width: float = 1, **alignment: str) -> None:
        sheet.text(x, y, text, AXIS_TEXT_SIZE, max_width, color=FAINT, **alignment)

    xs = plot.x + (np.arange(len(starts)) + 0.5) / len(starts) * plot.width
    strokes = [[(x, y_of(bottom)), (x, y_of(top))] for x, bottom, top in zip(xs, lows, highs, strict=True)]
    sheet.lines(strokes, ACCENT, max(MIN_STROKE_POINTS, STROKE_POINTS_PER_INCH * plot.width / len(starts)))
    sheet.rectangle(plot, edge=FRAME, linewidth=0.6)
    for value in sorted({low, high}):
        label(plot.x - LABEL_GAP, y_of(value), number(value, 3), axis_width, ha="right", va="center")
    label(plot.x, plot.bottom + LABEL_GAP, "0")
    label(plot.right, plot.bottom + LABEL_GAP, str(len(values) - 1), ha="right")
