"""Valid correlation in two passes, for kernels that are a column times a row, or a sum of a few such terms.

A pass is a product with a banded matrix, which slides the taps over a block of lines at once.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convtool.arithmetic.blas import products
from convtool.arithmetic.kernels import Kernels

BLOCK = 16
MOST_TERMS = 3
LEFT_OVER = 3e-7  # of a kernel's absolute sum: about what rounding its weights to float32 leaves

Terms = list[tuple[np.ndarray, np.ndarray]]


def factor(kernels: Kernels) -> list[Terms] | None:
    """The columns and rows of each kernel, if there is one channel and they all have few."""
    if kernels.weights.shape[1] > 1:
        return None
    factors = []
    for (kernel,) in kernels.weights:
        rest, terms = kernel.astype(np.float64), Terms()
        negligible = LEFT_OVER * np.abs(rest).sum()
        while not terms or np.abs(rest).sum() > negligible:
            if len(terms) == MOST_TERMS:
                return None
            row, column = np.unravel_index(np.abs(rest).argmax(), rest.shape)
            terms.append((rest[:, column].copy(), rest[row] / (rest[row, column] or 1)))
            rest -= np.outer(*terms[-1])
        factors.append(terms)
    return factors


def cost(kernels: Kernels, factors: list[Terms]) -> float:
    """Nanoseconds for one output position."""
    (rows, columns), (down, across) = kernels.extent, kernels.stride
    multiply_adds = (rows + BLOCK * down) * across + columns + BLOCK * across
    return sum(map(len, factors)) * (products().nanoseconds * multiply_adds + 0.6)


class Separable:
    spreads_nan, row_unit = True, BLOCK

    def __init__(self, kernels: Kernels, factors: list[Terms]) -> None:
        self.kernels = kernels
        self.passes = [
            [list(map(_Pass, term, kernels.stride, kernels.dilation)) for term in terms] for terms in factors
        ]

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        out = self.kernels.output_for(pixels, out)
        planes = pixels[:, 0] if pixels.strides[3] == pixels.itemsize else pixels[:, 0].copy()
        halfway = np.empty((len(out), out.shape[2], pixels.shape[3]), np.float32)
        for maps, terms in zip(out.swapaxes(0, 1), self.passes, strict=True):
            for number, (down, across) in enumerate(terms):
                term = np.empty(maps.shape, np.float32) if number else maps
                down(planes, halfway)
                across(halfway.swapaxes(1, 2), term.swapaxes(1, 2))
                if number:
                    maps += term
        return self.kernels.add_bias(out)


class _Pass:
    def __init__(self, taps: np.ndarray, stride: int, gap: int) -> None:
        self.stride, self.extent = stride, (len(taps) - 1) * gap + 1
        self.matrix = np.zeros((BLOCK, self._span(BLOCK)), np.float32)
        for line in range(BLOCK):
            self.matrix[line, line * stride :][: self.extent : gap] = taps

    def _span(self, outputs: int) -> int:
        return (outputs - 1) * self.stride + self.extent

    def __call__(self, lines: np.ndarray, out: np.ndarray) -> None:
        """Along axis 1, from (N, inputs, length) to (N, outputs, length)."""
        (items, outputs, length), (item_step, line_step, step) = out.shape, lines.strides
        blocks, left = divmod(outputs, BLOCK)
        if blocks:
            shape = items, blocks, self._span(BLOCK), length
            windows = as_strided(lines, shape, (item_step, line_step * BLOCK * self.stride, line_step, step))
            np.matmul(
                self.matrix, windows, out=out[:, : blocks * BLOCK].reshape(items, blocks, BLOCK, length)
            )
        if left:
            last = lines[:, blocks * BLOCK * self.stride :][:, : self._span(left)]
            np.matmul(self.matrix[:left, : self._span(left)], last, out=out[:, -left:])
