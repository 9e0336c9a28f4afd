"""One map of a convolution as a dense layer's matrix, with each shared weight in a colour of its own."""

from typing import BinaryIO

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import hsv_to_rgb

from convtool import limits
from convtool.drawing.explain.as_matrix import MOST_ENTRIES, window_pixels
from convtool.drawing.explain.steps import Slide
from convtool.drawing.figures.sheet import FAINT, FRAME, INK, MARGIN, Box, Sheet, drawing
from convtool.drawing.windows import OUTSIDE
from convtool.drawing.wording import TURNED, is_turned, joined, number
from convtool.errors import counted
from convtool.terms import Pair, dimensions

MOST_SHOWN, MOST_KERNELS = (256, 576), 6
SEVERAL = (90, 90, 90)  # where a border puts two taps on one pixel
WIDTH, ROOM, CELL, KERNEL = 16.0, (13.4, 7.0), 0.42, 1.3  # in inches


def write_matrix(out: BinaryIO, kind: str, slide: Slide, at: Pair) -> None:
    """The row of the output at this place is outlined."""
    limits.check(
        "the number of entries in the matrix",
        slide.output.size * slide.kernels.size,
        MOST_ENTRIES,
        "try --resize",
    )
    colours = _colours(slide.kernels.size)
    values, pixels = _entries(slide, colours)
    rows, columns = values.shape
    cell = min(CELL, ROOM[0] / columns, ROOM[1] / rows)
    matrix, strip = Box(MARGIN, 4.0, cell * columns, cell * rows), max(cell, 0.15)
    inputs = Box(matrix.x, matrix.y - strip - 0.5, matrix.width, strip)
    outputs = Box(matrix.right + 0.6, matrix.y, 1.5 * strip, matrix.height)
    whole = slide.output.size, slide.image.size
    with drawing():
        sheet = Sheet(WIDTH, matrix.bottom + MARGIN)
        _draw_headings(sheet, slide, bool((pixels == SEVERAL).all(2).any()))
        _draw_kernels(sheet, slide, colours)
        part = f"the first {dimensions(values.shape)} of " * (values.shape != whole)
        captions = {inputs: "the input, flattened: one value for each column", outputs: "output"}
        for box, caption in (
            captions | {matrix: f"{part}the {dimensions(whole)} matrix; blank is 0"}
        ).items():
            sheet.text(box.x, box.y - 0.07, caption, 12, 8, va="bottom", color=FAINT)
        for box, vector in (
            (inputs, slide.image.reshape(1, -1)[:, :columns]),
            (outputs, slide.output.reshape(-1, 1)[:rows]),
        ):
            sheet.table(box, vector, np.full((*vector.shape, 3), 243, np.uint8))
        sheet.picture(matrix, pixels)
        sheet.borders(matrix, values.shape, FRAME, finest=0.1)
        sheet.numbers(matrix, values, pixels)
        sheet.text(matrix.right + 0.3, matrix.middle[1], "→", 20, 1, ha="center", va="center", color=FAINT)
        if (row := at[0] * slide.output.shape[1] + at[1]) < rows:
            for box in matrix, outputs:
                sheet.rectangle(box.cells((rows, 1), row, 0), edge=INK, linewidth=min(2, 10 * cell))
        sheet.save(out, kind)


def _colours(count: int) -> np.ndarray:
    """uint8 (count, 3), light enough to write on. Of many, neighbours lie far apart in hue."""
    if count <= 11:
        return np.delete(colormaps["Set3"](np.arange(12), bytes=True), 8, 0)[:count, :3]  # but its grey
    at = np.arange(count)
    shades = np.stack([at * 0.381966 % 1, 0.3 + 0.2 * (at % 3), 1 - 0.15 * (at % 2)], 1)
    return np.asarray(255 * hsv_to_rgb(shades), np.uint8)


def _entries(slide: Slide, colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values, with NaN where no weight lies, and their colours."""
    under = window_pixels(slide.convolution, slide.image.shape)[:, :, slide.channels]
    under = under.reshape(slide.output.size, -1)[: MOST_SHOWN[0]]
    shape = len(under), min(slide.image.size, MOST_SHOWN[1])
    rows, taps = np.nonzero((under != OUTSIDE) & (under < shape[1]))
    places = rows, under[rows, taps]
    values, counts, pixels = np.zeros(shape), np.zeros(shape, int), np.full((*shape, 3), 255, np.uint8)
    np.add.at(values, places, slide.kernels.flat[taps])
    np.add.at(counts, places, 1)
    pixels[places] = colours[taps]
    pixels[counts > 1] = SEVERAL
    return np.where(counts, values, np.nan), pixels


def _draw_headings(sheet: Sheet, slide: Slide, has_sums: bool) -> None:
    title = joined(slide.name, f"map {slide.map_number}" * (slide.map_count > 1))
    notes = [
        f"Each row holds the same {counted(slide.kernels.size, 'weight')}, moved along.",
        "A row times the input"
        + (f", plus the bias {number(slide.bias)}," if slide.bias else "")
        + " is one output.",
        "Dark cells are sums of weights, where the border repeats a pixel." * has_sums,
    ]
    sheet.text(MARGIN, MARGIN - 0.1, f"{title} as a dense layer", 17, ROOM[0], weight="bold")
    sheet.text(MARGIN, MARGIN + 0.28, " ".join(filter(None, notes)), 12, WIDTH - 2 * MARGIN, color=FAINT)


def _draw_kernels(sheet: Sheet, slide: Slide, colours: np.ndarray) -> None:
    count, height, width = slide.kernels.shape
    cell = min(CELL, KERNEL / height, 1.4 * KERNEL / width)
    caption = joined(
        "the kernel" if count == 1 else f"the kernel's {counted(count, 'channel')}",
        f"the first {MOST_KERNELS} shown" * (count > MOST_KERNELS),
        TURNED * is_turned(slide.layer),
    )
    sheet.text(MARGIN, 1.35, caption, 12, 8, va="bottom", color=FAINT)
    for index, kernel in enumerate(slide.kernels[:MOST_KERNELS]):
        box = Box(MARGIN + index * (cell * width + 0.3), 1.42, cell * width, cell * height)
        sheet.table(box, kernel, colours.reshape(count, height, width, 3)[index])
