"""The windows of a graph's convolutions and pools, as its nodes state them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from convtool.graphs import operators
from convtool.graphs.costs import weights_of
from convtool.graphs.kernels import bank_in
from convtool.graphs.naming import GraphLayer
from convtool.graphs.outline import Node
from convtool.graphs.runtime import Runtime
from convtool.layers.activation import FUNCTIONS
from convtool.layers.convolution import Convolution
from convtool.layers.layer import Layer
from convtool.layers.pooling import Pooling
from convtool.layers.sliding import Sliding
from convtool.layers.stage import Stage
from convtool.layers.window import NO_PADS, Window, same_padding
from convtool.terms import POOL_MODES, Pair, Shape

ACTIVATION_OF = {function.onnx_operator: name for name, function in FUNCTIONS.items()}
POOL_METHOD_OF = {"MaxPool": "max", "AveragePool": "mean"}


class Equivalent(NamedTuple):
    """A layer of convtool's own that does what a stage of a graph does, so that its sums can be shown."""

    layer: Layer
    activation: str = ""
    """The activation that follows within the same stage, as it may in a Keras layer."""


def extent_of(node: Node, shapes: Mapping[str, Shape]) -> Pair | None:
    """Return the rows and columns that a node's window spans, if it slides one over two axes."""
    kernel = node.integers("kernel_shape", shapes.get(weights_of(node) or "", ())[2:])
    if node.operator not in operators.WINDOWED or len(kernel) != 2:
        return None
    dilation = pair_of(node, "dilations")
    return (kernel[0] - 1) * dilation[0] + 1, (kernel[1] - 1) * dilation[1] + 1


def pair_of(node: Node, attribute: str) -> Pair:
    """Return the strides or the dilations of a node with a 2-D window."""
    down, across = node.integers(attribute, [1, 1])
    return down, across


def window_of(node: Node, shapes: Mapping[str, Shape], size: Shape) -> Window | None:
    """Return the window of a convolution or a pool, on maps of this size."""
    extent = extent_of(node, shapes)
    if extent is None or node.operator == "ConvTranspose":
        return None
    stride = pair_of(node, "strides")
    rule = node.text("auto_pad")
    if rule.startswith("SAME"):
        down, across = (
            same_padding(size[axis], extent[axis], stride[axis], rule == "SAME_UPPER") for axis in (0, 1)
        )
    else:
        top, left, bottom, right = node.integers("pads", [0, 0, 0, 0])
        down, across = (top, bottom), (left, right)
    return Window(extent, stride, (down, across), "zero" if node.operator in operators.CONVOLUTIONS else None)


def equivalent_of(runtime: Runtime, layer: GraphLayer, stage: Stage) -> Equivalent | None:
    """Return the equivalent of a stage that is one plain convolution or pool, with perhaps an activation."""
    outline = runtime.outline
    is_quantised = any(node.operator in operators.QUANTIZING for node in outline.image_nodes)
    if stage.window is None or is_quantised:
        return None
    nodes = (outline.producers[name] for name in layer.nodes)
    first, *later = (node for node in nodes if node.operator not in operators.HELPERS)
    activations = [ACTIVATION_OF.get(node.operator, "") for node in later]
    if len(activations) > 1 or not all(activations):
        return None
    # Our layers name their padding by a mode, so the one that gives the node's padding is taken.
    for candidate in _in_each_mode(runtime, layer, first, stage.window):
        if candidate.window(stage.input_shape) == stage.window:
            return Equivalent(candidate, *activations)
    return None


def _in_each_mode(runtime: Runtime, layer: GraphLayer, node: Node, window: Window) -> Iterator[Layer]:
    if node.operator in POOL_METHOD_OF:
        counts_padding = node.integer("count_include_pad") and window.pads != NO_PADS
        if pair_of(node, "dilations") == (1, 1) and not counts_padding:
            for mode in POOL_MODES:
                yield Pooling(window.extent, window.stride, POOL_METHOD_OF[node.operator], mode=mode)
    elif node.operator == "Conv" and node.integer("group") <= 1 and (bank := bank_in(runtime, layer)):
        valid = Sliding(stride=window.stride, dilation=pair_of(node, "dilations"), correlate=True)
        padded = valid._replace(padding=(window.pads[0][0], window.pads[1][0]))
        for sliding in (valid, padded, valid._replace(mode="same")):
            yield Convolution(bank.weights, bank.bias, sliding)
