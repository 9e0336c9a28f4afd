"""A stage's maps, to be computed a few channels at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from convtool.engine import keeping
from convtool.engine.maps import Maps, as_maps, byte_count
from convtool.engine.statistics import Statistics
from convtool.layers.layer import Layer


def apply_all(layers: Sequence[Layer], maps: Maps) -> Maps:
    for layer in layers:
        maps = layer.apply(maps)
    return maps


def _blocks(maps: Maps) -> Iterator[np.ndarray]:
    if maps.channels == 1:
        yield from maps.workers.map(lambda rows: maps.read(*rows), maps.strips())
    else:
        is_kept = maps.statistics is not None
        yield maps.read(0, maps.height) if is_kept else maps.to_array()


class Result:
    """Layers waiting on a source. After the last layer that mixes channels, each map is a job of its own,
    so many large maps never need to be held at once."""

    def __init__(self, source: Maps, layers: Sequence[Layer] = ()) -> None:
        self._source, self._layers = source, layers
        self._last_mixing = max((at for at, layer in enumerate(layers) if layer.mixes_channels), default=-1)
        self.shape, self.traits = source.shape, source.traits
        for layer in layers:
            self.traits = layer.output_traits(self.traits, self.shape)
            self.shape = layer.output_shape(self.shape)
        self.channels = as_maps(self.shape)[0]
        self.measured: dict[int, Statistics] | None = None
        """Set it to {} to have each part's statistics noted, by its first channel."""

    @cached_property
    def _shared(self) -> Maps:
        maps = apply_all(self._layers[: self._last_mixing], self._source)
        in_parts = byte_count(self.shape) > keeping.PART_BYTES
        return (
            keeping.store(maps) if self._last_mixing and in_parts and keeping.is_small(maps.shape) else maps
        )

    def part(self, channels: slice) -> Maps:
        maps = self._source.select(channels) if self._last_mixing < 0 else self._shared
        for layer in self._layers[max(self._last_mixing, 0) :]:
            maps = layer.apply_part(maps, channels)
        if self.measured is not None:
            maps = keeping.keep(maps, means=True)
            assert maps.statistics is not None
            self.measured[channels.start] = maps.statistics
        return maps

    def statistics(self) -> list[Statistics]:
        """Of all the maps, in order. Those that no part has covered are computed now."""
        assert self.measured is not None
        parts: list[Statistics] = []
        first = 0
        while first < self.channels:
            if first not in self.measured:
                self.part(slice(first, min(self.channels, first + self.partition()[0].stop)))
            parts.append(self.measured[first])
            first += parts[-1].low.shape[1]
        return parts

    def whole(self) -> Maps:
        return self.part(slice(0, self.channels))

    def partition(self, unit: int = 1, budget: int | None = None) -> list[slice]:
        """Even runs of channels, in multiples of `unit`, each within the budget if one unit is."""
        budget = keeping.PART_BYTES if budget is None else budget
        units = -(-self.channels // unit)
        most = max(1, budget // (unit * byte_count(self.shape[1:] or self.shape)))
        step = unit * -(-units // -(-units // most))
        return [slice(first, min(first + step, self.channels)) for first in range(0, self.channels, step)]

    def blocks(self) -> Iterator[np.ndarray]:
        """The values of the first item, in C, H, W order."""
        for channels in self.partition(budget=keeping.BUDGET_BYTES):
            yield from _blocks(self.part(channels))

    def singles(self) -> Iterator["Result"]:
        """Each map as a result of its own."""
        for channels in self.partition():
            maps = keeping.keep(self.part(channels))
            maps = maps._replace(traits=maps.traits._replace(colour=False))
            yield from (Result(maps.select(slice(index, index + 1))) for index in range(maps.channels))
