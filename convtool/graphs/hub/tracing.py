"""Find where on the picture each value of a graph lies, by sending coordinates through the graph.

A shape cannot say whether an axis holds rows, channels or tokens, nor in what order the tokens are: Hiera
interleaves them, and Swin cuts them into shifted windows. So each pixel's coordinates are moved just as the
graph moves its value, and averaged where the graph mixes values. The weights play no part in this.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from convtool.graphs import operators
from convtool.graphs.arrangement import Arrangement
from convtool.graphs.hub.places import (
    NOWHERE,
    Places,
    collapse_constant_axes,
    even_grid,
    find_arrangement,
    is_upright,
    mean_place,
)
from convtool.graphs.runtime import Runtime
from convtool.terms import Shape

# Operators that only move values. The first input holds the values, and the others say where they go.
MOVING = {"DepthToSpace", "Expand", "Gather", "GatherND", "Slice", "SpaceToDepth", "Split", "Tile"}
RESHAPING = operators.RESHAPING | {"Flatten"}
RESAMPLING = operators.CHANNELS_FIRST | {"Resize"}
# Operators that leave each value in its place, even if they consult its neighbours.
IN_PLACE_NAMES = """
    Abs Add And BatchNormalization Cast CastLike Celu Clip Cos CumSum Div Dropout Elu Equal Erf Exp Floor
    Gelu Greater GreaterOrEqual GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization
    IsInf IsNaN LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization Max Min Mish
    Mul Neg Not Or Pow PRelu Reciprocal Relu RMSNormalization Selu Sigmoid Sign Sin Softmax Softplus Sqrt
    Sub Swish Tanh Where
