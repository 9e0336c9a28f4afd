"""Activations, as functions named in a layer's settings and as layers of their own."""

from collections.abc import Callable
from typing import Any

from convtool.graphs.keras.builder import Builder, Call, Tensor, Translator, unsupported
from convtool.graphs.keras.entries import is_built_in

Function = Callable[[Builder, Tensor], Tensor]


def _node(operator: str, *constants: float, **attributes: Any) -> Function:
    return lambda graph, x: graph.add(operator, x, *constants, **attributes)


def _silu(graph: Builder, x: Tensor) -> Tensor:
    return graph.add("Mul", x, graph.add("Sigmoid", x))


def _hard_sigmoid(graph: Builder, x: Tensor) -> Tensor:
    return graph.add("HardSigmoid", x, alpha=0.2 if graph.version < (3,) else 1 / 6)


FUNCTIONS: dict[str, Function] = {
    "linear": lambda graph, x: x,
    "relu": _node("Relu"),
    "relu6": _node("Clip", 0, 6),
    "leaky_relu": _node("LeakyRelu", alpha=0.2),
    "elu": _node("Elu"),
    "selu": _node("Selu"),
    "celu": _node("Celu"),
    "gelu": _node("Gelu"),
    "silu": _silu,
    "swish": _silu,
    "mish": _node("Mish"),
    "sigmoid": _node("Sigmoid"),
    "hard_sigmoid": _hard_sigmoid,
    "hard_silu": _node("HardSwish"),
    "hard_swish": _node("HardSwish"),
    "tanh": _node("Tanh"),
    "hard_tanh": _node("Clip", -1, 1),
    "softplus": _node("Softplus"),
    "softsign": _node("Softsign"),
    "exponential": _node("Exp"),
    "softmax": _node("Softmax"),
    "softmax_v2": _node("Softmax"),
    "log_softmax": _node("LogSoftmax"),
    "log_softmax_v2": _node("LogSoftmax"),
}


def activate(call: Call, x: Tensor) -> Tensor:
    """By the layer's `activation`, which is a name, a function's entry, or a layer's."""
    given = call.take("activation", "linear")
    if isinstance(given, dict) and is_built_in(given):
        if given["class_name"] in LAYERS:
            inner = Call(call.graph, dict(given["config"]), [x], [])
            result = LAYERS[given["class_name"]](inner)
            inner.finish()
            assert isinstance(result, Tensor)
            return result
        given = given["config"] if given["class_name"] == "function" else given["class_name"]
    if not isinstance(given, str) or given not in FUNCTIONS:
        raise unsupported("activation", given.get("config") if isinstance(given, dict) else given)
    return FUNCTIONS[given](call.graph, x)


def _relu(call: Call) -> Tensor:
    graph, x = call.graph, call.x
    slope, threshold = float(call.take("negative_slope", 0)), float(call.take("threshold", 0))
    ceiling = call.take("max_value")
    if not slope and not threshold:
        return graph.add("Relu", x) if ceiling is None else graph.add("Clip", x, 0, ceiling)
    below = graph.add("Mul", graph.add("Sub", x, threshold), slope)
    above = x if ceiling is None else graph.add("Min", x, ceiling)
    return graph.add("Where", graph.add("Greater", x, threshold), above, below)


def _prelu(call: Call) -> Tensor:
    call.take("shared_axes")
    return call.graph.add("PRelu", call.x, *call.weights(call.x.rank - 1))


def _with_alpha(operator: str, *keys: str, default: float) -> Translator:
    return lambda call: call.graph.add(operator, call.x, alpha=float(call.either(*keys, default=default)))


def softmax(call: Call) -> Tensor:
    axis = call.take("axis", -1)
    if isinstance(axis, list) and len(axis) > 1:
        raise unsupported("axis", axis)
    return call.graph.add("Softmax", call.x, axis=axis[0] if isinstance(axis, list) else axis)


def _softmax_layer(call: Call) -> Tensor:
    """To Keras, unlike TensorFlow, an axis of None means all the axes at once."""
    if call.left.get("axis", -1) is None:
        raise unsupported("axis", None)
    return softmax(call)


LAYERS: dict[str, Translator] = {
    "Activation": lambda call: activate(call, call.x),
    "ReLU": _relu,
    "PReLU": _prelu,
    "LeakyReLU": _with_alpha("LeakyRelu", "negative_slope", "alpha", default=0.3),
    "ELU": _with_alpha("Elu", "alpha", default=1),
    "ThresholdedReLU": _with_alpha("ThresholdedRelu", "theta", default=1),
    "Softmax": _softmax_layer,
}
