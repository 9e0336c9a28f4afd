"""What each layer of a graph costs, and how much of the image it sees."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from convtool import limits
from convtool.graphs import operators
from convtool.graphs.outline import Node, Outline
from convtool.layers.layer import Cost
from convtool.network.model import Field
from convtool.onnx_format.data_types import FLOAT_TYPES
from convtool.onnx_format.fields import TensorProto
from convtool.terms import Shape

# Which inputs hold learned values, where not all the stored ones do.
LEARNED = {"BatchNormalization": (1, 2), "QLinearConv": (3, 8), "QLinearMatMul": (3,), "QGemm": (3, 6)}
LEARNED |= dict.fromkeys(("ConvInteger", "MatMulInteger"), (1,))


class Reach(NamedTuple):
    """A receptive field along one axis. Upsampling makes its jump a fraction."""

    size: float = 1
    jump: float = 1


def weights_of(node: Node) -> str | None:
    return node.inputs[operators.WEIGHTED[node.operator]] if node.operator in operators.WEIGHTED else None


def learned(outline: Outline, node: Node) -> dict[str, int]:
    """The stored tensors that are its parameters, each with its size."""
    if node.operator in operators.RESIZING:
        return {}
    positions = LEARNED.get(node.operator, range(len(node.inputs)))
    origins = [outline.origin(name) for at, name in enumerate(node.inputs) if at in positions]
    sizes = {name: math.prod(outline.stored_shape(name)) for name in origins if name}
    if node.operator in operators.WEIGHTED:
        return sizes
    return {
        name: size
        for name, size in sizes.items()
        if size > 1 and outline.stored[name].integer(TensorProto.data_type) in FLOAT_TYPES
    }


def work(outline: Outline, node: Node, shapes: Mapping[str, Shape]) -> Cost:
    """The weights behind one value, and the multiply-adds for all of them."""
    if (name := weights_of(node)) is None:
        return Cost()
    weights, before, after = shapes[name], shapes[node.inputs[0]], shapes[node.outputs[0]]
    if node.operator == "ConvTranspose":  # each input value is spread through the kernels
        return Cost(0, math.prod(weights) // after[1], math.prod(weights[1:]) * math.prod(before))
    if node.operator in operators.CONVOLUTIONS:
        terms = math.prod(weights[1:])
    else:
        terms = before[0 if node.integer("transA") else -1]
    return Cost(0, terms * (name not in outline.flowing), terms * math.prod(after))


def fields(
    outline: Outline, nodes: Sequence[Node], shapes: Mapping[str, Shape], ours: Mapping[str, Shape]
) -> dict[str, Field]:
    """For each tensor of these nodes. `shapes` are the graph's own, and `ours` are (C, H, W) or (K,)."""
    reaches = {outline.input: [Reach(), Reach()]}
    for node in nodes:
        sources = [name for name in outline.sources(node) if name in reaches]
        if not sources:
            continue
        axes = [_widest([reaches[name][axis] for name in sources]) for axis in (0, 1)]
        before, after = ours.get(sources[0], ()), ours.get(node.outputs[0], ())
        kernel = node.integers("kernel_shape", shapes.get(weights_of(node) or "", ())[2:])
        if node.operator in operators.WINDOWED and len(kernel) == 2:
            axes = [_through_window(node, kernel[axis], axis, axes[axis]) for axis in (0, 1)]
        elif node.operator in operators.RESIZING and len(before) == len(after) == 3:
            axes = [_through_resize(node, before[axis + 1] / after[axis + 1], axes[axis]) for axis in (0, 1)]
        elif _sees_all(outline, node, before, after):
            axes = [Reach(limits.WHOLE_NUMBER, reach.jump) for reach in axes]
        reaches.update(dict.fromkeys(node.outputs, axes))
    return {
        name: Field(
            (math.ceil(down.size), math.ceil(across.size)), (math.ceil(down.jump), math.ceil(across.jump))
        )
        for name, (down, across) in reaches.items()
    }


def _widest(reaches: list[Reach]) -> Reach:
    return Reach(max(each.size for each in reaches), min(each.jump for each in reaches))


def _through_window(node: Node, taps: int, axis: int, reach: Reach) -> Reach:
    stride = node.integers("strides", [1, 1])[axis]
    extent = (taps - 1) * node.integers("dilations", [1, 1])[axis] + 1
    if node.operator == "ConvTranspose":
        return Reach(reach.size + (math.ceil(extent / stride) - 1) * reach.jump, reach.jump / stride)
    return Reach(reach.size + (extent - 1) * reach.jump, reach.jump * stride)


def _through_resize(node: Node, shrinking: float, reach: Reach) -> Reach:
    mode = node.text("mode")
    taps = shrinking if node.operator == "SpaceToDepth" else {"linear": 2, "cubic": 4}.get(mode, 1)
    return reach if shrinking == 1 else Reach(reach.size + (taps - 1) * reach.jump, reach.jump * shrinking)


def _sees_all(outline: Outline, node: Node, before: Shape, after: Shape) -> bool:
    if node.operator in operators.PRODUCTS:  # a dense layer, or attention
        return len(after) == 1 or weights_of(node) in outline.flowing
    if node.operator.startswith("Reduce"):
        return math.prod(after[1:]) == 1 < math.prod(before[1:])
    return node.operator in operators.GLOBAL_POOLS | {
        "InstanceNormalization",
        "GroupNormalization",
        "Attention",
    }
