"""Layers that keep transparent and missing pixels from lending their colour. The last channel of their input
is each pixel's weight: its opacity, or 0 where it is missing."""

import numpy as np

from convtool.arithmetic.windows import over_windows
from convtool.layers.layer import PIXEL, Layer, Window
from convtool.terms import Pair, Shape


class Weigh(Layer):
    """Multiplies by the weight, and keeps it."""

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def forward(self, x: np.ndarray) -> np.ndarray:
        values, weight = x[:, :-1], x[:, -1:]
        return np.concatenate([np.where(weight > 0, values * weight, 0), weight], 1)


class _UsesWeight(Layer):
    def window(self, shape: Shape) -> Window:
        return PIXEL

    def output_shape(self, shape: Shape) -> Shape:
        return shape[0] - 1, *shape[1:]


class Unweigh(_UsesWeight):
    """After a blur of weighed values and their weights, this gives the mean of what can be seen."""

    gain: float  # the blur's sum

    def forward(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x[:, :-1] / x[:, -1:] * self.gain)


class Hide(_UsesWeight):
    value: float  # for the pixels of no weight

    def forward(self, x: np.ndarray) -> np.ndarray:
        return np.where(x[:, -1:] > 0, x[:, :-1], np.float32(self.value))


class Fill(_UsesWeight):
    """A pixel of no weight takes the mean of the others within `reach`."""

    reach: Pair

    def window(self, shape: Shape) -> Window:
        down, across = self.reach
        return Window((2 * down + 1, 2 * across + 1), pads=((down, down), (across, across)))

    def forward(self, x: np.ndarray) -> np.ndarray:
        down, across = self.reach
        own = x[:, :, down : x.shape[2] - down, across : x.shape[3] - across]
        if (seen := own[:, -1:] > 0).all():
            return own[:, :-1]
        sums = over_windows(np.add, Weigh().forward(x), self.window(()).extent, (1, 1))
        return np.where(seen, own[:, :-1], np.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:], 0))
