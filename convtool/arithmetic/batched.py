"""The unrolled correlation for training, with its gradients.

As in `unrolled.py`, the windows are copied into a matrix, but here one product covers a band of output rows
of the whole batch. With T = kh * kw * C + 1 taps and P = rows * w * N positions, the three products are:

    forward            windows.T (P, T)  @  weights (T, F)     =  output (P, F)
    weights' gradient  windows (T, P)    @  gradient (P, F)    =  (T, F)
    input's gradient   weights (T, F)    @  gradient.T (F, P)  =  (T, P), added back to the windows' pixels

The last tap is always 1 and its weight is the bias, so the input's gradient leaves it out.

Arrays have the usual shapes, (N, C, H, W) and (N, F, h, w), but another order in memory. Inputs lie as
(H, C, W, N), so that unrolling copies whole rows of the batch. Outputs lie as (h, w, N, F), so that pooling
gets long runs too.
"""

import math
from collections.abc import Iterator

import numpy as np

from convtool.arithmetic.kernels import FLOAT32_BYTES
from convtool.arithmetic.unrolled import MIN_POSITIONS, Unrolled
from convtool.terms import Shape

BAND_BYTES = 1 << 20  # This much of the unrolled windows stays in cache.
COPY_BLOCK_BYTES = 1 << 17


def zeros_items_last(shape: Shape) -> np.ndarray:
    """Return float32 zeros of shape (N, C, H, W) that lie in memory as (H, C, W, N)."""
    items, channels, height, width = shape
    return np.zeros((height, channels, width, items), np.float32).transpose(3, 1, 0, 2)


def copy_between_layouts(out: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Copy (N, C, H, W) into `out`, which has another order in memory, and return `out`.

    One side is read in wide steps, so the copy takes a few rows at a time, which stay in cache.
    """
    height = out.shape[2]
    block_rows = max(1, COPY_BLOCK_BYTES * height // out.nbytes)
    for top in range(0, height, block_rows):
        out[:, :, top : top + block_rows] = source[:, :, top : top + block_rows]
    return out


class Batched(Unrolled):
    """A correlation of a whole batch, with the gradients at its weights and at its input."""

    def forward(self, pixels: np.ndarray) -> np.ndarray:
        """Correlate (N, C, H, W), and return (N, F, h, w)."""
        items, filters, height, width = self.kernels.output_shape(pixels.shape)
        result = np.empty((height, width, items, filters), np.float32)
        for rows, unrolled in self._unrolled_bands(pixels):
            np.matmul(unrolled.T, self.matrix, out=result[rows].reshape(-1, filters))
        return result.transpose(2, 3, 0, 1)

    def kernel_gradients(self, pixels: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradients at the weights, (F, C, kh, kw), and at the bias, (F,).

        `pixels` is the input, (N, C, H, W), and `gradient` is the gradient at the output, (N, F, h, w).
        """
        matrix_gradient = self._matrix_gradient(pixels, gradient)
        weight_gradient = matrix_gradient[:-1].reshape(*self.window_shape, -1).transpose(3, 2, 0, 1)
        return weight_gradient, matrix_gradient[-1]

    def _matrix_gradient(self, pixels: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Return the gradient at `self.matrix`, of shape (T, F)."""
        total = np.zeros_like(self.matrix)
        for rows, unrolled in self._unrolled_bands(pixels):
            total += unrolled @ by_position(gradient, rows)
        return total

    def pixel_gradient(self, input_shape: Shape, gradient: np.ndarray) -> np.ndarray:
        """Return the gradient at an input of shape (N, C, H, W), from that at the output, (N, F, h, w)."""
        out = zeros_items_last(input_shape)
        windows = self._windows_by_tap(out)
        for rows in self._bands(windows):
            band = windows[:, :, :, rows]
            window_gradients = (self.matrix[:-1] @ by_position(gradient, rows).T).reshape(band.shape)
            # Windows overlap in `out`, but the pixels under one tap are distinct, so they are added at once.
            for tap in np.ndindex(self.kernels.size):
                under_tap = band[tap]
                under_tap += window_gradients[tap]
        return out

    def _windows_by_tap(self, pixels: np.ndarray) -> np.ndarray:
        """View (N, C, H, W) as (kh, kw, C, h, w, N)."""
        return self.windows(pixels).transpose(3, 4, 5, 1, 2, 0)

    def _bands(self, windows: np.ndarray) -> list[slice]:
        """Divide the output rows into even bands, whose unrolled windows take about `BAND_BYTES`."""
        height, width, items = windows.shape[3:]
        band_positions = max(MIN_POSITIONS, BAND_BYTES // (FLOAT32_BYTES * len(self.matrix)))
        band_count = math.ceil(height * width * items / band_positions)
        band_rows = math.ceil(height / band_count)
        return [slice(top, top + band_rows) for top in range(0, height, band_rows)]

    def _unrolled_bands(self, pixels: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the output rows of each band, and its windows as the columns of a (T, P) matrix."""
        windows = self._windows_by_tap(pixels)
        for rows in self._bands(windows):
            yield rows, unroll(windows[:, :, :, rows])


def unroll(windows: np.ndarray, stack_axes: int = 0) -> np.ndarray:
    """Copy windows into a matrix with a row for each tap, then a row of ones, and a column for each position.

    Windows of shape (kh, kw, C, h, w, N) give (kh * kw * C + 1, h * w * N). With one stack axis, windows of
    shape (n, kw, C, w, N) give n matrices, (n, kw * C + 1, w * N).
    """
    taps = math.prod(windows.shape[stack_axes:3])
    positions = math.prod(windows.shape[3:])
    unrolled = np.empty((*windows.shape[:stack_axes], taps + 1, positions), np.float32)
    unrolled[..., :-1, :].reshape(windows.shape, copy=False)[...] = windows
    unrolled[..., -1, :] = 1
    return unrolled


def by_position(gradient: np.ndarray, rows: slice) -> np.ndarray:
    """Return these rows of an (N, F, h, w) array as a matrix of shape (rows * w * N, F)."""
    return gradient[:, :, rows].transpose(2, 3, 0, 1).reshape(-1, gradient.shape[1])
