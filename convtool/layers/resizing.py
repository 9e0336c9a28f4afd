"""Maps at another size."""

import math
from collections.abc import Sequence

import numpy as np

from convtool.arithmetic.resampling import nearest_pixels, reach, resample
from convtool.channels import Channels, Placement
from convtool.layers.layer import EachMap, Layer, Pointwise, Prepared, Window
from convtool.layers.pooling import Pooling
from convtool.terms import Pair, Shape


class Resize(EachMap):
    """By `box`, `bilinear`, `bicubic` or `nearest`, as Pillow does. It shows all the input, unless `view`
    places it."""

    size: Pair
    method: str = "bilinear"
    view: Placement | None = None

    def output_shape(self, shape: Shape) -> Shape:
        return shape[0], *self.size

    def placement(self, shape: Shape) -> Placement:
        return self.view or Placement(step=(shape[1] / self.size[0], shape[2] / self.size[1]))

    def window(self, shape: Shape) -> Window:
        """Roughly, which is enough to size the strips."""
        top, bottom = self.input_rows(shape, 0, 1)
        return Window((bottom - top, 1), (max(1, math.floor(self.placement(shape).step[0])), 1), border=None)

    def input_rows(self, shape: Shape, start: int, stop: int) -> Pair:
        (top, _), (step, _) = self.placement(shape)
        beyond = 0 if (top, step) == (0, 1) else reach(self.method, step)
        return math.floor(top + start * step) - beyond, math.ceil(top + stop * step) + beyond

    def passes(self, shape: Shape, channels: Channels) -> Sequence[Layer]:
        """The columns first, so that no strip holds many rows at full width."""
        is_steep = min(self.placement(shape).step) > 2 and self.method != "nearest"
        return self.columns_then_rows(shape) if is_steep else [self]

    def columns_then_rows(self, shape: Shape) -> list[Layer]:
        (top, left), (down, across) = self.placement(shape)
        columns = self.replace(size=(shape[1], self.size[1]), view=Placement((0, left), (1, across)))
        rows = self.replace(view=Placement((top, 0), (down, 1)))
        return [columns, rows]

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self._stretch(x, self.placement(x.shape[1:]), 0, (0, self.size[0]))

    def prepare(self, shape: Shape, most_rows: int) -> Prepared:
        view = self.placement(shape)
        return Prepared(
            lambda x, rows, out: self._stretch(x, view, max(0, self.input_rows(shape, *rows)[0]), rows)
        )

    def _stretch(self, x: np.ndarray, view: Placement, first_row: int, rows: Pair) -> np.ndarray:
        (top, left), (down, across), (start, stop) = *view, rows
        if self.method == "nearest":
            lines = nearest_pixels(top, down, stop)[start:] - first_row
            columns = nearest_pixels(left, across, self.size[1])
            return np.asarray(x.take(lines, 2, mode="clip").take(columns, 3, mode="clip"))
        spans = (
            (top + start * down - first_row, top + stop * down - first_row),
            (left, min(left + self.size[1] * across, x.shape[3])),
        )
        return resample(x, self.method, (stop - start, self.size[1]), *spans)


class AsBytes(Pointwise):
    """To the nearest of 256 levels from 0 to 1."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        levels: np.ndarray = np.floor(x * 255 + 0.5).clip(0, 255) / 255
        return levels

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels


class Pad(EachMap):
    """Zeros around the maps."""

    pads: tuple[Pair, Pair]

    def window(self, shape: Shape) -> Window:
        return Window(pads=self.pads)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x


def shrinking(shape: Shape, size: Pair) -> list[Layer]:
    """By area. Pooling takes the whole part of the ratio, which is most of the work."""
    window = _whole_factor(shape[1], size[0]), _whole_factor(shape[2], size[1])
    pooling = Pooling(window, method="mean", ceil=True)
    layers: list[Layer] = [] if window == (1, 1) else [pooling]
    return layers if pooling.output_shape(shape)[1:] == size else [*layers, Resize(size, "box")]


def _whole_factor(length: int, target: int) -> int:
    """The window that leaves `target` outputs, counting a ragged one, or else a few more."""
    factor = math.ceil(length / target)
    return factor if math.ceil(length / factor) == target else max(1, length // target)


def enlarging(shape: Shape, size: Pair) -> Layer:
    """Without smoothing: each pixel becomes a cell, and an output takes the cell at its top left corner."""
    down, across = shape[1] / size[0], shape[2] / size[1]
    just_inside = 0.25 / max(size)
    return Resize(
        size, "nearest", Placement((just_inside - down / 2, just_inside - across / 2), (down, across))
    )
