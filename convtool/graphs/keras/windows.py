"""Translate convolutions, dense layers and pooling."""

from typing import Any, NamedTuple

import numpy as np

from convtool.errors import ConvtoolError
from convtool.graphs.keras.activations import activate
from convtool.graphs.keras.builder import Builder, Tensor
from convtool.graphs.keras.call import Call, Translator


class _Convolution(NamedTuple):
    """One convolution of a layer. A separable layer has two."""

    kernel: np.ndarray
    """The weights in Keras's order of axes, which starts with the rows and the columns."""
    bias: np.ndarray | None
    attributes: dict[str, Any]
    """The attributes of the ONNX node, apart from any for `same` padding."""
    is_same: bool = False


def _take_kernels_and_bias(call: Call, *kernel_ranks: int) -> list[Any]:
    """Return the layer's kernels and then its bias, which is None if it has none."""
    if call.take("use_bias", True):
        return call.weights(*kernel_ranks, 1)
    return [*call.weights(*kernel_ranks), None]


def _check_against_weights(call: Call, key: str, count: int) -> None:
    if call.take(key, count) != count:
        raise ConvtoolError(f"its weights do not match its {key}")


def _take_is_same(call: Call) -> bool:
    return bool(call.take("padding", "valid", allowed=("valid", "same")) == "same")


def _take_steps(call: Call) -> dict[str, Any]:
    """Take a convolution's strides and dilations, as ONNX attributes."""
    call.ignore("kernel_size")  # the weights give it
    return {"strides": call.take_pair("strides"), "dilations": call.take_pair("dilation_rate")}


def _extents(kernel_shape: Any, dilations: Any) -> np.ndarray:
    """Return the rows and columns that a window covers, with its gaps."""
    return np.asarray((np.array(kernel_shape) - 1) * dilations + 1)


def _split_padding(totals: np.ndarray) -> list[int]:
    """Return ONNX's `pads` for the total padding of each axis. Keras puts an odd pixel after."""
    before = totals // 2
    return [*before.tolist(), *(totals - before).tolist()]


def _add_window(
    graph: Builder, operator: str, x: Tensor, weights: list[Any], attributes: dict[str, Any], is_same: bool
) -> Tensor:
    """Add a convolution or a pool of (N, C, H, W) maps, with Keras's `same` padding or with none."""
    if not is_same:
        return graph.add(operator, x, *weights, **attributes)
    taps = np.array(attributes["kernel_shape"])
    strides = np.array(attributes["strides"])
    extents = _extents(taps, attributes.get("dilations", 1))
    if max(strides) == 1 or max(extents) == 1:  # the padding does not depend on the size of the maps
        return graph.add(operator, x, *weights, pads=_split_padding(extents - 1), **attributes)
    if all(extents == taps) and all(strides <= taps):
        return graph.add(operator, x, *weights, auto_pad="SAME_UPPER", **attributes)

    # The runtime's own padding cannot do the rest: gaps within a window, or between two.
    pads = _compute_same_pads(graph, x, extents, strides)
    fill = -np.inf if operator == "MaxPool" else 0

    def pad_and_slide(maps: Tensor) -> Tensor:
        return graph.add(operator, graph.add("Pad", maps, pads, fill), *weights, **attributes)

    result = pad_and_slide(x)
    if operator == "AveragePool":
        # The padding must not count towards a mean, so each is divided by its window's share of real values.
        ones = graph.add("Expand", 1, graph.add("Shape", x))
        result = graph.add("Div", result, pad_and_slide(ones))
    return result


def _compute_same_pads(graph: Builder, x: Tensor, extents: np.ndarray, strides: np.ndarray) -> Tensor:
    """Add the nodes that work out `same` padding from the size of the maps, in the form that Pad takes.

    The total along an axis is `max(extent - 1 - (size - 1) % stride, 0)`.
    """
    last_index = graph.add("Sub", graph.add("Shape", x, start=2), graph.integers(1))
    reach = graph.integers(extents - 1)
    overhang = graph.add("Sub", reach, graph.add("Mod", last_index, graph.integers(strides)))
    totals = graph.add("Max", overhang, graph.integers(0))
    before = graph.add("Div", totals, graph.integers(2))
    after = graph.add("Sub", totals, before)
    batch_and_channels = graph.integers([0, 0])
    return graph.add("Concat", batch_and_channels, before, batch_and_channels, after, axis=0)


def _convolve(call: Call, operator: str, *convolutions: _Convolution) -> Tensor:
    """Apply the convolutions in turn, and then the layer's activation."""

    def convolve(x: Tensor) -> Tensor:
        for kernel, bias, attributes, is_same in convolutions:
            # ONNX has the rows and columns last, and the two axes of channels the other way round.
            weights = [kernel.transpose(3, 2, 0, 1)]
            if bias is not None:
                weights.append(bias)
            x = _add_window(call.graph, operator, x, weights, attributes, is_same)
        return x

    return activate(call, call.with_channels_first(convolve))


