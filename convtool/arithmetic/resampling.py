"""Resizing of maps, with the same results as Pillow.

Throughout, `step` is the number of input pixels for each output pixel.
"""

import math

import numpy as np

# Each method's filter reaches this far from its centre, in input or output pixels, whichever are larger.
SUPPORT = {"nearest": 0, "box": 0.5, "bilinear": 1, "bicubic": 2}
# Pillow holds the source box in float32, so rows that were further than this from the top would shift.
MAX_BLOCK_INPUT_ROWS = 128
MIN_BLOCK_OUTPUT_ROWS = 8

Span = tuple[float, float]  # from edge to edge, in input pixels


def reach(method: str, step: float) -> int:
    """Return how many input pixels beyond its own span an output pixel may draw on."""
    return math.ceil(SUPPORT[method] * max(1, step)) + 1


def nearest_pixels(corner: float, step: float, count: int) -> np.ndarray:
    """Return the index of the input pixel that each of `count` outputs takes, along one axis.

    The first output's edge is at `corner`, in input pixels. Pillow finds an output's centre by adding the
    step again and again from the picture's edge. Where a centre lies between two pixels, the rounding of that
    sum picks one, so the same sum is made here.
    """
    # The tolerance and the rounding remove the error of a corner that is a whole number of steps.
    cropped_outputs = max(0, math.floor(corner / step + 1e-6))
    steps = np.full(cropped_outputs + count, step, np.float64)
    steps[0] = round(corner - cropped_outputs * step, 9) + step / 2
    return steps.cumsum()[cropped_outputs:].astype(np.intp)


def resample(x: np.ndarray, method: str, size: tuple[int, int], rows: Span, columns: Span) -> np.ndarray:
    """Resize the region of (N, C, H, W) that the spans give to (N, C, *size), with antialiasing."""
    from PIL import Image

    height, width = size
    out = np.empty((*x.shape[:2], height, width), np.float32)
    step = (rows[1] - rows[0]) / height
    margin = reach(method, step)
    keeps_whole_rows = step == 1 and rows[0] % 1 == 0  # Whole numbers are exact in float32.
    block_rows = height if keeps_whole_rows else max(MIN_BLOCK_OUTPUT_ROWS, int(MAX_BLOCK_INPUT_ROWS / step))
    for first in range(0, height, block_rows):
        count = min(block_rows, height - first)
        top = rows[0] + first * step
        bottom = min(rows[0] + (first + count) * step, x.shape[2])
        start = max(0, math.floor(top) - margin)
        source = x[:, :, start : math.ceil(bottom) + margin]
        box = columns[0], top - start, columns[1], bottom - start
        for item, channel in np.ndindex(x.shape[:2]):
            image = Image.fromarray(source[item, channel])
            resized = image.resize((width, count), Image.Resampling[method.upper()], box)
            out[item, channel, first : first + count] = np.asarray(resized)
    return out
