"""Each map's range, mean and Otsu level, from any number of pieces."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

PLANE = (2, 3)
OTSU_BINS = 256


class Statistics(NamedTuple):
    """Arrays of shape (N, C), over the finite values. A map with none has low = inf and high = -inf."""

    low: np.ndarray
    high: np.ndarray
    finite: np.ndarray  # how many values are finite
    total: np.ndarray | None  # their sum, if it was asked for

    @classmethod
    def of(cls, strip: np.ndarray, means: bool = False) -> "Statistics":
        low, high = strip.min(PLANE), strip.max(PLANE)
        if np.isfinite(low).all() and np.isfinite(high).all():
            finite = np.full(low.shape, strip[0, 0].size)
        else:
            usable = np.isfinite(strip)
            finite = usable.sum(PLANE)
            low = np.where(usable, strip, np.inf).min(PLANE)
            high = np.where(usable, strip, -np.inf).max(PLANE)
            strip = np.where(usable, strip, 0)
        return cls(low, high, finite, strip.sum(3, dtype=np.float64).sum(2) if means else None)

    @classmethod
    def merge(cls, strips: Iterable["Statistics"]) -> "Statistics":
        return reduce(cls._joined, strips)

    def _joined(self, other: "Statistics") -> "Statistics":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        total = None if self.total is None or other.total is None else self.total + other.total
        return Statistics(low, high, self.finite + other.finite, total)

    @property
    def mean(self) -> np.ndarray:
        assert self.total is not None
        return np.asarray(np.clip(self.total / self.finite, self.low, self.high))


def histograms(piece: np.ndarray, whole: Statistics) -> np.ndarray:
    """(N, C, bins), of the finite values over each whole map's range."""
    counts = np.zeros((*piece.shape[:2], OTSU_BINS))
    for at in zip(*np.nonzero(whole.high > whole.low), strict=True):
        low, span = float(whole.low[at]), float(whole.high[at]) - float(whole.low[at])
        values = piece[at][np.isfinite(piece[at])].astype(np.float64)
        bins = np.minimum((values - low) * (OTSU_BINS / span), OTSU_BINS - 1)
        counts[at] = np.bincount(bins.astype(np.intp), minlength=OTSU_BINS)
    return counts


def otsu_levels(counts: np.ndarray, whole: Statistics) -> np.ndarray:
    """The centre of the last bin of the darker class, as scikit-image gives it."""
    centres = np.arange(OTSU_BINS) + 0.5
    below, sums = counts.cumsum(2), (counts * centres).cumsum(2)
    above, sums_above = below[..., -1:] - below, sums[..., -1:] - sums
    variance_between = np.nan_to_num(below * above * (sums / below - sums_above / above) ** 2)
    low = whole.low.astype(np.float64)
    return np.asarray(low + centres[variance_between.argmax(2)] / OTSU_BINS * (whole.high - low))
