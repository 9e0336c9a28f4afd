"""What every method of correlation is given, and what it offers."""

from typing import NamedTuple, Protocol

import numpy as np

from convtool.terms import Pair, Shape


class Kernels(NamedTuple):
    weights: np.ndarray  # float32 (F, C, kh, kw), as they lie on the image
    bias: np.ndarray | None = None
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)

    @property
    def size(self) -> Pair:
        return self.weights.shape[2], self.weights.shape[3]

    @property
    def extent(self) -> Pair:
        return dilated(self.size, self.dilation)

    def output_shape(self, pixels: Shape) -> Shape:
        (rows, columns), (down, across) = self.extent, self.stride
        return (
            pixels[0],
            len(self.weights),
            (pixels[2] - rows) // down + 1,
            (pixels[3] - columns) // across + 1,
        )

    def output_for(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        return np.empty(self.output_shape(pixels.shape), np.float32) if out is None else out

    def add_bias(self, sums: np.ndarray) -> np.ndarray:
        if self.bias is not None:
            sums += self.bias[:, None, None]
        return sums


class Method(Protocol):
    spreads_nan: bool  # beyond the windows that cover it
    row_unit: int  # output rows come cheapest in multiples of this

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """(N, C, H, W) to (N, F, h, w), in `out` if that spares a copy. Each item has its own products, so
        its result is the same alone or among others."""


def dilated(size: Shape, dilation: Pair) -> Pair:
    """The rows and columns that a kernel spans."""
    return (size[0] - 1) * dilation[0] + 1, (size[1] - 1) * dilation[1] + 1
