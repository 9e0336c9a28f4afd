"""A stage's maps, to be computed a few at a time."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from convtool.arithmetic.statistics import Statistics
from convtool.engine import storing
from convtool.engine.applying import apply_all, form_after, select
from convtool.engine.maps import Maps, byte_count
from convtool.layers.layer import Layer
from convtool.terms import as_maps

PART_BYTES = 96 << 20  # how many maps to work on at once, where they can be taken apart


class Result:
    """Layers waiting on a source. Where the last of them can make some maps without the others, many large
    maps never need to be held at once."""

    def __init__(self, source: Maps, layers: Sequence[Layer] = ()) -> None:
        self.source, self.layers = source, layers
        forms = list(accumulate(layers, lambda form, layer: form_after(layer, form), initial=source.form))
        self.shapes, (self.shape, self.channels) = [form.shape for form in forms], forms[-1]
        self.map_count = as_maps(self.shape)[0]
        self._shared: dict[int, Maps] = {}
        self._measured: dict[int, Statistics] | None = None  # of each part, by its first map

    def then(self, layers: Sequence[Layer]) -> "Result":
        return Result(self.source, [*self.layers, *layers])

    def whole(self) -> Maps:
        return self.part(range(self.map_count))

    def part(self, maps: range) -> Maps:
        first, inputs, own = len(self.layers), list(maps), list[Layer]()
        while first and inputs != list(range(as_maps(self.shapes[first])[0])):
            if (part := self.layers[first - 1].part(inputs, self.shapes[first - 1])) is None:
                break
            first, inputs, own = first - 1, list(part.inputs), [*part.layers, *own]
        if len(maps) == self.map_count:
            made = apply_all(self.layers, self.source)
        else:
            made = apply_all(own, select(self._shared_by_parts(first), inputs))
            made = made._replace(channels=self.channels.select(maps, self.map_count))
        if self._measured is not None:
            made, self._measured[maps.start] = storing.measured(made, means=True)
        return made

    def _shared_by_parts(self, layers: int) -> Maps:
        if layers not in self._shared:
            maps = apply_all(self.layers[:layers], self.source)
            self._shared[layers] = storing.stored(maps) if storing.is_small(maps.shape) else maps
        return self._shared[layers]

    def partition(self, unit: int = 1, budget: int | None = None) -> list[range]:
        """Even runs of maps, in multiples of `unit`, each within the budget if one unit is."""
        budget, count = PART_BYTES if budget is None else budget, self.map_count
        units = math.ceil(count / unit)
        parts = math.ceil(units / max(1, budget // (unit * byte_count(as_maps(self.shape)[1:]))))
        step = unit * math.ceil(units / parts)
        return [range(first, min(first + step, count)) for first in range(0, count, step)]

    def parts(self) -> Iterator[tuple[range, Maps]]:
        """For whoever wants every exact value, so that they all get the same ones."""
        return ((maps, self.part(maps)) for maps in self.partition(budget=storing.BUDGET_BYTES))

    def blocks(self) -> Iterator[np.ndarray]:
        """The values of the first item, in C, H, W order."""
        for _, maps in self.parts():
            if maps.map_count == 1:
                yield from maps.each_strip(lambda strip: strip)
            else:
                yield maps.read(0, maps.height) if maps.is_stored else maps.to_array()
            del maps  # before the next one is computed

    def singles(self) -> Iterator["Result"]:
        """Each map as a result of its own."""
        for run in self.partition():
            maps = self.part(run)
            maps = storing.stored(maps) if len(run) > 1 else maps
            yield from (Result(select(maps, range(at, at + 1))) for at in range(len(run)))

    def measure_parts(self) -> None:
        """From now on, note the statistics of each part that is made."""
        self._measured = self._measured or {}

    def statistics(self) -> Statistics:
        """Of all the maps. Those that no part has covered are computed now."""
        was_measuring, parts, first = self._measured is not None, [], 0
        noted = self._measured = self._measured or {}
        while first < self.map_count:
            if first not in noted:
                self.part(range(first, min(self.map_count, first + len(self.partition()[0]))))
            parts.append(noted[first])
            first += parts[-1].low.shape[1]
        self._measured = noted if was_measuring else None
        return Statistics(*(np.concatenate(values, 1) for values in zip(*parts, strict=True)))
