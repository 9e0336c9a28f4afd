"""The value that flows between layers: a shape, and a way to compute any strip of rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from convtool.arithmetic.pointwise import read_only
from convtool.channels import Channels, Form
from convtool.engine import memory
from convtool.engine.workers import Workers
from convtool.terms import Pair, Shape, as_maps

STRIP_BYTES = 3 << 20  # A strip of this size stays in cache from layer to layer.

Value = TypeVar("Value")
Reader = Callable[[int, int, np.ndarray | None], np.ndarray]


class Maps(NamedTuple):
    """The feature maps of N items, computed on demand. A flat vector is held as one map of one row."""

    shape: Shape
    items: int
    reader: Reader
    """This is `read`, given also an array that it may put the rows in to spare a copy."""
    workers: Workers
    channels: Channels
    strip_rows: int
    """How many rows to read at once. It follows from shapes alone, so results never depend on workers."""
    margin: int = 0
    """How many rows two neighbouring strips both compute."""
    depth: int = 0
    """How many layers a read goes back through."""
    is_stored: bool = False
    """Whether reading costs no more than a copy or a conversion."""
    is_repeated: bool = False
    """Whether some of the work behind them is done twice."""

    @property
    def form(self) -> Form:
        return Form(self.shape, self.channels)

    @property
    def map_count(self) -> int:
        return as_maps(self.shape)[0]

    @property
    def height(self) -> int:
        return as_maps(self.shape)[1]

    @property
    def width(self) -> int:
        return self.shape[-1]

    def read(self, start: int, stop: int) -> np.ndarray:
        """Return float32 (N, C, rows, W), in any order in memory. It is writeable if the caller owns it."""
        return self.reader(start, stop, None)

    def read_into(self, start: int, stop: int, out: np.ndarray) -> np.ndarray:
        """Put these rows into `out`, and return it."""
        strip = self.reader(start, stop, out)
        if strip is not out:
            np.copyto(out, strip)
        return out

    def strips(self, start: int = 0, stop: int | None = None) -> list[Pair]:
        """List the first row of each strip, and the row after its last."""
        stop = self.height if stop is None else stop
        return [(top, min(top + self.strip_rows, stop)) for top in range(start, stop, self.strip_rows)]

    def each_strip(self, task: Callable[[np.ndarray], Value]) -> Iterator[Value]:
        """Call a function on each strip, on the workers, and give the results in order."""
        return self.workers.map(lambda rows: task(self.read(*rows)), self.strips())

    def to_array(self, out: np.ndarray | None = None) -> np.ndarray:
        """Compute all the rows, as (N, C, H, W)."""
        whole = memory.empty((self.items, *as_maps(self.shape))) if out is None else out
        self.workers.run(lambda rows: self.read_into(*rows, whole[:, :, slice(*rows)]), self.strips())
        return whole


def byte_count(shape: Sequence[int]) -> int:
    """Return the size of a float32 array of this shape."""
    return 4 * math.prod(shape)


def rows_within(budget: int, shape: Shape) -> int:
    """Return how many rows of such maps fit in this many bytes. It is at least one."""
    channels, _, width = as_maps(shape)
    return max(1, budget // byte_count((channels, width)))


def from_reader(shape: Shape, items: int, reader: Reader, workers: Workers, channels: Channels) -> Maps:
    """Wrap rows that are at hand, such as a file's samples, as maps. The strips are of even height."""
    height = as_maps(shape)[1]
    strips = math.ceil(height / rows_within(STRIP_BYTES, shape))
    return Maps(shape, items, reader, workers, channels, math.ceil(height / strips), is_stored=True)


def from_array(array: np.ndarray, workers: Workers, channels: Channels = Channels()) -> Maps:  # noqa: B008
    """Wrap a float32 array of shape (N, C, H, W) or (N, K) as maps."""
    rows = read_only(array.reshape(len(array), *as_maps(array.shape[1:])))
    return from_reader(
        array.shape[1:], len(array), lambda start, stop, out: rows[:, :, start:stop], workers, channels
    )
