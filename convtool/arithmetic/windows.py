"""The maximum, minimum or sum of sliding windows, an axis at a time."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convtool.terms import Pair

FEW = 12  # up to this many taps, combining shifted views beats a reduction


def along(combine: np.ufunc, x: np.ndarray, axis: int, size: int, stride: int, gap: int = 1) -> np.ndarray:
    """Of the windows that lie within x, whose taps are `gap` apart. A new array, unless the size is 1."""
    lines, reach = x.swapaxes(0, axis), (size - 1) * gap
    starts = len(lines) - reach
    if size <= FEW:
        out, *others = (lines[tap * gap :][:starts:stride] for tap in range(size))
        for number, other in enumerate(others):
            out = combine(out, other, out=out if number else None)
    elif min(size / stride, math.ceil(starts / stride)) <= 3:
        # NumPy sums pairwise only along memory; across it, a long float32 sum would drift.
        drifts = combine is np.add and size > 64 and lines.strides[0] != lines.itemsize
        windows = sliding_window_view(lines, reach + 1, 0)[::stride, ..., ::gap]
        out = combine.reduce(windows, -1, np.float64 if drifts else None).astype(x.dtype, copy=False)
    else:
        # Overlapping windows share work: join runs of 1, 2, 4... taps, and take those that sum to the size.
        pieces, run = [], 1
        while run <= size:
            if size & run:
                pieces.append(lines[size % run * gap :][:starts:stride])
            if 2 * run <= size:
                lines = combine(lines[: -run * gap], lines[run * gap :])
            run *= 2
        out = pieces.pop()
        for piece in pieces:
            combine(out, piece, out=out)
    return out.swapaxes(0, axis)


def over_windows(
    combine: np.ufunc, x: np.ndarray, size: Pair, stride: Pair, gap: Pair = (1, 1)
) -> np.ndarray:
    """(..., H, W) to (..., h, w)."""
    return along(combine, along(combine, x, -2, size[0], stride[0], gap[0]), -1, size[1], stride[1], gap[1])


def covering(marked: np.ndarray, size: Pair, stride: Pair, gap: Pair = (1, 1)) -> np.ndarray:
    """Which windows have a tap on a marked pixel."""
    return over_windows(np.logical_or, marked, size, stride, gap)
