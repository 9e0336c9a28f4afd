"""The layers that make flat vectors."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.layers.layer import EachPixel, Parameters, StoredLayer
from convtool.layers.stage import Cost
from convtool.layers.weighted_sum import WeightedSum
from convtool.terms import Shape, dimensions

if TYPE_CHECKING:
    from convtool.onnx_format.builder import GraphBuilder


class Flatten(EachPixel):
    """Turn (C, H, W) into (C * H * W,), in that order."""

    def output_shape(self, shape: Shape) -> Shape:
        limits.check("the flat vector's length", math.prod(shape), limits.FLAT_VALUES, "pool first")
        return (math.prod(shape),)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), -1)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return gradient.reshape(x.shape)

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        return graph.add("Flatten", x)

    def flattens(self) -> bool:
        return True

    def keeps_probabilities(self) -> bool:
        return True


class Dense(WeightedSum):
    """Turn (K,) into (M,), with a weight of (M, K) and a bias of (M,)."""

    def output_shape(self, shape: Shape) -> Shape:
        require_flat(shape)
        if shape[0] != self.weight.shape[1]:
            raise ConvtoolError(
                f"its weights take {self.weight.shape[1]} inputs, but it gets {shape[0]}; "
                "check the layers before it, and --resize and --gray"
            )
        return (len(self.weight),)

    def forward(self, x: np.ndarray) -> np.ndarray:
        # Each item gets a product of its own, so that its result is the same alone or among others.
        return self.forward_batch(x[:, None])[:, 0]

    def forward_batch(self, x: np.ndarray) -> np.ndarray:
        out = x @ self.weight.T
        return np.asarray(out if self.bias is None else out + self.bias)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return np.asarray(gradient @ self.weight)

    def gradients(self, x: np.ndarray, gradient: np.ndarray) -> Parameters:
        return {"weight": gradient.T @ x, "bias": gradient.sum(0)}

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        return graph.add("Gemm", x, *self.parameters().values(), transB=1)

    def stored(self, keys: Sequence[str]) -> StoredLayer:
        return StoredLayer([], self.parameters())

    def cost(self, shape: Shape) -> Cost:
        return Cost(super().cost(shape).parameters, shape[0], self.weight.size)


def require_flat(shape: Shape) -> None:
    """Raise an error unless this is the shape of a flat vector."""
    if len(shape) != 1:
        raise ConvtoolError(
            f"it needs a flat vector, but gets {dimensions(shape)} maps; put `flatten` before it"
        )
