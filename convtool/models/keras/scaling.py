"""Layers that shift and scale values: the normalisations, and Rescaling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convtool.models.keras.builder import Builder, Call, Tensor, Translator, unsupported

SMALLEST_DEVIATION = 1e-7


def _axes(call: Call) -> list[int]:
    return sorted(int(axis) % call.x.rank for axis in np.ravel(call.take("axis", -1)))


def _one_axis(call: Call) -> int:
    if len(axes := _axes(call)) != 1:
        raise unsupported("axis", axes)
    return axes[0]


def _along(values: Any, axes: Sequence[int], rank: int) -> np.ndarray:
    """Values for these axes, shaped to broadcast over the others."""
    array = np.asarray(values)
    if array.size == 1 or array.ndim != len(axes):
        return array
    return np.expand_dims(array, [axis for axis in range(rank) if axis not in axes])


def _gain_and_shift(call: Call, more: int = 0) -> list[Any]:
    """Gamma and beta, which are 1 and 0 where the layer has none, and then its other weights."""
    scaled, centred = bool(call.take("scale", True)), bool(call.take("center", True))
    weights = call.weights(*[None] * (scaled + centred + more))
    return [weights.pop(0) if scaled else 1, weights.pop(0) if centred else 0, *weights]


def _batch_normalization(call: Call) -> Tensor:
    call.either("synchronized", "fused")
    weights, epsilon = np.broadcast_arrays(*_gain_and_shift(call, 2)), float(call.take("epsilon", 1e-3))
    return call.graph.with_channels_first(
        call.x, _one_axis(call), lambda x: call.graph.add("BatchNormalization", x, *weights, epsilon=epsilon)
    )


def _standardized(call: Call, x: Tensor, axes: Sequence[int]) -> Tensor:
    graph, over = call.graph, call.graph.integers(axes)
    centred = graph.add("Sub", x, graph.add("ReduceMean", x, over))
    variance = graph.add("ReduceMean", graph.add("Mul", centred, centred), over)
    return graph.add(
        "Div", centred, graph.add("Sqrt", graph.add("Add", variance, call.take("epsilon", 1e-3)))
    )


def _affine(graph: Builder, x: Tensor, gain: Any, shift: Any, axes: Sequence[int]) -> Tensor:
    return graph.add("Add", graph.add("Mul", x, _along(gain, axes, x.rank)), _along(shift, axes, x.rank))


def _layer_normalization(call: Call) -> Tensor:
    axes, (gain, shift) = _axes(call), _gain_and_shift(call)
    return _affine(call.graph, _standardized(call, call.x, axes), gain, shift, axes)


def _group_normalization(call: Call) -> Tensor:
    graph, groups, (gain, shift) = call.graph, call.take("groups", 32), _gain_and_shift(call)

    def work(x: Tensor) -> Tensor:
        grouped = _standardized(call, graph.reshape(x, [0, max(groups, 0), -1]), [2])
        restored = graph.add("Reshape", grouped, graph.add("Shape", x), rank=x.rank)
        return _affine(graph, restored, gain, shift, [1])

    return graph.with_channels_first(call.x, _one_axis(call), work)


def unit_length(graph: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    return graph.add("Div", x, graph.add("Max", graph.add("ReduceL2", x, graph.integers(axes)), 1e-6))


def _normalization(call: Call) -> Tensor:
    graph, x, axes = call.graph, call.x, _axes(call)
    mean, variance = call.take("mean"), call.take("variance")
    if mean is None:
        mean, variance, _count = call.weights(None, None, 0)
    mean, deviation = _along(mean, axes, x.rank), _along(np.sqrt(variance), axes, x.rank)
    deviation = np.maximum(deviation, SMALLEST_DEVIATION)
    if call.take("invert"):
        return graph.add("Add", graph.add("Mul", x, deviation), mean)
    return graph.add("Div", graph.add("Sub", x, mean), deviation)


def _rescaling(call: Call) -> Tensor:
    axis = 1 if call.graph.layout == "NCHW" and call.x.rank == 4 else call.x.rank - 1
    return _affine(call.graph, call.x, call.take("scale", 1), call.take("offset", 0), [axis])


def _layer_scale(call: Call) -> Tensor:
    call.either("init_values", "projection_dim")
    return call.graph.add("Mul", call.x, *call.weights(1))


LAYERS: dict[str, Translator] = {
    "BatchNormalization": _batch_normalization,
    "LayerNormalization": _layer_normalization,
    "GroupNormalization": _group_normalization,
    "UnitNormalization": lambda call: unit_length(call.graph, call.x, _axes(call)),
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    "LayerScale": _layer_scale,  # of ConvNeXt, in keras.applications
}
