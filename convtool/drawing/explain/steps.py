"""A small input's way through a network, and a window's way over one stage."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convtool.drawing import windows
from convtool.engine.applying import apply
from convtool.engine.maps import from_array
from convtool.engine.workers import SERIAL
from convtool.errors import ConvtoolError, listing
from convtool.layers.convolution import Convolution
from convtool.layers.stage import INPUT, Stage
from convtool.terms import Pair, dimensions


class Visit(NamedTuple):
    stage: Stage
    before: np.ndarray
    after: np.ndarray

    @property
    def slides(self) -> bool:
        return isinstance(self.stage.layer, windows.Sliding)


def visits_of(image: np.ndarray, stages: Sequence[Stage]) -> list[Visit]:
    """Take a (C, H, W) image through the layers of these stages."""
    values = {INPUT: image}
    for stage in stages:
        assert stage.layer is not None
        inputs = (from_array(values[name][None], SERIAL) for name in stage.inputs)
        values[stage.name] = apply(stage.layer, *inputs).to_array().reshape(stage.shape)
    return [Visit(stage, values[stage.inputs[-1]], values[stage.name]) for stage in stages]


class Slide:
    """How a convolution or a pool makes one of its maps."""

    def __init__(self, visit: Visit, map_number: int) -> None:
        layer = visit.stage.layer
        assert isinstance(layer, windows.Sliding)
        self.name, self.layer, self.input_shape = visit.stage.name, layer, visit.stage.input_shape
        self.image = windows.as_seen(layer, visit.before)
        count = len(self.image)
        self.map_number, self.map_count, self.output = map_number, len(visit.after), visit.after[map_number]
        self.channels = windows.channels_behind(layer, count, map_number)
        self.down, self.across = windows.taps_of(layer, self.image.shape)
        self.sees_luma = isinstance(layer, Convolution) and layer.sees_luma and count == 3
        self.kernels: np.ndarray = np.empty(0)
        self.bias: float | None = None
        if isinstance(layer, Convolution):
            self.kernels, self.bias = windows.filter_behind(layer, count, map_number)

    @property
    def convolution(self) -> Convolution:
        assert isinstance(self.layer, Convolution)
        return self.layer

    def padded(self, channels: Sequence[int]) -> np.ndarray:
        return windows.gathered(
            self.layer, self.image[list(channels)], self.down.sources, self.across.sources
        )

    def window(self, at: Pair) -> np.ndarray:
        """(channels, kh, kw)."""
        return windows.gathered(self.layer, self.image[self.channels], *self._lines(at))

    def inside(self, at: Pair) -> np.ndarray:
        """(kh, kw): which taps lie on a pixel of the input, or on a copy of one."""
        rows, columns = self._lines(at)
        return np.outer(rows != windows.OUTSIDE, columns != windows.OUTSIDE)

    def _lines(self, at: Pair) -> tuple[np.ndarray, np.ndarray]:
        return self.down.lines[at[0]], self.across.lines[at[1]]


def chosen_slides(
    visits: Sequence[Visit], name: str | None, map_number: int, at: Pair, convolutions: bool
) -> list[Slide]:
    """Of the named stage, or else of all that slide a window and have this map. The first has this place."""
    what = "convolution" if convolutions else "convolution or pool"
    able = [
        each
        for each in visits
        if (isinstance(each.stage.layer, Convolution) if convolutions else each.slides)
    ]
    if not able:
        raise ConvtoolError(f"the network has no {what} to show")
    if not (chosen := [visit for visit in able if name in (None, visit.stage.name)]):
        raise ConvtoolError(f"{name} is no {what}; choose from {listing([each.stage.name for each in able])}")
    name, (count, *size) = chosen[0].stage.name, chosen[0].stage.shape
    if map_number >= count:
        raise ConvtoolError(f"{name} has no map {map_number}; it has {count}, counted from 0")
    if at[0] >= size[0] or at[1] >= size[1]:
        raise ConvtoolError(
            f"--at {at[0]},{at[1]} is outside {name}'s {dimensions(tuple(size))} maps; count from 0"
        )
    return [Slide(visit, map_number) for visit in chosen if map_number < len(visit.after)]
