"""The stages that a figure or a page shows, each with its maps and what is known of its layer."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convtool.drawing import wording
from convtool.engine.maps import Maps, byte_count
from convtool.engine.result import Result
from convtool.errors import counted
from convtool.layers.convolution import Convolution
from convtool.layers.layer import Layer
from convtool.layers.stage import Stage, input_stage
from convtool.network.model import Model
from convtool.terms import Shape, dimensions

# An imported model holds its stages whole, so only this much is asked of it at once.
GRAPH_BYTES = 512 << 20


class ShownStage(NamedTuple):
    """A stage with its maps, and with what a figure or a page says about it."""

    stage: Stage
    result: Result
    previous: Result | None = None
    """The maps of the stage that it reads, if that was shown just before it."""
    layer: Layer | None = None
    """Its own layer, or the equivalent of a stage of an imported model."""
    activation: str = ""
    """The activation that follows that equivalent."""
    settings: str = ""
    """What its layer does, in words."""
    kernels: np.ndarray | None = None
    """Its (F, C, kh, kw) kernels, already turned if the layer turns them."""

    def kernel_of(self, map_number: int) -> np.ndarray:
        """Return the (C, kh, kw) kernel behind a map. A filter that works per channel makes several maps."""
        assert self.kernels is not None
        maps_per_filter = max(1, self.stage.shape[0] // len(self.kernels))
        index, channel = divmod(map_number, maps_per_filter)
        kernel: np.ndarray = self.kernels[index]
        return kernel[channel][None] if maps_per_filter > 1 and len(kernel) > 1 else kernel

    @property
    def has_colour_kernels(self) -> bool:
        """Tell whether the three channels of each kernel weigh a picture's red, green and blue."""
        reads_picture = self.previous is not None and self.previous.channels.is_picture
        return reads_picture and len(self.kernel_of(0)) == 3


def stages_of(model: Model, source: Maps, last: str) -> list[Stage]:
    """List the stages that lead to `last`, without the input."""
    return [stage for stage in model.stages(source.form, last) if stage.layer or stage.operator]


def representative_stages(stages: Sequence[Stage], limit: int) -> list[Stage]:
    """Choose at most `limit` stages. If there are more, take the first one and the last one of each size."""
    if len(stages) <= limit:
        return list(stages)
    last_of_size = {_size_of(stage): index for index, stage in enumerate(stages)}
    indices = sorted({0, *last_of_size.values()})
    if len(indices) <= limit // 2:  # The size hardly changes, as in a transformer.
        indices = list(range(len(stages)))
    evenly = np.linspace(0, len(indices) - 1, min(limit, len(indices)))
    return [stages[indices[round(position)]] for position in evenly]


def _size_of(stage: Stage) -> Shape:
    """Return the size of a stage's maps. A vector, or a stage of 1x1 maps, goes by its length."""
    return stage.shape[1:] if math.prod(stage.shape[1:]) > 1 else stage.shape[:1]


def shown_stages(model: Model, source: Maps, stages: Sequence[Stage]) -> Iterator[ShownStage]:
    """Compute the input and then each of these stages, one at a time."""
    shown = ShownStage(input_stage(source.shape), Result(source))
    yield shown
    for stage, result in zip(stages, _results(model, source, stages), strict=True):
        reads_previous = stage.inputs[-1:] == (shown.stage.name,) and stage.input_shape == shown.stage.shape
        shown = _described(model, ShownStage(stage, result, shown.result if reads_previous else None))
        yield shown


def _results(model: Model, source: Maps, stages: Sequence[Stage]) -> Iterator[Result]:
    """Compute the stages in groups, each of which holds about `GRAPH_BYTES` of an imported model's maps."""
    group: list[str] = []
    graph_bytes = 0
    for stage in stages:
        group.append(stage.name)
        if stage.layer is None:
            graph_bytes += byte_count(stage.shape)
        if graph_bytes > GRAPH_BYTES or stage is stages[-1]:
            yield from model.results(source, group)
            group = []
            graph_bytes = 0


def _described(model: Model, shown: ShownStage) -> ShownStage:
    """Add a stage's layer, its kernels and its settings in words."""
    stage = shown.stage
    graph = model.network.graph
    layer = stage.layer
    activation = ""
    if layer is None and graph and (equivalent := graph.equivalent(stage)):
        layer, activation = equivalent
    kernels = None
    if isinstance(layer, Convolution):
        kernels = layer.kernels.weights
    elif layer is None and graph and len(stage.shape) == 3:
        kernels = graph.kernels(stage.name)
    settings = wording.joined(wording.layer_settings(layer), activation) or _plain_settings(stage, kernels)
    return shown._replace(layer=layer, activation=activation, settings=settings, kernels=kernels)


def _plain_settings(stage: Stage, kernels: np.ndarray | None) -> str:
    """Say what the stage's name does not already say."""
    if merge := wording.merge_in_words(stage):
        return merge
    if stage.layer:
        has_arguments = ":" in stage.text
        return stage.text if has_arguments else ""
    if kernels is None:
        return "" if stage.operator.lower() in stage.name.lower() else stage.operator
    filters = f"{counted(len(kernels), 'filter')} of {dimensions(kernels.shape[1:])}"
    return wording.joined(filters, wording.setting("stride", stage.window.stride) if stage.window else "")
