"""Several maps to one."""

from collections.abc import Callable, Sequence
from itertools import takewhile

import numpy as np

from convtool import grammar
from convtool.channels import Channels, Values
from convtool.errors import ConvtoolError
from convtool.layers.layer import PIXEL, Layer, Part, Window, require_maps
from convtool.terms import COMBINE_METHODS, Shape


def _sum(runs: np.ndarray) -> np.ndarray:
    # A long sum would drift in float32.
    return np.asarray(runs.sum(2, np.float64 if runs.shape[2] > 64 else None), np.float32)


def _magnitude(runs: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(_sum(np.square(runs)))
    # The squares of large values overflow. `hypot` does not, but is several times slower.
    return np.asarray(np.hypot.reduce(np.abs(runs), 2) if np.isinf(lengths).any() else lengths)


def _argmax(runs: np.ndarray) -> np.ndarray:
    # NumPy's own is slow across memory, and takes NaN for the largest.
    largest = runs.max(2)
    first = np.full(largest.shape, np.nan, np.float32)
    for at in reversed(range(runs.shape[2])):
        np.copyto(first, at, where=runs[:, :, at] == largest)
    return first


REDUCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sum": _sum,
    "mean": lambda runs: _sum(runs) / runs.shape[2],
    "max": lambda runs: runs.max(2),
    "min": lambda runs: runs.min(2),
    "magnitude": _magnitude,
    "argmax": _argmax,
}


class Combine(Layer):
    """Each run of `every` maps, or all of them, becomes one. Maps that are left over pass through."""

    method: str = "sum"
    every: int | None = None

    def __post_init__(self) -> None:
        grammar.one_of("way to combine", COMBINE_METHODS)(self.method)

    def _sources(self, count: int) -> list[range]:
        """The input maps of each output."""
        every = self.every or count
        whole = count // every * every
        runs = [range(first, first + every) for first in range(0, whole, every)]
        return runs + [range(at, at + 1) for at in range(whole, count)]

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape)
        if (self.every or 1) > shape[0]:
            raise ConvtoolError(f"it combines every {self.every} maps, but gets only {shape[0]}")
        return sum(divmod(shape[0], self.every or shape[0])), *shape[1:]

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def forward(self, x: np.ndarray) -> np.ndarray:
        items, count, *size = x.shape
        every = self.every or count
        whole = count // every * every
        combined = REDUCTIONS[self.method](x[:, :whole].reshape(items, -1, every, *size))
        return combined if whole == count else np.concatenate([combined, x[:, whole:]], 1)

    def part(self, maps: Sequence[int], shape: Shape) -> Part | None:
        if list(maps) != sorted(set(maps)):
            return None
        sources, every = self._sources(shape[0]), self.every or shape[0]
        inputs = [at for each in maps for at in sources[each]]
        return Part([self.replace(every=every)] if len(inputs) >= every else [], inputs)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        names = [self._name(channels.names[run.start : run.stop]) for run in self._sources(shape[0])]
        keeps_range = self.method in ("mean", "max", "min")
        limit = (
            Values.SAME_RANGE
            if keeps_range
            else Values.UNRELATED
            if self.method == "argmax"
            else Values.SAME_UNIT
        )
        return channels.as_maps(names if channels.names else ())._replace(
            brightness=channels.brightness and keeps_range,
            rectified=channels.rectified or self.method in ("magnitude", "argmax"),
            values=channels.values if self.method in ("max", "min") else channels.values.at_most(limit),
        )

    def _name(self, names: Sequence[str]) -> str:
        """`sobel-x` and `sobel-y` give `sobel magnitude`."""
        if len(names) < 2:
            return "".join(names)
        places = zip(*(name.replace("-", " ").split() for name in names), strict=False)
        shared = [words[0] for words in takewhile(lambda words: len(set(words)) == 1, places)]
        return " ".join([*shared, self.method])
