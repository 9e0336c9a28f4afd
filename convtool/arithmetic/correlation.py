"""Valid correlation plus a bias, by whichever method is estimated to be fastest.

The methods are in `direct.py`, `unrolled.py`, `separable.py` and `fourier.py`. Some of them spread a NaN
beyond its windows, and all of them round differently from place to place. `Correlation` corrects both, so
that callers need not know which method ran.
"""

import math

import numpy as np

from convtool.arithmetic import direct, fourier, separable, unrolled
from convtool.arithmetic.flat_maps import FlatMapRepair
from convtool.arithmetic.kernels import Kernels, Method
from convtool.arithmetic.windows import over_windows, windows_covering
from convtool.terms import Pair

# Kernels of up to this many taps are always summed directly, so that whole numbers give whole numbers.
SMALL_KERNEL_TAPS = 49
# The FFT must cost less than this share of direct sums, because near a tie direct sums take less memory.
FOURIER_MARGIN = 0.9


def cheapest_method(kernels: Kernels, output_size: Pair, max_rows: int) -> Method:
    """Return the fastest method for an output of size (h, w), made in strips of up to about `max_rows`."""
    stride = kernels.stride
    lowering = direct.best_lowering(kernels.weights.shape, stride, kernels.dilation)
    if not _is_small(kernels):
        unstrided_size = output_size[0] * stride[0], output_size[1] * stride[1]
        tiling = fourier.best_tiling(kernels, unstrided_size, max_rows * stride[0])
        fourier_cost = tiling.cost / math.prod(output_size)
        factors = separable.factor(kernels)
        if factors and separable.cost(kernels, factors) < min(lowering.cost, fourier_cost):
            return separable.Separable(kernels, factors)
        if fourier_cost < FOURIER_MARGIN * lowering.cost:
            return fourier.Fourier(kernels, tiling.tile)
    if unrolled.is_narrow(len(kernels.weights), output_size):
        return unrolled.Unrolled(kernels)
    return direct.Direct(kernels, lowering)


def _is_small(kernels: Kernels) -> bool:
    return math.prod(kernels.size) <= SMALL_KERNEL_TAPS


class Correlation:
    """A correlation that is prepared once for an output of size (h, w), and then called on each strip."""

    def __init__(self, kernels: Kernels, output_size: Pair, max_rows: int) -> None:
        self.kernels = kernels
        self.output_size = output_size
        self.max_rows = max_rows
        self.method = cheapest_method(kernels, output_size, max_rows)
        self.is_small = _is_small(kernels)
        # A map of one value is flat already.
        self.repair = None if output_size == (1, 1) else FlatMapRepair(kernels, self.is_small)

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Correlate float32 (N, C, H, W) into (N, F, h, w). The returned array may or may not be `out`."""
        result = self._correlate(pixels, out)
        return result if self.repair is None else self.repair(pixels, result)

    def _correlate(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        if not self.method.spreads_nan:
            return self.method(pixels, out)
        if self.is_small:
            # With a small kernel it is cheaper to look for a NaN in the result than in the input.
            result = self.method(pixels, out)
            if not np.isnan(result.max()):
                return result
        elif np.isfinite(pixels).all():
            return self.method(pixels, out)
        return self._correlate_non_finite(pixels, out)

    def _correlate_non_finite(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """Correlate with zeros in place of NaN and infinity, and then mark the windows that cover them."""
        geometry = self.kernels.size, self.kernels.stride, self.kernels.dilation
        non_finite = ~np.isfinite(pixels)
        zeroed = pixels.copy()
        np.copyto(zeroed, 0, where=non_finite)
        result = self.method(zeroed, out)
        infinite = np.isinf(pixels)
        if not infinite.any():
            np.copyto(result, np.nan, where=windows_covering(non_finite.any(1, keepdims=True), *geometry))
            return result
        # A sum is infinite if all its non-finite terms are infinities of one sign, and NaN otherwise. The
        # signs agree where their sum is as large as the number of those terms.
        weight_signs = self.kernels._replace(weights=np.sign(self.kernels.weights), bias=None)
        pixel_signs = np.where(infinite, np.sign(pixels), 0)
        sign_sums = np.rint(cheapest_method(weight_signs, self.output_size, self.max_rows)(pixel_signs, None))
        term_counts = over_windows(np.add, non_finite.sum(1, np.float32, keepdims=True), *geometry)
        marks = np.where(np.abs(sign_sums) == term_counts, sign_sums * np.inf, np.nan)
        np.copyto(result, marks, where=term_counts > 0)
        return result


def per_channel(correlations: list[Correlation], pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """Filter each channel of (N, C, H, W) alone, and return (N, F * C, h, w), by filter and then channel.

    `correlations` holds one single-channel correlation for each channel, or one that serves them all.
    """
    items, channels = pixels.shape[:2]
    _, filters, height, width = correlations[0].kernels.output_shape(pixels.shape)
    if out is None:
        out = np.empty((items, filters * channels, height, width), np.float32)
    by_channel = out.reshape(items, filters, channels, height, width, copy=False).swapaxes(1, 2)
    if len(correlations) == 1:
        # An item's channels can then go through together, as if they were a batch.
        for item in range(items):
            _correlate_into(correlations[0], pixels[item, :, None], by_channel[item])
    else:
        for channel in range(channels):
            _correlate_into(correlations[channel], pixels[:, channel, None], by_channel[:, channel])
    return out


def _correlate_into(correlate: Correlation, pixels: np.ndarray, out: np.ndarray) -> None:
    result = correlate(pixels, out)
    if result is not out:
        out[...] = result


def transposed(kernels: Kernels, gradient: np.ndarray, input_size: Pair) -> np.ndarray:
    """Return the gradient at a correlation's input, (N, C, H, W), from that at its output, (N, F, h, w).

    This is the transposed convolution. The gradient is spread out by the stride, padded with zeros, and
    correlated with the flipped kernels, whose filters and channels change places. `input_size` is (H, W).
    """
    height, width = input_size
    rows, columns = kernels.extent
    row_stride, column_stride = kernels.stride
    spread = np.zeros((*gradient.shape[:2], height + rows - 1, width + columns - 1), np.float32)
    spread[:, :, rows - 1 : height : row_stride, columns - 1 : width : column_stride] = gradient
    flipped = Kernels(kernels.weights[..., ::-1, ::-1].swapaxes(0, 1), dilation=kernels.dilation)
    return Correlation(flipped, input_size, height)(spread)
