"""Valid correlation by matrix products.

Only the horizontal taps are unrolled, into a buffer of (rows, C, kw, tile). The window of an output row is
then one contiguous view of it (the lowering of MEC, memory-efficient convolution). With few filters the
weights are stacked into a band that gives several output rows from one product.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convtool.terms import Pair

BUFFER_BYTES = 3 << 20
SMALL_PRODUCT = 1_000_000  # multiply-adds up to which OpenBLAS multiplies without repacking
NARROW = 48  # rows shorter than this make poor products, so whole windows are unrolled


def band_for(filters: int, rows: int, stride: int) -> int:
    return 1 if stride >= rows else 4 if filters <= 2 else 2 if filters <= 4 else 1


def cost(shape: tuple[int, ...], stride: Pair) -> float:
    """Nanoseconds for one output position, with weights of this shape."""
    filters, channels, rows, columns = shape
    band = band_for(filters, rows, stride[0])
    taps = channels * columns * (rows + (band - 1) * stride[0])
    unrolled = channels * columns * min(rows, stride[0])
    return 0.016 * filters * taps + 0.03 * taps / band + unrolled * (0.06 if stride[1] == 1 else 0.3)


class Direct:
    """(N, C, H, W) to (N, F, h, w). A band multiplies pixels outside a window by 0, so it spreads NaN."""

    def __init__(self, weights: np.ndarray, stride: Pair, dilation: Pair, banded: bool = True) -> None:
        self.weights, self.stride, self.dilation = weights, stride, dilation
        filters, channels, rows, columns = weights.shape
        # Output rows this far apart read the same lattice of input rows, with no gaps.
        self.phases = dilation[0] // math.gcd(stride[0], dilation[0])
        self.row_step = stride[0] * self.phases // dilation[0]
        self.band = band_for(filters, rows, self.row_step) if banded else 1
        span = rows + (self.band - 1) * self.row_step
        matrix = np.zeros((self.band, filters, span, channels, columns), np.float32)
        for row in range(self.band):
            matrix[row, :, row * self.row_step :][:, :rows] = weights.transpose(0, 2, 1, 3)
        self.matrix = matrix.reshape(self.band * filters, -1)

    def strip_rows(self, wanted: int) -> int:
        unit = self.band * self.phases
        return wanted // unit * unit or wanted

    def __call__(self, pixels: np.ndarray, size: Pair) -> np.ndarray:
        if size[1] < NARROW:
            return self._by_windows(pixels, size)
        if self.phases == 1:
            return self._by_rows(pixels[:, :, :: self.dilation[0]], size)
        out = np.empty((len(pixels), len(self.weights), *size), np.float32)
        for phase in range(min(self.phases, size[0])):
            part = out[:, :, phase :: self.phases]
            lattice = pixels[:, :, phase * self.stride[0] :: self.dilation[0]]
            part[...] = self._by_rows(lattice, (part.shape[2], size[1]))
        return out

    def _by_rows(self, pixels: np.ndarray, size: Pair) -> np.ndarray:
        filters, channels, rows, columns = self.weights.shape
        count, (height, width), band = len(pixels), size, self.band
        item_step, channel_step, row_step, column_step = pixels.strides
        taps = as_strided(
            pixels,
            (count, (height - 1) * self.row_step + rows, channels, columns, width),
            (item_step, row_step, channel_step, column_step * self.dilation[1], column_step * self.stride[1]),
        )
        bands, advance = -(-height // band), band * self.row_step
        span = self.matrix.shape[1] // (channels * columns)
        column_bytes = 4 * channels * columns
        tile = SMALL_PRODUCT // self.matrix.size // 64 * 64 or 512
        tile = min(width, tile, max(64, BUFFER_BYTES // (column_bytes * 4 * span) // 64 * 64))
        block = min(bands, max(1, (BUFFER_BYTES // (column_bytes * tile) - span) // advance + 1))
        buffer = np.empty(((block - 1) * advance + span, channels, columns, tile), np.float32)
        windows = as_strided(
            buffer, (block, self.matrix.shape[1], tile), (buffer.strides[0] * advance, 4 * tile, 4)
        )
        out = np.empty((count, bands, band * filters, width), np.float32)
        for item in range(count):
            for first in range(0, bands, block):
                here = min(block, bands - first)
                source = taps[item, first * advance :][: len(buffer)]
                buffer[len(source) : (here - 1) * advance + span] = 0  # the last band may hang over the end
                for left in range(0, width, tile):
                    used = min(tile, width - left)
                    buffer[: len(source), ..., :used] = source[..., left : left + tile]
                    target = out[item, first : first + block, :, left : left + tile]
                    np.matmul(self.matrix, windows[:here, :, :used], out=target)
        return out.reshape(count, bands * band, filters, width)[:, :height].transpose(0, 2, 1, 3)

    def _by_windows(self, pixels: np.ndarray, size: Pair) -> np.ndarray:
        filters, *kernel = self.weights.shape
        count, (height, width) = len(pixels), size
        steps = pixels.strides[2:]
        windows = as_strided(
            pixels,
            (count, *kernel, height, width),
            (*pixels.strides[:2], *np.multiply(steps, self.dilation), *np.multiply(steps, self.stride)),
        )
        matrix = self.weights.reshape(filters, -1)
        block = min(height, max(1, BUFFER_BYTES // (4 * matrix.shape[1] * width)))
        group = max(1, BUFFER_BYTES // (4 * matrix.shape[1] * width * height))
        out = np.empty((count, filters, height * width), np.float32)
        for item in range(0, count, group):
            for top in range(0, height, block):
                unrolled = np.ascontiguousarray(windows[item : item + group, ..., top : top + block, :])
                target = out[item : item + group, :, top * width : (top + block) * width]
                np.matmul(matrix, unrolled.reshape(len(target), matrix.shape[1], -1), out=target)
        return out.reshape(count, filters, height, width)
