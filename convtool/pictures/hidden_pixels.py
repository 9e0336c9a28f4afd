"""Run layers on a channel of a picture that has transparent or missing pixels, which must lend no colour."""

import math
from collections.abc import Iterable

import numpy as np

from convtool.arithmetic.pooling import COMBINE
from convtool.channels import Placement
from convtool.engine import storing
from convtool.engine.applying import apply, apply_all, beside
from convtool.engine.maps import Maps
from convtool.layers.channels import Rescale
from convtool.layers.convolution import Convolution
from convtool.layers.hidden import Fill, Hide, Unweigh, Weigh
from convtool.layers.layer import Layer
from convtool.layers.pooling import Median, Pooling
from convtool.layers.resizing import Resize

LONGEST_CHAIN = 12  # Each layer here stands for several, whose reads call each other within Python's limit.


def around_hidden(layers: Iterable[Layer], values: Maps, weight: Maps, is_opacity: bool) -> tuple[Maps, Maps]:
    """The values, NaN where they have no weight, and the weight. A blur spreads only an opacity."""
    for number, layer in enumerate(layers, 1):
        if number % LONGEST_CHAIN == 0:
            values, weight = storing.stored(values), storing.stored(weight)
        shape, blur = values.shape, _as_blur(layer)
        after = apply_all(_in_place_of(layer, values), beside(values, weight))
        if blur and is_opacity:
            weight = apply_all([blur[0], Rescale(np.array([1 / blur[1]]), np.zeros(1))], weight)
        elif after.shape[1:] != shape[1:] or layer.placement(shape).step != Placement().step:
            weight = apply(Resize((after.height, after.width), "nearest", layer.placement(shape)), weight)
        values = after
    return apply(Hide(math.nan), beside(values, weight)), weight


def _in_place_of(layer: Layer, values: Maps) -> list[Layer]:
    if blur := _as_blur(layer):
        return [Weigh(), blur[0], Unweigh(blur[1])]
    if isinstance(layer, Median):
        return [Hide(math.nan), layer.replace(skips_nan=True)]
    if isinstance(layer, Pooling) and layer.method in COMBINE:
        return [Hide(COMBINE[layer.method][1]), layer]
    window = layer.window(values.shape)
    if window is None or window.extent == (1, 1):
        return [Hide(math.nan), layer]  # which also leaves them out of a threshold's mean
    return [Fill((window.extent[0] // 2, window.extent[1] // 2)), layer]


def _as_blur(layer: Layer) -> tuple[Layer, float] | None:
    """If the layer takes a weighted mean: one that does so to any number of maps, and its weights' sum."""
    if isinstance(layer, Pooling) and layer.method == "mean":
        return layer, 1
    if not isinstance(layer, Convolution) or (layer.bias is not None and layer.bias.any()):
        return None
    kernels = layer.weight.reshape(-1, *layer.weight.shape[-2:])
    if len(kernels) > 1 or kernels.min() < 0 or not kernels.any():
        return None
    each_map = layer.replace(weight=kernels, sliding=layer.sliding._replace(per_channel=True))
    return each_map, float(kernels.sum(dtype=np.float64))
