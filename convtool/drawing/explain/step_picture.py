"""One step of a sliding window: the input, the window's arithmetic, and the output as far as it has come."""

from typing import BinaryIO

import numpy as np

from convtool.drawing.explain.steps import Slide
from convtool.drawing.figures.sheet import DPI, FAINT, MARGIN, Box, Sheet, drawing
from convtool.drawing.views import coloured, natural_scale
from convtool.drawing.windows import method_of
from convtool.drawing.wording import TURNED, factor, is_turned, joined, number, settings
from convtool.layers.convolution import Convolution
from convtool.terms import Pair, Shape, dimensions

MARK, DARK_MARK, UNFILLED = "#00c896", "#003b2c", "#dde1e6"
PADDING = (255, 247, 214)
MOST_CHANNELS, MOST_TERMS = 4, 16
# In inches.
CELL, LARGEST_MAP, LARGEST_WINDOW = 0.5, 4.0, 2.5
TOP, CAPTION, SIGN, FOOT = 1.15, 0.42, 0.55, 0.95


def write_step(out: BinaryIO, kind: str, slide: Slide, at: Pair) -> None:
    with drawing():
        picture = StepPicture(slide)
        picture.draw_step(at)
        picture.sheet.save(out, kind)


def _sized(grid: Shape, largest: float) -> tuple[float, float]:
    cell = min(CELL, largest / max(grid))
    return cell * grid[1], cell * grid[0]


