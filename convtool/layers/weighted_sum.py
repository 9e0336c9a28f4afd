"""What convolutional and dense layers have in common."""

import numpy as np

from convtool.layers.layer import Initialiser, Layer, Parameters
from convtool.terms import Shape


class WeightedSum(Layer):
    """A layer whose outputs are weighted sums of its inputs, plus a bias."""

    weight: np.ndarray
    """Its first axis counts the outputs, and its second runs over the input's channels."""
    bias: np.ndarray | None = None

    parameter_names = ("weight", "bias")

    def starting_weights(self, shape: Shape, initialiser: Initialiser) -> Parameters:
        weight, bias = initialiser.weight_and_bias(self.weight.shape)
        return {"weight": weight} if self.bias is None else {"weight": weight, "bias": bias}

    def with_standardising_absorbed(self, mean: np.ndarray, deviation: np.ndarray) -> Layer | None:
        if self.bias is None and mean.any():
            return None
        by_channel = self.weight.astype(np.float64).reshape(len(self.weight), len(mean), -1)
        scaled = by_channel / deviation[:, None]
        bias = None if self.bias is None else self.bias - scaled.sum(2) @ mean
        return self.replace(weight=scaled.reshape(self.weight.shape), bias=bias)
