"""Translate activations, both as functions named in a layer's settings and as layers of their own."""

from collections.abc import Callable
from typing import Any

from convtool.graphs.keras.builder import Builder, Tensor
from convtool.graphs.keras.call import Call, Translator, unsupported
from convtool.graphs.keras.entries import Entry, is_built_in

Function = Callable[[Builder, Tensor], Tensor]


def _single_node(operator: str, *constants: float, **attributes: Any) -> Function:
    return lambda graph, x: graph.add(operator, x, *constants, **attributes)


def _silu(graph: Builder, x: Tensor) -> Tensor:
    return graph.add("Mul", x, graph.add("Sigmoid", x))


def _hard_sigmoid(graph: Builder, x: Tensor) -> Tensor:
    slope = 0.2 if graph.version < (3,) else 1 / 6
    return graph.add("HardSigmoid", x, alpha=slope)


FUNCTIONS: dict[str, Function] = {
    "linear": lambda graph, x: x,
    "relu": _single_node("Relu"),
    "relu6": _single_node("Clip", 0, 6),
    "leaky_relu": _single_node("LeakyRelu", alpha=0.2),
    "elu": _single_node("Elu"),
    "selu": _single_node("Selu"),
    "celu": _single_node("Celu"),
    "gelu": _single_node("Gelu"),
    "silu": _silu,
    "swish": _silu,
    "mish": _single_node("Mish"),
    "sigmoid": _single_node("Sigmoid"),
    "hard_sigmoid": _hard_sigmoid,
    "hard_silu": _single_node("HardSwish"),
    "hard_swish": _single_node("HardSwish"),
    "tanh": _single_node("Tanh"),
    "hard_tanh": _single_node("Clip", -1, 1),
    "softplus": _single_node("Softplus"),
    "softsign": _single_node("Softsign"),
    "exponential": _single_node("Exp"),
    "softmax": _single_node("Softmax"),
    "softmax_v2": _single_node("Softmax"),
    "log_softmax": _single_node("LogSoftmax"),
    "log_softmax_v2": _single_node("LogSoftmax"),
}


def activate(call: Call, x: Tensor) -> Tensor:
    """Apply a layer's `activation`, which is a function's name, a function's entry or a layer's entry."""
    activation = call.take("activation", "linear")
    if isinstance(activation, dict) and is_built_in(activation):
        class_name = activation["class_name"]
        if class_name in LAYERS:
            return _apply_layer(call.graph, activation, x)
        activation = activation["config"] if class_name == "function" else class_name
    if isinstance(activation, dict):
        raise unsupported("activation", activation.get("config"))
    if not isinstance(activation, str) or activation not in FUNCTIONS:
        raise unsupported("activation", activation)
    return FUNCTIONS[activation](call.graph, x)


def _apply_layer(graph: Builder, layer: Entry, x: Tensor) -> Tensor:
    call = Call(graph, dict(layer["config"]), arguments=[x], arrays=[])
    result = LAYERS[layer["class_name"]](call)
    call.refuse_unread_settings()
    assert isinstance(result, Tensor)
    return result


def _relu(call: Call) -> Tensor:
    graph, x = call.graph, call.x
    slope = float(call.take("negative_slope", 0))
    threshold = float(call.take("threshold", 0))
    ceiling = call.take("max_value")
    if not slope and not threshold:
        return graph.add("Relu", x) if ceiling is None else graph.add("Clip", x, 0, ceiling)
    below = graph.add("Mul", graph.add("Sub", x, threshold), slope)
    above = x if ceiling is None else graph.add("Min", x, ceiling)
    return graph.add("Where", graph.add("Greater", x, threshold), above, below)


def _prelu(call: Call) -> Tensor:
    call.ignore("shared_axes")  # the slopes have a length of 1 along those axes, so they broadcast
    (slopes,) = call.weights(call.x.rank - 1)
    return call.graph.add("PRelu", call.x, slopes)


def with_alpha(operator: str, *keys: str, default: float) -> Translator:
    """Make the translator for an operator whose `alpha` is the setting with one of these names."""

    def translate(call: Call) -> Tensor:
        return call.graph.add(operator, call.x, alpha=float(call.take_any(*keys, default=default)))

    return translate


def softmax(call: Call) -> Tensor:
    """Translate a softmax along one axis."""
    axis = call.take("axis", -1)
    if isinstance(axis, list):
        if len(axis) > 1:
            raise unsupported("axis", axis)
        axis = axis[0]
    return call.graph.add("Softmax", call.x, axis=axis)


def _softmax_layer(call: Call) -> Tensor:
    # To Keras, unlike TensorFlow, an axis of None means all the axes at once.
    if "axis" in call.unread and call.unread["axis"] is None:
        raise unsupported("axis", None)
    return softmax(call)


LAYERS: dict[str, Translator] = {
    "Activation": lambda call: activate(call, call.x),
    "ReLU": _relu,
    "PReLU": _prelu,
    "LeakyReLU": with_alpha("LeakyRelu", "negative_slope", "alpha", default=0.3),
    "ELU": with_alpha("Elu", "alpha", default=1),
    "ThresholdedReLU": with_alpha("ThresholdedRelu", "theta", default=1),
    "Softmax": _softmax_layer,
}
