"""Pooling. Windows may hang over the edge, and then only the pixels inside take part."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.flat_maps import glimpse
from convtool.arithmetic.median import median
from convtool.arithmetic.windows import FEW, along

COMBINE: dict[str, tuple[np.ufunc, float]] = {
    "max": (np.maximum, -np.inf),
    "min": (np.minimum, np.inf),
    "mean": (np.add, 0),
}
BLOCK_BYTES = 3 << 20


class Axis(NamedTuple):
    """The windows along one axis. They hang over the array by `before` and `after`."""

    size: int
    stride: int
    before: int = 0
    after: int = 0

    def starts(self, length: int) -> np.ndarray:
        return np.arange(-self.before, length + self.after - self.size + 1, self.stride)

    def counts(self, length: int) -> np.ndarray:
        """How many pixels each window has inside."""
        starts = self.starts(length)
        return np.asarray(np.minimum(starts + self.size, length) - np.maximum(starts, 0))

    def taps(self, length: int, windows: int) -> list[tuple[slice, slice]]:
        """For each place in a window: the windows that have a pixel there, and those pixels."""
        taps = []
        for offset in range(-self.before, self.size - self.before):
            first = max(0, math.ceil(-offset / self.stride))
            stop = min(windows, math.ceil((length - offset) / self.stride))
            if first < stop:
                pixels = slice(
                    first * self.stride + offset, (stop - 1) * self.stride + offset + 1, self.stride
                )
                taps.append((slice(first, stop), pixels))
        return taps

    def trimmed(self, length: int) -> "Axis":
        """The same windows, without the taps that lie outside in every one of them."""
        first, last = self.starts(length)[[0, -1]].tolist()
        early, late = max(0, -last), max(0, first + self.size - length)
        return Axis(self.size - early - late, self.stride, self.before - early, self.after - late)


def pool(
    x: np.ndarray, method: str, down: Axis, across: Axis, absent: np.ndarray | None = None
) -> np.ndarray:
    """(N, C, H, W) to (N, C, h, w). Only the median heeds `absent`, a mask of pixels that take no part."""
    down, across = down.trimmed(x.shape[2]), across.trimmed(x.shape[3])
    if method == "sample":
        rows, columns = down.starts(x.shape[2]).clip(0), across.starts(x.shape[3]).clip(0)
        return x.take(rows, 2).take(columns, 3)
    if method == "median":
        overhang = [(0, 0), (0, 0), down[2:], across[2:]]
        if np.any(overhang):
            inside = np.zeros((1, 1, *x.shape[2:]), bool) if absent is None else absent
            x, absent = np.pad(x, overhang), np.pad(inside, overhang, constant_values=True)
        return median(x, (down.size, across.size), (down.stride, across.stride), absent=absent)
    if method == "std":
        wide = x.astype(np.float64)
        variance = pool(wide * wide, "mean", down, across) - pool(wide, "mean", down, across) ** 2
        # Rounding leaves a little variance in a window of equal values.
        variance[pool(x, "max", down, across) == pool(x, "min", down, across)] = 0
        return np.asarray(np.sqrt(variance.clip(0)), np.float32)
    if down.size <= FEW:
        rows = _pool_axis(x, method, 2, down)
    else:  # a block of columns at a time, since a tall window makes several copies of what it spans
        step = max(64, BLOCK_BYTES // x[..., 0].nbytes)
        lefts = range(0, x.shape[3], step)
        rows = np.concatenate([_pool_axis(x[..., left : left + step], method, 2, down) for left in lefts], 3)
    pooled = _pool_axis(rows, method, 3, across)
    if method == "mean":
        _restore_constants(x, pooled)
    return pooled


def unpool(
    x: np.ndarray, pooled: np.ndarray, gradient: np.ndarray, method: str, down: Axis, across: Axis
) -> np.ndarray:
    """The gradient at x, from that at its maximum, minimum or mean. Of equal pixels, the first gets it;
    but in a window of the whole map, which may have very many, they share it."""
    (height, width), (rows, columns) = x.shape[2:], pooled.shape[2:]
    if method == "mean":
        gradient /= np.outer(down.counts(height), across.counts(width)).astype(np.float32)
    if down.counts(height).tolist() == [height] and across.counts(width).tolist() == [width]:
        if method == "mean":
            return np.broadcast_to(gradient, x.shape)
        is_extreme = (x == pooled).astype(np.float32)
        return np.asarray(is_extreme * (gradient / is_extreme.sum((2, 3), keepdims=True)))
    # Where each pixel lies in just one window, nothing needs clearing or adding up.
    is_tiled = all(
        axis.size == axis.stride and axis.counts(length).sum() == length
        for axis, length in ((down, height), (across, width))
    )
    out = np.empty_like(x) if is_tiled else np.zeros_like(x)
    unclaimed = np.ones_like(pooled, bool)
    for (window_rows, pixel_rows), (window_columns, pixel_columns) in product(
        down.taps(height, rows), across.taps(width, columns)
    ):
        windows, pixels = (..., window_rows, window_columns), (..., pixel_rows, pixel_columns)
        wins: np.ndarray | bool = True
        if method != "mean":
            wins = x[pixels] == pooled[windows]
            wins &= unclaimed[windows]
            unclaimed[windows] ^= wins
        if is_tiled:
            np.multiply(gradient[windows], wins, out=out[pixels])
        else:
            out[pixels] += gradient[windows] * wins
    return out


def _pool_axis(x: np.ndarray, method: str, axis: int, windows: Axis) -> np.ndarray:
    (size, stride, before, after), length = windows, x.shape[axis]
    combine, neutral = COMBINE[method]
    if before or after:
        x = np.pad(
            x, [(before, after) if each == axis else (0, 0) for each in range(4)], constant_values=neutral
        )
    pooled = along(combine, x, axis, size, stride)
    if method == "mean" and size > 1:
        counts = windows.counts(length).astype(x.dtype)
        pooled /= (counts[:, None] if axis == 2 else counts) if before or after else size
    return pooled


def _restore_constants(x: np.ndarray, means: np.ndarray) -> None:
    """The mean of equal values would round one way in a whole window and another at the edge."""
    for at in zip(*np.nonzero((glimpse(x) == x[:, :, :1, :1]).all((2, 3))), strict=True):
        if means.flags.writeable and (x[at] == x[at][0, 0]).all():
            means[at] = x[at][0, 0]
