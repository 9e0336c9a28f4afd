"""Functions of each value, and softmax. Any shape to the same shape."""

from collections.abc import Callable

import numpy as np

from convtool.arithmetic import pointwise
from convtool.arithmetic.pointwise import scratch_for
from convtool.channels import Channels, Values
from convtool.layers.layer import PIXEL, Layer, Pointwise, Window
from convtool.terms import Shape

FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": pointwise.sigmoid,
    "relu": pointwise.relu,
    "tanh": lambda x: np.tanh(x, out=scratch_for(x)),
    "abs": lambda x: np.abs(x, out=scratch_for(x)),
}
SLOPES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "sigmoid": lambda x, y: y * (1 - y),
    "relu": lambda x, y: y > 0,
    "tanh": lambda x, y: 1 - y * y,
    "abs": lambda x, y: np.sign(x),
}


class Activation(Pointwise):
    name: str

    def forward(self, x: np.ndarray) -> np.ndarray:
        return FUNCTIONS[self.name](x)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        gradient *= SLOPES[self.name](x, y)
        return gradient

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        values = {"relu": channels.values.or_zero(), "abs": channels.values.at_most(Values.SAME_UNIT)}
        return channels._replace(
            brightness=False, rectified=self.name in values, values=values.get(self.name, Values.UNRELATED)
        )


class LeakyRelu(Pointwise):
    slope: float = 0.01

    def forward(self, x: np.ndarray) -> np.ndarray:
        pick = np.maximum if self.slope <= 1 else np.minimum
        return np.asarray(pick(x, x * self.slope, out=scratch_for(x)))

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        gradient *= (x > 0) * np.float32(1 - self.slope) + np.float32(self.slope)
        return gradient


class Dropout(Pointwise):
    """It does nothing outside training."""

    rate: float = 0.5

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x

    def drawn(self, x: np.ndarray, chance: "np.random.Generator") -> Layer:
        """The layer that stands for it in one step of training."""
        kept = np.empty_like(x, bool)
        kept.ravel("K")[:] = chance.random(x.size, np.float32) >= self.rate
        return Masking(kept * np.float32(1 / (1 - self.rate)))

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return gradient

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels


class Masking(Pointwise):
    """Each value of a batch times its own factor."""

    factors: np.ndarray

    def forward(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x * self.factors)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        gradient *= self.factors
        return gradient


class Softmax(Layer):
    """Over a flat vector, or over each pixel's channels."""

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def forward(self, x: np.ndarray) -> np.ndarray:
        return pointwise.softmax(x)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return np.asarray(y * (gradient - (gradient * y).sum(1, keepdims=True)))

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels.as_maps(channels.names)
