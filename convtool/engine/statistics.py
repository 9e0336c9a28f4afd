"""Each map's range and mean, gathered strip by strip."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

PLANE = (2, 3)


class Statistics(NamedTuple):
    """Arrays of shape (N, C), over the finite values. A map with none has low = inf and high = -inf."""

    low: np.ndarray
    high: np.ndarray
    finite: np.ndarray  # how many values are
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
        low, high, finite, total = zip(*strips, strict=True)
        return cls(
            np.min(low, 0), np.max(high, 0), np.sum(finite, 0), None if total[0] is None else np.sum(total, 0)
        )

    @property
    def mean(self) -> np.ndarray:
        assert self.total is not None
        return np.asarray(np.clip(self.total / self.finite, self.low, self.high))

    @property
    def peak(self) -> np.ndarray:
        return np.asarray(np.maximum(self.high, -self.low).clip(0), np.float64)

    def is_flat(self, noise: np.ndarray) -> np.ndarray:
        return np.asarray(self.high.astype(np.float64) - self.low <= noise)
