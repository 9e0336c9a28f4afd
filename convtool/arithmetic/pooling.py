"""Pooling and its gradient. Windows may hang over the edge, and then only the pixels inside take part."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.flat_maps import sample_middle_row
from convtool.arithmetic.windows import FEW_TAPS, along_axis

# These methods can pool one axis at a time. Each has the function that combines two values, and the value
# that this function ignores, which serves as padding.
COMBINE: dict[str, tuple[np.ufunc, float]] = {
    "max": (np.maximum, -np.inf),
    "min": (np.minimum, np.inf),
    "mean": (np.add, 0),
}
BLOCK_BYTES = 3 << 20
MIN_BLOCK_COLUMNS = 64


class Axis(NamedTuple):
    """The windows along one axis. They hang over the array's two ends by `before` and `after` pixels.

    In the methods, `length` is the array's length along this axis.
    """

    size: int
    stride: int
    before: int = 0
    after: int = 0

    def starts(self, length: int) -> np.ndarray:
        """Return the index of each window's first tap, which is negative if it lies before the array."""
        return np.arange(-self.before, length + self.after - self.size + 1, self.stride)

    def counts(self, length: int) -> np.ndarray:
        """Return how many of each window's taps lie inside the array."""
        starts = self.starts(length)
        return np.asarray(np.minimum(starts + self.size, length) - np.maximum(starts, 0))

    def is_one_window(self, length: int) -> bool:
        """Tell whether there is a single window, which covers every pixel."""
        return bool(self.counts(length).tolist() == [length])

    def is_partition(self, length: int) -> bool:
        """Tell whether every pixel lies in exactly one window."""
        return self.size == self.stride and bool(self.counts(length).sum() == length)

    def taps(self, length: int, window_count: int) -> list[tuple[slice, slice]]:
        """List for each tap the windows in which it lies inside the array, and the pixels that it reads."""
        taps = []
        for offset in range(-self.before, self.size - self.before):
            first = max(0, math.ceil(-offset / self.stride))
            stop = min(window_count, math.ceil((length - offset) / self.stride))
            if first < stop:
                first_pixel = first * self.stride + offset
                last_pixel = (stop - 1) * self.stride + offset
                taps.append((slice(first, stop), slice(first_pixel, last_pixel + 1, self.stride)))
        return taps

    def trimmed(self, length: int) -> "Axis":
        """Return the same windows, without the taps that lie outside the array in every one of them."""
        first_start, last_start = self.starts(length)[[0, -1]].tolist()
        leading = max(0, -last_start)
        trailing = max(0, first_start + self.size - length)
        return Axis(self.size - leading - trailing, self.stride, self.before - leading, self.after - trailing)


def pool(x: np.ndarray, method: str, down: Axis, across: Axis) -> np.ndarray:
    """Pool (N, C, H, W) into (N, C, h, w), by one of `POOL_METHODS`."""
    down = down.trimmed(x.shape[2])
    across = across.trimmed(x.shape[3])
    if method == "sample":
        rows = down.starts(x.shape[2]).clip(0)
        columns = across.starts(x.shape[3]).clip(0)
        return x.take(rows, 2).take(columns, 3)
    if method == "median":
        return _pool_median(x, down, across)
    if method == "std":
        return _pool_std(x, down, across)
    pooled = _pool_axis(_pool_vertically(x, method, down), method, 3, across)
    if method == "mean":
        _restore_constant_maps(x, pooled)
    return pooled


