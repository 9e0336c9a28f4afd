"""From maps to a flat vector, and from vector to vector."""

import math

import numpy as np

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.layers.layer import PIXEL, Cost, Layer, Window
from convtool.terms import Shape, dimensions


class Flatten(Layer):
    """(C, H, W) to (C * H * W,), in that order."""

    def output_shape(self, shape: Shape) -> Shape:
        limits.check("the flat vector's length", math.prod(shape), limits.FLAT_VALUES, "pool first")
        return (math.prod(shape),)

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), -1)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return gradient.reshape(x.shape)


class Dense(Layer):
    """(K,) to (M,), with a weight (M, K) and a bias (M,)."""

    weight: np.ndarray
    bias: np.ndarray | None = None

    parameter_names = ("weight", "bias")

    def output_shape(self, shape: Shape) -> Shape:
        require_flat(shape)
        if shape[0] != self.weight.shape[1]:
            raise ConvtoolError(
                f"its weights take {self.weight.shape[1]} inputs, but it gets {shape[0]}; "
                "check the layers before it, and --resize and --gray"
            )
        return (len(self.weight),)

    def forward(self, x: np.ndarray) -> np.ndarray:
        # A product for each item, so that its result is the same alone or among others.
        return self.forward_batch(x[:, None])[:, 0]

    def forward_batch(self, x: np.ndarray) -> np.ndarray:
        out = x @ self.weight.T
        return np.asarray(out if self.bias is None else out + self.bias)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return np.asarray(gradient @ self.weight)

    def gradients(self, x: np.ndarray, gradient: np.ndarray) -> dict[str, np.ndarray]:
        return {"weight": gradient.T @ x, "bias": gradient.sum(0)}

    def cost(self, shape: Shape) -> Cost:
        return Cost(super().cost(shape).parameters, shape[0], self.weight.size)


def require_flat(shape: Shape) -> None:
    if len(shape) != 1:
        raise ConvtoolError(
            f"it needs a flat vector, but gets {dimensions(shape)} maps; put `flatten` before it"
        )
