"""Valid correlation of strips, plus a bias, by whichever method costs least."""

import math
from functools import cached_property

import numpy as np

from convtool.layers import direct, fourier, windows
from convtool.terms import Pair

# Up to here the sums are always direct, so that whole numbers give whole numbers.
ALWAYS_DIRECT_TAPS = 49

Method = direct.Direct | windows.Windows | fourier.Fourier


def extent_of(kernel: tuple[int, ...], dilation: Pair) -> Pair:
    return (kernel[-2] - 1) * dilation[0] + 1, (kernel[-1] - 1) * dilation[1] + 1


class Correlation:
    """Weights (F, C, h, w), prepared for an output of `size` in strips of about `most_rows` at most."""

    def __init__(
        self,
        weights: np.ndarray,
        bias: np.ndarray | None,
        stride: Pair,
        dilation: Pair,
        size: Pair,
        most_rows: int,
    ) -> None:
        self.weights, self.bias, self.stride, self.dilation = weights, bias, stride, dilation
        self.method = self._cheapest(size, most_rows)

    def _cheapest(self, size: Pair, most_rows: int) -> Method:
        filters, channels, rows, columns = self.weights.shape
        if rows * columns > ALWAYS_DIRECT_TAPS:
            unstrided = size[0] * self.stride[0], size[1] * self.stride[1]
            extent = extent_of(self.weights.shape, self.dilation)
            tiling = fourier.best_tiling(filters, channels, extent, unstrided, most_rows * self.stride[0])
            if tiling.cost < math.prod(size) * direct.cost(self.weights.shape, self.stride):
                return fourier.Fourier(self.weights, self.stride, self.dilation, tiling.tile)
        if windows.suits(filters, size):
            return windows.Windows(self.weights, self.bias, self.stride, self.dilation)
        return direct.Direct(self.weights, self.stride, self.dilation)

    @cached_property
    def _contained(self) -> Method:
        return direct.Direct(self.weights, self.stride, self.dilation, banded=False)

    def __call__(
        self, pixels: np.ndarray, size: Pair, finite: bool, out: np.ndarray | None = None
    ) -> np.ndarray:
        """`finite` promises that the pixels are, which spares a look at the result."""
        result = self.method(pixels, size, out)
        if self.method.spreads_nan and not finite and not np.isfinite(result.max()):
            result = self._contained(pixels, size, out)
        out = result if out is None else out
        if self.bias is not None and not isinstance(self.method, windows.Windows):
            np.add(result, self.bias[:, None, None], out=out)
        elif result is not out:
            out[...] = result
        return out
