"""The values of every stage of a small input, and the windows behind one map."""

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


class ComputedStage(NamedTuple):
    """A stage with the values that go in and come out, each of shape (C, H, W) or (K,)."""

    stage: Stage
    inputs: tuple[np.ndarray, ...]
    """The values of each of `stage.inputs`."""
    output: np.ndarray


def compute_stages(image: np.ndarray, stages: Sequence[Stage]) -> list[ComputedStage]:
    """Take a (C, H, W) image through the layers of these stages."""
    values = {INPUT: image}
    computed_stages = []
    for stage in stages:
        assert stage.layer is not None
        inputs = tuple(values[name] for name in stage.inputs)
        maps = apply(stage.layer, *(from_array(array[None], SERIAL) for array in inputs))
        values[stage.name] = maps.to_array().reshape(stage.shape)
        computed_stages.append(ComputedStage(stage, inputs, values[stage.name]))
    return computed_stages


class ExplainedMap:
    """One map of a convolution, a pool or a median, with the windows and the weights that make it.

    A position is the row and the column of one value of that map.
    """

    def __init__(self, computed: ComputedStage, map_number: int) -> None:
        layer = computed.stage.layer
        assert isinstance(layer, windows.WindowedLayer)
        self.layer = layer
        self.name = computed.stage.name
        self.input_shape = computed.stage.input_shape
        self.map_number = map_number
        self.map_count = len(computed.output)
        self.output = computed.output[map_number]
        """The map's (h, w) values."""
        self.image = windows.simplified_input(layer, computed.inputs[-1])
        """The layer's (C, H, W) input."""
        channel_count = len(self.image)
        self.channels = windows.channels_behind(layer, channel_count, map_number)
        self.weighs_luma = windows.weighs_luma(layer, channel_count)
        self.row_taps, self.column_taps = windows.taps_of(layer, self.image.shape)
        self.kernels: np.ndarray = np.empty(0)
        """A convolution's (channels, kh, kw) weights, which multiply a window value by value."""
        self.bias: float | None = None
        if isinstance(layer, Convolution):
            self.kernels, self.bias = windows.filter_behind(layer, channel_count, map_number)

    @property
    def convolution(self) -> Convolution:
        """The layer, for a caller that knows it to be a convolution."""
        assert isinstance(self.layer, Convolution)
        return self.layer

    @property
    def title(self) -> str:
        """The stage's name, with the map's number if there are several."""
        return f"{self.name}, map {self.map_number}" if self.map_count > 1 else self.name

    def padded_input(self, channels: list[int]) -> np.ndarray:
        """Return these channels of the input with their padding, as (channels, H, W)."""
        rows, columns = self.row_taps.source_lines, self.column_taps.source_lines
        return windows.gather_lines(self.layer, self.image[channels], rows, columns)

    def window(self, position: Pair) -> np.ndarray:
        """Return the input values behind one value, as (channels, kh, kw)."""
        return windows.gather_lines(self.layer, self.image[self.channels], *self._input_lines(position))

    def pooled_values(self, position: Pair) -> np.ndarray:
        """Return the values that a pool or a median takes in: the input's pixels, or copies of them."""
        rows, columns = self._input_lines(position)
        is_inside = np.outer(rows != windows.OUTSIDE, columns != windows.OUTSIDE)
        return np.asarray(self.window(position)[0, is_inside])

    def _input_lines(self, position: Pair) -> tuple[np.ndarray, np.ndarray]:
        row, column = position
        return self.row_taps.input_lines[row], self.column_taps.input_lines[column]


def maps_to_explain(
    stages: Sequence[ComputedStage], name: str | None, map_number: int, position: Pair, convolutions: bool
) -> list[ExplainedMap]:
    """Return this map of the named stage, or of every stage that has a window and such a map.

    With `convolutions`, pools do not count. The first stage must have the map and the position.
    """
    wanted_class = Convolution if convolutions else windows.WindowedLayer
    wanted_kind = "convolution" if convolutions else "convolution or pool"
    candidates = [computed for computed in stages if isinstance(computed.stage.layer, wanted_class)]
    if not candidates:
        raise ConvtoolError(f"the network has no {wanted_kind} to show")
    chosen = [computed for computed in candidates if name is None or computed.stage.name == name]
    if not chosen:
        names = [computed.stage.name for computed in candidates]
        raise ConvtoolError(f"{name} is no {wanted_kind}; choose from {listing(names)}")
    _check_position(chosen[0].stage, map_number, position)
    return [ExplainedMap(computed, map_number) for computed in chosen if map_number < len(computed.output)]


def _check_position(stage: Stage, map_number: int, position: Pair) -> None:
    map_count, height, width = stage.shape
    row, column = position
    if map_number >= map_count:
        raise ConvtoolError(f"{stage.name} has no map {map_number}; it has {map_count}, counted from 0")
    if row >= height or column >= width:
        raise ConvtoolError(
            f"--at {row},{column} is outside {stage.name}'s {dimensions((height, width))} maps; count from 0"
        )