def _tinted(values: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """On the scale of `whole`. Where there is no value, it is white."""
    finite = whole[np.isfinite(whole)]
    scale = natural_scale(min(0, finite.min()), max(0, finite.max())) if finite.size else natural_scale(0, 0)
    pixels = coloured(values[None], *scale)
    pixels[np.isnan(values)] = 255
    return pixels


class StepPicture:
    """What all the steps share is drawn at once, and `draw_step` adds the rest."""

    def __init__(self, slide: Slide, dpi: float = DPI) -> None:
        self.slide, self.is_convolution = slide, isinstance(slide.layer, Convolution)
        self.padded = slide.padded(slide.channels[:MOST_CHANNELS])
        self.taps = slide.down.places.shape[1], slide.across.places.shape[1]
        self._lay_out()
        self.sheet = Sheet(max(9, self.output.right + MARGIN), self.bottom + FOOT, dpi)
        self._draw_headings()
        for index, (source, *work) in enumerate(self.rows):
            self._draw_input(index, source)
            self._draw_work(index, work)
        self._caption(self.output, f"output, {dimensions(slide.output.shape)}")
        scale = slide.output if self.is_convolution else slide.image
        self.sheet.table(self.output, slide.output, _tinted(slide.output, scale))

    def _lay_out(self) -> None:
        """A row for each channel: its input, its window, and for a convolution its kernel and products."""
        count = len(self.padded)
        source = _sized(self.padded.shape[1:], LARGEST_MAP if count == 1 else 0.75 * LARGEST_MAP)
        window, output = _sized(self.taps, LARGEST_WINDOW), _sized(self.slide.output.shape, LARGEST_MAP)
        sizes = [source, *[window] * (3 if self.is_convolution else 1)]
        pitch = max(source[1], window[1]) + CAPTION
        height = max(count * pitch, output[1] + CAPTION)
        self.rows: list[list[Box]] = []
        for index in range(count):
            x, middle = MARGIN, TOP + (height + CAPTION) / 2 + (index - (count - 1) / 2) * pitch
            self.rows.append([])
            for width, tall in sizes:
                self.rows[-1].append(Box(x + max(0, 1 - width) / 2, middle - tall / 2, width, tall))
                x += max(width, 1) + SIGN
        self.sums = x - SIGN, x + 0.85  # the room for each row's result
        self.output = Box(x + 1.3, TOP + (height + CAPTION - output[1]) / 2, *output)
        self.bottom = TOP + height

    def _caption(self, box: Box, text: str) -> None:
        self.sheet.text(
            box.middle[0],
            box.y - 0.09,
            text,
            12,
            max(box.width, 1) + SIGN,
            ha="center",
            va="bottom",
            color=FAINT,
        )

    def _sign(self, x: float, y: float, sign: str) -> None:
        self.sheet.text(x, y, sign, 20, 1, ha="center", va="center_baseline", color=FAINT)

    def _draw_headings(self) -> None:
        slide, room = self.slide, self.sheet.width - 2 * MARGIN
        title = joined(slide.name, f"map {slide.map_number}" * (slide.map_count > 1))
        title = f"{title}: {settings(slide.layer) or f'median of {dimensions(self.taps)}'}"
        is_padded = self.padded.shape[1:] != slide.image.shape[1:]
        notes = [
            f"The kernel is {TURNED}, as convolution does; --correlate slides it as written."
            * is_turned(slide.layer),
            "Each channel's kernel is weighed by its share of the luma." * slide.sees_luma,
            "Cream cells are padding." * is_padded,
        ]
        self.sheet.text(MARGIN, MARGIN - 0.1, title, 17, room, weight="bold")
        self.sheet.text(MARGIN, MARGIN + 0.28, " ".join(filter(None, notes)), 12, room, color=FAINT)

    def _input_pixels(self, index: int) -> np.ndarray:
        slide, values = self.slide, self.padded[index]
        pixels = np.full((*values.shape, 3), PADDING, np.uint8)
        top, left, (_, height, width) = slide.down.before, slide.across.before, slide.image.shape
        inner = slice(top, top + height), slice(left, left + width)
        pixels[inner] = _tinted(values[inner], slide.image)
        return pixels

    def _draw_input(self, index: int, box: Box) -> None:
        slide = self.slide
        name = "input" if len(slide.image) == 1 else f"channel {slide.channels[index]}"
        self._caption(box, f"{name}, {dimensions(slide.image.shape[1:])}")
        self.sheet.table(box, self.padded[index], self._input_pixels(index))

    def _draw_work(self, index: int, boxes: list[Box]) -> None:
        y = boxes[0].middle[1]
        for box, name, sign in zip(boxes, ("window", "kernel", "products"), "→×=", strict=False):
            self._caption(box, name)
            self._sign(box.middle[0] - max(box.width, 1) / 2 - SIGN / 2, y, sign)
        if self.is_convolution:
            kernels = self.slide.kernels
            self.sheet.table(boxes[1], kernels[index], _tinted(kernels[index], np.array([kernels, -kernels])))
        if index:
            self._sign(sum(self.sums) / 2, (y + self.rows[index - 1][0].middle[1]) / 2, "+")
        else:
            self._sign(self.output.x - 0.3, self.output.middle[1], "→")

    def draw_step(self, at: Pair) -> None:
        slide, sheet = self.slide, self.sheet
        window, rows, columns = slide.window(at), slide.down.places[at[0]], slide.across.places[at[1]]
        products = window * slide.kernels if self.is_convolution else window
        for index, (source, *work) in enumerate(self.rows):
            self._mark_window(source, rows, columns)
            sheet.table(work[0], window[index], self._input_pixels(index)[np.ix_(rows, columns)])
            self._mark(work[0])
            if self.is_convolution:
                sheet.table(work[2], products[index], np.full((*self.taps, 3), 255, np.uint8))
                name, result = "sum", products[index].sum(dtype=np.float64)
            else:
                name, result = self._method(), slide.output[at]
            x, y = sum(self.sums) / 2, source.middle[1]
            sheet.text(x, y - 0.08, name, 12, 1.2, ha="center", va="bottom", color=FAINT)
            sheet.text(x, y, number(result), 18, 1.25, ha="center", weight="bold")
        self._cover_output_after(at)
        self._mark(self.output.cells(slide.output.shape, *at))
        line = f"output[{at[0]}, {at[1]}] = {self._arithmetic(at, products)} = {number(slide.output[at])}"
        sheet.text(MARGIN, self.bottom + 0.35, line, 16, sheet.width - 2 * MARGIN)

    def _method(self) -> str:
        assert not isinstance(self.slide.layer, Convolution)
        return method_of(self.slide.layer)

    def _arithmetic(self, at: Pair, products: np.ndarray) -> str:
        if not self.is_convolution:
            values = products[0, self.slide.inside(at)]
            listed = ", ".join(map(number, values)) if len(values) <= MOST_TERMS else f"{len(values)} values"
            return f"{self._method()}({listed})"
        sums = products.sum((1, 2), dtype=np.float64)
        is_short = len(sums) == 1 and products.size <= MOST_TERMS
        terms = list(map(factor, products.flat if is_short else sums[:MOST_CHANNELS]))
        if len(others := sums[MOST_CHANNELS:]):
            terms.append(f"{factor(others.sum())} from the other {len(others)} channels")
        if self.slide.bias is not None:
            terms.append(f"bias {factor(self.slide.bias)}")
        return " + ".join(terms)

    def _mark(self, box: Box) -> None:
        width = min(3, 15 * min(box.width, box.height))
        self.sheet.rectangle(box, edge=DARK_MARK, linewidth=1.6 * width)
        self.sheet.rectangle(box, edge=MARK, linewidth=width)

    def _mark_window(self, source: Box, rows: np.ndarray, columns: np.ndarray) -> None:
        """As one box or, where it is dilated, tap by tap within a dashed one."""
        grid, extent = self.padded.shape[1:], (rows[-1] - rows[0] + 1, columns[-1] - columns[0] + 1)
        whole = source.cells(grid, rows[0], columns[0], *extent)
        if extent == self.taps:
            self._mark(whole)
            return
        self.sheet.rectangle(whole, edge=MARK, linewidth=1.5, linestyle="--")
        for row, column in np.ndindex(self.taps):
            self._mark(source.cells(grid, rows[row], columns[column]))

    def _cover_output_after(self, at: Pair) -> None:
        (row, column), (height, width) = at, (grid := self.slide.output.shape)
        self.sheet.rectangle(self.output.cells(grid, row, column + 1, 1, width - column - 1), UNFILLED)
        self.sheet.rectangle(self.output.cells(grid, row + 1, 0, height - row - 1, width), UNFILLED)
        self.sheet.borders(self.output, grid)
