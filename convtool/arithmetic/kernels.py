"""The kernels that every method of correlation is given, and the interface that the methods share."""

from typing import NamedTuple, Protocol

import numpy as np

from convtool.terms import Pair, Shape

FLOAT32_BYTES = 4


class Kernels(NamedTuple):
    """A layer's filters, with the steps by which they slide."""

    weights: np.ndarray  # float32 (F, C, kh, kw), laid on the image as they are, with no flip
    bias: np.ndarray | None = None  # float32 (F,)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)

    @property
    def size(self) -> Pair:
        """Return (kh, kw)."""
        return self.weights.shape[2], self.weights.shape[3]

    @property
    def extent(self) -> Pair:
        """Return the rows and columns of the input that one window spans, with its dilation."""
        return dilated(self.size, self.dilation)

    def output_shape(self, input_shape: Shape) -> Shape:
        """Return the shape (N, F, h, w) of the valid correlation of an input of shape (N, C, H, W)."""
        rows, columns = self.extent
        height = (input_shape[2] - rows) // self.stride[0] + 1
        width = (input_shape[3] - columns) // self.stride[1] + 1
        return input_shape[0], len(self.weights), height, width

    def output_for(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """Return `out`, or if it is None, an empty float32 array of the output's shape."""
        return np.empty(self.output_shape(pixels.shape), np.float32) if out is None else out

    def add_bias(self, sums: np.ndarray) -> np.ndarray:
        """Add the bias to an array of shape (N, F, h, w) in place, and return that array."""
        if self.bias is not None:
            sums += self.bias[:, None, None]
        return sums


class Method(Protocol):
    """One way to compute a valid correlation plus a bias."""

    spreads_nan: bool  # A NaN or an infinity can spoil outputs whose windows do not cover it.
    row_unit: int  # Output rows are cheapest in multiples of this number.

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """Correlate float32 pixels of shape (N, C, H, W), and return maps of shape (N, F, h, w).

        A method writes into `out` only if that spares a copy, so callers must use the returned array. Each
        item has its own matrix products, so its result is the same alone as in a batch.
        """


def dilated(size: Shape, dilation: Pair) -> Pair:
    """Return the rows and columns that a kernel of this size spans when its taps are `dilation` apart."""
    return (size[0] - 1) * dilation[0] + 1, (size[1] - 1) * dilation[1] + 1
