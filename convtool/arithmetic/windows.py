"""The maximum, minimum or sum of sliding windows, taken along one axis at a time."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convtool.terms import Pair

FEW_TAPS = 12  # Up to this many taps, combining shifted views is faster than a reduction.
MAX_REREADS = 3  # If more windows than this read each pixel, it is faster for them to share their work.
MAX_FLOAT32_TERMS = 64  # A longer running sum in float32 would drift.


def along_axis(
    combine: np.ufunc, x: np.ndarray, axis: int, size: int, stride: int, dilation: int = 1
) -> np.ndarray:
    """Reduce with `combine` each window of `size` taps that lies within `x` along one axis.

    The result is a new array, except that it is a view of `x` if the size is 1.
    """
    lines = x.swapaxes(0, axis)
    positions = len(lines) - (size - 1) * dilation  # where a window could start, at a stride of 1
    window_count = math.ceil(positions / stride)
    if size <= FEW_TAPS:
        taps = [lines[tap * dilation :][:positions:stride] for tap in range(size)]
        out = _combine_taps(combine, taps)
    elif min(size / stride, window_count) <= MAX_REREADS:
        out = _reduce_each_window(combine, lines, size, stride, dilation)
    else:
        out = _reduce_by_doubling(combine, lines, size, stride, dilation)
    return out.swapaxes(0, axis)


def _combine_taps(combine: np.ufunc, taps: list[np.ndarray]) -> np.ndarray:
    if len(taps) == 1:
        return taps[0]
    out: np.ndarray = combine(taps[0], taps[1])
    for tap in taps[2:]:
        combine(out, tap, out=out)
    return out


def _reduce_each_window(
    combine: np.ufunc, lines: np.ndarray, size: int, stride: int, dilation: int
) -> np.ndarray:
    # NumPy sums pairwise, and so accurately, only along an axis that is contiguous in memory.
    would_drift = combine is np.add and size > MAX_FLOAT32_TERMS and lines.strides[0] != lines.itemsize
    windows = sliding_window_view(lines, (size - 1) * dilation + 1, 0)[::stride, ..., ::dilation]
    reduced: np.ndarray = combine.reduce(windows, -1, np.float64 if would_drift else None)
    return reduced.astype(lines.dtype, copy=False)


def _reduce_by_doubling(
    combine: np.ufunc, lines: np.ndarray, size: int, stride: int, dilation: int
) -> np.ndarray:
    """Reduce overlapping windows in about log2(size) passes, by joining runs of 1, 2, 4... taps.

    A window is one run for each bit of its size. For example, 13 taps are runs of 1, 4 and 8.
    """
    positions = len(lines) - (size - 1) * dilation
    pieces = []
    run = 1  # `lines[i]` always combines the `run` taps that start at i.
    while run <= size:
        if size & run:
            taps_before = size % run
            pieces.append(lines[taps_before * dilation :][:positions:stride])
        if 2 * run <= size:
            lines = combine(lines[: -run * dilation], lines[run * dilation :])
        run *= 2
    out = pieces.pop()  # The longest run is a temporary array, so it can be overwritten.
    for piece in pieces:
        combine(out, piece, out=out)
    return out


def over_windows(
    combine: np.ufunc, x: np.ndarray, size: Pair, stride: Pair, dilation: Pair = (1, 1)
) -> np.ndarray:
    """Reduce each window of (..., H, W) with `combine`, such as `np.add`, and return (..., h, w)."""
    rows = along_axis(combine, x, -2, size[0], stride[0], dilation[0])
    return along_axis(combine, rows, -1, size[1], stride[1], dilation[1])


def windows_covering(mask: np.ndarray, size: Pair, stride: Pair, dilation: Pair = (1, 1)) -> np.ndarray:
    """Return a mask, (..., h, w), of the windows that have a tap on a true pixel of `mask`, (..., H, W)."""
    return over_windows(np.logical_or, mask, size, stride, dilation)
