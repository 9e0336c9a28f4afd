"""Which stages the page holds, and how its bytes are shared among them."""

import math
from collections.abc import Sequence

from convtool.channels import Placement
from convtool.drawing.classes import Classes, classes_of
from convtool.drawing.page.content import arithmetic_content, kernel_content, stage_content
from convtool.drawing.page.packing import FLOAT_BYTES, Json, allowances
from convtool.drawing.stages import ShownStage, representative_stages, shown_stages, stages_of
from convtool.drawing.style import Style
from convtool.drawing.views import view_of
from convtool.engine import storing
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.layers.stage import Stage
from convtool.network.model import Model
from convtool.terms import Shape, as_maps

MAX_STAGES = 200
MAX_LARGE_STAGES = 16  # These are fewer, since a large stage is computed anew from the last small one.
MAX_MAPS_PER_STAGE = 512
MAX_MAPS_IN_ALL = 24_000
MAX_VALUES_PER_MAP = 500_000
KERNEL_BYTES = 1_200_000
ARITHMETIC_BYTES = 1_200_000
DEFAULT_CLASSES = 5
MAX_CLASSES = 100
HEAT_CMAP = "inferno"


def network_content(model: Model, source: Maps, last: str, style: Style, top: int | None) -> Json:
    """Describe the input, the stages that lead to `last`, and the `top` classes if there are classes."""
    all_stages = stages_of(model, source, last)
    are_small = all(storing.is_small(stage.shape) for stage in all_stages)
    stages = representative_stages(all_stages, MAX_STAGES if are_small else MAX_LARGE_STAGES)
    shapes = [source.shape, *(stage.shape for stage in stages)]
    max_maps = _maps_per_stage(shapes)
    stage_allowances = allowances([_value_count(shape, max_maps) for shape in shapes])
    layers_with_weights = sum(stage.cost.weights_per_filter > 0 for stage in stages)
    kernel_bytes_per_layer = KERNEL_BYTES // max(1, layers_with_weights)
    free_arithmetic_bytes = ARITHMETIC_BYTES

    contents: list[Json] = []
    for shown, allowance in zip(shown_stages(model, source, stages), stage_allowances, strict=True):
        # The drawing options are meant for the input only if there is nothing else to draw.
        is_input = not contents
        stage_style = Style() if is_input and stages else style
        view = view_of(shown.result, max_maps, allowance.value_count, stage_style.maps)
        kernels = kernel_content(shown, view.numbers, kernel_bytes_per_layer)
        content = stage_content(shown, view, allowance.bytes_per_value, stage_style, source.shape, kernels)
        arithmetic = arithmetic_content(shown, view.numbers)
        if arithmetic and (size := len(str(arithmetic))) <= free_arithmetic_bytes:
            content["arithmetic"] = arithmetic
            free_arithmetic_bytes -= size
        contents.append(content)

    classes = classes_of(model, shown)
    # A single score stands for two classes, so it takes neither name.
    if classes and len(classes.names) == shown.stage.shape[0]:
        contents[-1]["units"] = classes.names
    class_content = _class_content(classes, top) if classes else None
    return {"stages": contents, "stageCount": len(all_stages), "classes": class_content}


def _maps_per_stage(shapes: Sequence[Shape]) -> int:
    map_count = sum(min(MAX_MAPS_PER_STAGE, as_maps(shape)[0]) for shape in shapes)
    return MAX_MAPS_IN_ALL // len(shapes) if map_count > MAX_MAPS_IN_ALL else MAX_MAPS_PER_STAGE


def _value_count(shape: Shape, max_maps: int) -> int:
    """Count the values that a stage would have on the page if bytes were not short."""
    map_count, *size = as_maps(shape)
    return min(map_count, max_maps) * min(math.prod(size), MAX_VALUES_PER_MAP)


def _class_content(classes: Classes, top: int | None) -> Json:
    likeliest = classes.likeliest(min(top or DEFAULT_CLASSES, MAX_CLASSES))
    best = [[classes.names[index], float(classes.probabilities[index])] for index in likeliest]
    return {"note": classes.note, "best": best}


def heat_content(heat: Result, source: Maps) -> Json:
    """Describe a heat map as one more stage."""
    # Both are placed on the picture as it was stored, and the page shows it as it was prepared.
    (top, left), (down, across) = source.channels.placement
    stored_on_prepared = Placement((-top / down, -left / across), (1 / down, 1 / across))
    placement = stored_on_prepared.then(heat.channels.placement)
    stage = Stage("heat map", source.shape, heat.shape, placement=placement)
    shown = ShownStage(stage, heat, settings=f"for {heat.channels.labels(1)[0]}")
    view = view_of(heat, 1, MAX_VALUES_PER_MAP // FLOAT_BYTES)
    return stage_content(shown, view, FLOAT_BYTES, Style(cmap=HEAT_CMAP), source.shape) | {"isHeat": True}
