"""A graph's convolutions as banks."""

import numpy as np

from convtool.banks.bank import Bank
from convtool.graphs.naming import GraphLayer
from convtool.graphs.outline import Node, Outline
from convtool.graphs.runtime import Runtime

WITH_REAL_WEIGHTS = ("Conv", "FusedConv", "ConvTranspose")


def convolution_in(outline: Outline, layer: GraphLayer) -> Node | None:
    nodes = (outline.makers[name] for name in layer.nodes)
    stored = (node for node in nodes if outline.flowing.isdisjoint(node.inputs[1:3]))
    return next((node for node in stored if node.operator in WITH_REAL_WEIGHTS), None)


def bank_in(runtime: Runtime, layer: GraphLayer) -> Bank | None:
    if (node := convolution_in(runtime.outline, layer)) is None:
        return None
    weights, *bias = (
        np.asarray(each, np.float32) for each in runtime.constants([*filter(None, node.inputs[1:3])])
    )
    if weights.ndim != 4:
        return None
    if node.operator == "ConvTranspose":  # these are stored by input channel, within their groups
        grouped = weights.reshape(node.integer("group") or 1, -1, *weights.shape[1:]).swapaxes(1, 2)
        weights = grouped.reshape(-1, *grouped.shape[2:])
    return Bank(weights, correlate=True, bias=bias[0] if bias else None)
