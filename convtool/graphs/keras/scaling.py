"""Translate the layers that shift and scale values: the normalisations, and Rescaling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convtool.errors import ConvtoolError
from convtool.graphs.keras.builder import Builder, Tensor
from convtool.graphs.keras.call import Call, Translator, unsupported

# These are Keras's own numbers.
DEFAULT_EPSILON = 1e-3
DEFAULT_GROUPS = 32
MIN_DEVIATION = 1e-7


def _take_axes(call: Call) -> list[int]:
    return sorted(int(axis) % call.x.rank for axis in np.ravel(call.take("axis", -1)))


def _take_one_axis(call: Call) -> int:
    axes = _take_axes(call)
    if len(axes) != 1:
        raise unsupported("axis", axes)
    return axes[0]


def _broadcastable(values: Any, axes: Sequence[int], rank: int) -> np.ndarray:
    """Shape the values for these axes so that they broadcast over a tensor's other axes."""
    array = np.asarray(values)
    if array.size == 1 or array.ndim != len(axes):
        return array
    return np.expand_dims(array, [axis for axis in range(rank) if axis not in axes])


def _take_gain_and_shift(call: Call, other_weights: int = 0) -> list[Any]:
    """Return gamma and beta, which are 1 and 0 where the layer has none, and then its other weights."""
    has_gain = bool(call.take("scale", True))
    has_shift = bool(call.take("center", True))
    any_ranks = [None] * (int(has_gain) + int(has_shift) + other_weights)
    weights = call.weights(*any_ranks)
    gain = weights.pop(0) if has_gain else 1
    shift = weights.pop(0) if has_shift else 0
    return [gain, shift, *weights]


def _batch_normalization(call: Call) -> Tensor:
    graph = call.graph
    call.ignore("synchronized", "fused")
    call.require("renorm", False)
    gain, shift, mean, variance = np.broadcast_arrays(*_take_gain_and_shift(call, other_weights=2))
    axis = _take_one_axis(call)
    # Since TensorFlow 2, a frozen layer uses its stored statistics even in training.
    if call.training and (call.take("trainable", True) or graph.is_standalone):
        return _batch_normalization_in_training(call, axis, gain, shift)
    epsilon = float(call.take("epsilon", DEFAULT_EPSILON))

    def normalize(x: Tensor) -> Tensor:
        return graph.add("BatchNormalization", x, gain, shift, mean, variance, epsilon=epsilon)

    return graph.with_channels_first(call.x, axis, normalize)


def _batch_normalization_in_training(
    call: Call, channel_axis: int, gain: np.ndarray, shift: np.ndarray
) -> Tensor:
    """Normalise by the statistics of the batch itself, which is always one image."""
    spatial_axes = [axis for axis in range(1, call.x.rank) if axis != channel_axis]
    if not spatial_axes:
        raise ConvtoolError(
            "it is called with training=True, which gives every flat vector the same result unless it is in "
            "a batch; save the model without that"
        )
    return _affine(call.graph, _standardize(call, call.x, spatial_axes), gain, shift, [channel_axis])


def _standardize(call: Call, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Bring the values to a mean of 0 and a variance of 1 over these axes."""
    graph = call.graph
    reduced_axes = graph.integers(axes)
    centred = graph.add("Sub", x, graph.add("ReduceMean", x, reduced_axes))
    variance = graph.add("ReduceMean", graph.add("Mul", centred, centred), reduced_axes)
    deviation = graph.add("Sqrt", graph.add("Add", variance, call.take("epsilon", DEFAULT_EPSILON)))
    return graph.add("Div", centred, deviation)


def _affine(graph: Builder, x: Tensor, gain: Any, shift: Any, axes: Sequence[int]) -> Tensor:
    """Return `x * gain + shift`, where the gain and the shift vary along these axes."""
    scaled = graph.add("Mul", x, _broadcastable(gain, axes, x.rank))
    return graph.add("Add", scaled, _broadcastable(shift, axes, x.rank))


def _layer_normalization(call: Call) -> Tensor:
    call.require("rms_scaling", False)
    axes = _take_axes(call)
    gain, shift = _take_gain_and_shift(call)
    return _affine(call.graph, _standardize(call, call.x, axes), gain, shift, axes)


def _group_normalization(call: Call) -> Tensor:
    graph = call.graph
    # To Keras, -1 means a group for each channel. A side of 0 in a reshape gives just that.
    groups = max(call.take("groups", DEFAULT_GROUPS), 0)
    gain, shift = _take_gain_and_shift(call)

    def normalize(x: Tensor) -> Tensor:
        grouped = _standardize(call, graph.reshape(x, [0, groups, -1]), axes=[2])
        restored = graph.add("Reshape", grouped, graph.add("Shape", x), rank=x.rank)
        return _affine(graph, restored, gain, shift, axes=[1])

    return graph.with_channels_first(call.x, _take_one_axis(call), normalize)


def unit_length(graph: Builder, x: Tensor, axes: Sequence[int], min_length: float) -> Tensor:
    """Divide by the Euclidean length over these axes, or by `min_length` if the length is less."""
    length = graph.add("ReduceL2", x, graph.integers(axes))
    return graph.add("Div", x, graph.add("Max", length, min_length))


def _unit_normalization(call: Call) -> Tensor:
    # Older versions apply their floor of 1e-12 to the square of the length.
    min_length = 1e-6 if call.graph.version < (3, 6) else 1e-12
    return unit_length(call.graph, call.x, _take_axes(call), min_length)


def _normalization(call: Call) -> Tensor:
    graph, x = call.graph, call.x
    axes = _take_axes(call)
    mean = call.take("mean")
    variance = call.take("variance")
    if mean is None:  # the layer learned its statistics from data
        mean, variance, _count = call.weights(None, None, 0)
    mean = _broadcastable(mean, axes, x.rank)
    deviation = np.maximum(_broadcastable(np.sqrt(variance), axes, x.rank), MIN_DEVIATION)
    if call.take("invert"):
        return graph.add("Add", graph.add("Mul", x, deviation), mean)
    return graph.add("Div", graph.add("Sub", x, mean), deviation)


def _rescaling(call: Call) -> Tensor:
    has_channels_first = call.graph.layout == "NCHW" and call.x.rank == 4
    channel_axis = 1 if has_channels_first else call.x.rank - 1
    return _affine(call.graph, call.x, call.take("scale", 1), call.take("offset", 0), [channel_axis])


def _layer_scale(call: Call) -> Tensor:
    call.ignore("init_values", "projection_dim")
    (gain,) = call.weights(1)
    return call.graph.add("Mul", call.x, gain)


LAYERS: dict[str, Translator] = {
    "BatchNormalization": _batch_normalization,
    "LayerNormalization": _layer_normalization,
    "GroupNormalization": _group_normalization,
    "UnitNormalization": _unit_normalization,
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    "LayerScale": _layer_scale,  # of ConvNeXt, in keras.applications
}
