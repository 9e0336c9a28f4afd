"""Changes that make a step of training cheaper, and leave what the network computes as it is."""

from convtool.layers.window import NO_PADS
from convtool.network.network import Network
from convtool.terms import Pair, Shape


def pooling_first(network: Network) -> Network:
    """Move each max pool ahead of the increasing activations before it, which then have fewer values."""
    readers = network.readers()
    layers = {node.name: node.layer for node in network.nodes}
    for node in network.nodes:
        # Each stage but the last of such a run changes its meaning, so nothing else may read it.
        while layers[node.name].takes_maximum() and readers[earlier := node.inputs[-1]] == 1:
            if earlier not in layers or not layers[earlier].is_increasing() or layers[earlier].parameters():
                break
            layers[earlier], layers[node.name] = layers[node.name], layers[earlier]
            node = network.node(earlier)
    return network.with_layers(layers)


def used_size(network: Network, shape: Shape) -> Pair:
    """Count the input's rows and columns that reach a flat output, since strides drop ragged edges."""
    windows = []
    rows, columns = shape[1:]
    for stage in network.stages(shape):
        # How much a layer pads, and whether a merge fits, may depend on the size.
        if len(stage.inputs) > 1 or (
            len(stage.shape) > 1 and (not stage.window or stage.window.pads != NO_PADS)
        ):
            return shape[1], shape[2]
        if len(stage.shape) > 1 and stage.window:
            windows.append(stage.window)
            rows, columns = stage.shape[1:]
    for window in reversed(windows):
        rows, columns = window.span(0, 0, rows)[1], window.span(1, 0, columns)[1]
    return rows, columns
