"""Layers that move values: padding, cropping, resizing and reshaping."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convtool.graphs.keras.builder import Builder, Call, Tensor, Translator

END = np.iinfo(np.int64).max
INTERPOLATIONS: dict[str, dict[str, Any]] = {
    "nearest": {"mode": "nearest", "nearest_mode": "round_prefer_ceil"},
    "bilinear": {"mode": "linear"},
    "bicubic": {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
}


def _spatial_axes(call: Call) -> list[int]:
    return [2, 3] if call.channel_axis() == 1 else [1, 2]


def _margins(call: Call, key: str) -> np.ndarray:
    """Before and after, for the rows and then the columns."""
    values = np.array(call.take(key))
    return np.broadcast_to(values[:, None] if values.ndim == 1 else values, (2, 2))


def _zero_padding(call: Call) -> Tensor:
    pads = np.zeros((4, 2), int)
    pads[_spatial_axes(call)] = _margins(call, "padding")
    return call.graph.add("Pad", call.x, call.graph.integers(pads.T.ravel()))


def _cropping(call: Call) -> Tensor:
    starts, ends = _margins(call, "cropping").T
    bounds = starts, [-end or END for end in ends], _spatial_axes(call)
    return call.graph.add("Slice", call.x, *map(call.graph.integers, bounds))


def _interpolation(call: Call, default: str) -> dict[str, Any]:
    return INTERPOLATIONS[call.take("interpolation", default, list(INTERPOLATIONS))]


def _upsampling(call: Call) -> Tensor:
    graph, scales, how = call.graph, [1, 1, *call.pair("size", 2)], _interpolation(call, "nearest")
    # Before it moved into TensorFlow 2, Keras lined up the corners of the first pixels.
    if graph.is_standalone or how["mode"] == "nearest":
        how = how | {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return graph.with_channels_first(
        call.x, call.channel_axis(), lambda x: graph.add("Resize", x, None, scales, **how)
    )


def _resized(graph: Builder, x: Tensor, size: Sequence[int] | Tensor, how: dict[str, Any]) -> Tensor:
    sides = size if isinstance(size, Tensor) else graph.integers(size)
    sizes = graph.add("Concat", graph.add("Shape", x, end=2, rank=1), sides, axis=0)
    return graph.add("Resize", x, None, None, sizes, **how)


def _size_of(graph: Builder, x: Tensor) -> Tensor:
    return graph.add("Shape", x, start=2, rank=1)


def _largest_box(graph: Builder, x: Tensor, size: Sequence[int]) -> Tensor:
    """That fits in the maps, and has the proportions of `size`."""
    swapped = graph.add("Gather", _size_of(graph, x), graph.integers([1, 0]))
    scaled = graph.add("Div", graph.add("Mul", swapped, graph.integers(size)), graph.integers(size[::-1]))
    return graph.add("Min", _size_of(graph, x), scaled)


def _corner(graph: Builder, x: Tensor, box: Tensor) -> Tensor:
    """The row and column at which a box starts if it lies in the middle of the maps."""
    return graph.add("Div", graph.add("Sub", _size_of(graph, x), box), graph.integers(2))


def _middle(graph: Builder, x: Tensor, box: Tensor) -> Tensor:
    start = _corner(graph, x, box)
    return graph.add("Slice", x, start, graph.add("Add", start, box), graph.integers([2, 3]))


def resizing(call: Call) -> Tensor:
    graph, how = call.graph, _interpolation(call, "bilinear")
    size = call.take("size") or [call.take("height"), call.take("width")]
    crop = call.take("crop_to_aspect_ratio")
    call.either("fill_mode", "fill_value")  # they only matter with pad_to_aspect_ratio, which is refused
    if call.take("antialias") and how["mode"] != "nearest":
        how = how | {"antialias": 1, "exclude_outside": 1}

    def work(x: Tensor) -> Tensor:
        return _resized(graph, _middle(graph, x, _largest_box(graph, x, size)) if crop else x, size, how)

    return graph.with_channels_first(call.x, call.channel_axis(), work)


def _center_crop(call: Call) -> Tensor:
    """Maps that are too small are cropped to the right proportions, and enlarged."""
    graph, size = call.graph, [call.take("height"), call.take("width")]

    def work(x: Tensor) -> Tensor:
        box = graph.add("Min", _largest_box(graph, x, size), graph.integers(size))
        return _resized(graph, _middle(graph, x, box), size, INTERPOLATIONS["bilinear"])

    return graph.with_channels_first(call.x, call.channel_axis(), work)


def random_crop(call: Call) -> Tensor:
    """Translate what RandomCrop does outside training, which Keras has changed three times."""
    graph, size, bilinear = call.graph, [call.take("height"), call.take("width")], INTERPOLATIONS["bilinear"]

    def resize_then_crop(x: Tensor) -> Tensor:
        """Scale the maps until they cover the size, and keep the middle."""
        own = _size_of(graph, x)
        swapped = graph.add("Gather", own, graph.integers([1, 0]))
        scaled = graph.add("Div", graph.add("Mul", own, graph.integers(size[::-1])), swapped)
        covering = _resized(graph, x, graph.add("Max", scaled, graph.integers(size)), bilinear)
        return _middle(graph, covering, graph.integers(size))

    def crop_then_resize(x: Tensor) -> Tensor:
        """Scale the largest box of the right proportions."""
        return _resized(graph, _middle(graph, x, _largest_box(graph, x, size)), size, bilinear)

    def crop_from_corner(x: Tensor) -> Tensor:
        """Cut the size from the corner of that box, and enlarge the cut if the maps were too small."""
        start = _corner(graph, x, _largest_box(graph, x, size))
        end = graph.add("Add", start, graph.integers(size))
        return _resized(graph, graph.add("Slice", x, start, end, graph.integers([2, 3])), size, bilinear)

    axis = call.channel_axis()
    if graph.version < (2, 7):
        return graph.with_channels_first(call.x, axis, resize_then_crop)
    if graph.version < (3, 6):
        return graph.with_channels_first(call.x, axis, crop_then_resize)
    if graph.version < (3, 8):
        return graph.with_channels_first(call.x, axis, crop_from_corner)
    return call.x


def _flatten(call: Call) -> Tensor:
    # Told that the channels come first, Keras moves them last before it flattens.
    x = call.x
    if call.channel_axis() == 1:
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
