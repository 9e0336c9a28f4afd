"""A stage's maps, to be computed a few at a time."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from convtool.arithmetic.statistics import Statistics
from convtool.engine import storing
from convtool.engine.applying import apply_all, form_after, select
from convtool.engine.maps import Maps, byte_count
from convtool.layers.layer import Layer
from convtool.terms import as_maps

PART_BYTES = 96 << 20  # Where maps can be made apart, this much of them is worked on at once.


class Result:
    """Some layers that wait to be applied to a source.

    Where the last of them can make some maps without the others, many large maps are never held at once.
    """

    def __init__(self, source: Maps, layers: Sequence[Layer] = ()) -> None:
        self.source = source
        self.layers = layers
        form = source.form
        self._shapes = [form.shape]
        for layer in layers:
            form = form_after(layer, form)
            self._shapes.append(form.shape)
        self.shape, self.channels = form
        self.map_count = as_maps(self.shape)[0]
        self._shared_stages: dict[int, Maps] = {}
        self._is_measuring = False
        self._statistics: dict[int, Statistics] = {}  # A measured part is here by its first map.

    def then(self, layers: Sequence[Layer]) -> "Result":
        """Return the result of more layers after these."""
        return Result(self.source, [*self.layers, *layers])

    def whole(self) -> Maps:
        """Return all the maps."""
        return self.part(range(self.map_count))

    def part(self, maps: range) -> Maps:
        """Return only these maps, with as little work on the others as the layers allow."""
        made = self._unmeasured_part(maps)
        if self._is_measuring:
            made, self._statistics[maps.start] = storing.measured(made, means=True)
        return made

    def _unmeasured_part(self, maps: range) -> Maps:
        if len(maps) == self.map_count:
            return apply_all(self.layers, self.source)
        return self._only(maps)._replace(channels=self.channels.select(maps, self.map_count))

    def _only(self, maps: range) -> Maps:
        # Go back from the last layer, until one needs all of its input or cannot be taken apart.
        shared_layers = len(self.layers)
        needed = list(maps)
        partial_layers: list[Layer] = []
        while shared_layers and needed != list(range(as_maps(self._shapes[shared_layers])[0])):
            part = self.layers[shared_layers - 1].part(needed, self._shapes[shared_layers - 1])
            if part is None:
                break
            shared_layers -= 1
            needed = list(part.inputs)
            partial_layers = [*part.layers, *partial_layers]
        return apply_all(partial_layers, select(self._shared_stage(shared_layers), needed))

    def _shared_stage(self, layer_count: int) -> Maps:
        """Return the maps after so many layers, from which every part is made."""
        if layer_count not in self._shared_stages:
            maps = apply_all(self.layers[:layer_count], self.source)
            self._shared_stages[layer_count] = storing.stored(maps) if storing.is_small(maps.shape) else maps
        return self._shared_stages[layer_count]

    def partition(self, unit: int = 1, budget: int | None = None) -> list[range]:
        """Split the maps into even runs, in multiples of `unit`. Each fits the budget if one unit does."""
        budget = PART_BYTES if budget is None else budget
        units = math.ceil(self.map_count / unit)
        units_in_budget = max(1, budget // (unit * byte_count(as_maps(self.shape)[1:])))
        runs = math.ceil(units / units_in_budget)
        step = unit * math.ceil(units / runs)
        return [range(first, min(first + step, self.map_count)) for first in range(0, self.map_count, step)]

    def parts(self) -> Iterator[tuple[range, Maps]]:
        """Give the maps in large parts. Every exact output uses these, so all get the very same values."""
        return ((maps, self.part(maps)) for maps in self.partition(budget=storing.BUDGET_BYTES))

    def blocks(self) -> Iterator[np.ndarray]:
        """Give the values of a single item in pieces, in C, H, W order."""
        for _, maps in self.parts():
            if maps.map_count == 1:
                yield from maps.each_strip(lambda strip: strip)
            else:
                yield maps.read(0, maps.height) if maps.is_stored else maps.to_array()
            del maps  # It must go before the next part is computed.

    def singles(self) -> Iterator["Result"]:
        """Give each map as a result of its own."""
        for run in self.partition():
            maps = self.part(run)
            if len(run) > 1:
                maps = storing.stored(maps)
            yield from (Result(select(maps, [index])) for index in range(len(run)))

    def measure_parts(self) -> None:
        """From now on, note the statistics of each part that is made."""
        self._is_measuring = True

    def statistics(self) -> Statistics:
        """Return the statistics of all the maps. Those that no part has covered are computed now."""
        parts, first = [], 0
        while first < self.map_count:
            if first not in self._statistics:
                maps = range(first, min(self.map_count, first + len(self.partition()[0])))
                _, self._statistics[first] = storing.measured(self._unmeasured_part(maps), means=True)
            parts.append(self._statistics[first])
            first += parts[-1].low.shape[1]
        return Statistics(*(np.concatenate(values, 1) for values in zip(*parts, strict=True)))