"""
IN_PLACE = set(IN_PLACE_NAMES.split())


def trace(runtime: Runtime, nodes: Sequence[onnx.NodeProto], shape: Shape) -> dict[str, Arrangement]:
    """Return the arrangement of each tensor whose values fill a grid, for an (N, C, H, W) input.

    A tensor that is left out has no places, or comes from an operator that the trace cannot follow.
    """
    outline = runtime.outline
    flow = [node for node in nodes if node.output[0] in outline.image_tensors]
    containers = {node.output[0] for node in nodes if node.op_type in operators.CONTAINERS}
    tensors = {name for node in flow for name in (*node.input, *node.output) if name} - containers
    shapes = runtime.shapes(sorted(tensors), {outline.input: np.zeros(shape, np.float32)})

    places = {outline.input: even_grid(shape)}
    tracer = _Tracer(shapes, _steering_constants(runtime, flow), places)
    remaining_reads = Counter(name for node in flow for name in node.input)
    arrangements = {}
    for node in flow:
        for name, output_places in zip(node.output, tracer.follow(node), strict=False):
            places[name] = _compact(output_places)
            if arrangement := find_arrangement(places[name], shapes[name]):
                arrangements[name] = arrangement
        # The places of every tensor together would take more memory than the model does.
        remaining_reads.subtract(node.input)
        for name in node.input:
            if not remaining_reads[name]:
                places.pop(name, None)
    return arrangements


def _compact(places: Places) -> Places:
    centres = collapse_constant_axes(places.centres)
    if centres.size <= 1:
        # What is pooled from the whole picture has no place, even if it joins the tokens later.
        centres = np.full(centres.shape, NOWHERE)
    return places._replace(centres=centres)


def _steering_constants(runtime: Runtime, flow: Sequence[onnx.NodeProto]) -> dict[str, np.ndarray]:
    """Return the constants that steer these nodes, such as axes, indices and the widths of padding."""
    steered = [node for node in flow if node.op_type in MOVING or node.op_type.startswith(("Pad", "Reduce"))]
    names = sorted(
        {name for node in steered for name in node.input[1:] if name} - runtime.outline.image_tensors
    )
    return dict(zip(names, runtime.constants(names), strict=True)) if names else {}


class _Tracer:
    """Works out the places of a node's outputs from those of its inputs, which the caller keeps in `places`.

    Its methods return one item for each of the node's first outputs, and none if the places are not known.
    """

    def __init__(
        self, shapes: Mapping[str, Shape], constants: Mapping[str, np.ndarray], places: Mapping[str, Places]
    ) -> None:
        self._shapes = shapes
        self._constants = constants
        self._places = places

    def follow(self, node: onnx.NodeProto) -> list[Places]:
        """Return the places of a node's outputs."""
        operator = node.op_type
        if operator in RESAMPLING:
            return self._follow_resampling(node)
        inputs = [self._places[name] for name in node.input if name in self._places]
        if not inputs:
            return []
        if operator in ("MatMul", "Gemm"):
            return self._follow_product(node)
        if operator in IN_PLACE:
            # Where a map meets a pooled value or a bias, the map decides.
            largest = max((places.centres for places in inputs), key=np.size)
            outputs = [self._with_output_rank(largest, node)]
        elif operator == "Concat":
            parts = [self._all_centres(name) for name in node.input]
            outputs = [np.concatenate(parts, _attribute(node, "axis"))]
        else:
            outputs = self._follow_rearrangement(node)
        is_attention = any(places.is_attention for places in inputs)
        return [Places(centres, is_attention) for centres in outputs]

    def _all_centres(self, name: str) -> np.ndarray:
        """Return the place of every value of a tensor, in the tensor's own shape."""
        centres = self._places[name].centres if name in self._places else NOWHERE
        return np.broadcast_to(centres, self._shapes[name])

    def _with_output_rank(self, centres: np.ndarray, node: onnx.NodeProto) -> np.ndarray:
        """Add leading axes, as broadcasting would, until there are as many as the node's output has."""
        missing_axes = len(self._shapes[node.output[0]]) - centres.ndim
        return centres.reshape((1,) * missing_axes + centres.shape)

    def _follow_rearrangement(self, node: onnx.NodeProto) -> list[np.ndarray]:
        """Follow a node that moves, reduces or pads its first input, as its other inputs direct."""
        operator = node.op_type
        source, *steering = node.input
        if source not in self._places:
            return []
        if operator in RESHAPING:
            return [self._all_centres(source).reshape(self._shapes[node.output[0]])]
        if any(name and name not in self._constants for name in steering):
            return []
        centres = self._all_centres(source)
        if operator == "Transpose":
            return [centres.transpose(_attribute(node, "perm"))]
        if operator in MOVING:
            feed = {source: centres} | {name: self._constants[name] for name in steering if name}
            return [np.asarray(moved) for moved in ReferenceEvaluator(node).run(None, feed)]
        if operator.startswith("Reduce"):
            names_axes = bool(steering and steering[0])
            axes = tuple(self._constants[steering[0]].ravel() if names_axes else range(centres.ndim))
            mean = mean_place(self._places[source].centres, axes)
            return [mean.squeeze(axes) if _attribute(node, "keepdims") == 0 else mean]
        if operator == "Pad":
            pads = self._constants[steering[0]]
            if len(pads) == 2 * centres.ndim and min(pads) >= 0:
                # An odd reflection carries the rows and columns on beyond the edge.
                return [np.pad(centres, pads.reshape(2, -1).T, "reflect", reflect_type="odd")]
        return []

    def _follow_product(self, node: onnx.NodeProto) -> list[Places]:
        """Follow a matrix product, which keeps the places of its left side's rows or its right's columns."""
        left, right = node.input[:2]
        if _attribute(node, "transA") or min(len(self._shapes[left]), len(self._shapes[right])) < 2:
            return []
        rows = columns = None
        if left in self._places:
            rows = collapse_constant_axes(mean_place(self._places[left].centres, (-1,)))
        if right in self._places and not _attribute(node, "transB"):
            columns = collapse_constant_axes(mean_place(self._places[right].centres, (-2,)))
        if rows is not None and columns is not None and rows.shape[-2] > 1 and columns.shape[-1] > 1:
            return [Places(self._with_output_rank(rows, node), is_attention=True)]
        candidates = [centres for centres in (rows, columns) if centres is not None]
        if not candidates:
            return []
        return [Places(self._with_output_rank(max(candidates, key=np.size), node))]

    def _follow_resampling(self, node: onnx.NodeProto) -> list[Places]:
        """Follow a convolution, a pool or a resize, which work on the last two of four axes."""
        before = self._places.get(node.input[0])
        shape = self._shapes[node.input[0]]
        new_shape = self._shapes[node.output[0]]
        if before is not None and shape[2:] == new_shape[2:] and before.centres.size > 1:
            return [before._replace(centres=mean_place(before.centres, (1,)))]
        if len(shape) != 4:
            return []
        batch, _, height, width = shape
        if batch == 1 and (before is None or is_upright(before)):
            return [even_grid(new_shape)]
        new_height, new_width = new_shape[2:]
        if before is None or height % new_height or width % new_width:
            return []
        # The maps are windows of the picture, or are turned, so each block of values gives one place.
        centres = np.broadcast_to(mean_place(before.centres, (1,)), (batch, 1, height, width))
        blocks = centres.reshape(batch, 1, new_height, height // new_height, new_width, width // new_width)
        return [before._replace(centres=blocks.mean((3, 5)))]


def _attribute(node: onnx.NodeProto, name: str) -> Any:
    """Return the value of a node's attribute, or None if the node lacks it."""
    for attribute in node.attribute:
        if attribute.name == name:
            return onnx.helper.get_attribute_value(attribute)
    return None
