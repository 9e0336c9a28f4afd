"""Valid correlation of narrow maps, whose rows are too short for good products: unroll whole windows."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convtool.arithmetic.blas import products
from convtool.arithmetic.kernels import Kernels
from convtool.terms import Pair

BUFFER_BYTES = 1 << 20


def suits(filters: int, size: Pair) -> bool:
    return size[1] < (48 if filters >= 8 or size[0] < 64 else 12)


class Unrolled:
    """The result is held channels-last, so that copies and later layers get long runs."""

    spreads_nan, row_unit = False, 1

    def __init__(self, kernels: Kernels) -> None:
        weights, bias, self.stride, self.dilation = self.kernels = kernels
        filters, channels, rows, columns = weights.shape
        self.kernel = (rows, columns, channels)
        # The bias rides along, as the weight of a last tap that is always 1.
        taps = weights.transpose(2, 3, 1, 0).reshape(-1, filters)
        self.matrix = np.empty((len(taps) + 1, filters), np.float32)
        self.matrix[:-1], self.matrix[-1] = taps, 0 if bias is None else bias

    def windows(self, pixels: np.ndarray) -> np.ndarray:
        """A view of (N, C, H, W) as (N, h, w, kh, kw, C)."""
        count, _, height, width = self.kernels.output_shape(pixels.shape)
        item, channel, row, column = pixels.strides
        (down, across), (row_gap, column_gap) = self.stride, self.dilation
        steps = item, row * down, column * across, row * row_gap, column * column_gap, channel
        return as_strided(pixels, (count, height, width, *self.kernel), steps)

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        taps, (count, filters, height, width) = len(self.matrix), self.kernels.output_shape(pixels.shape)
        windows, channel_step = self.windows(pixels), pixels.strides[1]
        line_bytes = 4 * taps * width
        block = products().small // (self.matrix.size * width) or max(
            512 // width, BUFFER_BYTES // line_bytes
        )
        blocks = math.ceil(height / max(1, min(block, 16 * BUFFER_BYTES // line_bytes)))
        block = math.ceil(height / blocks)  # the rows of one product, evened out
        group = min(count, max(1, BUFFER_BYTES // (line_bytes * block)))
        # Copy along whichever is the longer run of the input: a kernel row's channels, or an output row.
        if channel_step == 4 and self.kernel[1] * self.kernel[2] > width:
            buffer = np.empty((group, block * width, taps), np.float32)
        else:
            buffer = np.empty((group, taps, block * width), np.float32).swapaxes(1, 2)
        buffer[..., -1] = 1
        unrolled = buffer[..., :-1].reshape(group, block, width, *self.kernel, copy=False)
        result = np.empty((count, height * width, filters), np.float32)
        for item in range(0, count, group):
            for top in range(0, height, block):
                source = windows[item : item + group, top : top + block]
                items, rows = source.shape[:2]
                unrolled[:items, :rows] = source
                target = result[item : item + group, top * width : (top + rows) * width]
                np.matmul(buffer[:items, : rows * width], self.matrix, out=target)
        return result.reshape(count, height, width, filters).transpose(0, 3, 1, 2)
