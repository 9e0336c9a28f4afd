"""Valid correlation by matrix products, which is the method for most kernels.

The usual way to turn a correlation into a product (im2col) copies each pixel kh * kw times. This is the
lowering of MEC, memory-efficient convolution, which unrolls only the horizontal taps and so copies each pixel
kw times. The input goes into a buffer of shape (rows, C, kw, columns), in which

    buffer[y, c, t, x] = pixels[c, y, x + t]

Any kh consecutive rows of the buffer are, without another copy, a matrix whose columns are the windows of one
output row. That output row is therefore one product:

    weights (F, kh * C * kw)  @  windows (kh * C * kw, columns)  =  output row (F, columns)

The buffer holds a block of rows and a tile of columns at a time, so that it stays in cache.

With few filters, the matrix of weights has too few rows to keep the vector units busy. There are two ways to
give it more:

- A band computes several output rows in one product. The matrix holds a copy of the weights for each of them,
  each moved further down the input rows, with zeros elsewhere.
- Slices cut the kernel's columns into groups, and treat each group as a filter of its own. Their partial sums
  are shifted and added afterwards. This also leaves fewer taps to unroll.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convtool.arithmetic.blas import blas_profile
from convtool.arithmetic.kernels import FLOAT32_BYTES, Kernels
from convtool.terms import Pair, Shape

BUFFER_BYTES = 3 << 20
CACHE_LINE_BYTES = 64
MAX_TILE_WIDTH = 2048
TILE_WIDTH_UNIT = 64  # A tile's width is rounded down to a multiple of this.
BAND_HEIGHTS = (1, 2, 4)
MANY_FILTERS = 8  # With this many, the matrix has enough rows without a band.
MAX_SLICES = 6

# These are the costs for one value, in nanoseconds.
COPY_NS = 0.1
STRIDED_COPY_NS = 0.3
GATHER_NS = 0.3  # to move a sum from a temporary product into the output


class Lowering(NamedTuple):
    """One way to lay a correlation out as matrix products."""

    cost: float  # nanoseconds for one output position
    band: int  # output rows in one product
    slices: int  # groups of the kernel's columns


@lru_cache(64)
def best_lowering(weights_shape: Shape, stride: Pair, dilation: Pair) -> Lowering:
    """Return the band and the slices with the lowest estimated cost, for weights of (F, C, kh, kw)."""
    filters, _, rows, columns = weights_shape
    max_slices = min(columns, MAX_SLICES) if stride[1] == dilation[1] == 1 else 1
    windows_overlap = stride[0] < rows
    bands = BAND_HEIGHTS if windows_overlap and filters < MANY_FILTERS else (1,)
    return min(
        Lowering(_cost(weights_shape, stride, band, slices), band, slices)
        for band in bands
        for slices in range(1, max_slices + 1)
    )


def _cost(weights_shape: Shape, stride: Pair, band: int, slices: int) -> float:
    """Estimate the nanoseconds for one output position."""
    filters, channels, rows, columns = weights_shape
    blas = blas_profile()
    unrolled_taps = channels * math.ceil(columns / slices)
    matrix_rows = band * slices * filters
    matrix_columns = unrolled_taps * (rows + (band - 1) * stride[0])
    charged_rows = max(matrix_rows, blas.min_rows) + blas.overhead_rows
    multiplying = blas.multiply_add_ns * matrix_columns * charged_rows / band
    copy_ns = COPY_NS if stride[1] == 1 else STRIDED_COPY_NS
    copying = copy_ns * unrolled_taps * min(rows, stride[0])
    gathering = 0.0 if _fits_output(band, slices, filters) else GATHER_NS * filters * slices
    return multiplying + copying + gathering


def _fits_output(band: int, slices: int, filters: int) -> bool:
    """Tell whether a product's rows are evenly spaced rows of the output, so that it can be written there."""
    return slices == 1 and (band == 1 or filters == 1)


