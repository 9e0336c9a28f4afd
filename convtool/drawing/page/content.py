"""What the page's script is told of each stage."""

import math

import numpy as np

from convtool import limits
from convtool.channels import Placement
from convtool.drawing import windows, wording
from convtool.drawing.page.packing import Json, encoded, packed
from convtool.drawing.stages import ShownStage
from convtool.drawing.style import Style
from convtool.drawing.views import View, drawn_ranges, natural_scale, reach_of
from convtool.layers.convolution import Convolution
from convtool.terms import Percent, Shape, as_maps, dimensions

MOST_KERNEL_CHANNELS, LARGEST_KERNEL = 16, 64
# Of a layer whose sums are worked out.
WORKED_SIDE, WORKED_VALUES, WORKED_WEIGHTS, WORKED_WINDOW = 64, 50_000, 100_000, 11


def stage_content(stop: ShownStage, view: View, width: int, style: Style, input_shape: Shape) -> Json:
    ranges = np.where(np.isfinite(view.ranges), view.ranges, 0)
    is_named = view.labels != list(map(str, view.numbers))
    return {
        "name": stop.stage.name,
        "settings": stop.settings,
        "shape": view.shape,
        "chosen": view.chosen,
        "numbers": view.numbers,
        "labels": view.labels if is_named else None,
        "means": encoded(view.means),
        "size": view.small.shape[2:],
        "block": view.block,
        "values": packed(view.small, ranges, width),
        **_colours(view, style),
        **_position(stop, input_shape),
    }


def is_shared(style: Style) -> bool:
    return style.scale not in ("map", "signed") and not isinstance(style.scale, Percent)


def _colours(view: View, style: Style) -> Json:
    """The scale that the maps share, and each one's own."""
    shared = drawn_ranges(view, style.scale if is_shared(style) else "shared")[0]
    own = drawn_ranges(view, "map" if is_shared(style) else style.scale)
    cmap = style.cmap or "gray"
    if style.cmap is None and style.scale == "auto":
        low, high, cmap = natural_scale(*shared)
        if cmap != "gray":
            shared, own = np.array([low, high]), drawn_ranges(view, "signed")
    return {"palette": cmap, "scale": shared.tolist(), "ownScales": encoded(own)}


def _position(stop: ShownStage, input_shape: Shape) -> Json:
    """Maps whose place is unknown are taken to span the input evenly."""
    _, height, width = as_maps(stop.stage.shape)
    corner, step = stop.stage.placement or Placement(step=(input_shape[1] / height, input_shape[2] / width))
    size = stop.stage.field.size
    return {
        "corner": corner,
        "step": step,
        "placed": stop.stage.placement is not None,
        "field": None if max(size) >= limits.WHOLE_NUMBER else size,
    }


def kernel_content(stop: ShownStage, numbers: list[int], room: int) -> Json | None:
    """For each map, its filter's channels with the largest weights: as many as fit in so many bytes."""
    if stop.kernels is None:
        return None
    channels, *size = stop.kernel_of(0).shape
    each_channel = len(numbers) * (math.prod(size) + 4)
    count = channels if stop.has_colour_kernels else min(channels, MOST_KERNEL_CHANNELS, room // each_channel)
    if not count or count * each_channel > room or max(size) > LARGEST_KERNEL:
        return None
    picks, kernels = [], []
    for number in numbers:
        kernel = stop.kernel_of(number)
        picks.append(np.sort(np.argsort(-np.abs(kernel).sum((1, 2)), kind="stable")[:count]))
        kernels.append(kernel[picks[-1]])
    largest = float(max(stop.kernels.max(), -stop.kernels.min()))
    width = 4 if 4 * count * each_channel <= min(room, 100_000) else 1
    return {
        "shape": [channels, *size],
        "channels": encoded(np.array(picks)),
        "count": count,
        "colour": stop.has_colour_kernels,
        "turned": wording.is_turned(stop.layer),
        "reach": reach_of(stop.kernels),
        "weights": packed(np.array(kernels), np.tile([-largest, largest], (len(kernels), 1)), width),
    }


def working_content(stop: ShownStage, numbers: list[int]) -> Json | None:
    """The exact inputs and weights of a small convolution or pool, and the lines under each window."""
    layer, shape = stop.layer, stop.stage.input_shape
    if not isinstance(layer, windows.Sliding) or stop.before is None:
        return None
    if max(*shape[1:], *stop.stage.shape[1:]) > WORKED_SIDE or math.prod(shape) > WORKED_VALUES:
        return None
    rows, columns = (taps.lines for taps in windows.taps_of(layer, shape))
    if max(rows.shape[1], columns.shape[1]) > WORKED_WINDOW:
        return None
    image = windows.as_seen(layer, stop.before.whole().to_array()[0])
    shape = image.shape
    content: Json = {"shape": shape, "rows": rows.tolist(), "columns": columns.tolist()}
    if isinstance(layer, Convolution):
        if len(numbers) * windows.filter_behind(layer, shape[0], 0)[0].size > WORKED_WEIGHTS:
            return None
        kernels, biases = zip(*(windows.filter_behind(layer, shape[0], at) for at in numbers), strict=True)
        content |= {"weights": encoded(np.array(kernels)), "biases": biases}
        content["luma"] = layer.sees_luma and shape[0] == 3
    else:
        content["method"] = windows.method_of(layer)
    return content | {
        "mixes": len(windows.channels_behind(layer, shape[0], 0)) > 1,
        "activation": stop.activation,
        "input": encoded(image),
    }


def omissions(stop: ShownStage, view: View, content: Json) -> str:
    """What the page lacks of this stage."""
    kernels = content["kernels"]
    return "; ".join(
        filter(
            None,
            [
                view.chosen and f"only {view.chosen} maps are here",
                f"each value is the mean of a block of {dimensions(view.block)}" * (view.block != (1, 1)),
                "its kernels are left out" * (stop.kernels is not None and kernels is None),
            ],
        )
    )
