"""Count the parameters and the multiply-adds of a graph's nodes."""

import math
from collections.abc import Mapping

from convtool.graphs import operators
from convtool.graphs.outline import Node, Outline
from convtool.layers.stage import Cost
from convtool.onnx_format.data_types import FLOAT_TYPES
from convtool.onnx_format.fields import TensorProto
from convtool.terms import Shape

# Of these operators' stored inputs, only those at these positions are learned.
LEARNED_INPUTS = {
    "BatchNormalization": (1, 2),
    "ConvInteger": (1,),
    "MatMulInteger": (1,),
    "QGemm": (3, 6),
    "QLinearConv": (3, 8),
    "QLinearMatMul": (3,),
}


def weights_of(node: Node) -> str | None:
    """Name the tensor that holds a node's weights, if it is a convolution or a product."""
    return node.inputs[operators.WEIGHTED[node.operator]] if node.operator in operators.WEIGHTED else None


def parameters_of(outline: Outline, node: Node) -> dict[str, int]:
    """Return the size of each stored tensor that is a parameter of a node."""
    if node.operator in operators.RESIZING:
        return {}
    positions = LEARNED_INPUTS.get(node.operator, range(len(node.inputs)))
    origins = [outline.origin(name) for position, name in enumerate(node.inputs) if position in positions]
    sizes = {name: math.prod(outline.stored_shape(name)) for name in origins if name}
    if node.operator in operators.WEIGHTED:
        return sizes
    # Single numbers and integers are settings, not parameters.
    return {
        name: size
        for name, size in sizes.items()
        if size > 1 and outline.stored[name].integer(TensorProto.data_type) in FLOAT_TYPES
    }


def work_of(outline: Outline, node: Node, shapes: Mapping[str, Shape]) -> Cost:
    """Count the weights behind one value of a node, and the multiply-adds for all its values."""
    name = weights_of(node)
    if name is None:
        return Cost()
    weights, before, after = shapes[name], shapes[node.inputs[0]], shapes[node.outputs[0]]
    if node.operator == "ConvTranspose":  # Each input value is spread through the kernels.
        return Cost(0, math.prod(weights) // after[1], math.prod(weights[1:]) * math.prod(before))
    if node.operator in operators.CONVOLUTIONS:
        terms = math.prod(weights[1:])
    else:
        terms = before[0 if node.integer("transA") else -1]
    is_attention = name in outline.image_tensors
    return Cost(0, 0 if is_attention else terms, terms * math.prod(after))
