"""Rewrite a network for a channel that has transparent or missing pixels, which must lend no colour."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convtool.layers.channels import Rescale
from convtool.layers.hidden import Fill, Hide, Premultiply, Unpremultiply
from convtool.layers.layer import Layer
from convtool.layers.resizing import Resize
from convtool.layers.stage import INPUT, Stage
from convtool.network.network import Network
from convtool.network.node import Node
from convtool.terms import Shape

VISIBILITY = "visibility"
"""The second input of such a network. It holds each pixel's opacity, or 0 where the pixel is missing."""


class Rewritten(NamedTuple):
    network: Network
    """Its output is NaN where nothing is visible."""
    visibility: str
    """The stage that holds the visibility of the output."""


def rewrite_for_hidden_pixels(network: Network, shape: Shape, is_opacity: bool) -> Rewritten:
    """Rewrite a built network for an input of this shape.

    If the visibility is an opacity, a blur softens it too. Missing pixels stay just where they are.
    """
    nodes: list[Node] = []

    def add(layers: Sequence[Layer], *inputs: str) -> str:
        for layer in layers:
            nodes.append(Node(f"step {len(nodes)}", layer, inputs))
            inputs = (nodes[-1].name,)
        return inputs[0]

    values_of = {INPUT: INPUT}
    visibility_of = {INPUT: VISIBILITY}
    for stage in network.stages(shape, network.output):
        if stage.layer is None:
            continue
        values = [values_of[name] for name in stage.inputs]
        visibility = visibility_of[stage.inputs[0]]
        if len(values) > 1:  # The earlier stage of a merge is visible nowhere that the later one is not.
            values_of[stage.name] = add([stage.layer], *values)
            visibility_of[stage.name] = visibility
        else:
            values_of[stage.name] = add(_in_place_of(stage.layer, stage), *values, visibility)
            visibility_of[stage.name] = add(_for_visibility(stage.layer, stage, is_opacity), visibility)
    visibility = visibility_of[network.output]
    output = add([Hide(math.nan)], values_of[network.output], visibility)
    return Rewritten(Network(tuple(nodes), output), visibility)


def _in_place_of(layer: Layer, stage: Stage) -> list[Layer]:
    """Return layers that do what this one does, on values that have their visibility beside them."""
    if blur := layer.as_blur():
        on_each_map, weight_sum = blur
        return [Premultiply(), on_each_map, Unpremultiply(weight_sum)]
    if skipping := layer.skipping_one_value():
        replacement, skipped_value = skipping
        return [Hide(skipped_value), replacement]
    if stage.window is None or stage.window.extent == (1, 1):
        return [Hide(math.nan), layer]  # NaN also stays out of a threshold's mean.
    rows, columns = stage.window.extent
    return [Fill((rows // 2, columns // 2)), layer]


def _for_visibility(layer: Layer, stage: Stage, is_opacity: bool) -> list[Layer]:
    """Return the layers that take the visibility from a layer's input to its output."""
    if is_opacity and (blur := layer.as_blur()):
        on_each_map, weight_sum = blur
        return [on_each_map, Rescale(np.array([1 / weight_sum]), np.zeros(1))]
    placement = layer.placement(stage.input_shape)
    if stage.shape[1:] != stage.input_shape[1:] or placement.step != (1, 1):
        return [Resize((stage.shape[1], stage.shape[2]), "nearest", placement)]
    return []
