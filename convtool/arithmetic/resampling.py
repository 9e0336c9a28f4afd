"""Stretch maps to another size, as Pillow does."""

import math

import numpy as np

SUPPORT = {
    "nearest": 0,
    "box": 0.5,
    "bilinear": 1,
    "bicubic": 2,
}  # how far each method reaches, in the larger pixels
MOST_LINES = 128  # Pillow holds its box in float32, so further from the top its rows would shift

Span = tuple[float, float]  # from edge to edge, in input pixels


def reach(method: str, step: float) -> int:
    """The input pixels beyond its own span that an output pixel may draw on."""
    return math.ceil(SUPPORT[method] * max(1, step)) + 1


def nearest_pixels(corner: float, step: float, count: int) -> np.ndarray:
    """Give the input pixel that each of `count` outputs takes, along one axis.

    Pillow finds an output's centre by adding the step again and again from the picture's edge. Where a centre
    lies between two pixels, the rounding of that sum picks one, so the same sum is made here.
    """
    cropped = max(0, math.floor(corner / step + 1e-6))
    steps = np.full(cropped + count, step, np.float64)
    steps[0] = round(corner - cropped * step, 9) + step / 2
    return steps.cumsum()[cropped:].astype(np.intp)


def resample(x: np.ndarray, method: str, size: tuple[int, int], rows: Span, columns: Span) -> np.ndarray:
    """Resize (N, C, H, W) to (N, C, *size) with antialiasing, from the region that the spans give."""
    from PIL import Image

    out = np.empty((*x.shape[:2], *size), np.float32)
    step = (rows[1] - rows[0]) / size[0]
    block = size[0] if step == 1 and rows[0] % 1 == 0 else max(8, int(MOST_LINES / step))
    for first in range(0, size[0], block):
        count = min(block, size[0] - first)
        top, bottom = rows[0] + first * step, min(rows[0] + (first + count) * step, x.shape[2])
        start = max(0, math.floor(top) - reach(method, step))
        lines = x[:, :, start : math.ceil(bottom) + reach(method, step)]
        box = columns[0], top - start, columns[1], bottom - start
        for at in np.ndindex(x.shape[:2]):
            plane = Image.fromarray(lines[at]).resize((size[1], count), Image.Resampling[method.upper()], box)
            out[at][first : first + count] = np.asarray(plane)
    return out
