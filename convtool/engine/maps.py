"""The value that flows between layers: a shape, and a way to compute any strip of rows."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from convtool.engine import pages
from convtool.engine.rounding import Rounding
from convtool.engine.statistics import Statistics
from convtool.terms import Shape
from convtool.workers import Workers

STRIP_BYTES = 3 << 20  # small enough to stay in cache from layer to layer
LARGEST_STRIP_BYTES = 24 << 20  # how far a strip may grow to spare work on its margins


class Traits(NamedTuple):
    """What is known about maps beyond their numbers."""

    colour: bool = False  # the channels are red, green and blue, in threes
    brightness: bool = False  # 0 to 1 still means black to white
    grey: bool = False  # the channels are all equal, so one can do the work of three


class Maps(NamedTuple):
    """N stacks of C maps. A flat vector is held as one map of one row."""

    shape: Shape
    items: int
    read: Callable[[int, int], np.ndarray]
    """Rows start to stop, float32 (N, C, rows, W) in any memory order. Writeable if the caller owns it."""
    strip: int
    """How many rows to read at once. It follows from shapes alone, so results never depend on workers."""
    rounding: Callable[[], Rounding]
    workers: Workers
    traits: Traits = Traits()
    margin: int = 0
    """Rows that neighbouring strips both compute."""
    statistics: Statistics | None = None
    fill: Callable[[int, int, np.ndarray], object] | None = None
    """`read` straight into a given array, from a layer that can spare the copy."""

    @property
    def channels(self) -> int:
        return as_maps(self.shape)[0]

    @property
    def height(self) -> int:
        return as_maps(self.shape)[1]

    @property
    def width(self) -> int:
        return self.shape[-1]

    def derive(self, read: Callable[[int, int], np.ndarray], **changes: Any) -> "Maps":
        changes = {"statistics": None, "fill": None, **changes}
        return self._replace(read=read, **changes)

    def strips(self, start: int = 0, stop: int | None = None) -> list[tuple[int, int]]:
        stop = self.height if stop is None else stop
        return [(top, min(top + self.strip, stop)) for top in range(start, stop, self.strip)]

    def select(self, channels: slice) -> "Maps":
        count = len(range(self.channels)[channels])
        if count == self.channels:
            return self
        read, rounding = self.read, self.rounding
        return self.derive(
            lambda start, stop: read(start, stop)[:, channels],
            shape=(count, *self.shape[1:]),
            rounding=lambda: rounding().select(channels),
        )

    def read_into(self, start: int, stop: int, out: np.ndarray) -> None:
        if self.fill is None:
            np.copyto(out, self.read(start, stop))
        else:
            self.fill(start, stop, out)

    def to_array(self, out: np.ndarray | None = None) -> np.ndarray:
        """All the rows, as (N, C, H, W)."""
        whole = pages.empty((self.items, *as_maps(self.shape))) if out is None else out
        self.workers.run(lambda rows: self.read_into(*rows, whole[:, :, slice(*rows)]), self.strips())
        return whole


@contextmanager
def arithmetic() -> Iterator[None]:
    """NumPy's settings for work on strips. NaN and overflow show in the results, not as warnings."""
    with np.errstate(all="ignore"):
        np.setbufsize(512)  # or ufuncs first copy every row that is shorter than 8192 values
        yield


def as_maps(shape: Shape) -> Shape:
    return shape if len(shape) == 3 else (1, 1, *shape)


def byte_count(shape: Shape) -> int:
    return 4 * math.prod(shape)


def rows_within(budget: int, shape: Shape) -> int:
    channels, _, width = as_maps(shape)
    return max(1, budget // byte_count((channels, width)))


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def scratch_for(strip: np.ndarray) -> np.ndarray:
    """Where to put an elementwise result: over the strip itself, if it is ours."""
    return strip if strip.flags.writeable else np.empty_like(strip)


def from_array(array: np.ndarray, workers: Workers) -> Maps:
    """Maps of a float32 array that is (N, C, H, W), or (N, K) if flat."""
    shape = array.shape[1:]
    stored = read_only(array.reshape(len(array), *as_maps(shape)))
    return Maps(
        shape,
        len(array),
        lambda start, stop: stored[:, :, start:stop],
        rows_within(STRIP_BYTES, shape),
        lambda: Rounding.of_exact(Statistics.of(stored).peak),
        workers,
    )
