"""The layer that reduces several maps to one."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from convtool import grammar
from convtool.channels import Channels, Values
from convtool.errors import ConvtoolError
from convtool.layers.layer import EachPixel, Part, require_maps
from convtool.terms import COMBINE_METHODS, Shape

if TYPE_CHECKING:
    from convtool.onnx_format.builder import GraphBuilder

LONGEST_FLOAT32_SUM = 64  # A longer sum would drift in float32.


def _sum(groups: np.ndarray) -> np.ndarray:
    dtype = np.float64 if groups.shape[2] > LONGEST_FLOAT32_SUM else None
    return np.asarray(groups.sum(2, dtype), np.float32)


def _magnitude(groups: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(_sum(np.square(groups)))
    if np.isinf(lengths).any():
        # The squares of large values overflow. `hypot` does not, but it is several times slower.
        lengths = np.hypot.reduce(np.abs(groups), 2)
    return np.asarray(lengths)


def _argmax(groups: np.ndarray) -> np.ndarray:
    # NumPy's own argmax is slow across memory, and takes NaN for the largest value.
    largest = groups.max(2)
    first = np.full(largest.shape, np.nan, np.float32)
    for index in reversed(range(groups.shape[2])):
        np.copyto(first, index, where=groups[:, :, index] == largest)
    return first


class Reduction(NamedTuple):
    compute: Callable[[np.ndarray], np.ndarray]
    """It turns (N, groups, maps in a group, H, W) into (N, groups, H, W)."""
    onnx_operator: str
    keeps: Values
    """This is the most that it keeps of a measurement's range and unit."""


REDUCTIONS = {
    "sum": Reduction(_sum, "ReduceSum", Values.SAME_UNIT),
    "mean": Reduction(lambda groups: _sum(groups) / groups.shape[2], "ReduceMean", Values.SAME_RANGE),
    "max": Reduction(lambda groups: groups.max(2), "ReduceMax", Values.SAME_RANGE),
    "min": Reduction(lambda groups: groups.min(2), "ReduceMin", Values.SAME_RANGE),
    "magnitude": Reduction(_magnitude, "ReduceL2", Values.SAME_UNIT),
    "argmax": Reduction(_argmax, "ArgMax", Values.UNRELATED),
}


class Combine(EachPixel):
    """Reduce each group of `every` maps, or all of them, to one. Maps that are left over pass through."""

    method: str = "sum"
    every: int | None = None

    def __post_init__(self) -> None:
        grammar.one_of("way to combine", COMBINE_METHODS)(self.method)

    def _grouping(self, count: int) -> tuple[int, int]:
        """Return how many of `count` maps make a group, and how many of them lie in whole groups."""
        every = self.every or count
        return every, count // every * every

    def _sources(self, count: int) -> list[range]:
        """List the input maps of each output map."""
        every, grouped = self._grouping(count)
        groups = [range(first, first + every) for first in range(0, grouped, every)]
        return groups + [range(index, index + 1) for index in range(grouped, count)]

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape)
        if (self.every or 1) > shape[0]:
            raise ConvtoolError(f"it combines every {self.every} maps, but gets only {shape[0]}")
        groups, left_over = divmod(shape[0], self.every or shape[0])
        return groups + left_over, *shape[1:]

    def forward(self, x: np.ndarray) -> np.ndarray:
        items, count, *size = x.shape
        every, grouped = self._grouping(count)
        combined = REDUCTIONS[self.method].compute(x[:, :grouped].reshape(items, -1, every, *size))
        return combined if grouped == count else np.concatenate([combined, x[:, grouped:]], 1)

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        every, grouped = self._grouping(shape[0])
        groups = graph.add("Gather", x, np.arange(grouped).reshape(-1, every), axis=1)
        if self.method == "argmax":
            combined = graph.cast(graph.add("ArgMax", groups, axis=2, keepdims=0), np.float32)
        else:
            combined = graph.over_axes(REDUCTIONS[self.method].onnx_operator, groups, [2], keepdims=0)
        if grouped == shape[0]:
            return combined
        left_over = graph.add("Gather", x, np.arange(grouped, shape[0]), axis=1)
        return graph.add("Concat", combined, left_over, axis=1)

    def part(self, maps: Sequence[int], shape: Shape) -> Part | None:
        if list(maps) != sorted(set(maps)):
            return None
        sources = self._sources(shape[0])
        every, _ = self._grouping(shape[0])
        inputs = [source for index in maps for source in sources[index]]
        has_a_group = len(inputs) >= every
        return Part([self.replace(every=every)] if has_a_group else [], inputs)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        names = []
        if channels.names:
            names = [self._name(channels.names[run.start : run.stop]) for run in self._sources(shape[0])]
        keeps = REDUCTIONS[self.method].keeps
        picks_a_value = self.method in ("max", "min")
        return channels.as_maps(names)._replace(
            brightness=channels.brightness and keeps == Values.SAME_RANGE,
            rectified=channels.rectified or self.method in ("magnitude", "argmax"),
            values=channels.values if picks_a_value else channels.values.at_most(keeps),
        )

    def _name(self, names: Sequence[str]) -> str:
        """Name a group by the words that its maps start with: `sobel-x` and `sobel-y` give `sobel sum`."""
        if len(names) < 2:
            return "".join(names)
        shared = []
        for words in zip(*(name.replace("-", " ").split() for name in names), strict=False):
            if len(set(words)) > 1:
                break
            shared.append(words[0])
        return " ".join([*shared, self.method])