class Direct:
    """The `Method` that unrolls only the horizontal taps."""

    def __init__(self, kernels: Kernels, lowering: Lowering) -> None:
        self.kernels = kernels
        self.band = lowering.band
        self.kernel_rows, kernel_columns = kernels.size

        # A dilated kernel reads every d-th input row, and those rows form a lattice. Output rows that are
        # `phases` apart read the same lattice, on which the kernel has no gaps and moves by `row_step`.
        row_stride, row_dilation = kernels.stride[0], kernels.dilation[0]
        self.phases = row_dilation // math.gcd(row_stride, row_dilation)
        self.row_step = row_stride * self.phases // row_dilation
        self.band_span = self.kernel_rows + (self.band - 1) * self.row_step  # the rows that one band reads

        # Every slice is `slice_width` columns wide, and starts at its shift. If the last would pass the
        # kernel's edge, it moves left to overlap the one before.
        self.slice_width = math.ceil(kernel_columns / lowering.slices)
        last_shift = kernel_columns - self.slice_width
        self.shifts = [min(start, last_shift) for start in range(0, kernel_columns, self.slice_width)]

        self.matrix = self._weight_matrix()
        # Zeros that were added to the matrix meet pixels outside the window, and 0 * NaN is NaN.
        self.spreads_nan = self.matrix.size > kernels.weights.size
        self.row_unit = self.band * self.phases

    def _weight_matrix(self) -> np.ndarray:
        """Return the weights as a matrix of shape (band * slices * F, band_span * C * slice_width)."""
        weights = self.kernels.weights
        filters, channels = weights.shape[:2]
        shape = self.band, len(self.shifts), filters, self.band_span, channels, self.slice_width
        matrix = np.zeros(shape, np.float32)
        for index, shift in enumerate(self.shifts):
            start = index * self.slice_width
            slice_weights = weights[..., start : start + self.slice_width].transpose(0, 2, 1, 3)
            overlap = start - shift  # The slice before has these columns, so here they stay zero.
            for band_row in range(self.band):
                top = band_row * self.row_step
                matrix[band_row, index, :, top : top + self.kernel_rows, :, overlap:] = slice_weights
        return matrix.reshape(-1, self.band_span * channels * self.slice_width)

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """Correlate (N, C, H, W) into (N, F, h, w)."""
        out = self.kernels.output_for(pixels, out)
        row_stride, row_dilation = self.kernels.stride[0], self.kernels.dilation[0]
        for image, maps in zip(pixels, out, strict=True):
            for phase in range(min(self.phases, out.shape[2])):
                lattice = image[:, phase * row_stride :: row_dilation]
                self._correlate(lattice, maps[:, phase :: self.phases].swapaxes(0, 1))
        return self.kernels.add_bias(out)

    def _correlate(self, lattice: np.ndarray, out: np.ndarray) -> None:
        """Correlate (C, H, W) into `out`, of shape (h, F, w), a block of rows and a tile at a time."""
        height, _, width = out.shape
        channels = len(lattice)
        margin = self.shifts[-1]  # The last slice needs this many columns beyond a tile.
        band_step = self.band * self.row_step
        tile_width = self._tile_width(channels, width)
        block_bands = min(math.ceil(height / self.band), self._bands_per_buffer(channels, tile_width))
        block_height = block_bands * self.band

        unrolled = self._unrolled_view(lattice, height, width + margin)
        buffer_rows = (block_bands - 1) * band_step + self.band_span
        buffer = _aligned_empty((buffer_rows, channels, self.slice_width, tile_width + margin))
        # This views the buffer as one matrix for each band. The matrices of neighbouring bands overlap.
        windows = as_strided(
            buffer,
            (block_bands, self.matrix.shape[1], tile_width + margin),
            (buffer.strides[0] * band_step, *buffer.strides[2:]),
        )
        for top in range(0, height, block_height):
            target = out[top : top + block_height]
            source = unrolled[top * self.row_step :][:buffer_rows]
            bands = math.ceil(len(target) / self.band)
            # The last band may hang over the end of the input, where it must read zeros.
            buffer[len(source) : (bands - 1) * band_step + self.band_span] = 0
            for left in range(0, width, tile_width):
                columns = min(tile_width, width - left) + margin
                buffer[: len(source), ..., :columns] = source[..., left : left + columns]
                self._multiply(windows[:bands, :, :columns], target[..., left : left + tile_width])

    def _unrolled_view(self, lattice: np.ndarray, output_rows: int, columns: int) -> np.ndarray:
        """View (C, H, W) in the buffer's layout, (input rows, C, slice_width, columns), without a copy."""
        channel_bytes, row_bytes, column_bytes = lattice.strides
        input_rows = (output_rows - 1) * self.row_step + self.kernel_rows
        tap_bytes = column_bytes * self.kernels.dilation[1]
        window_bytes = column_bytes * self.kernels.stride[1]
        return as_strided(
            lattice,
            (input_rows, len(lattice), self.slice_width, columns),
            (row_bytes, channel_bytes, tap_bytes, window_bytes),
        )

    def _tile_width(self, channels: int, width: int) -> int:
        """Return how many output columns go into one product."""
        # Keep to the BLAS's path for small products, if it has one and a useful tile fits it.
        small_width = min(blas_profile().small_product // self.matrix.size, MAX_TILE_WIDTH)
        columns = _round_down(small_width) or MAX_TILE_WIDTH
        # Leave room in the buffer for four times the rows of a band, so that bands can share rows.
        column_bytes = FLOAT32_BYTES * channels * self.slice_width * 4 * self.band_span
        columns = min(columns, max(TILE_WIDTH_UNIT, _round_down(BUFFER_BYTES // column_bytes)))
        # The margin is computed twice, so it should be at most a quarter of the tile.
        margin = self.shifts[-1]
        return min(width, max(columns - margin, 4 * margin))

    def _bands_per_buffer(self, channels: int, tile_width: int) -> int:
        row_bytes = FLOAT32_BYTES * channels * self.slice_width * (tile_width + self.shifts[-1])
        spare_rows = BUFFER_BYTES // row_bytes - self.band_span
        return max(1, spare_rows // (self.band * self.row_step) + 1)

    def _multiply(self, windows: np.ndarray, out: np.ndarray) -> None:
        """Multiply the weights by (bands, matrix columns, w + margin), into `out` of shape (h, F, w)."""
        height, filters, width = out.shape
        bands, slices = len(windows), len(self.shifts)
        if height == bands * self.band and _fits_output(self.band, slices, filters):
            np.matmul(self.matrix, windows, out=out.reshape(bands, -1, width, copy=False))
            return
        sums = np.matmul(self.matrix, windows).reshape(bands * self.band, slices, filters, -1)
        parts = [sums[:height, index, :, shift : shift + width] for index, shift in enumerate(self.shifts)]
        if slices == 1:
            out[...] = parts[0]
            return
        np.add(parts[0], parts[1], out=out)
        for part in parts[2:]:
            out += part


def _round_down(columns: int) -> int:
    return columns // TILE_WIDTH_UNIT * TILE_WIDTH_UNIT


def _aligned_empty(shape: Shape) -> np.ndarray:
    """Return an empty float32 array in which every run along the last axis starts on a cache line.

    The runs are an odd number of cache lines apart, so that they do not compete for the same cache sets.
    """
    line_values = CACHE_LINE_BYTES // FLOAT32_BYTES
    odd_line_count = math.ceil(shape[-1] / line_values) | 1
    pitch = odd_line_count * line_values
    size = math.prod(shape[:-1]) * pitch
    memory = np.empty(size + line_values, np.float32)
    address = memory.__array_interface__["data"][0]
    start = (-address % CACHE_LINE_BYTES) // FLOAT32_BYTES
    return memory[start : start + size].reshape(*shape[:-1], pitch)[..., : shape[-1]]
