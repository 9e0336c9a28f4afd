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

STRIP_BYTES = 3 << 20  # small enough to stay in cache from layer to layer

Value = TypeVar("Value")
Reader = Callable[[int, int, np.ndarray | None], np.ndarray]


class Maps(NamedTuple):
    """N stacks of C maps. A flat vector is held as one map of one row."""

    shape: Shape
    items: int
    reader: Reader
    """`read`, given also an array that it may put the rows in, to spare a copy."""
    workers: Workers
    channels: Channels
    strip_rows: int
    """How many rows to read at once. It follows from shapes alone, so results never depend on workers."""
    margin: int = 0  # rows that neighbouring strips both compute
    is_stored: bool = False
    is_repeated: bool = False  # some of the work behind them has been done once already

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
        """float32 (N, C, rows, W) in any memory order. Writeable if the caller owns it."""
        return self.reader(start, stop, None)

    def read_into(self, start: int, stop: int, out: np.ndarray) -> np.ndarray:
        if (strip := self.reader(start, stop, out)) is not out:
            np.copyto(out, strip)
        return out

    def strips(self, start: int = 0, stop: int | None = None) -> list[Pair]:
        stop = self.height if stop is None else stop
        return [(top, min(top + self.strip_rows, stop)) for top in range(start, stop, self.strip_rows)]

    def each_strip(self, task: Callable[[np.ndarray], Value]) -> Iterator[Value]:
        """In order, on the workers."""
        return self.workers.map(lambda rows: task(self.read(*rows)), self.strips())

    def to_array(self, out: np.ndarray | None = None) -> np.ndarray:
        """All the rows, as (N, C, H, W)."""
        whole = memory.empty((self.items, *as_maps(self.shape))) if out is None else out
        self.workers.run(lambda rows: self.read_into(*rows, whole[:, :, slice(*rows)]), self.strips())
        return whole


def byte_count(shape: Sequence[int]) -> int:
    return 4 * math.prod(shape)


def rows_within(budget: int, shape: Shape) -> int:
    channels, _, width = as_maps(shape)
    return max(1, budget // byte_count((channels, width)))


def from_reader(shape: Shape, items: int, reader: Reader, workers: Workers, channels: Channels) -> Maps:
    """Maps whose rows are at hand, in a file's samples or in a store."""
    height = as_maps(shape)[1]
    even_rows = math.ceil(height / math.ceil(height / rows_within(STRIP_BYTES, shape)))
    return Maps(shape, items, reader, workers, channels, even_rows, is_stored=True)


def from_array(array: np.ndarray, workers: Workers, channels: Channels = Channels()) -> Maps:  # noqa: B008
    """Of a float32 array that is (N, C, H, W), or (N, K) if flat."""
    rows = read_only(array.reshape(len(array), *as_maps(array.shape[1:])))
    return from_reader(
        array.shape[1:], len(array), lambda start, stop, out: rows[:, :, start:stop], workers, channels
    )
