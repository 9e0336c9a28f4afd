"""Keras layers as ours. A layer or a setting that is not understood is refused by name."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convtool import grammar
from convtool.errors import ConvtoolError, about
from convtool.layers.activation import Activation, Rectifier, Softmax
from convtool.layers.channels import Rescale
from convtool.layers.convolution import Convolution
from convtool.layers.dense import Dense, Flatten
from convtool.layers.layer import Layer
from convtool.layers.pooling import Pooling
from convtool.layers.sliding import Sliding
from convtool.models.sequence import Network, Step
from convtool.terms import Pair

INPUT_SHAPES = ("batch_shape", "batch_input_shape")
NO_EFFECT = {"name", "trainable", "dtype", "autocast", "input_shape", "input_dim", *INPUT_SHAPES}
TRAINING_ONLY = ("_initializer", "_regularizer", "_constraint", "momentum")
USE_ONNX = "export the model to ONNX to run it"


class KerasLayer(NamedTuple):
    entry: dict[str, Any]
    read_weights: Callable[[], list[np.ndarray]]


class Settings:
    """One layer's settings. Reading one ticks it off; any that is left and set is not understood."""

    def __init__(self, layer: KerasLayer, channels_first: bool, flat: bool) -> None:
        self.left: dict[str, Any] = dict(layer.entry["config"])
        self._read_weights, self.channels_first, self.flat = layer.read_weights, channels_first, flat

    def take(self, key: str, default: Any = None, allowed: tuple[Any, ...] | None = None) -> Any:
        value = self.left.pop(key, None)
        value = default if value is None else value
        if allowed is not None and value not in allowed:
            raise _unsupported(key, value)
        return value

    def pair(self, key: str, default: Any = 1) -> Pair:
        value = self.take(key, default)
        return grammar.size("x".join(map(str, np.ravel(value))))

    def weights(self, *ranks: int) -> list[np.ndarray]:
        weights = self._read_weights()
        if tuple(array.ndim for array in weights) != ranks or not all(array.size for array in weights):
            raise ConvtoolError(
                f"its weights, {[array.shape for array in weights]}, do not match its settings"
            )
        return weights

    def kernel_and_bias(self, rank: int, outputs: str) -> tuple[np.ndarray, np.ndarray | None]:
        kernel, *bias = self.weights(rank, *[1] * bool(self.take("use_bias", True)))
        if {kernel.shape[-1], *map(len, bias)} != {self.take(outputs)}:
            raise ConvtoolError(f"its weights, {kernel.shape}, do not match its {outputs}")
        return kernel, bias[0] if bias else None

    def take_layout(self) -> None:
        layout = "channels_first" if self.channels_first else "channels_last"
        self.take("data_format", layout, (layout,))

    def take_channel_axis(self) -> None:
        axes = (1, -1) if self.flat else (1, -3) if self.channels_first else (3, -1)
        self.take("axis", -1, (*axes, *([axis] for axis in axes)))

    def finish(self) -> None:
        for key, value in self.left.items():
            if value and key not in NO_EFFECT and not key.endswith(TRAINING_ONLY):
                raise _unsupported(key, value)


def _unsupported(key: str, value: Any) -> ConvtoolError:
    return ConvtoolError(f"the setting {key}={str(value)[:80]} is not supported; {USE_ONNX}")


def _activation(settings: Settings) -> list[Layer]:
    name = settings.take("activation", "linear")
    if name in ("sigmoid", "relu", "tanh"):
        return [Activation(name)]
    if name == "softmax" and (settings.flat or not settings.channels_first):
        return [Softmax()]
    if name in ("leaky_relu", "relu6"):
        return [Rectifier(slope=0.2) if name == "leaky_relu" else Rectifier(ceiling=6)]
    if name != "linear":
        raise _unsupported("activation", name)
    return []


def _conv(settings: Settings) -> list[Layer]:
    settings.take_layout()
    settings.take("groups", 1, (1,))
    settings.take("kernel_size")
    mode = settings.take("padding", "valid", ("valid", "same"))
    sliding = Sliding(mode, settings.pair("strides"), settings.pair("dilation_rate"), correlate=True)
    kernel, bias = settings.kernel_and_bias(4, "filters")
    return [Convolution(kernel.transpose(3, 2, 0, 1).copy(), bias, sliding), *_activation(settings)]


def _dense(settings: Settings) -> list[Layer]:
    kernel, bias = settings.kernel_and_bias(2, "units")
    if settings.flat:
        return [Dense(kernel.T.copy(), bias), *_activation(settings)]
    if settings.channels_first:
        raise _unsupported("data_format", "channels_first, before Flatten,")
    return [Convolution(kernel.T[:, :, None, None].copy(), bias), *_activation(settings)]


def _pooling(method: str) -> Callable[[Settings], list[Layer]]:
    def build(settings: Settings) -> list[Layer]:
        settings.take_layout()
        size = settings.pair("pool_size", 2)
        same = settings.take("padding", "valid", ("valid", "same")) == "same"
        return [Pooling(size, settings.pair("strides", size), method, same=same)]

    return build


