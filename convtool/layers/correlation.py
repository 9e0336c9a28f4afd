"""Valid correlation of strips, plus a bias, by whichever method costs least."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from convtool.layers import direct, fourier, windows
from convtool.layers.sliding import Sliding
from convtool.terms import Pair

# Up to here the sums are always direct, so that whole numbers give whole numbers.
ALWAYS_DIRECT_TAPS = 49

Method = direct.Direct | windows.Windows | fourier.Fourier


class Workload(NamedTuple):
    size: Pair  # of the whole output
    most_rows: int  # that a strip of it should have
    finite: bool  # the pixels are sure to be, which spares a look at the result


class Correlation:
    """(N, C, H, W) to (N, F, h, w), with weights (F, C, kh, kw) as they lie on the image."""

    def __init__(
        self, weights: np.ndarray, bias: np.ndarray | None, sliding: Sliding, work: Workload
    ) -> None:
        self.weights, self.bias, self.sliding, self.work = weights, bias, sliding, work
        self.method = self._cheapest()

    def _cheapest(self) -> Method:
        filters, channels, rows, columns = shape = self.weights.shape
        (size, most_rows, _), stride, dilation = self.work, self.sliding.stride, self.sliding.dilation
        lowering = direct.best_lowering(shape, stride, dilation)
        if rows * columns > ALWAYS_DIRECT_TAPS:
            unstrided, extent = (size[0] * stride[0], size[1] * stride[1]), self.sliding.extent(shape)
            tiling = fourier.best_tiling(filters, channels, extent, unstrided, most_rows * stride[0])
            if tiling.cost < math.prod(size) * lowering.cost:
                return fourier.Fourier(self.weights, stride, dilation, tiling.tile)
        if windows.suits(filters, size):
            return windows.Windows(self.weights, self.bias, stride, dilation)
        return direct.Direct(self.weights, stride, dilation, lowering)

    @cached_property
    def _containing_nan(self) -> Method:
        return direct.Direct(self.weights, self.sliding.stride, self.sliding.dilation)

    def __call__(self, pixels: np.ndarray, size: Pair, out: np.ndarray | None) -> np.ndarray:
        result = self.method(pixels, size, out)
        if self.method.spreads_nan and not self.work.finite:
            # Item by item, so that the others round as they would alone.
            for item in np.flatnonzero(~np.isfinite(result.max((1, 2, 3)))):
                self._containing_nan(pixels[item : item + 1], size, result[item : item + 1])
        out = result if out is None else out
        if self.bias is not None and not isinstance(self.method, windows.Windows):
            np.add(result, self.bias[:, None, None], out=out)
        elif result is not out:
            out[...] = result
        return out


class PerChannel:
    """(N, C, H, W) to (N, F * C, h, w). Weights (F, 1, kh, kw) serve every channel."""

    def __init__(
        self, weights: np.ndarray, bias: np.ndarray | None, sliding: Sliding, work: Workload
    ) -> None:
        self.each = [Correlation(plane[:, None], bias, sliding, work) for plane in weights.swapaxes(0, 1)]
        self.filters, self.method = len(weights), self.each[0].method

    def __call__(self, pixels: np.ndarray, size: Pair, out: np.ndarray | None) -> np.ndarray:
        items, channels = pixels.shape[:2]
        out = np.empty((items, self.filters * channels, *size), np.float32) if out is None else out
        for channel in range(channels):
            self.each[channel % len(self.each)](
                pixels[:, channel : channel + 1], size, out[:, channel::channels]
            )
        return out
