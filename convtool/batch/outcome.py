"""What is reported of one input."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.statistics import Statistics
from convtool.batch.recipe import Origin
from convtool.terms import Shape

Json = dict[str, object]


class Outcome(NamedTuple):
    """What became of one frame, or of all the frames that went into one file."""

    origin: Origin
    outputs: Sequence[str] = ()
    error: str | None = None
    skipped: bool = False
    shape: Shape = ()
    details: Json | None = None
    """What `--json` reports beside the paths and the shape."""
    notes: Sequence[str] = ()
    """Lines for the user."""
    row: bytes = b""
    """Its line of the run's table, if that is CSV and the result is flat."""
    values: np.ndarray | None = None
    """Its share of any other table. As text, maps would be far larger."""
    map_names: Sequence[str] = ()
    """The columns of a table of maps."""


def details_of(statistics: Statistics, map_names: Sequence[str] = ()) -> Json:
    """Return what `--json` reports of the maps of one image."""
    maps: list[Json] = [
        {"min": json_number(low), "mean": json_number(mean), "max": json_number(high)}
        for low, mean, high in zip(statistics.low[0], statistics.mean[0], statistics.high[0], strict=True)
    ]
    if map_names:
        maps = [{"name": name, **numbers} for name, numbers in zip(map_names, maps, strict=True)]
    return {"maps": maps}


def json_number(value: np.floating) -> float | None:
    """Return the shortest number that gives the same float32, or None for what JSON cannot hold."""
    return float(str(np.float32(value))) if np.isfinite(value) else None
