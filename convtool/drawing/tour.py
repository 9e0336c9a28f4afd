"""The stages that a figure or a page visits, each with its maps and what is known of its layer."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from convtool.channels import Placement
from convtool.drawing import wording
from convtool.drawing.twins import Twin, twin_of
from convtool.engine.maps import Maps, byte_count
from convtool.engine.result import Result
from convtool.errors import counted
from convtool.layers.convolution import Convolution
from convtool.layers.layer import Cost, Layer
from convtool.network.blueprint import INPUT, Blueprint
from convtool.network.model import Field, Model, Stage
from convtool.terms import Shape, dimensions

GRAPH_BYTES = 512 << 20  # of stages to ask of a graph at once, since it holds them whole


class Stop(NamedTuple):
    stage: Stage
    result: Result
    before: Result | None = None  # its input, where that was visited too
    layer: Layer | None = None  # its own, or its twin
    activation: str = ""
    settings: str = ""
    kernels: np.ndarray | None = None  # (F, C, kh, kw), as they lie on the image
    placement: Placement | None = Placement()  # on the prepared input, where that is known

    def kernel_of(self, map_number: int) -> np.ndarray:
        """(C, kh, kw). A filter that works per channel makes a map of each."""
        assert self.kernels is not None
        maps_each = max(1, self.stage.shape[0] // len(self.kernels))
        index, channel = divmod(map_number, maps_each)
        kernel: np.ndarray = self.kernels[index]
        return kernel[channel][None] if maps_each > 1 and len(kernel) > 1 else kernel

    @property
    def has_colour_kernels(self) -> bool:
        return self.before is not None and self.before.channels.is_picture and len(self.kernel_of(0)) == 3


def stages_of(model: Model, source: Maps, last: str) -> list[Stage]:
    return [stage for stage in model.stages_to(last, *source.form) if stage.layer or stage.operator]


def landmarks(stages: Sequence[Stage], most: int) -> list[Stage]:
    """Of too many stages: the first, the last at each size, and the last of all."""
    if len(stages) <= most:
        return list(stages)
    sizes = [stage.shape[1:] if math.prod(stage.shape[1:]) > 1 else stage.shape[:1] for stage in stages]
    last_at_size = {size: at for at, size in enumerate(sizes)}
    places = sorted({0, *last_at_size.values()})
    places = places if len(places) > most // 2 else list(range(len(stages)))
    return [stages[places[round(at)]] for at in np.linspace(0, len(places) - 1, min(most, len(places)))]


def tour(model: Model, source: Maps, stages: Sequence[Stage], visited: Sequence[Stage]) -> Iterator[Stop]:
    """The input, and then those of the stages that are to be visited."""
    start = Stage(INPUT, source.shape, source.shape, Cost(), Field())
    stop = Stop(start, Result(source))
    yield stop
    results, names = _results(model, source, visited), {stage.name for stage in visited}
    placement: Placement | None = Placement()
    jumps = {source.shape: start.field.jump}
    for previous, stage in pairwise([start, *stages]):
        result = next(results) if stage.name in names else None
        before = stop.result if stop.stage is previous and stage.input == previous.shape else None
        twin = Twin(stage.layer)
        if stage.layer is None and before and result:
            twin = twin_of(model, stage, previous.field, before.whole(), result.whole())
        placement = _placed(placement, previous, stage, twin.layer)
        if result:
            if isinstance(stage.layer, Convolution):
                kernels: np.ndarray | None = stage.layer.kernels.weights
            else:
                kernels = model.kernels(stage.name) if stage.operator and len(stage.shape) == 3 else None
            settings = wording.joined(wording.settings(twin.layer), twin.activation)
            settings = settings or _settings(model, stage, kernels, jumps)
            yield (stop := Stop(stage, result, before, *twin, settings, kernels, placement))
        jumps[stage.shape] = stage.field.jump


def _results(model: Model, source: Maps, stages: Sequence[Stage]) -> Iterator[Result]:
    names: list[str] = []
    held = 0
    for stage in stages:
        names.append(stage.name)
        held += 0 if stage.layer else byte_count(stage.shape)
        if held > GRAPH_BYTES or stage is stages[-1]:
            yield from model.evaluate(source, names)
            names, held = [], 0


def _placed(
    placement: Placement | None, previous: Stage, stage: Stage, layer: Layer | None
) -> Placement | None:
    if placement is None or len(stage.shape) == 1:
        return None
    if layer is not None:
        return placement.then(layer.placement(stage.input))
    is_pointwise = stage.field == previous.field and stage.shape[1:] == previous.shape[1:]
    return placement if is_pointwise else None


def _settings(
    model: Model, stage: Stage, kernels: np.ndarray | None, jumps: dict[Shape, tuple[int, int]]
) -> str:
    if isinstance(model, Blueprint):
        text = model.steps[stage.name].text
        return text if ":" in text else ""
    if kernels is None:
        return "" if stage.operator.lower() in stage.name.lower() else stage.operator
    down, across = (
        max(1, stage.field.jump[axis] // jumps.get(stage.input, stage.field.jump)[axis]) for axis in (0, 1)
    )
    filters = f"{counted(len(kernels), 'filter')} of {dimensions(kernels.shape[1:])}"
    return wording.joined(filters, wording.setting("stride", (down, across)))
