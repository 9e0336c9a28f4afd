"""Valid correlation of narrow maps, by unrolling whole windows (im2col).

`direct.py` makes a product for each output row, which is slow when rows are short. Here each window is copied
into one row of a matrix, so that one product covers many output rows:

    windows (positions, kh * kw * C + 1)  @  weights (kh * kw * C + 1, F)  =  output (positions, F)

The extra tap is always 1 and its weight is the bias, which saves a pass over the output.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convtool.arithmetic.blas import blas_profile
from convtool.arithmetic.kernels import FLOAT32_BYTES, Kernels
from convtool.terms import Pair

BUFFER_BYTES = 1 << 20  # This much of the unrolled windows stays in cache.
MAX_BUFFER_BYTES = 16 << 20
MIN_POSITIONS = 512  # With fewer in a product, the time that the BLAS takes to repack the weights would show.

# Maps are narrow below the first width. Tall maps of few filters suit `direct.py` down to the second.
NARROW_WIDTH = 48
VERY_NARROW_WIDTH = 12
TALL_HEIGHT = 64
MANY_FILTERS = 8


def is_narrow(filters: int, output_size: Pair) -> bool:
    """Tell whether an output of size (h, w) is narrow enough for this method to beat `direct.py`."""
    height, width = output_size
    if filters < MANY_FILTERS and height >= TALL_HEIGHT:
        return width < VERY_NARROW_WIDTH
    return width < NARROW_WIDTH


class Unrolled:
    """The `Method` that unrolls whole windows."""

    spreads_nan = False
    row_unit = 1

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels
        filters, channels, rows, columns = kernels.weights.shape
        self.window_shape = (rows, columns, channels)
        self.matrix = np.empty((rows * columns * channels + 1, filters), np.float32)
        self.matrix[:-1] = kernels.weights.transpose(2, 3, 1, 0).reshape(-1, filters)
        self.matrix[-1] = 0 if kernels.bias is None else kernels.bias

    def windows(self, pixels: np.ndarray) -> np.ndarray:
        """View (N, C, H, W) as its windows, (N, h, w, kh, kw, C), without a copy."""
        items, _, height, width = self.kernels.output_shape(pixels.shape)
        item_bytes, channel_bytes, row_bytes, column_bytes = pixels.strides
        stride, dilation = self.kernels.stride, self.kernels.dilation
        between_windows = item_bytes, row_bytes * stride[0], column_bytes * stride[1]
        within_window = row_bytes * dilation[0], column_bytes * dilation[1], channel_bytes
        return as_strided(pixels, (items, height, width, *self.window_shape), between_windows + within_window)

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """Correlate (N, C, H, W) into a new array of shape (N, F, h, w), leaving `out` unused.

        The result has its channels last in memory, so that copies and later layers get long runs.
        """
        items, filters, height, width = self.kernels.output_shape(pixels.shape)
        block_items, block_rows = self._block_size(items, height, width)
        buffer = self._new_buffer(pixels, block_items, block_rows, width)
        buffer_windows = buffer[..., :-1].reshape(
            block_items, block_rows, width, *self.window_shape, copy=False
        )
        windows = self.windows(pixels)
        result = np.empty((items, height * width, filters), np.float32)
        for first in range(0, items, block_items):
            for top in range(0, height, block_rows):
                source = windows[first : first + block_items, top : top + block_rows]
                item_count, row_count = source.shape[:2]
                buffer_windows[:item_count, :row_count] = source
                target = result[first : first + block_items, top * width : (top + row_count) * width]
                np.matmul(buffer[:item_count, : row_count * width], self.matrix, out=target)
        return result.reshape(items, height, width, filters).transpose(0, 3, 1, 2)

    def _block_size(self, items: int, height: int, width: int) -> Pair:
        """Return how many items, and how many output rows of each, to unroll at a time."""
        row_bytes = FLOAT32_BYTES * len(self.matrix) * width
        # Keep to the BLAS's path for small products, if it has one and a row fits it.
        rows = blas_profile().small_product // (self.matrix.size * width)
        if rows == 0:
            rows = max(MIN_POSITIONS // width, BUFFER_BYTES // row_bytes)
        rows = max(1, min(rows, MAX_BUFFER_BYTES // row_bytes))
        rows = even_step(height, rows)
        return min(items, max(1, BUFFER_BYTES // (row_bytes * rows))), rows

    def _new_buffer(self, pixels: np.ndarray, items: int, rows: int, width: int) -> np.ndarray:
        """Return room for unrolled windows, (items, rows * width, kh * kw * C + 1), whose last tap is 1."""
        taps = len(self.matrix)
        _, kernel_columns, channels = self.window_shape
        # The order in memory lets the copy follow the input's longer run. That is a kernel row with all its
        # channels, or else an output row.
        has_channels_last = pixels.strides[1] == FLOAT32_BYTES
        if has_channels_last and kernel_columns * channels > width:
            buffer = np.empty((items, rows * width, taps), np.float32)
        else:
            buffer = np.empty((items, taps, rows * width), np.float32).swapaxes(1, 2)
        buffer[..., -1] = 1
        return buffer


def even_step(length: int, max_step: int) -> int:
    """Return the smallest step that covers `length` in as few pieces as `max_step` does."""
    pieces = math.ceil(length / max_step)
    return math.ceil(length / pieces)
