"""What is reported of one input."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from convtool.arithmetic.statistics import Statistics
from convtool.batch.recipe import Origin
from convtool.terms import Shape


class Outcome(NamedTuple):
    origin: Origin
    outputs: Sequence[str] = ()
    error: str | None = None
    skipped: bool = False
    shape: Shape = ()
    details: dict[str, Any] | None = None  # for --json
    notes: Sequence[str] = ()
    # For the run's one table:
    row: bytes = b""
    values: np.ndarray | None = None  # in place of the row, where that would be far larger
    names: Sequence[str] = ()


def details_of(statistics: Statistics, names: Sequence[str] = ()) -> dict[str, Any]:
    values = zip(statistics.low[0], statistics.mean[0], statistics.high[0], strict=True)
    maps = [dict(zip(("min", "mean", "max"), map(plain, each), strict=True)) for each in values]
    return {
        "maps": [{"name": name, **each} for name, each in zip(names, maps, strict=True)] if names else maps
    }


def plain(value: np.floating) -> float | None:
    """The shortest number that gives the same float32. JSON has no NaN."""
    return float(str(np.float32(value))) if np.isfinite(value) else None