def _pool_median(x: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
    from convtool.arithmetic.median import median

    overhang = [(0, 0), (0, 0), (down.before, down.after), (across.before, across.after)]
    outside = None
    if np.any(overhang):
        outside = np.pad(np.zeros((1, 1, *x.shape[2:]), bool), overhang, constant_values=True)
        x = np.pad(x, overhang)
    return median(x, (down.size, across.size), (down.stride, across.stride), absent=outside)


def _pool_std(x: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
    precise = x.astype(np.float64)
    variance = pool(precise * precise, "mean", down, across) - pool(precise, "mean", down, across) ** 2
    # Rounding leaves a little variance in a window of equal values.
    variance[pool(x, "max", down, across) == pool(x, "min", down, across)] = 0
    return np.asarray(np.sqrt(variance.clip(0)), np.float32)


def _pool_vertically(x: np.ndarray, method: str, down: Axis) -> np.ndarray:
    if down.size <= FEW_TAPS:
        return _pool_axis(x, method, 2, down)
    # A tall window makes several copies of what it spans, so it takes a block of columns at a time.
    columns = max(MIN_BLOCK_COLUMNS, BLOCK_BYTES // x[..., 0].nbytes)
    blocks = [x[..., left : left + columns] for left in range(0, x.shape[3], columns)]
    return np.concatenate([_pool_axis(block, method, 2, down) for block in blocks], 3)


def _pool_axis(x: np.ndarray, method: str, axis: int, windows: Axis) -> np.ndarray:
    """Pool (N, C, H, W) along axis 2 or 3, by a method of `COMBINE`."""
    length = x.shape[axis]
    combine, neutral = COMBINE[method]
    overhangs = windows.before or windows.after
    if overhangs:
        padding = [(0, 0)] * x.ndim
        padding[axis] = (windows.before, windows.after)
        x = np.pad(x, padding, constant_values=neutral)
    pooled = along_axis(combine, x, axis, windows.size, windows.stride)
    if method == "mean" and windows.size > 1:
        if overhangs:
            counts = windows.counts(length).astype(x.dtype)
            pooled /= counts[:, None] if axis == 2 else counts
        else:
            pooled /= windows.size
    return pooled


def _restore_constant_maps(x: np.ndarray, means: np.ndarray) -> None:
    """Give a constant map its exact value, since a mean rounds differently in a window at the edge."""
    if not means.flags.writeable:
        return  # The windows are single pixels, and `means` is a view of the input.
    may_be_constant = (sample_middle_row(x) == x[:, :, :1, :1]).all((2, 3))
    for item, channel in zip(*np.nonzero(may_be_constant), strict=True):
        corner = x[item, channel, 0, 0]
        if (x[item, channel] == corner).all():
            means[item, channel] = corner


def unpool(
    x: np.ndarray, pooled: np.ndarray, gradient: np.ndarray, method: str, down: Axis, across: Axis
) -> np.ndarray:
    """Return the gradient at `x`, (N, C, H, W), from the gradient at `pooled`, (N, C, h, w).

    The method is max, min or mean, and for a mean `gradient` is overwritten. Where pixels tie for a maximum
    or minimum, the first gets the gradient. In a window of the whole map very many may tie, so they share it.
    """
    height, width = x.shape[2:]
    if method == "mean":
        gradient /= np.outer(down.counts(height), across.counts(width)).astype(np.float32)
    if not (down.is_one_window(height) and across.is_one_window(width)):
        return _unpool_by_tap(x, pooled, gradient, method, down, across)
    if method == "mean":
        return np.broadcast_to(gradient, x.shape)
    is_extreme = (x == pooled).astype(np.float32)
    return np.asarray(is_extreme * (gradient / is_extreme.sum((2, 3), keepdims=True)))


def _unpool_by_tap(
    x: np.ndarray, pooled: np.ndarray, gradient: np.ndarray, method: str, down: Axis, across: Axis
) -> np.ndarray:
    """Pass the gradient back through one tap of all the windows at a time."""
    height, width = x.shape[2:]
    # If each pixel lies in exactly one window, nothing needs clearing or adding up.
    is_partition = down.is_partition(height) and across.is_partition(width)
    out = np.empty_like(x) if is_partition else np.zeros_like(x)
    unclaimed = np.ones_like(pooled, bool)  # the windows whose extreme pixel has not been met yet
    taps = product(down.taps(height, pooled.shape[2]), across.taps(width, pooled.shape[3]))
    for (window_rows, pixel_rows), (window_columns, pixel_columns) in taps:
        windows = (..., window_rows, window_columns)
        pixels = (..., pixel_rows, pixel_columns)
        receives: np.ndarray | bool = True
        if method != "mean":
            receives = x[pixels] == pooled[windows]
            receives &= unclaimed[windows]
            unclaimed[windows] ^= receives
        if is_partition:
            np.multiply(gradient[windows], receives, out=out[pixels])
        else:
            out[pixels] += gradient[windows] * receives
    return out
