"""One step of a sliding window: the input, the window's arithmetic, and the output as far as it has come."""

from typing import BinaryIO, NamedTuple

import numpy as np

from convtool.drawing.colours import coloured, natural_scale
from convtool.drawing.explain.headings import SIGN_SIZE, draw_caption, draw_heading
from convtool.drawing.explain.steps import ExplainedMap
from convtool.drawing.figures.sheet import DPI, FAINT, MARGIN, Box, Sheet, drawing
from convtool.drawing.windows import method_of
from convtool.drawing.wording import TURNED, is_turned, layer_settings, number, operand, other_channels
from convtool.layers.convolution import Convolution
from convtool.terms import Pair, Shape, dimensions

MARK_COLOUR = "#00c896"
MARK_EDGE_COLOUR = "#003b2c"
UNFILLED_COLOUR = "#dde1e6"
PADDING_COLOUR = (255, 247, 214)
WHITE = 255

MAX_CHANNELS = 4
MAX_TERMS = 16
RESULT_SIZE = 18
EQUATION_SIZE = 16

# These lengths are in inches.
MIN_SHEET_WIDTH = 9
HEADING_HEIGHT = 1.15
CAPTION_HEIGHT = 0.42
FOOTER_HEIGHT = 0.95
MAX_CELL = 0.5
MAX_MAP_SIDE = 4.0
MAX_STACKED_MAP_SIDE = 0.75 * MAX_MAP_SIDE
MAX_WINDOW_SIDE = 2.5
MIN_COLUMN_WIDTH = 1  # A narrower table would not hold its caption.
SIGN_WIDTH = 0.55
# These two are measured from the end of a row's last table and sign.
RESULT_OFFSET = 0.15
OUTPUT_OFFSET = 1.3


def write_step(out: BinaryIO, kind: str, explained: ExplainedMap, position: Pair) -> None:
    """Write a picture of the step that makes the value at `position`, in the format `kind`."""
    with drawing():
        picture = StepPicture(explained)
        picture.draw_step(position)
        picture.sheet.save(out, kind)


class ChannelRow(NamedTuple):
    """The boxes of one channel's tables, from left to right. Only a convolution has the last two."""

    input: Box
    window: Box
    kernel: Box | None = None
    products: Box | None = None


class Layout(NamedTuple):
    """A row for each channel, then a column of the rows' results, and then the output."""

    rows: list[ChannelRow]
    results_x: float
    output: Box
    bottom: float


def _lay_out(padded_shape: Shape, window_shape: Pair, output_shape: Shape, has_kernel: bool) -> Layout:
    row_count = padded_shape[0]
    max_input_side = MAX_MAP_SIDE if row_count == 1 else MAX_STACKED_MAP_SIDE
    input_size = _table_size(padded_shape[1:], max_input_side)
    window_size = _table_size(window_shape, MAX_WINDOW_SIDE)
    sizes = [input_size, window_size]
    if has_kernel:
        sizes += [window_size, window_size]
    output_width, output_height = _table_size(output_shape, MAX_MAP_SIDE)
    row_pitch = max(table_height for _, table_height in sizes) + CAPTION_HEIGHT
    height = max(row_count * row_pitch, output_height + CAPTION_HEIGHT)

    rows = []
    for index in range(row_count):
        middle_y = HEADING_HEIGHT + (height + CAPTION_HEIGHT) / 2 + (index - (row_count - 1) / 2) * row_pitch
        boxes = []
        x = MARGIN
        for table_width, table_height in sizes:
            indent = max(0, MIN_COLUMN_WIDTH - table_width) / 2
            boxes.append(Box(x + indent, middle_y - table_height / 2, table_width, table_height))
            x += max(table_width, MIN_COLUMN_WIDTH) + SIGN_WIDTH
        rows.append(ChannelRow(*boxes))
    output_y = HEADING_HEIGHT + (height + CAPTION_HEIGHT - output_height) / 2
    output = Box(x + OUTPUT_OFFSET, output_y, output_width, output_height)
    return Layout(rows, x + RESULT_OFFSET, output, HEADING_HEIGHT + height)


def _table_size(grid: Shape, max_side: float) -> tuple[float, float]:
    """Return the width and the height of a table with so many rows and columns."""
    cell = min(MAX_CELL, max_side / max(grid))
    return cell * grid[1], cell * grid[0]


