"""Each channel to a mean of 0 and a deviation of 1, and that change folded into the first weights."""

from typing import NamedTuple

import numpy as np

from convtool.layers.layer import Layer
from convtool.training.samples import Samples

MEASURED_VALUES, FEWEST_MEASURED = 1 << 21, 64


class Standard(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray

    def applied(self, x: np.ndarray) -> np.ndarray:
        along_channels = (-1, 1, 1)[: x.ndim - 1]
        return np.asarray((x - self.mean.reshape(along_channels)) / self.deviation.reshape(along_channels))

    def folded_into(self, layer: Layer) -> Layer:
        """A convolution or dense layer that gives for raw values what this one does for standard ones."""
        parameters = layer.parameters()
        weight = parameters["weight"].astype(np.float64)
        scaled = weight.reshape(len(weight), len(self.mean), -1) / self.deviation[:, None]
        # A layer without a bias was trained with means of 0.
        bias = parameters["bias"] - scaled.sum(2) @ self.mean if "bias" in parameters else None
        return layer.replace(weight=scaled.reshape(weight.shape), bias=bias)


def standard_of(samples: Samples, items: np.ndarray) -> Standard:
    """From an even choice of these items."""
    count = max(FEWEST_MEASURED, MEASURED_VALUES // samples.values[0].size)
    pieces = np.array_split(
        chosen := items[:: max(1, len(items) // count)], min(len(chosen), FEWEST_MEASURED)
    )
    axes = (0, *range(2, samples.values.ndim))
    values = len(chosen) * samples.values[0, 0].size
    mean = np.sum([samples.floats(piece).sum(axes, np.float64) for piece in pieces], 0) / values
    centred = Standard(mean, np.ones_like(mean))
    deviation = np.sqrt(
        np.sum([np.square(centred.applied(samples.floats(piece))).sum(axes) for piece in pieces], 0) / values
    )
    # A channel that varies by no more than rounding is left as it is.
    deviation[deviation <= 1e-5 * np.abs(mean) + 1e-7 * deviation.max()] = 1
    return Standard(mean.astype(np.float32), deviation.astype(np.float32))
