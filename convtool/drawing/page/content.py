"""What the page's scripts are told of one stage. The keys are the names that the scripts use."""

import math

import numpy as np

from convtool import limits
from convtool.channels import Placement
from convtool.drawing import windows, wording
from convtool.drawing.colours import natural_scale, scale_ranges, weight_limit
from convtool.drawing.page.packing import FLOAT_BYTES, Json, encoded, packed
from convtool.drawing.stages import ShownStage
from convtool.drawing.style import Style
from convtool.drawing.views import View
from convtool.layers.convolution import Convolution
from convtool.terms import Percent, Shape, as_maps, dimensions

MAX_KERNEL_CHANNELS = 16
MAX_KERNEL_SIDE = 64
MAX_EXACT_KERNEL_BYTES = 100_000

# The page shows a layer's arithmetic only if the layer is within these limits.
MAX_ARITHMETIC_SIDE = 64
MAX_ARITHMETIC_INPUTS = 50_000
MAX_ARITHMETIC_WEIGHTS = 100_000
MAX_ARITHMETIC_WINDOW = 11


def stage_content(
    shown: ShownStage,
    view: View,
    bytes_per_value: int,
    style: Style,
    input_shape: Shape,
    kernels: Json | None = None,
) -> Json:
    """Describe a stage and pack the maps of its view. `kernels` comes from `kernel_content`."""
    ranges = np.where(np.isfinite(view.ranges), view.ranges, 0)
    has_names = view.labels != [str(number) for number in view.numbers]
    return {
        "name": shown.stage.name,
        "settings": shown.settings,
        "shape": view.shape,
        "selection": view.selection,
        "numbers": view.numbers,
        "labels": view.labels if has_names else None,
        "means": encoded(view.means),
        "size": view.thumbnails.shape[2:],
        "block": view.block,
        "values": packed(view.thumbnails, ranges, bytes_per_value),
        **_scales(view, style),
        **_placement(shown, input_shape),
        "kernels": kernels,
        "omissions": _omissions(view, lacks_kernels=shown.kernels is not None and kernels is None),
    }


def shares_scale(style: Style) -> bool:
    """Tell whether `--scale` puts all the maps of a stage on one scale."""
    return style.scale not in ("map", "signed") and not isinstance(style.scale, Percent)


def _scales(view: View, style: Style) -> Json:
    """Give both the scale that the maps share and each map's own, since the reader can switch."""
    if shares_scale(style):
        shared_range = scale_ranges(view, style.scale)[0]
        map_ranges = scale_ranges(view, "map")
    else:
        shared_range = scale_ranges(view, "shared")[0]
        map_ranges = scale_ranges(view, style.scale)
    cmap = style.cmap or "gray"
    if style.cmap is None and style.scale == "auto":
        low, high, cmap = natural_scale(*shared_range)
        if cmap != "gray":
            shared_range = np.array([low, high])
            map_ranges = scale_ranges(view, "signed")
    return {"palette": cmap, "scale": shared_range.tolist(), "ownScales": encoded(map_ranges)}


def _placement(shown: ShownStage, input_shape: Shape) -> Json:
    """Say where the maps lie on the input. If that is unknown, they are taken to span it evenly."""
    stage = shown.stage
    _, height, width = as_maps(stage.shape)
    corner, step = stage.placement or Placement(step=(input_shape[1] / height, input_shape[2] / width))
    sees_everything = max(stage.field.size) >= limits.WHOLE_NUMBER
    return {
        "corner": corner,
        "step": step,
        "placed": stage.placement is not None,
        "field": None if sees_everything else stage.field.size,
    }


def _omissions(view: View, lacks_kernels: bool) -> str:
    notes = []
    if view.selection:
        notes.append(f"only {view.selection} maps are here")
    if view.block != (1, 1):
        notes.append(f"each value is the mean of a block of {dimensions(view.block)}")
    if lacks_kernels:
        notes.append("its kernels are left out")
    return "; ".join(notes)