def _take_convolution(call: Call, kernel: np.ndarray, bias: np.ndarray | None, groups: int) -> _Convolution:
    attributes = {"kernel_shape": kernel.shape[:2], **_take_steps(call), "group": groups}
    return _Convolution(kernel, bias, attributes, _take_is_same(call))


def _take_depthwise(call: Call, kernel: np.ndarray, bias: np.ndarray | None) -> _Convolution:
    """Express a depthwise convolution as one with a group for each channel."""
    rows, columns, channels, multiplier = kernel.shape
    _check_against_weights(call, "depth_multiplier", multiplier)
    call.require("groups", 1)
    return _take_convolution(call, kernel.reshape(rows, columns, 1, -1), bias, groups=channels)


def _conv(call: Call) -> Tensor:
    kernel, bias = _take_kernels_and_bias(call, 4)
    _check_against_weights(call, "filters", kernel.shape[3])
    return _convolve(call, "Conv", _take_convolution(call, kernel, bias, call.take("groups", 1)))


def _depthwise_conv(call: Call) -> Tensor:
    kernel, bias = _take_kernels_and_bias(call, 4)
    return _convolve(call, "Conv", _take_depthwise(call, kernel, bias))


def _separable_conv(call: Call) -> Tensor:
    depthwise, pointwise, bias = _take_kernels_and_bias(call, 4, 4)
    _check_against_weights(call, "filters", pointwise.shape[3])
    return _convolve(call, "Conv", _take_depthwise(call, depthwise, None), _Convolution(pointwise, bias, {}))


def _transposed_conv(call: Call) -> Tensor:
    kernel, bias = _take_kernels_and_bias(call, 4)
    _check_against_weights(call, "filters", kernel.shape[2])
    call.require("groups", 1)
    attributes = _take_steps(call)
    trimmed = _take_trimming(call, _extents(kernel.shape[:2], attributes["dilations"]), attributes["strides"])
    attributes["pads"] = _split_padding(np.maximum(trimmed, 0))
    attributes["output_padding"] = np.maximum(-trimmed, 0).tolist()
    return _convolve(call, "ConvTranspose", _Convolution(kernel, bias, attributes))


def _take_trimming(call: Call, extents: np.ndarray, strides: list[int]) -> np.ndarray:
    """Return how many rows and columns Keras trims from a full transposed convolution. Below 0, it adds."""
    is_same = _take_is_same(call)
    output_padding = call.take("output_padding")
    if output_padding is not None:
        padding = extents // 2 if is_same else np.zeros_like(extents)
        return np.asarray(2 * padding - output_padding)
    overlap: np.ndarray = extents - strides
    return overlap if is_same else np.minimum(overlap, 0)


def _dense(call: Call) -> Tensor:
    kernel, bias = _take_kernels_and_bias(call, 2)
    _check_against_weights(call, "units", kernel.shape[1])
    result = call.graph.add("MatMul", call.x, kernel)
    if bias is not None:
        result = call.graph.add("Add", result, bias)
    return activate(call, result)


def _pooling(operator: str) -> Translator:
    def translate(call: Call) -> Tensor:
        size = call.take_pair("pool_size", 2)
        attributes = {"kernel_shape": size, "strides": call.take_pair("strides", size)}
        is_same = _take_is_same(call)
        return call.with_channels_first(
            lambda x: _add_window(call.graph, operator, x, [], attributes, is_same)
        )

    return translate


def _global_pooling(operator: str) -> Translator:
    def translate(call: Call) -> Tensor:
        pooled = call.with_channels_first(lambda x: call.graph.add(operator, x))
        return pooled if call.take("keepdims") else call.graph.add("Flatten", pooled, rank=2)

    return translate


LAYERS: dict[str, Translator] = {
    "Conv2D": _conv,
    "DepthwiseConv2D": _depthwise_conv,
    "SeparableConv2D": _separable_conv,
    "Conv2DTranspose": _transposed_conv,
    "Dense": _dense,
    "MaxPooling2D": _pooling("MaxPool"),
    "AveragePooling2D": _pooling("AveragePool"),
    "GlobalMaxPooling2D": _global_pooling("GlobalMaxPool"),
    "GlobalAveragePooling2D": _global_pooling("GlobalAveragePool"),
    "GlobalMaxPooling1D": _global_pooling("GlobalMaxPool"),
    "GlobalAveragePooling1D": _global_pooling("GlobalAveragePool"),
}
