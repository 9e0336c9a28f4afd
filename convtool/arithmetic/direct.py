"""Valid correlation by matrix products.

Only horizontal taps are unrolled, into a buffer of (rows, C, taps, tile). The window of an output row is then
one contiguous view of it (the lowering of MEC, memory-efficient convolution). A few filters make a matrix too
thin for a fast product, and there are two ways to thicken it. A band gives several output rows at once.
Slices of the kernel's columns give partial sums to shift and add, and leave fewer taps to unroll.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convtool.arithmetic.blas import products
from convtool.arithmetic.kernels import Kernels
from convtool.terms import Pair, Shape

BUFFER_BYTES = 3 << 20


class Lowering(NamedTuple):
    cost: float  # nanoseconds for one output position
    band: int
    slices: int


@lru_cache(64)
def best_lowering(shape: Shape, stride: Pair, dilation: Pair) -> Lowering:
    filters, channels, rows, columns = shape
    speed, copy = products(), 0.1 if stride[1] == 1 else 0.3

    def lowering(band: int, slices: int) -> Lowering:
        unrolled = channels * math.ceil(columns / slices)
        depth, height = unrolled * (rows + (band - 1) * stride[0]), band * slices * filters
        product = speed.nanoseconds * depth * (max(height, speed.rows) + speed.overhead) / band
        gathering = 0.3 * filters * slices * (slices > 1 or min(band, filters) > 1)
        return Lowering(product + copy * unrolled * min(rows, stride[0]) + gathering, band, slices)

    most_slices = min(columns, 6) if stride[1] == dilation[1] == 1 else 1
    bands = (1, 2, 4) if stride[0] < rows and filters < 8 else (1,)
    return min(lowering(band, slices) for band in bands for slices in range(1, most_slices + 1))


class Direct:
    def __init__(self, kernels: Kernels, lowering: Lowering) -> None:
        weights, _, stride, dilation = self.kernels = kernels
        self.stride, self.dilation, self.band = stride, dilation, lowering.band
        self.filters, channels, self.rows, columns = weights.shape
        # Output rows this far apart read the same lattice of input rows, with no gaps.
        self.phases = dilation[0] // math.gcd(stride[0], dilation[0])
        self.row_step = stride[0] * self.phases // dilation[0]
        self.span = self.rows + (self.band - 1) * self.row_step
        self.taps = math.ceil(columns / lowering.slices)
        firsts = range(0, columns, self.taps)
        self.shifts = [min(first, columns - self.taps) for first in firsts]  # the last slice may overlap
        matrix = np.zeros((self.band, len(firsts), self.filters, self.span, channels, self.taps), np.float32)
        for at, (first, shift) in enumerate(zip(firsts, self.shifts, strict=True)):
            piece = weights[..., first : first + self.taps].transpose(0, 2, 1, 3)
            for row in range(self.band):
                matrix[row, at, :, row * self.row_step :, :, first - shift :][:, : self.rows] = piece
        self.matrix = matrix.reshape(-1, self.span * channels * self.taps)
        self.spreads_nan = self.matrix.size > weights.size  # the matrix's zeros meet pixels too
        self.row_unit = self.band * self.phases

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        out = self.kernels.output_for(pixels, out)
        for item, maps in zip(pixels, out, strict=True):
            for phase in range(min(self.phases, out.shape[2])):
                lattice = item[:, phase * self.stride[0] :: self.dilation[0]]
                self._correlate(lattice, maps[:, phase :: self.phases].swapaxes(0, 1))
        return self.kernels.add_bias(out)

    def _correlate(self, pixels: np.ndarray, lines: np.ndarray) -> None:
        """(C, H, W) into (h, F, w), a block of rows and a tile of columns at a time."""
        (height, _, width), band, reach = lines.shape, self.band, self.shifts[-1]
        channel_step, row_step, column_step = pixels.strides
        taps = as_strided(
            pixels,
            ((height - 1) * self.row_step + self.rows, len(pixels), self.taps, width + reach),
            (row_step, channel_step, column_step * self.dilation[1], column_step * self.stride[1]),
        )
        tile, block = self._blocking(math.ceil(height / band), width, 4 * len(pixels) * self.taps)
        advance = band * self.row_step
        buffer = _aligned_lines(((block - 1) * advance + self.span, len(pixels), self.taps, tile + reach))
        windows = as_strided(
            buffer,
            (block, self.matrix.shape[1], tile + reach),
            (buffer.strides[0] * advance, *buffer.strides[2:]),
        )
        for top in range(0, height, block * band):
            targets = lines[top : top + block * band]
            source, bands = taps[top * self.row_step :][: len(buffer)], math.ceil(len(targets) / band)
            buffer[len(source) : (bands - 1) * advance + self.span] = 0  # the last band may hang over the end
            for left in range(0, width, tile):
                used = min(tile, width - left) + reach
                buffer[: len(source), ..., :used] = source[..., left : left + used]
                self._multiply(windows[:bands, :, :used], targets[..., left : left + tile])

    def _blocking(self, bands: int, width: int, column_bytes: int) -> Pair:
        """The columns of a tile and the bands of a block."""
        reach = self.shifts[-1]
        tile = min(products().small // self.matrix.size, 2048) // 64 * 64 or 2048
        tile = min(tile, max(64, BUFFER_BYTES // (column_bytes * 4 * self.span) // 64 * 64))
        tile = min(width, max(tile - reach, 4 * reach))
        rows = BUFFER_BYTES // (column_bytes * (tile + reach))
        return tile, min(bands, max(1, (rows - self.span) // (self.band * self.row_step) + 1))

    def _multiply(self, windows: np.ndarray, lines: np.ndarray) -> None:
        (height, filters, width), bands = lines.shape, len(windows)
        if len(self.shifts) == 1 and height == bands * self.band and 1 in (self.band, filters):
            np.matmul(self.matrix, windows, out=lines.reshape(bands, -1, width, copy=False))
            return
        sums = np.matmul(self.matrix, windows).reshape(bands * self.band, len(self.shifts), filters, -1)
        first, *others = (sums[:height, at, :, shift : shift + width] for at, shift in enumerate(self.shifts))
        if not others:
            lines[...] = first
        for other in others:
            first = np.add(first, other, out=lines)


def _aligned_lines(shape: tuple[int, ...]) -> np.ndarray:
    """Empty lines that each start a cache line, an odd number of cache lines apart so that none collide."""
    pitch = (math.ceil(shape[-1] / 16) | 1) * 16
    spare = np.empty(math.prod(shape[:-1]) * pitch + 16, np.float32)
    start = -spare.__array_interface__["data"][0] % 64 // 4
    return spare[start : start - 16].reshape(*shape[:-1], pitch)[..., : shape[-1]]
