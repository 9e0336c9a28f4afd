"""Find where on the picture each value of a graph lies, by sending coordinates through the graph.

A shape cannot say whether an axis holds rows, channels or tokens, nor in what order the tokens are: Hiera
interleaves them, and Swin cuts them into shifted windows. So each pixel's coordinates are moved just as the
graph moves its value, and averaged where the graph mixes values. The weights play no part in this.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from convtool.graphs import operators
from convtool.graphs.arrangement import Arrangement
from convtool.graphs.runtime import Runtime
from convtool.terms import Shape

# Operators that only move values. The first input holds the values, and the others say where they go.
MOVING = {"DepthToSpace", "Expand", "Gather", "GatherND", "Slice", "SpaceToDepth", "Split", "Tile"}
RESHAPING = operators.RESHAPING | {"Flatten"}
# Operators that leave each value in its place, even if they consult its neighbours.
IN_PLACE = {
    *("Abs", "Add", "And", "BatchNormalization", "Cast", "CastLike", "Celu", "Clip", "Cos", "CumSum", "Div"),
    *("Dropout", "Elu", "Equal", "Erf", "Exp", "Floor", "Gelu", "Greater", "GreaterOrEqual"),
    *(
        "GroupNormalization",
        "HardSigmoid",
        "HardSwish",
        "Identity",
        "InstanceNormalization",
        "IsInf",
        "IsNaN",
    ),
    *(
        "LayerNormalization",
        "LeakyRelu",
        "Less",
        "LessOrEqual",
        "Log",
        "LogSoftmax",
        "LpNormalization",
        "Max",
    ),
    *("Min", "Mish", "Mul", "Neg", "Not", "Or", "Pow", "PRelu", "Reciprocal", "Relu", "RMSNormalization"),
    *("Selu", "Sigmoid", "Sign", "Sin", "Softmax", "Softplus", "Sqrt", "Sub", "Swish", "Tanh", "Where"),
}
RESAMPLING = operators.CHANNELS_FIRST | {"Resize"}
NOWHERE = complex(math.nan, math.nan)
SAME_PLACE = 1e-9  # Coordinates that differ by less than this differ only by rounding.


class Places(NamedTuple):
    """Where the values of one tensor lie."""

    centres: np.ndarray
    """Each value's row + column * 1j, as shares of the picture, or NaN for one such as a class token's.

    It broadcasts to the tensor's shape: an axis along which the place never changes has length 1.
    """
    is_attention: bool = False
    """Whether each value relates two places. `centres` then holds the place that asks."""


def trace(runtime: Runtime, nodes: Sequence[onnx.NodeProto], shape: Shape) -> dict[str, Arrangement]:
    """Return the arrangement of each tensor whose values fill a grid, for an (N, C, H, W) input.

    A tensor that is left out has no places, or comes from an operator that the trace cannot follow.
    """
    outline = runtime.outline
    flow = [node for node in nodes if node.output[0] in outline.flowing]
    listing = {node.output[0] for node in nodes if node.op_type in operators.LISTING}
    names = {name for node in flow for name in (*node.input, *node.output) if name} - listing
    shapes = runtime.shapes(sorted(names), {outline.input: np.zeros(shape, np.float32)})
    tracer = _Tracer(shapes, _settings(runtime, flow))
    places = {outline.input: _even_grid(shape)}
    readers = Counter(name for node in flow for name in node.input)
    arrangements = {}
    for node in flow:
        for name, found in zip(node.output, tracer.after(node, places), strict=False):
            centres = _shortened(found.centres)
            # What is pooled from the whole picture has no place, even if it joins the tokens later.
            places[name] = found._replace(centres=centres if centres.size > 1 else centres + NOWHERE)
            if arrangement := _arrangement(places[name], shapes[name]):
                arrangements[name] = arrangement
        # The places of every tensor together would take more memory than the model does.
        readers.subtract(node.input)
        for name in node.input:
            if not readers[name]:
                places.pop(name, None)
    return arrangements


def _settings(runtime: Runtime, flow: Sequence[onnx.NodeProto]) -> dict[str, np.ndarray]:
    """Return the constants that steer these nodes, such as axes, indices and the widths of padding."""
    steered = [node for node in flow if node.op_type in MOVING or node.op_type.startswith(("Pad", "Reduce"))]
    names = sorted({name for node in steered for name in node.input[1:] if name} - runtime.outline.flowing)
    return dict(zip(names, runtime.constants(names), strict=True)) if names else {}


class _Tracer(NamedTuple):
    shapes: Mapping[str, Shape]
    settings: Mapping[str, np.ndarray]

    def after(self, node: onnx.NodeProto, places: Mapping[str, Places]) -> list[Places]:
        """Return the places of the node's first outputs, or an empty list if they are not known."""
        operator, first = node.op_type, places.get(node.input[0])
        known = [places[name] for name in node.input if name in places]
        if operator in RESAMPLING:
            return _resampled(first, self.shapes[node.input[0]], self.shapes[node.output[0]])
        if not known:
            return []
        is_attention = any(each.is_attention for each in known)
        if operator in IN_PLACE:
            # Where a map meets a pooled value or a bias, the map decides.
            centres = max((each.centres for each in known), key=np.size)
            return [
                Places(centres.reshape(_ranked(centres.shape, self.shapes[node.output[0]])), is_attention)
            ]
        if operator in ("MatMul", "Gemm"):
            return self._product(node, first, places.get(node.input[1]))
        if operator == "Concat":
            parts = [self._whole(name, places) for name in node.input]
            return [Places(np.concatenate(parts, _attribute(node, "axis")), is_attention)]
        if first is None or any(name and name not in self.settings for name in self._steering(node)):
            return []
        return [Places(centres, is_attention) for centres in self._rearranged(node, places)]

    def _steering(self, node: onnx.NodeProto) -> Sequence[str]:
        return [] if node.op_type in RESHAPING else list(node.input[1:])

    def _whole(self, name: str, places: Mapping[str, Places]) -> np.ndarray:
        return np.broadcast_to(places[name].centres if name in places else NOWHERE, self.shapes[name])

    def _rearranged(self, node: onnx.NodeProto, places: Mapping[str, Places]) -> list[np.ndarray]:
        source, *steering = node.input
        operator, centres = node.op_type, self._whole(source, places)
        settings = [self.settings.get(name) for name in steering]
        if operator == "Transpose":
            return [centres.transpose(_attribute(node, "perm"))]
        if operator in RESHAPING:
            return [centres.reshape(self.shapes[node.output[0]])]
        if operator in MOVING:
            feed = {source: centres} | {name: self.settings[name] for name in steering if name}
            return [np.asarray(moved) for moved in ReferenceEvaluator(node).run(None, feed)]
        if operator.startswith("Reduce"):
            axes = range(centres.ndim) if not settings or settings[0] is None else settings[0].ravel()
            mean = _mean(places[source].centres, tuple(axes))
            return [mean if _attribute(node, "keepdims") != 0 else mean.squeeze(tuple(axes))]
        if (
            operator == "Pad"
            and len(pads := self.settings[steering[0]]) == 2 * centres.ndim
            and min(pads) >= 0
        ):
            # An odd reflection carries the rows and columns on beyond the edge.
            return [np.pad(centres, pads.reshape(2, -1).T, "reflect", reflect_type="odd")]
        return []

    def _product(self, node: onnx.NodeProto, left: Places | None, right: Places | None) -> list[Places]:
        """A matrix product keeps the places of its left side's rows, or else of its right side's columns."""
        shape = self.shapes[node.output[0]]
        if _attribute(node, "transA") or min(len(self.shapes[name]) for name in node.input[:2]) < 2:
            return []
        sides = [] if left is None else [_shortened(_mean(left.centres, (-1,)))]
        if right is not None and not _attribute(node, "transB"):
            sides.append(_shortened(_mean(right.centres, (-2,))))
        if not sides:
            return []
        is_attention = len(sides) == 2 and sides[0].shape[-2] > 1 and sides[1].shape[-1] > 1
        centres = sides[0] if is_attention else max(sides, key=np.size)
        return [Places(centres.reshape(_ranked(centres.shape, shape)), is_attention)]


