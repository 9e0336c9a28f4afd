"""Valid correlation by matrix products.

Only the horizontal taps are unrolled, into a buffer of (rows, C, kw, tile). The window of an output row is
then one contiguous view of it (the lowering of MEC, memory-efficient convolution). With few filters the
weights are stacked into a band that gives several output rows from one product.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convtool.layers.blas import products
from convtool.terms import Pair

BUFFER_BYTES = 3 << 20


def band_for(filters: int, rows: int, stride: int) -> int:
    return 1 if stride >= rows else min(4, -(-products().rows // filters))


def cost(shape: tuple[int, ...], stride: Pair) -> float:
    """Nanoseconds for one output position, with weights of this shape."""
    filters, channels, rows, columns = shape
    band = band_for(filters, rows, stride[0])
    taps = channels * columns * (rows + (band - 1) * stride[0])
    unrolled = channels * columns * min(rows, stride[0])
    return products().nanoseconds * taps * (filters + 2 / band) + unrolled * (0.05 if stride[1] == 1 else 0.3)


class Direct:
    """(N, C, H, W) to (N, F, h, w)."""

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

    @property
    def spreads_nan(self) -> bool:
        return self.band > 1  # a band multiplies pixels outside a window by 0

    def __call__(self, pixels: np.ndarray, size: Pair, out: np.ndarray | None = None) -> np.ndarray:
        """The result is in `out` if that suits the products, or else in a new array."""
        if self.phases == 1:
            return self._by_rows(pixels[:, :, :: self.dilation[0]], size, out)
        out = np.empty((len(pixels), len(self.weights), *size), np.float32) if out is None else out
        for phase in range(min(self.phases, size[0])):
            part = out[:, :, phase :: self.phases]
            lattice = pixels[:, :, phase * self.stride[0] :: self.dilation[0]]
            if (result := self._by_rows(lattice, (part.shape[2], size[1]), part)) is not part:
                part[...] = result
        return out

    def _by_rows(self, pixels: np.ndarray, size: Pair, out: np.ndarray | None) -> np.ndarray:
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
        tile = products().small // self.matrix.size // 64 * 64 or 2048
        tile = min(width, tile, max(64, BUFFER_BYTES // (column_bytes * 4 * span) // 64 * 64))
        block = min(bands, max(1, (BUFFER_BYTES // (column_bytes * tile) - span) // advance + 1))
        buffer = _aligned_lines(((block - 1) * advance + span, channels, columns, tile))
        windows = as_strided(
            buffer, (block, self.matrix.shape[1], tile), (buffer.strides[0] * advance, *buffer.strides[2:])
        )
        if out is None or not (band == 1 or (filters == 1 and height % band == 0)):
            lines = np.empty((count, bands * band, filters, width), np.float32)
            out = lines[:, :height].transpose(0, 2, 1, 3)
        else:
            lines = out.transpose(0, 2, 1, 3)
        products_out = lines.reshape(count, bands, band * filters, width, copy=False)
        for item in range(count):
            for first in range(0, bands, block):
                here = min(block, bands - first)
                source = taps[item, first * advance :][: len(buffer)]
                buffer[len(source) : (here - 1) * advance + span] = 0  # the last band may hang over the end
                for left in range(0, width, tile):
                    used = min(tile, width - left)
                    buffer[: len(source), ..., :used] = source[..., left : left + tile]
                    target = products_out[item, first : first + block, :, left : left + tile]
                    np.matmul(self.matrix, windows[:here, :, :used], out=target)
        return out


def _aligned_lines(shape: tuple[int, ...]) -> np.ndarray:
    """Empty lines that each start a cache line, an odd number of cache lines apart so that none collide."""
    pitch = (-(-shape[-1] // 16) | 1) * 16
    spare = np.empty(math.prod(shape[:-1]) * pitch + 16, np.float32)
    start = -spare.__array_interface__["data"][0] % 64 // 4
    return spare[start : start - 16].reshape(*shape[:-1], pitch)[..., : shape[-1]]
