"""Functions of each value, and softmax. Any shape to the same shape."""

from collections.abc import Callable

import numpy as np

from convtool.arithmetic import pointwise
from convtool.arithmetic.pointwise import scratch_for
from convtool.channels import Channels
from convtool.layers.layer import PIXEL, Layer, Pointwise, Window
from convtool.terms import Shape

FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": pointwise.sigmoid,
    "relu": pointwise.relu,
    "tanh": lambda x: np.tanh(x, out=scratch_for(x)),
    "abs": lambda x: np.abs(x, out=scratch_for(x)),
}


class Activation(Pointwise):
    name: str

    def forward(self, x: np.ndarray) -> np.ndarray:
        return FUNCTIONS[self.name](x)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels._replace(brightness=False, rectified=self.name in ("relu", "abs"))


class LeakyRelu(Pointwise):
    slope: float = 0.01

    def forward(self, x: np.ndarray) -> np.ndarray:
        pick = np.maximum if self.slope <= 1 else np.minimum
        return np.asarray(pick(x, x * self.slope, out=scratch_for(x)))


class Dropout(Pointwise):
    """It does nothing outside training."""

    rate: float = 0.5

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels


class Softmax(Layer):
    """Over a flat vector, or over each pixel's channels."""

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def forward(self, x: np.ndarray) -> np.ndarray:
        return pointwise.softmax(x)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels.as_maps(channels.names)