def _resampled(before: Places | None, shape: Shape, new_shape: Shape) -> list[Places]:
    """Return the places after a convolution, a pool or a resize, which work on the last two of four axes."""
    if before is not None and shape[2:] == new_shape[2:] and before.centres.size > 1:
        return [before._replace(centres=_mean(before.centres, (1,)))]
    if len(shape) == 4 and shape[0] == 1 and (before is None or _is_upright(before)):
        return [_even_grid(new_shape)]
    if before is None or len(shape) != 4 or shape[2] % new_shape[2] or shape[3] % new_shape[3]:
        return []
    # The maps are windows of the picture, or are turned, so each block of values gives one place.
    centres = np.broadcast_to(_mean(before.centres, (1,)), (shape[0], 1, *shape[2:]))
    blocks = centres.reshape(shape[0], 1, new_shape[2], shape[2] // new_shape[2], new_shape[3], -1)
    return [before._replace(centres=blocks.mean((3, 5)))]


def _is_upright(places: Places) -> bool:
    """Whether the last two axes of an (N, C, H, W) tensor go down and across the picture."""
    centres = _mean(places.centres, (0, 1))[0, 0]
    down, across = np.diff(centres.real, axis=0), np.diff(centres.imag, axis=1)
    return not places.is_attention and not (down <= 0).any() and not (across <= 0).any()


def _even_grid(shape: Shape) -> Places:
    rows, columns = ((np.arange(side) + 0.5) / side for side in shape[2:])
    return Places((rows[:, None] + 1j * columns)[None, None])


def _mean(centres: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Return the middle of the places along these axes, leaving out the values that have none."""
    counts = (~np.isnan(centres)).sum(axes, keepdims=True)
    return np.where(counts, np.nansum(centres, axes, keepdims=True) / np.maximum(counts, 1), NOWHERE)


def _shortened(centres: np.ndarray) -> np.ndarray:
    """Cut each axis along which the place never changes to a length of 1."""
    for axis in sorted(range(centres.ndim), key=lambda axis: abs(centres.strides[axis])):
        first = centres[(slice(None),) * axis + (slice(1),)]
        if centres.strides[axis] == 0 or np.isclose(centres, first, 0, SAME_PLACE, equal_nan=True).all():
            centres = first
    return centres.copy()


def _ranked(sides: Shape, shape: Shape) -> Shape:
    """Return the sides with as many axes as the shape has, as broadcasting would."""
    return (1,) * (len(shape) - len(sides)) + sides


def _attribute(node: onnx.NodeProto, name: str) -> Any:
    return next((onnx.helper.get_attribute_value(each) for each in node.attribute if each.name == name), None)


def _arrangement(places: Places, shape: Shape) -> Arrangement | None:
    """Return how to read the tensor as maps, if its places fill a grid with one token in each cell."""
    if places.is_attention:
        return None
    # Patches that have just been merged lie side by side in the channels, which are last or second.
    for channel_axes in ((), (-1,), (1,))[: len(shape)]:
        centres = _mean(places.centres, channel_axes)
        placed = np.flatnonzero(~np.isnan(centres))
        if len(placed) < 2:
            return None
        rows, columns = _ranks(centres.real.flat[placed]), _ranks(centres.imag.flat[placed])
        grid = int(rows.max()) + 1, int(columns.max()) + 1
        cells = rows * grid[1] + columns
        if len(placed) == math.prod(grid) == len(np.unique(cells)):
            tokens = placed[np.argsort(cells)]
            axes = tuple(axis for axis, side in enumerate(centres.shape) if side > 1)
            is_as_stored = np.array_equal(tokens, np.arange(centres.size))
            return Arrangement(axes, grid, None if is_as_stored else tuple(tokens.tolist()))
    return None


def _ranks(coordinates: np.ndarray) -> np.ndarray:
    """Number the distinct coordinates from 0 upwards, and return each one's number."""
    ordered = np.sort(coordinates)
    starts = ordered[1:][np.diff(ordered) > SAME_PLACE]
    return np.searchsorted(starts, coordinates, side="right")
