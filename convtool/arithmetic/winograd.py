"""Winograd's minimal filtering for training, applied along the vertical axis.

A tile of m output rows under a kernel of k rows takes m * k products of an input row with a kernel row.
Winograd's method needs only n = m + k - 1, which is about half as many. It rests on the fact that two
polynomials can be multiplied by evaluating them at n points, multiplying the values, and interpolating. A
correlation is the transpose of such a multiplication, so a tile takes these steps:

1. The kernel's k rows are mixed into n rows, one for each point. This is done once, for all the tiles.
2. The tile's n input rows are mixed into n rows, one for each point.
3. At each point, the input row is correlated with the kernel row. As in `batched.py`, that is a product, of
   (w * N, kw * C + 1) by (kw * C + 1, F). Nearly all the time goes here.
4. The n results are mixed into the m output rows.

To mix is to multiply by one of the small matrices in `Transforms`. The gradients take the same steps
backwards, with the matrices transposed. Rounding errors are some ten times those of plain sums, which does
not matter to training.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convtool.arithmetic.batched import Batched, by_position, unroll, zeros_items_last
from convtool.arithmetic.kernels import Kernels
from convtool.arithmetic.unrolled import even_step
from convtool.terms import Shape

FINITE_POINTS = (1, -1, 0, 2, -2, 0.5, -0.5)  # With more points, rounding errors grow quickly.
MAX_POINTS = len(FINITE_POINTS) + 1  # The last point is always infinity.
KERNEL_HEIGHTS = (3, 4, 5)
MIN_OUTPUT_ROWS = 3
MIN_ROW_WEIGHTS = 700  # If F * C * kw is less, the mixing costs more than it saves.


def batched_method(kernels: Kernels, input_shape: Shape) -> Batched:
    """Return the faster of `Winograd` and plain `Batched`, for an input of shape (N, C, H, W)."""
    kernel_rows = kernels.size[0]
    output_rows = kernels.output_shape(input_shape)[2]
    if (
        kernels.stride[0] == kernels.dilation[0] == 1
        and kernel_rows in KERNEL_HEIGHTS
        and output_rows >= MIN_OUTPUT_ROWS
        and kernels.weights.size >= MIN_ROW_WEIGHTS * kernel_rows
    ):
        max_tile_rows = MAX_POINTS - kernel_rows + 1
        return Winograd(kernels, even_step(output_rows, max_tile_rows))
    return Batched(kernels)


class Transforms(NamedTuple):
    """The float32 matrices that mix rows. Each has one row for each of the n points."""

    input: np.ndarray  # (n, n), which the literature calls B transposed
    kernel: np.ndarray  # (n, k), called G
    output: np.ndarray  # (n, m), called A


@cache
def _transforms(tile_rows: int, kernel_rows: int) -> Transforms:
    points = tile_rows + kernel_rows - 1

    def evaluation(coefficients: int) -> np.ndarray:
        """Return the matrix that evaluates a polynomial. Its value at infinity is its highest coefficient."""
        at_finite_points = np.vander(FINITE_POINTS[: points - 1], coefficients, increasing=True)
        return np.vstack([at_finite_points, np.eye(coefficients)[-1]])

    interpolation = np.linalg.inv(evaluation(points))
    return Transforms(
        input=interpolation.T.astype(np.float32),
        kernel=evaluation(kernel_rows).astype(np.float32),
        output=evaluation(tile_rows).astype(np.float32),
    )


class Winograd(Batched):
    """A `Batched` correlation that computes `tile_rows` output rows at a time by Winograd's method."""

    def __init__(self, kernels: Kernels, tile_rows: int) -> None:
        super().__init__(kernels)
        kernel_rows, filters = kernels.size[0], len(kernels.weights)
        self.tile_rows = tile_rows
        self.points = tile_rows + kernel_rows - 1
        self.transforms = _transforms(tile_rows, kernel_rows)
        weights = _mix_rows(self.transforms.kernel, self.matrix[:-1].reshape(kernel_rows, -1, filters))
        bias_rows = np.zeros((self.points, 1, filters), np.float32)
        self.point_matrices = np.concatenate([weights, bias_rows], 1)  # (n, kw * C + 1, F)
        # The first point is 1, so every output row takes its result exactly once. It can carry the bias.
        self.point_matrices[0, -1] = self.matrix[-1]

    def forward(self, pixels: np.ndarray) -> np.ndarray:
        """Correlate (N, C, H, W), and return (N, F, h, w)."""
        items, filters, height, width = self.kernels.output_shape(pixels.shape)
        result = np.empty((height, width * items * filters), np.float32)
        for rows, unrolled in self._unrolled_tiles(pixels):
            at_points = (unrolled.mT @ self.point_matrices).reshape(self.points, -1)
            target = result[rows]
            np.matmul(self.transforms.output.T[: len(target)], at_points, out=target)
        return result.reshape(height, width, items, filters).transpose(2, 3, 0, 1)

    def _matrix_gradient(self, pixels: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        total = np.zeros_like(self.point_matrices)
        for rows, unrolled in self._unrolled_tiles(pixels):
            total += unrolled @ self._gradient_at_points(gradient, rows)
        by_kernel_row = _mix_rows(self.transforms.kernel.T, total[:, :-1])
        bias_gradient = total[0, -1]
        return np.vstack([*by_kernel_row, bias_gradient])

    def pixel_gradient(self, input_shape: Shape, gradient: np.ndarray) -> np.ndarray:
        """Return the gradient at an input of shape (N, C, H, W), from that at the output, (N, F, h, w)."""
        out = zeros_items_last(input_shape)
        weights = self.point_matrices[:, :-1]
        for rows, tile in self._tiles(out):
            at_points = np.zeros((self.points, *tile.shape[1:]), np.float32)
            windows = self._row_windows(at_points)
            window_gradients = (weights @ self._gradient_at_points(gradient, rows).mT).reshape(windows.shape)
            for tap in range(windows.shape[1]):
                under_tap = windows[:, tap]
                under_tap += window_gradients[:, tap]
            tile += _mix_rows(self.transforms.input.T[: len(tile)], at_points)
        return out

    def _tiles(self, pixels: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each tile's output rows, and a view of its input as (n, C, W, N). The last may be shorter."""
        by_row = pixels.transpose(2, 1, 3, 0)
        for top in range(0, self.kernels.output_shape(pixels.shape)[2], self.tile_rows):
            yield slice(top, top + self.tile_rows), by_row[top : top + self.points]

    def _row_windows(self, at_points: np.ndarray) -> np.ndarray:
        """View (n, C, W, N) as its horizontal windows, (n, kw, C, w, N)."""
        stride, dilation = self.kernels.stride[1], self.kernels.dilation[1]
        windows = sliding_window_view(at_points, self.kernels.extent[1], 2, writeable=True)
        return windows[:, :, ::stride, :, ::dilation].transpose(0, 4, 1, 2, 3)

    def _unrolled_tiles(self, pixels: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each tile's output rows, and its windows at each point, as (n, kw * C + 1, w * N)."""
        for rows, tile in self._tiles(pixels):
            windows = self._row_windows(_mix_rows(self.transforms.input[:, : len(tile)], tile))
            yield rows, unroll(windows, stack_axes=1)

    def _gradient_at_points(self, gradient: np.ndarray, rows: slice) -> np.ndarray:
        """Mix a tile's rows of the gradient, (N, F, h, w), into the gradient at each point, (n, w * N, F)."""
        items, filters, _, width = gradient.shape
        tile = by_position(gradient, rows).reshape(-1, width * items, filters)
        return _mix_rows(self.transforms.output[:, : len(tile)], tile)


def _mix_rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Multiply an (a, b) matrix by an array of shape (b, ...), and return (a, ...)."""
    return np.asarray(matrix @ rows.reshape(len(rows), -1)).reshape(-1, *rows.shape[1:])
