"""The unrolled correlation for training: a whole batch in each product, and the gradients.

Shapes are (N, C, H, W) as everywhere; only the order in memory differs. Pixels lie as (H, C, W, N), so that
unrolling copies whole rows. Results lie as (h, w, N, F), so that pooling gets long runs too.
"""

import math
from collections.abc import Iterator

import numpy as np

from convtool.arithmetic.unrolled import Unrolled
from convtool.terms import Shape

BAND_BYTES = 1 << 20  # of unrolled windows at a time, which then stay in cache
FEWEST_POSITIONS = 512  # in a product, or repacking the weights would show
TURNED_BYTES = 1 << 17


def items_last(shape: Shape) -> np.ndarray:
    """Zeros of (N, C, H, W) that lie as (H, C, W, N)."""
    count, channels, height, width = shape
    return np.zeros((height, channels, width, count), np.float32).transpose(3, 1, 0, 2)


def copy_across(out: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Between two orders in memory. A few rows at a time, since one side is read in wide steps."""
    step = max(1, TURNED_BYTES * out.shape[2] // out.nbytes)
    for top in range(0, out.shape[2], step):
        out[:, :, top : top + step] = source[:, :, top : top + step]
    return out


class Batched(Unrolled):
    def forward(self, pixels: np.ndarray) -> np.ndarray:
        count, filters, height, width = self.kernels.output_shape(pixels.shape)
        result = np.empty((height, width, count, filters), np.float32)
        for rows, unrolled in self._unrolled(pixels):
            np.matmul(unrolled.T, self.matrix, out=result[rows].reshape(-1, filters))
        return result.transpose(2, 3, 0, 1)

    def kernel_gradients(self, pixels: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At the weights and at the bias, from that at the result."""
        total = self._matrix_gradient(pixels, gradient)
        return total[:-1].reshape(*self.kernel, -1).transpose(3, 2, 0, 1), total[-1]

    def _matrix_gradient(self, pixels: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        total = np.zeros_like(self.matrix)
        for rows, unrolled in self._unrolled(pixels):
            total += unrolled @ by_position(gradient, rows)
        return total

    def pixel_gradient(self, shape: Shape, gradient: np.ndarray) -> np.ndarray:
        """Each window's gradient, added back to where its pixels came from."""
        out = items_last(shape)
        windows = self._by_tap(out)
        for rows in self._bands(windows):
            band = windows[:, :, :, rows]
            unrolled = (self.matrix[:-1] @ by_position(gradient, rows).T).reshape(band.shape)
            for tap in np.ndindex(self.kernel[:2]):
                pixels = band[tap]
                pixels += unrolled[tap]
        return out

    def _by_tap(self, pixels: np.ndarray) -> np.ndarray:
        """A view of (kh, kw, C, h, w, N)."""
        return self.windows(pixels).transpose(3, 4, 5, 1, 2, 0)

    def _bands(self, windows: np.ndarray) -> list[slice]:
        height, width, count = windows.shape[3:]
        positions = max(FEWEST_POSITIONS, BAND_BYTES // (4 * len(self.matrix)))
        step = math.ceil(height / math.ceil(height * width * count / positions))
        return [slice(top, top + step) for top in range(0, height, step)]

    def _unrolled(self, pixels: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Some output rows at a time, with their windows as the columns of a matrix."""
        windows = self._by_tap(pixels)
        for rows in self._bands(windows):
            yield rows, unroll(windows[:, :, :, rows], self.matrix.shape[:1])


def unroll(windows: np.ndarray, rows: Shape) -> np.ndarray:
    """A copy as one matrix or several. `rows` is its shape but for the columns, with a last row of 1."""
    unrolled = np.empty((*rows, windows.size // math.prod(rows[:-1]) // (rows[-1] - 1)), np.float32)
    unrolled[..., :-1, :].reshape(windows.shape, copy=False)[...] = windows
    unrolled[..., -1, :] = 1
    return unrolled


def by_position(gradient: np.ndarray, rows: slice) -> np.ndarray:
    return gradient[:, :, rows].transpose(2, 3, 0, 1).reshape(-1, gradient.shape[1])
