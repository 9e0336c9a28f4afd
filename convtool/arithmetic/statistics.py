"""Each map's range, mean and Otsu threshold, gathered from any number of strips."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

PIXEL_AXES = (2, 3)
OTSU_BINS = 256


class Statistics(NamedTuple):
    """What is known of each map's finite values, as arrays of shape (N, C).

    A map with no finite value has `low` = inf and `high` = -inf.
    """

    low: np.ndarray
    high: np.ndarray
    finite: np.ndarray  # how many values are finite
    total: np.ndarray | None  # their sum in float64, if means were asked for

    @classmethod
    def of(cls, strip: np.ndarray, means: bool = False) -> "Statistics":
        """Measure a strip of shape (N, C, rows, W). The `mean` is available only if `means` is set."""
        low = strip.min(PIXEL_AXES)
        high = strip.max(PIXEL_AXES)
        if np.isfinite(low).all() and np.isfinite(high).all():
            finite_count = np.full(low.shape, strip[0, 0].size)
        else:
            is_finite = np.isfinite(strip)
            finite_count = is_finite.sum(PIXEL_AXES)
            low = np.where(is_finite, strip, np.inf).min(PIXEL_AXES)
            high = np.where(is_finite, strip, -np.inf).max(PIXEL_AXES)
            strip = np.where(is_finite, strip, 0)
        total = strip.sum(3, dtype=np.float64).sum(2) if means else None
        return cls(low, high, finite_count, total)

    @classmethod
    def merge(cls, strips: Iterable["Statistics"]) -> "Statistics":
        """Combine the statistics of several strips of the same maps."""
        return reduce(cls._merged_with, strips)

    def _merged_with(self, other: "Statistics") -> "Statistics":
        low = np.minimum(self.low, other.low)
        high = np.maximum(self.high, other.high)
        total = None if self.total is None or other.total is None else self.total + other.total
        return Statistics(low, high, self.finite + other.finite, total)

    @property
    def mean(self) -> np.ndarray:
        """Return each map's mean, clipped so that rounding cannot take it outside the map's range."""
        assert self.total is not None
        return np.asarray(np.clip(self.total / self.finite, self.low, self.high))


def histograms(strip: np.ndarray, whole: Statistics) -> np.ndarray:
    """Count the finite values of a strip, (N, C, rows, W), into histograms of shape (N, C, OTSU_BINS).

    The bins span the range of each whole map, so the histograms of its strips can be added. A flat map's
    histogram is left empty.
    """
    counts = np.zeros((*strip.shape[:2], OTSU_BINS))
    for index in zip(*np.nonzero(whole.high > whole.low), strict=True):
        low = float(whole.low[index])
        span = float(whole.high[index]) - low
        values = strip[index][np.isfinite(strip[index])].astype(np.float64)
        bins = np.minimum((values - low) * (OTSU_BINS / span), OTSU_BINS - 1)
        counts[index] = np.bincount(bins.astype(np.intp), minlength=OTSU_BINS)
    return counts


def otsu_levels(counts: np.ndarray, whole: Statistics) -> np.ndarray:
    """Return each map's Otsu threshold, (N, C), from the histograms of the whole maps.

    Otsu's method splits the values into the two classes that have the most variance between them. As in
    scikit-image, the threshold is the centre of the darker class's last bin.
    """
    centres = np.arange(OTSU_BINS) + 0.5
    count_below = counts.cumsum(2)
    sum_below = (counts * centres).cumsum(2)
    count_above = count_below[..., -1:] - count_below
    sum_above = sum_below[..., -1:] - sum_below
    mean_difference = sum_below / count_below - sum_above / count_above
    variance_between = np.nan_to_num(count_below * count_above * mean_difference**2)
    low = whole.low.astype(np.float64)
    return np.asarray(low + centres[variance_between.argmax(2)] / OTSU_BINS * (whole.high - low))