def _cell_colours(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Colour (h, w) values on a scale that holds 0 and all of `reference`. NaN is white."""
    finite = reference[np.isfinite(reference)]
    low, high = (min(0, finite.min()), max(0, finite.max())) if finite.size else (0, 0)
    pixels = coloured(values[None], *natural_scale(low, high))
    pixels[np.isnan(values)] = WHITE
    return pixels


class StepPicture:
    """The picture of a step. What all the steps share is drawn at once, and `draw_step` adds the rest."""

    def __init__(self, explained: ExplainedMap, dpi: float = DPI) -> None:
        self.explained = explained
        self.is_convolution = isinstance(explained.layer, Convolution)
        self.padded = explained.padded_input(explained.channels[:MAX_CHANNELS])
        self.input_colours = [self._padded_colours(plane) for plane in self.padded]
        self.window_shape = (
            explained.row_taps.padded_lines.shape[1],
            explained.column_taps.padded_lines.shape[1],
        )
        self.layout = _lay_out(
            self.padded.shape, self.window_shape, explained.output.shape, self.is_convolution
        )
        width = max(MIN_SHEET_WIDTH, self.layout.output.right + MARGIN)
        self.sheet = Sheet(width, self.layout.bottom + FOOTER_HEIGHT, dpi)
        self._draw_heading()
        for index, row in enumerate(self.layout.rows):
            self._draw_input(index, row.input)
            self._draw_operations(index, row)
        self._draw_output()

    # These methods draw what all the steps share.

    def _draw_heading(self) -> None:
        explained = self.explained
        settings = layer_settings(explained.layer) or f"median of {dimensions(self.window_shape)}"
        notes = []
        if is_turned(explained.layer):
            notes.append(f"The kernel is {TURNED}, as convolution does; --correlate slides it as written.")
        if explained.weighs_luma:
            notes.append("Each channel's kernel is weighed by its share of the luma.")
        if self.padded.shape[1:] != explained.image.shape[1:]:
            notes.append("Cream cells are padding.")
        draw_heading(self.sheet, f"{explained.title}: {settings}", notes)

    def _padded_colours(self, plane: np.ndarray) -> np.ndarray:
        """Colour one channel of the padded input, with the padding in cream."""
        image = self.explained.image
        _, height, width = image.shape
        top, left = self.explained.row_taps.padding_before, self.explained.column_taps.padding_before
        inside = slice(top, top + height), slice(left, left + width)
        pixels = np.full((*plane.shape, 3), PADDING_COLOUR, np.uint8)
        pixels[inside] = _cell_colours(plane[inside], image)
        return pixels

    def _draw_input(self, index: int, box: Box) -> None:
        image = self.explained.image
        name = "input" if len(image) == 1 else f"channel {self.explained.channels[index]}"
        self._draw_caption(box, f"{name}, {dimensions(image.shape[1:])}")
        self.sheet.table(box, self.padded[index], self.input_colours[index])

    def _draw_operations(self, index: int, row: ChannelRow) -> None:
        """Draw a row's captions and signs, and its kernel."""
        y = row.window.middle_y
        tables = [(row.window, "window", "→"), (row.kernel, "kernel", "×"), (row.products, "products", "=")]
        for box, caption, sign_before in tables:
            if box:
                self._draw_caption(box, caption)
                column_left = box.middle_x - max(box.width, MIN_COLUMN_WIDTH) / 2
                self._draw_sign(column_left - SIGN_WIDTH / 2, y, sign_before)
        if row.kernel:
            kernels = self.explained.kernels
            both_signs = np.array([kernels, -kernels])  # This keeps 0 white, even if no weight is negative.
            self.sheet.table(row.kernel, kernels[index], _cell_colours(kernels[index], both_signs))
        if index == 0:
            self._draw_sign(self.layout.output.x - 0.3, self.layout.output.middle_y, "→")
        else:
            y_above = self.layout.rows[index - 1].input.middle_y
            self._draw_sign(self.layout.results_x, (y + y_above) / 2, "+")

    def _draw_output(self) -> None:
        output = self.explained.output
        self._draw_caption(self.layout.output, f"output, {dimensions(output.shape)}")
        # A pool's output is on the scale of its input, so that a value keeps its colour.
        reference = output if self.is_convolution else self.explained.image
        self.sheet.table(self.layout.output, output, _cell_colours(output, reference))

    def _draw_caption(self, box: Box, text: str) -> None:
        max_width = max(box.width, MIN_COLUMN_WIDTH) + SIGN_WIDTH
        draw_caption(self.sheet, box.middle_x, box.y - 0.09, text, max_width, ha="center")

    def _draw_sign(self, x: float, y: float, sign: str) -> None:
        self.sheet.text(x, y, sign, SIGN_SIZE, 1, ha="center", va="center_baseline", color=FAINT)

    # These methods draw one step.

    def draw_step(self, position: Pair) -> None:
        """Draw the window and the arithmetic that make the value at this row and column of the output."""
        explained, sheet = self.explained, self.sheet
        window = explained.window(position)
        padded_rows = explained.row_taps.padded_lines[position[0]]
        padded_columns = explained.column_taps.padded_lines[position[1]]
        for index, row in enumerate(self.layout.rows):
            self._mark_window(row.input, padded_rows, padded_columns)
            window_colours = self.input_colours[index][np.ix_(padded_rows, padded_columns)]
            sheet.table(row.window, window[index], window_colours)
            self._mark(row.window)
            if row.products:
                products = window[index] * explained.kernels[index]
                sheet.table(row.products, products, np.full((*self.window_shape, 3), WHITE, np.uint8))
                self._draw_result(row, "sum", products.sum(dtype=np.float64))
            else:
                self._draw_result(row, method_of(explained.layer), explained.output[position])
        self._cover_output_after(position)
        self._mark(self.layout.output.cells(explained.output.shape, *position))
        y = self.layout.bottom + 0.35
        sheet.text(MARGIN, y, _equation(explained, position), EQUATION_SIZE, sheet.width - 2 * MARGIN)

    def _draw_result(self, row: ChannelRow, caption: str, value: float) -> None:
        x, y = self.layout.results_x, row.input.middle_y
        draw_caption(self.sheet, x, y - 0.08, caption, max_width=1.2, ha="center")
        self.sheet.text(x, y, number(value), RESULT_SIZE, max_width=1.25, ha="center", weight="bold")

    def _mark(self, box: Box) -> None:
        """Outline a box in green with dark edges. A small box gets a thinner line."""
        width = min(3, 15 * min(box.width, box.height))
        self.sheet.rectangle(box, edge=MARK_EDGE_COLOUR, linewidth=1.6 * width)
        self.sheet.rectangle(box, edge=MARK_COLOUR, linewidth=width)

    def _mark_window(self, input_box: Box, rows: np.ndarray, columns: np.ndarray) -> None:
        """Outline the window on the input. A dilated one is marked tap by tap, within a dashed outline."""
        grid = self.padded.shape[1:]
        extent = rows[-1] - rows[0] + 1, columns[-1] - columns[0] + 1
        outline = input_box.cells(grid, rows[0], columns[0], *extent)
        if extent == self.window_shape:
            self._mark(outline)
            return
        self.sheet.rectangle(outline, edge=MARK_COLOUR, linewidth=1.5, linestyle="--")
        for row in rows:
            for column in columns:
                self._mark(input_box.cells(grid, row, column))

    def _cover_output_after(self, position: Pair) -> None:
        """Hide the values that later steps make."""
        row, column = position
        box = self.layout.output
        grid = self.explained.output.shape
        height, width = grid
        rest_of_row = box.cells(grid, row, column + 1, rows=1, columns=width - column - 1)
        rows_below = box.cells(grid, row + 1, 0, rows=height - row - 1, columns=width)
        self.sheet.rectangle(rest_of_row, UNFILLED_COLOUR)
        self.sheet.rectangle(rows_below, UNFILLED_COLOUR)
        self.sheet.borders(box, grid)


def _equation(explained: ExplainedMap, position: Pair) -> str:
    """Write the arithmetic behind one value on one line."""
    if isinstance(explained.layer, Convolution):
        expression = _sum_of_products(explained.window(position) * explained.kernels, explained.bias)
    else:
        values = explained.pooled_values(position)
        listed = ", ".join(map(number, values)) if len(values) <= MAX_TERMS else f"{len(values)} values"
        expression = f"{method_of(explained.layer)}({listed})"
    row, column = position
    return f"output[{row}, {column}] = {expression} = {number(explained.output[position])}"


def _sum_of_products(products: np.ndarray, bias: float | None) -> str:
    """Write out (channels, kh, kw) products one by one if they are few, or else as a sum for each channel."""
    channel_sums = products.sum((1, 2), dtype=np.float64)
    if len(products) == 1 and products.size <= MAX_TERMS:
        terms = [operand(product) for product in products.flat]
    else:
        terms = [operand(channel_sum) for channel_sum in channel_sums[:MAX_CHANNELS]]
    other_sums = channel_sums[MAX_CHANNELS:]
    if len(other_sums) > 0:
        terms.append(f"{operand(other_sums.sum())} from {other_channels(len(other_sums))}")
    if bias is not None:
        terms.append(f"bias {operand(bias)}")
    return " + ".join(terms)
