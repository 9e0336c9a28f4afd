"""Convolutions, dense layers and pooling."""

from typing import Any

import numpy as np

from convtool.errors import ConvtoolError
from convtool.graphs.keras.activations import activate
from convtool.graphs.keras.builder import Builder, Call, Tensor, Translator


def _kernels_and_bias(call: Call, *ranks: int) -> list[Any]:
    """The bias is None where there is none."""
    if call.take("use_bias", True):
        return call.weights(*ranks, 1)
    return [*call.weights(*ranks), None]


def _require(call: Call, key: str, count: int) -> None:
    if call.take(key, count) != count:
        raise ConvtoolError(f"its weights do not match its {key}")


def _is_same(call: Call) -> bool:
    return bool(call.take("padding", "valid", ("valid", "same")) == "same")


def _sliding(call: Call, kernel: np.ndarray) -> dict[str, Any]:
    call.take("kernel_size")
    strides, dilations = call.pair("strides"), call.pair("dilation_rate")
    return {
        "kernel_shape": kernel.shape[:2],
        "strides": strides,
        "dilations": dilations,
        "same": _is_same(call),
    }


def _slide(
    graph: Builder, operator: str, x: Tensor, *weights: Any, same: bool = False, **window: Any
) -> Tensor:
    """A convolution or a pooling. Keras's `same` puts the odd pixel of padding after."""
    if not same:
        return graph.add(operator, x, *weights, **window)
    taps, strides = np.array(window["kernel_shape"]), np.array(window["strides"])
    extents = (taps - 1) * window.get("dilations", 1) + 1
    if max(strides) == 1 or max(extents) == 1:
        return graph.add(operator, x, *weights, pads=_halves((extents - 1).tolist()), **window)
    if all(extents == taps) and all(strides <= taps):
        return graph.add(operator, x, *weights, auto_pad="SAME_UPPER", **window)
    # The runtime's own padding cannot do the rest: gaps within a window, or between two.
    last = graph.add("Sub", graph.add("Shape", x, start=2), graph.integers(1))
    beyond = graph.add("Sub", graph.integers(extents - 1), graph.add("Mod", last, graph.integers(strides)))
    totals = graph.add("Max", beyond, graph.integers(0))
    before = graph.add("Div", totals, graph.integers(2))
    none = graph.integers([0, 0])
    pads = graph.add("Concat", none, before, none, graph.add("Sub", totals, before), axis=0)

    def slid(maps: Tensor) -> Tensor:
        padded = graph.add("Pad", maps, pads, -np.inf if operator == "MaxPool" else 0)
        return graph.add(operator, padded, *weights, **window)

    if operator != "AveragePool":
        return slid(x)
    # The padding must not count towards a mean.
    return graph.add("Div", slid(x), slid(graph.add("Expand", 1, graph.add("Shape", x))))


def _halves(totals: list[int]) -> list[int]:
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]


def _conv(call: Call) -> Tensor:
    kernel, bias = _kernels_and_bias(call, 4)
    _require(call, "filters", kernel.shape[3])
    settings = _sliding(call, kernel) | {"group": call.take("groups", 1)}
    return _convolve(call, "Conv", (kernel.transpose(3, 2, 0, 1), bias, settings))


def _depthwise(call: Call, kernel: np.ndarray, bias: np.ndarray | None) -> tuple[Any, ...]:
    _require(call, "depth_multiplier", kernel.shape[3])
    call.take("groups", 1, (1,))
    weights = kernel.reshape(*kernel.shape[:2], 1, -1).transpose(3, 2, 0, 1)
    return weights, bias, _sliding(call, kernel) | {"group": kernel.shape[2]}


def _depthwise_conv(call: Call) -> Tensor:
    return _convolve(call, "Conv", _depthwise(call, *_kernels_and_bias(call, 4)))


def _separable_conv(call: Call) -> Tensor:
    depthwise, pointwise, bias = _kernels_and_bias(call, 4, 4)
    _require(call, "filters", pointwise.shape[3])
    return _convolve(
        call, "Conv", _depthwise(call, depthwise, None), (pointwise.transpose(3, 2, 0, 1), bias, {})
    )


def _transposed_conv(call: Call) -> Tensor:
    kernel, bias = _kernels_and_bias(call, 4)
    _require(call, "filters", kernel.shape[2])
    call.take("kernel_size"), call.take("groups", 1, (1,))
    strides, dilations, same = call.pair("strides"), call.pair("dilation_rate"), _is_same(call)
    extents = (np.array(kernel.shape[:2]) - 1) * dilations + 1
    # How many values Keras trims from the full result. Below zero, it adds some.
    if (extra := call.take("output_padding")) is not None:
        trimmed = extents // 2 * 2 * same - extra
    else:
        trimmed = extents - strides if same else np.minimum(extents - strides, 0)
    settings = {
        "strides": strides,
        "dilations": dilations,
        "pads": _halves(np.maximum(trimmed, 0).tolist()),
        "output_padding": np.maximum(-trimmed, 0).tolist(),
    }
    return _convolve(call, "ConvTranspose", (kernel.transpose(3, 2, 0, 1), bias, settings))


def _convolve(call: Call, operator: str, *passes: tuple[Any, ...]) -> Tensor:
    """Each pass is its weights, its bias and its attributes."""

    def work(x: Tensor) -> Tensor:
        for weights, bias, settings in passes:
            x = _slide(call.graph, operator, x, weights, *[bias] * (bias is not None), **settings)
        return x

    return activate(call, call.graph.with_channels_first(call.x, call.channel_axis(), work))


def _dense(call: Call) -> Tensor:
    kernel, bias = _kernels_and_bias(call, 2)
    _require(call, "units", kernel.shape[1])
    product = call.graph.add("MatMul", call.x, kernel)
    return activate(call, product if bias is None else call.graph.add("Add", product, bias))


def _pooling(operator: str) -> Translator:
    def translate(call: Call) -> Tensor:
        size = call.pair("pool_size", 2)
        settings: dict[str, Any] = {
            "kernel_shape": size,
            "strides": call.pair("strides", size),
            "same": _is_same(call),
        }
        return call.graph.with_channels_first(
            call.x, call.channel_axis(), lambda x: _slide(call.graph, operator, x, **settings)
        )

    return translate


def _global_pooling(operator: str) -> Translator:
    def translate(call: Call) -> Tensor:
        graph = call.graph
        pooled = graph.with_channels_first(call.x, call.channel_axis(), lambda x: graph.add(operator, x))
        return pooled if call.take("keepdims") else graph.add("Flatten", pooled, rank=2)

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
