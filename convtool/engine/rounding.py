"""How much of a map's range may be rounding error. A map with no more range than that is flat."""

from typing import NamedTuple

import numpy as np

EPSILON = float(np.finfo(np.float32).eps)


class Rounding(NamedTuple):
    """Estimates for each map, as float64 (N, C)."""

    peak: np.ndarray  # the size of the values
    noise: np.ndarray  # how far apart rounding can put two values that should be equal

    @classmethod
    def of_exact(cls, peak: np.ndarray) -> "Rounding":
        return cls(peak, np.zeros_like(peak))

    def select(self, channels: slice) -> "Rounding":
        return Rounding(self.peak[:, channels], self.noise[:, channels])

    def after_sums(self, weights: np.ndarray, bias: np.ndarray | None) -> "Rounding":
        """After sums of products with (F, C, taps) weights."""
        weights = weights.astype(np.float64)
        offset = 0.0 if bias is None else np.abs(bias)
        # What is handed on grows by the typical gain. The worst case, the sum of |w|, would compound
        # from layer to layer until a deep network's real maps passed for noise.
        power = np.maximum(weights.sum(2) ** 2, (weights**2).sum(2)).T
        steps = min(2 + weights[0].size ** 0.5 / 2, 16)
        added = EPSILON * (steps * self.peak @ np.abs(weights).sum(2).T + offset)
        return Rounding(np.sqrt(self.peak**2 @ power) + offset, np.sqrt(self.noise**2 @ power) + added)

    def after_sums_per_channel(self, weights: np.ndarray, bias: np.ndarray | None) -> "Rounding":
        items, channels = self.peak.shape
        alone = [
            self.select(slice(channel, channel + 1)).after_sums(
                weights[:, [channel % weights.shape[1]]], bias
            )
            for channel in range(channels)
        ]
        return Rounding(*(np.stack(values, 2).reshape(items, -1) for values in zip(*alone, strict=True)))

    def after_squashing(self, slope: float, error: float) -> "Rounding":
        """After a function into -1..1. Where it saturates it removes noise, hence the cap."""
        peak = np.minimum(self.peak + error / EPSILON, 1)
        return Rounding(peak, np.minimum(slope * self.noise, 1e-3) + EPSILON * peak)
