"""Read a graph's convolutions as banks."""

import numpy as np

from convtool.banks.bank import Bank
from convtool.graphs.naming import GraphLayer
from convtool.graphs.outline import Node, Outline
from convtool.graphs.runtime import Runtime

WITH_REAL_WEIGHTS = ("Conv", "FusedConv", "ConvTranspose")


def convolution_in(outline: Outline, layer: GraphLayer) -> Node | None:
    """Return a layer's first convolution whose weights and bias do not depend on the picture."""
    for name in layer.nodes:
        node = outline.producers[name]
        if node.operator in WITH_REAL_WEIGHTS and outline.image_tensors.isdisjoint(node.inputs[1:3]):
            return node
    return None


def bank_in(runtime: Runtime, layer: GraphLayer) -> Bank | None:
    """Return the kernels and biases of a layer, if it is a 2-D convolution."""
    node = convolution_in(runtime.outline, layer)
    if node is None:
        return None
    names = [name for name in node.inputs[1:3] if name]
    weights, *bias = (np.asarray(tensor, np.float32) for tensor in runtime.constants(names))
    if weights.ndim != 4:
        return None
    if node.operator == "ConvTranspose":  # Its kernels are stored by input channel, within their groups.
        grouped = weights.reshape(node.integer("group") or 1, -1, *weights.shape[1:]).swapaxes(1, 2)
        weights = grouped.reshape(-1, *grouped.shape[2:])
    return Bank(weights, correlate=True, bias=bias[0] if bias else None)
