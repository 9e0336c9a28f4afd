"""Products round differently from place to place, which would put a pattern on a map that should be flat.

So a map that varies by no more than the error bound is summed again, in float64.
"""

import numpy as np

from convtool.arithmetic.kernels import Kernels

ERROR_BOUND = 1e-5  # times the absolute sum of the weights, times the largest value in the window


class FlatMaps:
    def __init__(self, kernels: Kernels, is_small: bool) -> None:
        """Large kernels are summed again only on constant pixels, where one window gives them all."""
        self.kernels, self.is_small = kernels, is_small
        self.bias = np.zeros(len(kernels.weights), np.float32) if kernels.bias is None else kernels.bias
        self.gain = 2 * ERROR_BOUND * np.abs(kernels.weights).sum((1, 2, 3))
        # A filter of zeros is exact as it is.
        self.allowance = np.where(self.gain > 0, 2 * np.spacing(np.abs(self.bias)), -1)

    def __call__(self, pixels: np.ndarray, result: np.ndarray) -> np.ndarray:
        for item in np.flatnonzero(self._within_rounding(glimpse(pixels), glimpse(result)).any(1)):
            maps = np.flatnonzero(self._within_rounding(pixels[item, None], result[item, None]))
            if len(maps) and (sums := self._sums(pixels[item], maps, result.shape[2:])) is not None:
                for at, exact in zip(maps, sums + self.bias[maps, None, None], strict=True):
                    plane = result[item, at]
                    np.copyto(plane, exact.astype(np.float32), where=~np.isnan(plane))
        return result

    def _within_rounding(self, pixels: np.ndarray, result: np.ndarray) -> np.ndarray:
        """(N, F). NaN takes no part."""
        span = np.fmax.reduce(result, (2, 3)) - np.fmin.reduce(result, (2, 3))
        peak = np.fmax(np.fmax.reduce(pixels, (1, 2, 3)), -np.fmin.reduce(pixels, (1, 2, 3)))
        error = peak[:, None] * self.gain + self.allowance
        return np.asarray(~(span > error) & (error != np.inf))

    def _sums(self, image: np.ndarray, maps: np.ndarray, size: tuple[int, ...]) -> np.ndarray | None:
        weights, (down, across), gaps = self.kernels.weights[maps], self.kernels.stride, self.kernels.dilation
        highest = np.fmax.reduce(image, (1, 2), keepdims=True)
        if not (image < highest).any():
            return np.asarray((weights.sum((2, 3), np.float64)[..., None, None] * highest).sum(1))
        if not self.is_small:
            return None
        sums, image = np.zeros((len(maps), *size)), image.astype(np.float64)
        for row, column in np.ndindex(self.kernels.size):
            taps = image[:, row * gaps[0] :: down, column * gaps[1] :: across][:, : size[0], : size[1]]
            sums += np.tensordot(weights[..., row, column], taps, 1)
        return sums


def glimpse(maps: np.ndarray) -> np.ndarray:
    """A few values of each map's middle row: enough to rule out most maps as flat, or as equal."""
    return maps[:, :, maps.shape[2] // 2, None, :: maps.shape[3] // 8 or 1]
