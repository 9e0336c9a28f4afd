"""Activation functions, dropout and softmax. They keep the shape of their input."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from convtool.arithmetic import pointwise
from convtool.arithmetic.pointwise import scratch_for
from convtool.channels import Channels, Values
from convtool.layers.layer import EachPixel, Layer, Pointwise
from convtool.terms import Shape

if TYPE_CHECKING:
    from convtool.onnx_format.builder import GraphBuilder


class Function(NamedTuple):
    compute: Callable[[np.ndarray], np.ndarray]
    derivative: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """It is given the input x and the output y."""
    onnx_operator: str


FUNCTIONS = {
    "sigmoid": Function(pointwise.sigmoid, lambda x, y: y * (1 - y), "Sigmoid"),
    "relu": Function(pointwise.relu, lambda x, y: y > 0, "Relu"),
    "tanh": Function(lambda x: np.tanh(x, out=scratch_for(x)), lambda x, y: 1 - y * y, "Tanh"),
    "abs": Function(lambda x: np.abs(x, out=scratch_for(x)), lambda x, y: np.sign(x), "Abs"),
}


class Activation(Pointwise):
    """One of the `FUNCTIONS`."""

    name: str

    def forward(self, x: np.ndarray) -> np.ndarray:
        return FUNCTIONS[self.name].compute(x)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        gradient *= FUNCTIONS[self.name].derivative(x, y)
        return gradient

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        return graph.add(FUNCTIONS[self.name].onnx_operator, x)

    def is_increasing(self) -> bool:
        return self.name != "abs"

    def gives_probabilities(self) -> bool:
        return self.name == "sigmoid"

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        after = super().output_channels(channels, shape)
        if self.name == "relu":
            return after._replace(rectified=True, values=channels.values.or_zero())
        if self.name == "abs":
            return after._replace(rectified=True, values=channels.values.at_most(Values.SAME_UNIT))
        return after


class LeakyRelu(Pointwise):
    """Multiply the negative values by `slope`."""

    slope: float = 0.01

    def forward(self, x: np.ndarray) -> np.ndarray:
        choose = np.maximum if self.slope <= 1 else np.minimum
        return np.asarray(choose(x, x * self.slope, out=scratch_for(x)))

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        gradient *= (x > 0) * np.float32(1 - self.slope) + np.float32(self.slope)
        return gradient

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        return graph.add("LeakyRelu", x, alpha=float(self.slope))

    def is_increasing(self) -> bool:
        return self.slope >= 0


class Dropout(Pointwise):
    """Zero a random share of the values in training, and do nothing at any other time."""

    rate: float = 0.5

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x

    def for_training_step(self, x: np.ndarray, rng: "np.random.Generator") -> Layer:
        # The mask has the same order in memory as x, which makes their product fast.
        is_kept = np.empty_like(x, bool)
        is_kept.ravel("K")[:] = rng.random(x.size, np.float32) >= self.rate
        return DropoutMask(is_kept * np.float32(1 / (1 - self.rate)))

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return gradient

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        return graph.add("Identity", x)

    def keeps_probabilities(self) -> bool:
        return True

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels


class DropoutMask(Pointwise):
    """Multiply each value of one batch by its own factor."""

    factors: np.ndarray

    def forward(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x * self.factors)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        gradient *= self.factors
        return gradient


class Softmax(EachPixel):
    """Make probabilities of a flat vector, or of each pixel's channels."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return pointwise.softmax(x)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return np.asarray(y * (gradient - (gradient * y).sum(1, keepdims=True)))

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        return graph.add("Softmax", x, axis=1)

    def gives_probabilities(self) -> bool:
        return True

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels.as_maps(channels.names)
