"""One map of a convolution as a dense layer's matrix, with each shared weight in a colour of its own."""

from typing import BinaryIO

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import hsv_to_rgb

from convtool.drawing.explain.as_matrix import check_entry_count, pixel_indices
from convtool.drawing.explain.headings import SIGN_SIZE, draw_caption, draw_heading
from convtool.drawing.explain.steps import ExplainedMap
from convtool.drawing.figures.sheet import FAINT, FRAME, INK, MARGIN, Box, Sheet, drawing
from convtool.drawing.windows import OUTSIDE
from convtool.drawing.wording import TURNED, is_turned, joined, number
from convtool.errors import counted
from convtool.terms import Pair, dimensions

MAX_ROWS = 256
MAX_COLUMNS = 576
MAX_KERNELS = 6

SUM_COLOUR = (90, 90, 90)  # This marks a sum of weights, where a border puts two taps on one pixel.
VECTOR_GREY = 243
GREY_IN_SET3 = 8  # This colour of matplotlib's Set3 would look like the vectors.
GOLDEN_ANGLE = 0.381966  # This is in turns. Hues that step by it stay far from their neighbours.

# These lengths are in inches.
SHEET_WIDTH = 16.0
KERNELS_CAPTION_BOTTOM = 1.35
KERNELS_TOP = 1.42
KERNEL_GAP = 0.3
MAX_KERNEL_HEIGHT = 1.3
MAX_KERNEL_WIDTH = 1.4 * MAX_KERNEL_HEIGHT
MATRIX_TOP = 4.0
MAX_MATRIX_WIDTH = 13.4
MAX_MATRIX_HEIGHT = 7.0
MAX_CELL = 0.42
MIN_VECTOR_THICKNESS = 0.15
INPUT_GAP = 0.5
OUTPUT_GAP = 0.6
CAPTION_GAP = 0.07
CAPTION_WIDTH = 8


def write_matrix(out: BinaryIO, kind: str, explained: ExplainedMap, position: Pair) -> None:
    """Write the picture in the format `kind`. The row that makes the value at `position` is outlined."""
    check_entry_count(explained.output.size * explained.kernels.size)
    weight_colours = _weight_colours(explained.kernels.size)
    values, pixels = _entries(explained, weight_colours)
    rows, columns = values.shape
    cell = min(MAX_CELL, MAX_MATRIX_WIDTH / columns, MAX_MATRIX_HEIGHT / rows)
    thickness = max(cell, MIN_VECTOR_THICKNESS)
    matrix_box = Box(MARGIN, MATRIX_TOP, cell * columns, cell * rows)
    input_box = Box(matrix_box.x, matrix_box.y - thickness - INPUT_GAP, matrix_box.width, thickness)
    output_box = Box(matrix_box.right + OUTPUT_GAP, matrix_box.y, 1.5 * thickness, matrix_box.height)
    with drawing():
        sheet = Sheet(SHEET_WIDTH, matrix_box.bottom + MARGIN)
        _draw_heading(sheet, explained, has_sums=bool((pixels == SUM_COLOUR).all(2).any()))
        _draw_kernels(sheet, explained, weight_colours)
        for box, caption in (
            (input_box, "the input, flattened: one value for each column"),
            (output_box, "output"),
            (matrix_box, _matrix_caption(explained, (rows, columns))),
        ):
            draw_caption(sheet, box.x, box.y - CAPTION_GAP, caption, CAPTION_WIDTH)
        _draw_vector(sheet, input_box, explained.image.reshape(1, -1)[:, :columns])
        _draw_vector(sheet, output_box, explained.output.reshape(-1, 1)[:rows])
        _draw_matrix(sheet, matrix_box, values, pixels)
        outlined_row = position[0] * explained.output.shape[1] + position[1]
        if outlined_row < rows:
            for box in (matrix_box, output_box):
                sheet.rectangle(box.cells((rows, 1), outlined_row, 0), edge=INK, linewidth=min(2, 10 * cell))
        sheet.save(out, kind)


