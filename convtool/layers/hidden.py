"""Layers that keep transparent and missing pixels from lending their colour to their neighbours.

The last channel of their input is each pixel's visibility: its opacity, or 0 where it is missing.
"""

import numpy as np

from convtool.arithmetic.windows import over_windows
from convtool.layers.layer import EachPixel
from convtool.layers.window import Window
from convtool.terms import Pair, Shape


class Premultiply(EachPixel):
    """Multiply the values by the visibility, and keep that as the last channel."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        values, visibility = x[:, :-1], x[:, -1:]
        return np.concatenate([np.where(visibility > 0, values * visibility, 0), visibility], 1)


class _DropsVisibility(EachPixel):
    def output_shape(self, shape: Shape) -> Shape:
        return shape[0] - 1, *shape[1:]


class Unpremultiply(_DropsVisibility):
    """Divide by the visibility. After `Premultiply` and a blur, that gives the mean of what can be seen."""

    gain: float
    """The sum of the blur's weights."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x[:, :-1] / x[:, -1:] * self.gain)


class Hide(_DropsVisibility):
    """Set the hidden pixels to one value."""

    value: float

    def forward(self, x: np.ndarray) -> np.ndarray:
        return np.where(x[:, -1:] > 0, x[:, :-1], np.float32(self.value))


class Fill(_DropsVisibility):
    """Give each hidden pixel the mean of the visible ones within `reach`."""

    reach: Pair

    def window(self, shape: Shape) -> Window:
        down, across = self.reach
        return Window((2 * down + 1, 2 * across + 1), pads=((down, down), (across, across)))

    def forward(self, x: np.ndarray) -> np.ndarray:
        down, across = self.reach
        centre = x[:, :, down : x.shape[2] - down, across : x.shape[3] - across]
        is_visible = centre[:, -1:] > 0
        if is_visible.all():
            return centre[:, :-1]
        sums = over_windows(np.add, Premultiply().forward(x), self.window(()).extent, (1, 1))
        means = np.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:], 0)
        return np.where(is_visible, centre[:, :-1], means)
