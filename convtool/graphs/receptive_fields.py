"""How much of the picture each tensor of a graph sees."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from convtool import limits
from convtool.graphs import operators
from convtool.graphs.costs import weights_of
from convtool.graphs.outline import Node, Outline
from convtool.graphs.windows import extent_of, pair_of
from convtool.layers.stage import ReceptiveField
from convtool.terms import Shape

SEEING_EVERYTHING = operators.GLOBAL_POOLS | {"InstanceNormalization", "GroupNormalization", "Attention"}
RESIZE_TAPS = {"linear": 2, "cubic": 4}


class _AxisField(NamedTuple):
    """A receptive field along one axis. Upsampling makes its jump a fraction."""

    size: float = 1
    jump: float = 1


def receptive_fields(
    outline: Outline, nodes: Sequence[Node], shapes: Mapping[str, Shape], as_maps: Mapping[str, Shape]
) -> dict[str, ReceptiveField]:
    """Return the field of each tensor that these nodes make.

    `shapes` are the tensors' own, and `as_maps` are the same as (C, H, W) or (K,).
    """
    fields = {outline.input: [_AxisField(), _AxisField()]}
    for node in nodes:
        sources = [name for name in outline.image_inputs(node) if name in fields]
        if not sources:
            continue
        axes = [_widest([fields[name][axis] for name in sources]) for axis in (0, 1)]
        before = as_maps.get(sources[0], ())
        after = as_maps.get(node.outputs[0], ())
        if extent := extent_of(node, shapes):
            stride = pair_of(node, "strides")
            axes = [_through_window(node, extent[axis], stride[axis], axes[axis]) for axis in (0, 1)]
        elif node.operator in operators.RESIZING and len(before) == len(after) == 3:
            axes = [_through_resize(node, before[axis + 1] / after[axis + 1], axes[axis]) for axis in (0, 1)]
        elif _sees_everything(outline, node, before, after):
            axes = [_AxisField(limits.WHOLE_NUMBER, field.jump) for field in axes]
        fields.update(dict.fromkeys(node.outputs, axes))
    return {name: _rounded_up(*axes) for name, axes in fields.items()}


def _rounded_up(down: _AxisField, across: _AxisField) -> ReceptiveField:
    size = math.ceil(down.size), math.ceil(across.size)
    return ReceptiveField(size, (math.ceil(down.jump), math.ceil(across.jump)))


def _widest(fields: list[_AxisField]) -> _AxisField:
    return _AxisField(max(field.size for field in fields), min(field.jump for field in fields))


def _through_window(node: Node, extent: int, stride: int, field: _AxisField) -> _AxisField:
    if node.operator == "ConvTranspose":
        return _AxisField(field.size + (math.ceil(extent / stride) - 1) * field.jump, field.jump / stride)
    return _AxisField(field.size + (extent - 1) * field.jump, field.jump * stride)


def _through_resize(node: Node, shrinking: float, field: _AxisField) -> _AxisField:
    if shrinking == 1:
        return field
    taps = shrinking if node.operator == "SpaceToDepth" else RESIZE_TAPS.get(node.text("mode"), 1)
    return _AxisField(field.size + (taps - 1) * field.jump, field.jump * shrinking)


def _sees_everything(outline: Outline, node: Node, before: Shape, after: Shape) -> bool:
    if node.operator in operators.PRODUCTS:
        is_attention = weights_of(node) in outline.image_tensors
        return len(after) == 1 or is_attention
    if node.operator.startswith("Reduce"):
        return math.prod(after[1:]) == 1 < math.prod(before[1:])
    return node.operator in SEEING_EVERYTHING
