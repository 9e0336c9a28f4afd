"""Translate the layers that move values: padding, cropping, resizing and reshaping.

A graph's maps may be of any size, so sizes are computed by its nodes. The helpers here take maps of shape
(N, C, H, W), and a size, a box or a corner is a pair for the rows and the columns.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convtool.graphs.keras.builder import Builder, Tensor
from convtool.graphs.keras.call import Call, Translator

TO_THE_END = np.iinfo(np.int64).max  # as the end of a Slice, whatever the length of the axis
MAP_AXES = [2, 3]
# These are the attributes with which ONNX's Resize does what Keras does.
INTERPOLATIONS: dict[str, dict[str, Any]] = {
    "nearest": {"mode": "nearest", "nearest_mode": "round_prefer_ceil"},
    "bilinear": {"mode": "linear"},
    "bicubic": {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
}
BILINEAR = INTERPOLATIONS["bilinear"]


def _take_spatial_axes(call: Call) -> list[int]:
    return MAP_AXES if call.take_channel_axis() == 1 else [1, 2]


def _take_margins(call: Call, key: str) -> np.ndarray:
    """Take a setting as [[top, bottom], [left, right]]. It may be one number, or one for each axis."""
    margins = np.array(call.take(key))
    if margins.ndim == 1:
        margins = margins[:, None]
    return np.broadcast_to(margins, (2, 2))


def _take_interpolation(call: Call, default: str) -> dict[str, Any]:
    return INTERPOLATIONS[call.take("interpolation", default, allowed=list(INTERPOLATIONS))]


def _take_size(call: Call) -> list[int]:
    return [call.take("height"), call.take("width")]


def _zero_padding(call: Call) -> Tensor:
    pads = np.zeros((4, 2), int)
    pads[_take_spatial_axes(call)] = _take_margins(call, "padding")
    # ONNX lists the padding before every axis, and then the padding after.
    return call.graph.add("Pad", call.x, call.graph.integers(pads.T.ravel()))


def _cropping(call: Call) -> Tensor:
    graph = call.graph
    before, after = _take_margins(call, "cropping").T
    ends = [-margin if margin else TO_THE_END for margin in after]
    axes = _take_spatial_axes(call)
    return graph.add("Slice", call.x, graph.integers(before), graph.integers(ends), graph.integers(axes))


def _upsampling(call: Call) -> Tensor:
    graph = call.graph
    scales = [1, 1, *call.take_pair("size", 2)]
    attributes = _take_interpolation(call, "nearest")
    # Before it moved into TensorFlow 2, Keras lined up the corners of the first pixels.
    if graph.is_standalone or attributes["mode"] == "nearest":
        attributes = attributes | {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return call.with_channels_first(lambda x: graph.add("Resize", x, None, scales, **attributes))


def _resize(graph: Builder, x: Tensor, size: Sequence[int] | Tensor, attributes: dict[str, Any]) -> Tensor:
    sides = size if isinstance(size, Tensor) else graph.integers(size)
    batch_and_channels = graph.add("Shape", x, end=2, rank=1)
    new_shape = graph.add("Concat", batch_and_channels, sides, axis=0)
    return graph.add("Resize", x, None, None, new_shape, **attributes)


def _size_of(graph: Builder, x: Tensor) -> Tensor:
    return graph.add("Shape", x, start=2, rank=1)


def _swap(graph: Builder, pair: Tensor) -> Tensor:
    return graph.add("Gather", pair, graph.integers([1, 0]))


def _largest_box(graph: Builder, x: Tensor, size: Sequence[int]) -> Tensor:
    """Return the size of the largest box that fits in the maps and has the proportions of `size`."""
    swapped = _swap(graph, _size_of(graph, x))
    # These are the height of a box as wide as the maps, and the width of one as high.
    scaled = graph.add("Div", graph.add("Mul", swapped, graph.integers(size)), graph.integers(size[::-1]))
    return graph.add("Min", _size_of(graph, x), scaled)


def _centred_corner(graph: Builder, x: Tensor, box: Tensor) -> Tensor:
    """Return the row and column at which a box starts if it lies in the middle of the maps."""
    return graph.add("Div", graph.add("Sub", _size_of(graph, x), box), graph.integers(2))


def _crop(graph: Builder, x: Tensor, corner: Tensor, box: Tensor) -> Tensor:
    return graph.add("Slice", x, corner, graph.add("Add", corner, box), graph.integers(MAP_AXES))


def _crop_centre(graph: Builder, x: Tensor, box: Tensor) -> Tensor:
    return _crop(graph, x, _centred_corner(graph, x, box), box)


def resizing(call: Call) -> Tensor:
    """Translate a Resizing layer."""
    graph = call.graph
    attributes = _take_interpolation(call, "bilinear")
    size = call.take("size") or _take_size(call)
    keeps_proportions = call.take("crop_to_aspect_ratio")
    call.ignore("fill_mode", "fill_value")  # they only matter with pad_to_aspect_ratio, which is refused
    if call.take("antialias") and attributes["mode"] != "nearest":
        attributes = attributes | {"antialias": 1, "exclude_outside": 1}

    def resize(x: Tensor) -> Tensor:
        if keeps_proportions:
            x = _crop_centre(graph, x, _largest_box(graph, x, size))
        return _resize(graph, x, size, attributes)

    return call.with_channels_first(resize)


def _center_crop(call: Call) -> Tensor:
    graph = call.graph
    size = _take_size(call)

    def crop(x: Tensor) -> Tensor:
        # Maps that are too small are cropped to the right proportions, and enlarged.
        box = graph.add("Min", _largest_box(graph, x, size), graph.integers(size))
        return _resize(graph, _crop_centre(graph, x, box), size, BILINEAR)

    return call.with_channels_first(crop)


def random_crop(call: Call) -> Tensor:
    """Translate what RandomCrop does outside training, which Keras has changed three times."""
    graph = call.graph
    size = _take_size(call)

    def resize_then_crop(x: Tensor) -> Tensor:
        """Scale the maps until they cover the size, and keep the middle."""
        old_size = _size_of(graph, x)
        swapped = _swap(graph, old_size)
        scaled = graph.add("Div", graph.add("Mul", old_size, graph.integers(size[::-1])), swapped)
        covering = _resize(graph, x, graph.add("Max", scaled, graph.integers(size)), BILINEAR)
        return _crop_centre(graph, covering, graph.integers(size))

    def crop_then_resize(x: Tensor) -> Tensor:
        """Scale the largest box of the right proportions."""
        return _resize(graph, _crop_centre(graph, x, _largest_box(graph, x, size)), size, BILINEAR)

    def crop_from_corner(x: Tensor) -> Tensor:
        """Cut the size from the corner of that box, and enlarge the cut if the maps were too small."""
        corner = _centred_corner(graph, x, _largest_box(graph, x, size))
        return _resize(graph, _crop(graph, x, corner, graph.integers(size)), size, BILINEAR)

    if graph.version < (2, 7):
        return call.with_channels_first(resize_then_crop)
    if graph.version < (3, 6):
        return call.with_channels_first(crop_then_resize)
    if graph.version < (3, 8):
        return call.with_channels_first(crop_from_corner)
    call.ignore("data_format")
    return call.x


def _flatten(call: Call) -> Tensor:
    # Told that the channels come first, Keras moves them last before it flattens.
    x = call.x
    if call.take_channel_axis() == 1:
        x = call.graph.transpose(x, [0, *range(2, x.rank), 1])
    return call.graph.add("Flatten", x, rank=2)


LAYERS: dict[str, Translator] = {
    "ZeroPadding2D": _zero_padding,
    "Cropping2D": _cropping,
    "UpSampling2D": _upsampling,
    "Resizing": resizing,
    "CenterCrop": _center_crop,
    "Flatten": _flatten,
    "Reshape": lambda call: call.graph.reshape(call.x, [0, *call.take("target_shape")]),
    "Permute": lambda call: call.graph.transpose(call.x, [0, *call.take("dims")]),
}
