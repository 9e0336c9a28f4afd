"""Layers that shift and scale values: the normalisations, and Rescaling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convtool.errors import ConvtoolError
from convtool.graphs.keras.builder import Builder, Call, Tensor, Translator, unsupported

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
    call.take("renorm", False, (False,))
    weights, axis = np.broadcast_arrays(*_gain_and_shift(call, 2)), _one_axis(call)
    # Since TensorFlow 2, a frozen layer uses its stored statistics even in training.
    if call.training and (call.take("trainable", True) or call.graph.is_standalone):
        return _by_own_statistics(call, axis, gain=weights[0], shift=weights[1])
    epsilon = float(call.take("epsilon", 1e-3))
    return call.graph.with_channels_first(
        call.x, axis, lambda x: call.graph.add("BatchNormalization", x, *weights, epsilon=epsilon)
    )


def _by_own_statistics(call: Call, axis: int, gain: np.ndarray, shift: np.ndarray) -> Tensor:
    """Translate batch normalisation in training mode, for a batch of one image."""
    others = [each for each in range(1, call.x.rank) if each != axis]
    if not others:
        raise ConvtoolError(
            "it is called with training=True, which gives every flat vector the same result unless it is in "
            "a batch; save the model without that"
        )
    return _affine(call.graph, _standardized(call, call.x, others), gain, shift, [axis])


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
    call.take("rms_scaling", False, (False,))
    axes, (gain, shift) = _axes(call), _gain_and_shift(call)
    return _affine(call.graph, _standardized(call, call.x, axes), gain, shift, axes)


def _group_normalization(call: Call) -> Tensor:
    graph, groups, (gain, shift) = call.graph, call.take("groups", 32), _gain_and_shift(call)

    def work(x: Tensor) -> Tensor:
        grouped = _standardized(call, graph.reshape(x, [0, max(groups, 0), -1]), [2])
        restored = graph.add("Reshape", grouped, graph.add("Shape", x), rank=x.rank)
        return _affine(graph, restored, gain, shift, [1])

    return graph.with_channels_first(call.x, _one_axis(call), work)


def unit_length(graph: Builder, x: Tensor, axes: Sequence[int], shortest: float) -> Tensor:
    """Divide by the Euclidean length over these axes, or by `shortest` if the length is less."""
    return graph.add("Div", x, graph.add("Max", graph.add("ReduceL2", x, graph.integers(axes)), shortest))


def _unit_normalization(call: Call) -> Tensor:
    # Older versions apply their floor of 1e-12 to the square of the length.
    shortest = 1e-6 if call.graph.version < (3, 6) else 1e-12
    return unit_length(call.graph, call.x, _axes(call), shortest)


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
    "UnitNormalization": _unit_normalization,
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    "LayerScale": _layer_scale,  # of ConvNeXt, in keras.applications
}
