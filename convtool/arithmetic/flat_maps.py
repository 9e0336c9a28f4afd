"""Removal of rounding noise from feature maps that should be flat.

Matrix products round differently from place to place. That would put a faint pattern on a flat map, and
drawing would stretch it to full contrast. So a map that varies by no more than the error bound is summed
again in float64.
"""

import numpy as np

from convtool.arithmetic.kernels import Kernels
from convtool.terms import Shape

# A sum is off by at most this, times the absolute sum of the weights, times the largest value in the window.
ERROR_BOUND = 1e-5
GLIMPSE_COLUMNS = 8


class FlatMapRepair:
    """Finds the maps of a correlation whose variation could be all rounding, and computes them exactly.

    Unless the kernels are small, that is done only for a constant image, where one window gives every output.
    """

    def __init__(self, kernels: Kernels, is_small: bool) -> None:
        self.kernels = kernels
        self.is_small = is_small
        self.bias = np.zeros(len(kernels.weights), np.float32) if kernels.bias is None else kernels.bias
        # Both errors are doubled, since two outputs can err in opposite directions.
        self.relative_error = 2 * ERROR_BOUND * np.abs(kernels.weights).sum((1, 2, 3))
        # A filter of zeros is exact already. Its negative allowance keeps its map from being picked.
        self.bias_error = np.where(self.relative_error > 0, 2 * np.spacing(np.abs(self.bias)), -1)

    def __call__(self, pixels: np.ndarray, result: np.ndarray) -> np.ndarray:
        """Repair `result`, (N, F, h, w), in place and return it. `pixels`, (N, C, H, W), was the input."""
        may_be_flat = self._within_rounding(sample_middle_row(pixels), sample_middle_row(result))
        for item in np.flatnonzero(may_be_flat.any(1)):
            flat_filters = np.flatnonzero(self._within_rounding(pixels[item, None], result[item, None]))
            if len(flat_filters) == 0:
                continue
            sums = self._exact_sums(pixels[item], flat_filters, result.shape[2:])
            if sums is None:
                continue
            for index, exact in zip(flat_filters, sums + self.bias[flat_filters, None, None], strict=True):
                feature_map = result[item, index]
                np.copyto(feature_map, exact.astype(np.float32), where=~np.isnan(feature_map))
        return result

    def _within_rounding(self, pixels: np.ndarray, result: np.ndarray) -> np.ndarray:
        """Return a mask, (N, F), of the maps that vary by no more than the error bound. NaN is ignored."""
        span = np.fmax.reduce(result, (2, 3)) - np.fmin.reduce(result, (2, 3))
        peak = np.fmax(np.fmax.reduce(pixels, (1, 2, 3)), -np.fmin.reduce(pixels, (1, 2, 3)))
        error = peak[:, None] * self.relative_error + self.bias_error
        # The test is negated so that a sample_middle_row of nothing but NaN does not rule a map out.
        return np.asarray(~(span > error) & (error != np.inf))

    def _exact_sums(self, image: np.ndarray, filters: np.ndarray, output_size: Shape) -> np.ndarray | None:
        """Correlate (C, H, W) with the filters of these indices in float64, or return None if that is slow.

        The result is (filters, h, w), or (filters, 1, 1) if every channel is constant.
        """
        weights = self.kernels.weights[filters]
        highest = np.fmax.reduce(image, (1, 2), keepdims=True)
        is_constant = not (image < highest).any()
        if is_constant:
            return np.asarray((weights.sum((2, 3), np.float64)[..., None, None] * highest).sum(1))
        if not self.is_small:
            return None
        height, width = output_size
        stride, dilation = self.kernels.stride, self.kernels.dilation
        sums = np.zeros((len(filters), height, width))
        image = image.astype(np.float64)
        for row, column in np.ndindex(self.kernels.size):
            under_tap = image[:, row * dilation[0] :: stride[0], column * dilation[1] :: stride[1]]
            sums += np.tensordot(weights[..., row, column], under_tap[:, :height, :width], 1)
        return sums


def sample_middle_row(maps: np.ndarray) -> np.ndarray:
    """View a few values from the middle row of each map of (N, C, H, W), as (N, C, 1, about 8).

    That is enough to show, at almost no cost, that most maps are not flat, or are not equal to one another.
    """
    column_step = max(1, maps.shape[3] // GLIMPSE_COLUMNS)
    return maps[:, :, maps.shape[2] // 2, None, ::column_step]
