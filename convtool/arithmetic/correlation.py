"""Valid correlation plus a bias, by whichever method costs least, and right whichever it is."""

import math

import numpy as np

from convtool.arithmetic import direct, fourier, separable, unrolled
from convtool.arithmetic.flat_maps import FlatMaps
from convtool.arithmetic.kernels import Kernels, Method
from convtool.arithmetic.windows import covering, over_windows
from convtool.terms import Pair

SMALL_KERNEL_TAPS = 49  # up to here the sums are always direct, so that whole numbers give whole numbers


def cheapest_method(kernels: Kernels, size: Pair, most_rows: int) -> Method:
    """For an output of this size, to be computed at most about `most_rows` at a time."""
    (weights, _, stride, dilation), positions = kernels, math.prod(size)
    lowering = direct.best_lowering(weights.shape, stride, dilation)
    if math.prod(kernels.size) > SMALL_KERNEL_TAPS:
        unstrided = size[0] * stride[0], size[1] * stride[1]
        tiling = fourier.best_tiling(kernels, unstrided, most_rows * stride[0])
        factors = separable.factor(kernels)
        if factors and separable.cost(kernels, factors) < min(lowering.cost, tiling.cost / positions):
            return separable.Separable(kernels, factors)
        if tiling.cost / positions < 0.9 * lowering.cost:  # near a tie, direct sums take less memory
            return fourier.Fourier(kernels, tiling.tile)
    return (
        unrolled.Unrolled(kernels) if unrolled.suits(len(weights), size) else direct.Direct(kernels, lowering)
    )


class Correlation:
    """(N, C, H, W) to (N, F, h, w)."""

    def __init__(self, kernels: Kernels, size: Pair, most_rows: int) -> None:
        self.kernels, self.size, self.most_rows = kernels, size, most_rows
        self.method = cheapest_method(kernels, size, most_rows)
        self.is_small = math.prod(kernels.size) <= SMALL_KERNEL_TAPS
        self.without_noise = FlatMaps(kernels, self.is_small) if size != (1, 1) else lambda _, result: result

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        # For a small kernel, a look at the result is the cheaper way to find a NaN.
        if self.method.spreads_nan and not self.is_small and not np.isfinite(pixels).all():
            return self._around_non_finite(pixels, out)
        result = self.method(pixels, out)
        if self.method.spreads_nan and self.is_small and np.isnan(result.max()):
            return self._around_non_finite(pixels, out)
        return self.without_noise(pixels, result)

    def _around_non_finite(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """Leave such pixels out, and then mark the windows that cover them."""
        windows = self.kernels.size, self.kernels.stride, self.kernels.dilation
        left_out = ~np.isfinite(pixels)
        finite = pixels.copy()
        np.copyto(finite, 0, where=left_out)
        result = self.method(finite, out)
        if not (infinite := np.isinf(pixels)).any():
            np.copyto(result, np.nan, where=covering(left_out.any(1, keepdims=True), *windows))
        else:
            # A sum is infinite if all its terms that are not finite are infinities of one sign.
            by_sign = self.kernels._replace(weights=np.sign(self.kernels.weights), bias=None)
            signs = np.where(infinite, np.sign(pixels), 0)
            balance = np.rint(cheapest_method(by_sign, self.size, self.most_rows)(signs, None))
            terms = over_windows(np.add, left_out.sum(1, np.float32, keepdims=True), *windows)
            np.copyto(result, np.where(np.abs(balance) == terms, balance * np.inf, np.nan), where=terms > 0)
        return self.without_noise(pixels, result)


def per_channel(each: list[Correlation], pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """(N, C, H, W) to (N, F * C, h, w), with a correlation for each channel or one for them all."""
    (items, channels), (_, filters, *size) = pixels.shape[:2], each[0].kernels.output_shape(pixels.shape)
    out = np.empty((items, filters * channels, *size), np.float32) if out is None else out
    by_channel = out.reshape(items, filters, channels, *size, copy=False).swapaxes(1, 2)
    if len(each) == 1:  # the channels can then go through together, as items
        jobs = [(each[0], pixels[item, :, None], by_channel[item]) for item in range(items)]
    else:
        jobs = [
            (each[channel], pixels[:, channel, None], by_channel[:, channel]) for channel in range(channels)
        ]
    for correlate, planes, maps in jobs:
        if (result := correlate(planes, maps)) is not maps:
            maps[...] = result
    return out


def transposed(kernels: Kernels, gradient: np.ndarray, size: Pair) -> np.ndarray:
    """The gradient at pixels of this size, from that at their correlation: the turned kernels, in full."""
    (rows, columns), (down, across) = kernels.extent, kernels.stride
    spread = np.zeros((*gradient.shape[:2], size[0] + rows - 1, size[1] + columns - 1), np.float32)
    spread[:, :, rows - 1 : size[0] : down, columns - 1 : size[1] : across] = gradient
    turned = Kernels(kernels.weights[..., ::-1, ::-1].swapaxes(0, 1), dilation=kernels.dilation)
    return Correlation(turned, size, size[0])(spread)
