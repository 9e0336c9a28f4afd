"""Winograd's short cut for training, down the columns: a tile of m rows under a kernel of k takes m + k - 1
products, not m * k. Its rounding is some ten times that of plain sums, which no gradient minds.

The tile's rows and the kernel's are polynomials. Each is evaluated at a few points, where a correlation along
the row is all that is left to do, and the results are interpolated.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convtool.arithmetic.batched import Batched, by_position, items_last, unroll
from convtool.arithmetic.kernels import Kernels
from convtool.terms import Shape

POINTS = (1, -1, 0, 2, -2, 0.5, -0.5)  # and infinity. With more, rounding grows quickly.
LEAST_WEIGHTS = 700  # in a row of the kernels, below which the transforms cost more than they spare


def batched_method(kernels: Kernels, shape: Shape) -> Batched:
    """For pixels of this shape."""
    rows, height = kernels.size[0], kernels.output_shape(shape)[2]
    slides_by_rows = kernels.stride[0] == kernels.dilation[0] == 1
    if slides_by_rows and 2 < rows <= 5 and height > 2 and kernels.weights.size >= LEAST_WEIGHTS * rows:
        return Winograd(kernels, math.ceil(height / math.ceil(height / (len(POINTS) + 2 - rows))))
    return Batched(kernels)


class Transforms(NamedTuple):
    pixels: np.ndarray  # (points, the tile's input rows)
    kernel: np.ndarray  # (points, the kernel's rows)
    result: np.ndarray  # (points, the tile's output rows)


@cache
def _transforms(tile: int, rows: int) -> Transforms:
    count = tile + rows - 1

    def powers(terms: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS[: count - 1], terms, increasing=True), np.eye(terms)[-1]])

    return Transforms(
        *(each.astype(np.float32) for each in (np.linalg.inv(powers(count)).T, powers(rows), powers(tile)))
    )


class Winograd(Batched):
    def __init__(self, kernels: Kernels, tile: int) -> None:
        super().__init__(kernels)
        self.tile, self.to_points = tile, _transforms(tile, kernels.size[0])
        points, filters = len(self.to_points.kernel), len(kernels.weights)
        weights = _mixed(self.to_points.kernel, self.matrix[:-1].reshape(kernels.size[0], -1, filters))
        # The bias rides with the first point, 1, which every output row takes once.
        self.matrices = np.concatenate([weights, np.zeros((points, 1, filters), np.float32)], 1)
        self.matrices[0, -1] = self.matrix[-1]

    def forward(self, pixels: np.ndarray) -> np.ndarray:
        count, filters, height, width = self.kernels.output_shape(pixels.shape)
        result = np.empty((height, width * count * filters), np.float32)
        for rows, unrolled in self._unrolled(pixels):
            products = (unrolled.mT @ self.matrices).reshape(len(unrolled), -1)
            np.matmul(self.to_points.result.T[: len(result[rows])], products, out=result[rows])
        return result.reshape(height, width, count, filters).transpose(2, 3, 0, 1)

    def _matrix_gradient(self, pixels: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        total = np.zeros_like(self.matrices)
        for rows, unrolled in self._unrolled(pixels):
            total += unrolled @ self._at_points(gradient, rows)
        return np.vstack([*_mixed(self.to_points.kernel.T, total[:, :-1]), total[0, -1]])

    def pixel_gradient(self, shape: Shape, gradient: np.ndarray) -> np.ndarray:
        out, points = items_last(shape), len(self.matrices)
        for rows, lines in self._tiles(out):
            at_points = np.zeros((points, *lines.shape[1:]), np.float32)
            windows = self._along_rows(at_points)
            unrolled = (self.matrices[:, :-1] @ self._at_points(gradient, rows).mT).reshape(windows.shape)
            for column in range(windows.shape[1]):
                pixels = windows[:, column]
                pixels += unrolled[:, column]
            lines += _mixed(self.to_points.pixels.T[: len(lines)], at_points)
        return out

    def _tiles(self, pixels: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Each tile's output rows, and its input as (rows, C, W, N). The last may have fewer."""
        for top in range(0, self.kernels.output_shape(pixels.shape)[2], self.tile):
            yield slice(top, top + self.tile), pixels.transpose(2, 1, 3, 0)[top : top + len(self.matrices)]

    def _along_rows(self, lines: np.ndarray) -> np.ndarray:
        """A view of (points, C, W, N) as (points, kw, C, w, N)."""
        windows = sliding_window_view(lines, self.kernels.extent[1], 2, writeable=True)
        return windows[:, :, :: self.stride[1], :, :: self.dilation[1]].transpose(0, 4, 1, 2, 3)

    def _unrolled(self, pixels: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        for rows, lines in self._tiles(pixels):
            windows = self._along_rows(_mixed(self.to_points.pixels[:, : len(lines)], lines))
            yield rows, unroll(windows, self.matrices.shape[:2])

    def _at_points(self, gradient: np.ndarray, rows: slice) -> np.ndarray:
        """(points, w * N, F)."""
        lines = by_position(gradient, rows).reshape(-1, gradient.shape[3] * len(gradient), gradient.shape[1])
        return _mixed(self.to_points.result[:, : len(lines)], lines)


def _mixed(matrix: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """The product along the first axis."""
    return np.asarray(matrix @ lines.reshape(len(lines), -1)).reshape(-1, *lines.shape[1:])
