"""From maps to a flat vector, and from vector to vector."""

import math
from dataclasses import dataclass

import numpy as np

from convtool import limits
from convtool.engine.maps import Maps, from_array
from convtool.errors import ConvtoolError
from convtool.layers.layer import Cost, Layer, Window
from convtool.terms import Shape, dimensions


class Flatten(Layer):
    """(C, H, W) to (C * H * W,), in C, H, W order or in Keras's H, W, C."""

    mixes_channels = True

    def __init__(self, channels_last: bool = False) -> None:
        self.channels_last = channels_last

    def output_shape(self, shape: Shape) -> Shape:
        limits.check("the flat vector's length", math.prod(shape), limits.FLAT_VALUES, "pool first")
        return (math.prod(shape),)

    def apply(self, source: Maps) -> Maps:
        whole = source.to_array()
        whole = whole.transpose(0, 2, 3, 1) if self.channels_last else whole
        return from_array(whole.reshape(source.items, -1), source.workers)


@dataclass(frozen=True, eq=False, repr=False)
class Dense(Layer):
    """(K,) to (M,), with weights (M, K) and a bias (M,)."""

    weights: np.ndarray
    bias: np.ndarray | None = None

    mixes_channels = True

    def output_shape(self, shape: Shape) -> Shape:
        require_flat(shape)
        if shape[0] != self.weights.shape[1]:
            raise ConvtoolError(
                f"its weights take {self.weights.shape[1]} inputs, but it gets {shape[0]}; "
                "check the layers before it, and --resize and --gray"
            )
        return (len(self.weights),)

    def window(self, shape: Shape) -> Window:
        return Window((limits.WHOLE_NUMBER,) * 2, (1, 1))

    def cost(self, shape: Shape) -> Cost:
        biases = 0 if self.bias is None else self.bias.size
        return Cost(self.weights.size + biases, shape[0], self.weights.size)

    def apply(self, source: Maps) -> Maps:
        # A product for each item, so that its result is the same alone or among others.
        out = np.matmul(source.read(0, 1), self.weights.T)[:, 0, 0]
        return from_array(out if self.bias is None else out + self.bias, source.workers)


def require_flat(shape: Shape) -> None:
    if len(shape) != 1:
        raise ConvtoolError(
            f"it needs a flat vector, but gets {dimensions(shape)} maps; put `flatten` before it"
        )