def kernel_content(shown: ShownStage, map_numbers: list[int], max_bytes: int) -> Json | None:
    """Pack the kernels of these maps, or return None if there are none or they do not fit.

    Each kernel keeps as many channels as fit, and they are those with the largest weights.
    """
    if shown.kernels is None:
        return None
    channel_count, height, width = shown.kernel_of(0).shape
    # A channel takes a byte for each weight, and a float for its own number.
    bytes_per_channel = len(map_numbers) * (height * width + FLOAT_BYTES)
    if shown.has_colour_kernels:
        kept_count = channel_count
    else:
        kept_count = min(channel_count, MAX_KERNEL_CHANNELS, max_bytes // bytes_per_channel)
    rounded_bytes = kept_count * bytes_per_channel
    if kept_count == 0 or rounded_bytes > max_bytes or max(height, width) > MAX_KERNEL_SIDE:
        return None

    kept_channels = []
    kept_weights = []
    for number in map_numbers:
        kernel = shown.kernel_of(number)
        strongest_first = np.argsort(-np.abs(kernel).sum((1, 2)), kind="stable")
        channels = np.sort(strongest_first[:kept_count])
        kept_channels.append(channels)
        kept_weights.append(kernel[channels])
    largest = float(max(shown.kernels.max(), -shown.kernels.min()))
    ranges = np.tile([-largest, largest], (len(map_numbers), 1))
    is_exact = FLOAT_BYTES * rounded_bytes <= min(max_bytes, MAX_EXACT_KERNEL_BYTES)
    return {
        "shape": [channel_count, height, width],
        "channels": encoded(np.array(kept_channels)),
        "count": kept_count,
        "colour": shown.has_colour_kernels,
        "turned": wording.is_turned(shown.layer),
        "weightLimit": weight_limit(shown.kernels),
        "weights": packed(np.array(kept_weights), ranges, FLOAT_BYTES if is_exact else 1),
    }


def arithmetic_content(shown: ShownStage, map_numbers: list[int]) -> Json | None:
    """Pack what it takes to work out any value of a small convolution, pool or median, or return None.

    That is the exact input, the exact weights of these maps, and the input lines under each window.
    """
    layer = shown.layer
    input_shape = shown.stage.input_shape
    if not isinstance(layer, windows.WindowedLayer) or shown.previous is None:
        return None
    longest_side = max(*input_shape[1:], *shown.stage.shape[1:])
    if longest_side > MAX_ARITHMETIC_SIDE or math.prod(input_shape) > MAX_ARITHMETIC_INPUTS:
        return None
    rows, columns = (taps.input_lines for taps in windows.taps_of(layer, input_shape))
    if max(rows.shape[1], columns.shape[1]) > MAX_ARITHMETIC_WINDOW:
        return None
    image = windows.simplified_input(layer, shown.previous.whole().to_array()[0])
    if isinstance(layer, Convolution):
        operation = _filters(layer, len(image), map_numbers)
    else:
        operation = {"method": windows.method_of(layer)}
    if operation is None:
        return None
    return {
        "shape": image.shape,
        "rows": rows.tolist(),
        "columns": columns.tolist(),
        **operation,
        "mixesChannels": len(windows.channels_behind(layer, len(image), 0)) > 1,
        "activation": shown.activation,
        "input": encoded(image),
    }


def _filters(layer: Convolution, channel_count: int, map_numbers: list[int]) -> Json | None:
    first_kernels, _ = windows.filter_behind(layer, channel_count, 0)
    if len(map_numbers) * first_kernels.size > MAX_ARITHMETIC_WEIGHTS:
        return None
    filters = [windows.filter_behind(layer, channel_count, number) for number in map_numbers]
    return {
        "weights": encoded(np.array([kernels for kernels, _ in filters])),
        "biases": [bias for _, bias in filters],
        "luma": windows.weighs_luma(layer, channel_count),
    }