def _weight_colours(count: int) -> np.ndarray:
    """Return distinct colours that are light enough to write on, as uint8 of shape (count, 3)."""
    set3 = colormaps["Set3"]
    pastels = np.delete(set3(np.arange(set3.N), bytes=True), GREY_IN_SET3, 0)
    if count <= len(pastels):
        return pastels[:count, :3]
    indices = np.arange(count)
    hues = indices * GOLDEN_ANGLE % 1
    saturations = 0.3 + 0.2 * (indices % 3)
    brightnesses = 1 - 0.15 * (indices % 2)
    return np.asarray(255 * hsv_to_rgb(np.stack([hues, saturations, brightnesses], 1)), np.uint8)


def _entries(explained: ExplainedMap, weight_colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, columns) of the matrix that are drawn, and their colours. A blank entry is NaN."""
    # A row of this gives the matrix column in which each weight stands.
    columns_of_taps = pixel_indices(explained.convolution, explained.image.shape)[:, :, explained.channels]
    columns_of_taps = columns_of_taps.reshape(explained.output.size, -1)[:MAX_ROWS]
    column_count = min(explained.image.size, MAX_COLUMNS)
    rows, taps = np.nonzero((columns_of_taps != OUTSIDE) & (columns_of_taps < column_count))
    entries = rows, columns_of_taps[rows, taps]

    shape = len(columns_of_taps), column_count
    values = np.zeros(shape)
    np.add.at(values, entries, explained.kernels.flat[taps])
    weight_counts = np.zeros(shape, int)
    np.add.at(weight_counts, entries, 1)
    pixels = np.full((*shape, 3), 255, np.uint8)
    pixels[entries] = weight_colours[taps]
    pixels[weight_counts > 1] = SUM_COLOUR
    return np.where(weight_counts > 0, values, np.nan), pixels


def _draw_heading(sheet: Sheet, explained: ExplainedMap, has_sums: bool) -> None:
    plus_bias = f", plus the bias {number(explained.bias)}," if explained.bias else ""
    notes = [
        f"Each row holds the same {counted(explained.kernels.size, 'weight')}, moved along.",
        f"A row times the input{plus_bias} is one output.",
    ]
    if has_sums:
        notes.append("Dark cells are sums of weights, where the border repeats a pixel.")
    draw_heading(sheet, f"{explained.title} as a dense layer", notes, MAX_MATRIX_WIDTH)


def _draw_kernels(sheet: Sheet, explained: ExplainedMap, weight_colours: np.ndarray) -> None:
    count, height, width = explained.kernels.shape
    notes = ["the kernel" if count == 1 else f"the kernel's {counted(count, 'channel')}"]
    if count > MAX_KERNELS:
        notes.append(f"the first {MAX_KERNELS} shown")
    if is_turned(explained.layer):
        notes.append(TURNED)
    draw_caption(sheet, MARGIN, KERNELS_CAPTION_BOTTOM, joined(*notes), CAPTION_WIDTH)
    cell = min(MAX_CELL, MAX_KERNEL_HEIGHT / height, MAX_KERNEL_WIDTH / width)
    kernel_colours = weight_colours.reshape(count, height, width, 3)
    for index, kernel in enumerate(explained.kernels[:MAX_KERNELS]):
        box = Box(MARGIN + index * (cell * width + KERNEL_GAP), KERNELS_TOP, cell * width, cell * height)
        sheet.table(box, kernel, kernel_colours[index])


def _matrix_caption(explained: ExplainedMap, drawn_shape: Pair) -> str:
    full_shape = explained.output.size, explained.image.size
    caption = f"the {dimensions(full_shape)} matrix; blank is 0"
    return caption if drawn_shape == full_shape else f"the first {dimensions(drawn_shape)} of {caption}"


def _draw_vector(sheet: Sheet, box: Box, values: np.ndarray) -> None:
    sheet.table(box, values, np.full((*values.shape, 3), VECTOR_GREY, np.uint8))


def _draw_matrix(sheet: Sheet, box: Box, values: np.ndarray, pixels: np.ndarray) -> None:
    """Draw the matrix, and the arrow from it to the output."""
    sheet.picture(box, pixels)
    sheet.borders(box, values.shape, FRAME, min_cell=0.1)
    sheet.numbers(box, values, pixels)
    arrow_x = box.right + OUTPUT_GAP / 2
    sheet.text(arrow_x, box.middle_y, "→", SIGN_SIZE, 1, ha="center", va="center", color=FAINT)