def _global_pooling(method: str) -> Callable[[Settings], list[Layer]]:
    def build(settings: Settings) -> list[Layer]:
        settings.take_layout()
        return [Pooling(None, method=method), *([] if settings.take("keepdims") else [Flatten()])]

    return build


def _flatten(settings: Settings) -> list[Layer]:
    # Told that the channels come first, Keras moves them last before it flattens.
    told_first = settings.take("data_format") == "channels_first"
    if told_first and not settings.channels_first and not settings.flat:
        raise _unsupported("data_format", "channels_first")
    return [Flatten(channels_last=told_first == settings.channels_first)]


def _batch_normalization(settings: Settings) -> list[Layer]:
    settings.take_channel_axis()
    for key in ("synchronized", "fused"):
        settings.take(key)
    scaled, centred = bool(settings.take("scale", True)), bool(settings.take("center", True))
    weights = settings.weights(*[1] * (2 + scaled + centred))
    scale = (weights[0] if scaled else 1) / np.sqrt(
        weights[-1].astype(np.float64) + settings.take("epsilon", 1e-3)
    )
    shift = (weights[-3] if centred else 0) - weights[-2] * scale
    return [Rescale(scale, shift, parameters=sum(array.size for array in weights))]


def _rescaling(settings: Settings) -> list[Layer]:
    values = (settings.take("scale", 1), settings.take("offset", 0))
    scale, shift = (
        np.array(each["config"]["value"] if isinstance(each, dict) else each, float) for each in values
    )
    return [Rescale(scale.reshape(-1), shift.reshape(-1))]


def _relu(settings: Settings) -> list[Layer]:
    slope, threshold = float(settings.take("negative_slope", 0)), float(settings.take("threshold", 0))
    ceiling = float(settings.take("max_value", math.inf))
    return [
        Activation("relu")
        if (slope, threshold, ceiling) == (0, 0, math.inf)
        else Rectifier(slope, threshold, ceiling)
    ]


def _softmax(settings: Settings) -> list[Layer]:
    settings.take_channel_axis()
    return [Softmax()]


def _dropout(settings: Settings) -> list[Layer]:
    for key in ("rate", "seed", "noise_shape"):
        settings.take(key)
    return []


LAYERS: dict[str, Callable[[Settings], list[Layer]]] = {
    "Conv2D": _conv,
    "Dense": _dense,
    "MaxPooling2D": _pooling("max"),
    "AveragePooling2D": _pooling("mean"),
    "GlobalMaxPooling2D": _global_pooling("max"),
    "GlobalAveragePooling2D": _global_pooling("mean"),
    "Flatten": _flatten,
    "BatchNormalization": _batch_normalization,
    "Rescaling": _rescaling,
    "Activation": _activation,
    "ReLU": _relu,
    "LeakyReLU": lambda settings: [
        Rectifier(float(settings.take("negative_slope", settings.take("alpha", 0.3))))
    ],
    "Softmax": _softmax,
    "Dropout": _dropout,
}


def to_network(keras_layers: list[KerasLayer]) -> Network:
    configs = [layer.entry["config"] for layer in keras_layers]
    channels_first = (
        next((each["data_format"] for each in configs if "data_format" in each), "") == "channels_first"
    )
    steps: list[Step] = []
    built: list[Layer] = []
    for layer in keras_layers:
        kind, name = layer.entry["class_name"], str(layer.entry["config"].get("name"))
        if kind == "InputLayer":
            continue
        if kind not in LAYERS or not str(layer.entry.get("module", "keras")).startswith(
            ("keras", "tf_keras")
        ):
            raise ConvtoolError(f"the layer {name}, a {kind}, is not supported; {USE_ONNX}")
        with about(f"the {kind} layer {name}"):
            settings = Settings(layer, channels_first, flat=any(step.flattens for step in steps))
            layers = LAYERS[kind](settings)
            settings.finish()
        name += f"_{len(steps)}" * any(step.name == name for step in steps)  # inner models may repeat a name
        steps.append(_step(kind, name, layers))
        built += layers
    network = Network(steps)
    shape = next((each[key] for each in configs for key in INPUT_SHAPES if each.get(key)), None)
    if shape is not None:
        _set_input(network, shape["items"] if isinstance(shape, dict) else shape, channels_first, built)
    if (
        built
        and isinstance(first := built[0], Rescale)
        and not first.parameters
        and abs(first.scale).max() < 0.05
    ):
        network.white = 255
    return network


def _step(kind: str, name: str, layers: list[Layer]) -> Step:
    flattens = any(isinstance(layer, Flatten) for layer in layers)
    return Step(kind, (), lambda shape, draws: layers, flattens=flattens, name=name)


def _set_input(network: Network, batch_shape: list[Any], channels_first: bool, layers: list[Layer]) -> None:
    shape = list(batch_shape[1:])
    mixing = next((layer for layer in layers if layer.mixes_channels), None)
    if len(shape) == 2 and isinstance(mixing, Flatten):
        shape.insert(0 if channels_first else 2, 1)
    if len(shape) != 3:
        raise ConvtoolError(f"its input has shape {tuple(batch_shape[1:])}, which is not an image's")
    network.channels = shape.pop(0 if channels_first else 2)
    network.size = None if None in shape else grammar.size(f"{shape[0]}x{shape[1]}")
