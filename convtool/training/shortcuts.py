"""Changes that make a step of training cheaper, and leave what the network computes as it is."""

from collections.abc import Sequence

import numpy as np

from convtool.layers.layer import EachMap
from convtool.layers.resizing import Pad
from convtool.layers.stage import INPUT, Stage
from convtool.layers.window import NO_PADS
from convtool.network.network import Network
from convtool.terms import Pair, Shape
from convtool.training.rewiring import inserted_after


def pooling_first(network: Network) -> Network:
    """Move each max pool ahead of the increasing activations before it, which then have fewer values."""
    readers = network.readers()
    layers = {node.name: node.layer for node in network.nodes}

    def may_follow_pool(name: str) -> bool:
        # The swap changes the meaning of this stage, so nothing else may read it.
        if name not in layers or readers[name] > 1:
            return False
        return layers[name].is_increasing() and not layers[name].parameters()

    for node in network.nodes:
        place = node
        while layers[place.name].takes_maximum() and may_follow_pool(place.inputs[-1]):
            previous = network.node(place.inputs[-1])
            layers[previous.name], layers[place.name] = layers[place.name], layers[previous.name]
            place = previous
    return network.with_layers(layers)


class _Crop(EachMap):
    """Keep so many of the first rows and columns."""

    size: Pair

    def output_shape(self, shape: Shape) -> Shape:
        return shape[0], *self.size

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x[:, :, : self.size[0], : self.size[1]]


def without_unused_edges(network: Network, shape: Shape) -> Network:
    """Crop the ragged edges that a classifier's strides would drop, before any work is spent on them."""
    if len(shape) == 1 or not network.is_flat(network.output):
        return network
    stages = network.stages(shape)
    start = INPUT
    if isinstance(stages[0].layer, Pad):  # Standardising put it there. Some of its zeros may be unused too.
        padded = stages.pop(0)
        start, shape = padded.name, padded.shape
    size = _used_size(stages, (shape[1], shape[2]))
    return network if size == shape[1:] else inserted_after(network, start, "cropped", _Crop(size))


def _used_size(stages: Sequence[Stage], size: Pair) -> Pair:
    """Count the rows and columns, of an input of this size, that reach the last stage that is not flat."""
    # Whether a merge fits, and how much a layer pads, may depend on the size.
    if any(len(stage.inputs) > 1 for stage in stages):
        return size
    windows = []
    rows, columns = size
    for stage in stages:
        if len(stage.shape) == 1:
            break
        if stage.window is None or stage.window.pads != NO_PADS:
            return size
        windows.append(stage.window)
        rows, columns = stage.shape[1:]
    for window in reversed(windows):
        _, rows = window.span(0, 0, rows)
        _, columns = window.span(1, 0, columns)
    return rows, columns
