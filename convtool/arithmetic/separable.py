"""Valid correlation in two passes, for large kernels that are a column times a row, or a sum of a few such.

Each such term takes a pass down the image with its column, and a pass across with its row. That is about
kh + kw multiplications for each output, instead of kh * kw.

A pass is a product with a banded matrix, each of whose rows holds the taps one stride further along. With
taps a, b, c, a block of three output lines comes from five input lines:

    | a b c 0 0 |
    | 0 a b c 0 |  @  input (5, length)  =  output (3, length)
    | 0 0 a b c |

The zeros waste some multiplications, but the BLAS is still much faster than a NumPy operation for each tap.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convtool.arithmetic.blas import blas_profile
from convtool.arithmetic.kernels import Kernels

BLOCK_LINES = 16  # the output lines of one product
MAX_TERMS = 3
# The terms may miss this share of a kernel's absolute sum, which is about what rounding to float32 leaves.
RESIDUAL_SHARE = 3e-7
TERM_OVERHEAD_NS = 0.6  # for each output position, beyond the multiplications

Terms = list[tuple[np.ndarray, np.ndarray]]
"""Pairs of a column, (kh,), and a row, (kw,), whose outer products add up to one kernel."""


def factor(kernels: Kernels) -> list[Terms] | None:
    """Return each filter's terms, or None if there are several channels or a filter needs too many terms."""
    if kernels.weights.shape[1] > 1:
        return None
    factors = []
    for kernel in kernels.weights[:, 0]:
        terms = _factor_kernel(kernel)
        if terms is None:
            return None
        factors.append(terms)
    return factors


def _factor_kernel(kernel: np.ndarray) -> Terms | None:
    """Take terms from a (kh, kw) kernel by Gaussian elimination, pivoting on the largest weight left."""
    residual = kernel.astype(np.float64)
    negligible = RESIDUAL_SHARE * np.abs(residual).sum()
    terms: Terms = []
    while not terms or np.abs(residual).sum() > negligible:
        if len(terms) == MAX_TERMS:
            return None
        pivot_row, pivot_column = np.unravel_index(np.abs(residual).argmax(), residual.shape)
        pivot = residual[pivot_row, pivot_column] or 1  # A kernel of zeros has no pivot.
        column = residual[:, pivot_column].copy()
        row = residual[pivot_row] / pivot
        terms.append((column, row))
        residual -= np.outer(column, row)
    return terms


def cost(kernels: Kernels, factors: list[Terms]) -> float:
    """Estimate the nanoseconds for one output position."""
    rows, columns = kernels.extent
    row_stride, column_stride = kernels.stride
    # The first pass works on every input column, of which there are `column_stride` for each output.
    first_pass = (rows + BLOCK_LINES * row_stride) * column_stride
    second_pass = columns + BLOCK_LINES * column_stride
    term_count = sum(len(terms) for terms in factors)
    return term_count * (blas_profile().multiply_add_ns * (first_pass + second_pass) + TERM_OVERHEAD_NS)


class Separable:
    """The `Method` that makes a vertical and a horizontal pass for each term of each filter."""

    spreads_nan = True  # The zeros of a banded matrix meet pixels outside the window.
    row_unit = BLOCK_LINES

    def __init__(self, kernels: Kernels, factors: list[Terms]) -> None:
        self.kernels = kernels
        stride, dilation = kernels.stride, kernels.dilation
        self.filter_passes = [
            [
                (_Pass(column, stride[0], dilation[0]), _Pass(row, stride[1], dilation[1]))
                for column, row in terms
            ]
            for terms in factors
        ]

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """Correlate (N, 1, H, W) into (N, F, h, w)."""
        out = self.kernels.output_for(pixels, out)
        images = pixels[:, 0]
        if pixels.strides[3] != pixels.itemsize:
            images = images.copy()  # The BLAS needs contiguous rows.
        halfway = np.empty((len(out), out.shape[2], pixels.shape[3]), np.float32)  # (N, h, W)
        for maps, passes in zip(out.swapaxes(0, 1), self.filter_passes, strict=True):
            for index, (vertical, horizontal) in enumerate(passes):
                # The first term goes straight into the output, and the others are added to it.
                term = maps if index == 0 else np.empty(maps.shape, np.float32)
                vertical(images, halfway)
                horizontal(halfway.swapaxes(1, 2), term.swapaxes(1, 2))
                if index > 0:
                    maps += term
        return self.kernels.add_bias(out)


class _Pass:
    """A correlation along one axis, as products with a banded matrix of (BLOCK_LINES, input lines)."""

    def __init__(self, taps: np.ndarray, stride: int, dilation: int) -> None:
        self.stride = stride
        self.extent = (len(taps) - 1) * dilation + 1
        self.matrix = np.zeros((BLOCK_LINES, self._input_lines(BLOCK_LINES)), np.float32)
        for line in range(BLOCK_LINES):
            start = line * stride
            self.matrix[line, start : start + self.extent : dilation] = taps

    def _input_lines(self, output_lines: int) -> int:
        return (output_lines - 1) * self.stride + self.extent

    def __call__(self, lines: np.ndarray, out: np.ndarray) -> None:
        """Correlate along axis 1, from (N, input lines, length) into (N, output lines, length)."""
        items, output_lines, length = out.shape
        item_bytes, line_bytes, value_bytes = lines.strides
        blocks, remainder = divmod(output_lines, BLOCK_LINES)
        if blocks:
            overlapping_blocks = as_strided(
                lines,
                (items, blocks, self._input_lines(BLOCK_LINES), length),
                (item_bytes, line_bytes * BLOCK_LINES * self.stride, line_bytes, value_bytes),
            )
            target = out[:, : blocks * BLOCK_LINES].reshape(items, blocks, BLOCK_LINES, length)
            np.matmul(self.matrix, overlapping_blocks, out=target)
        if remainder:
            start = blocks * BLOCK_LINES * self.stride
            count = self._input_lines(remainder)
            np.matmul(
                self.matrix[:remainder, :count], lines[:, start : start + count], out=out[:, -remainder:]
            )
