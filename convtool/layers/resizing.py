"""Layers that bring maps to another size."""

import math
from collections.abc import Sequence

import numpy as np

from convtool.arithmetic.resampling import nearest_pixels, reach, resample
from convtool.channels import Channels, Placement
from convtool.layers.layer import EachMap, Layer, Pointwise, Prepared
from convtool.layers.pooling import Pooling
from convtool.layers.window import Window
from convtool.terms import Pads, Pair, Shape


class Resize(EachMap):
    """Resize by `box`, `bilinear`, `bicubic` or `nearest`, as Pillow does."""

    size: Pair
    method: str = "bilinear"
    view: Placement | None = None
    """Where the output lies on the input. By default it covers all of it."""

    def output_shape(self, shape: Shape) -> Shape:
        return shape[0], *self.size

    def placement(self, shape: Shape) -> Placement:
        return self.view or Placement(step=(shape[1] / self.size[0], shape[2] / self.size[1]))

    def window(self, shape: Shape) -> Window:
        """Return a rough window, which serves only to size the strips. `input_rows` is exact."""
        top, bottom = self.input_rows(shape, 0, 1)
        stride = max(1, math.floor(self.placement(shape).step[0]))
        return Window((bottom - top, 1), (stride, 1), border=None)

    def input_rows(self, shape: Shape, start: int, stop: int) -> Pair:
        (top, _), (step, _) = self.placement(shape)
        beyond = 0 if (top, step) == (0, 1) else reach(self.method, step)
        return math.floor(top + start * step) - beyond, math.ceil(top + stop * step) + beyond

    def passes(self, shape: Shape, channels: Channels) -> Sequence[Layer]:
        """Resize the columns first, so that no strip holds many rows at their full width."""
        shrinks_much = min(self.placement(shape).step) > 2 and self.method != "nearest"
        return self.columns_then_rows(shape) if shrinks_much else [self]

    def columns_then_rows(self, shape: Shape) -> list[Layer]:
        """Return two layers that do the same, one axis at a time."""
        (top, left), (down, across) = self.placement(shape)
        columns = self.replace(size=(shape[1], self.size[1]), view=Placement((0, left), (1, across)))
        rows = self.replace(view=Placement((top, 0), (down, 1)))
        return [columns, rows]

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self._stretch(x, self.placement(x.shape[1:]), 0, (0, self.size[0]))

    def prepare(self, shape: Shape, max_rows: int) -> Prepared:
        view = self.placement(shape)

        def compute(x: np.ndarray, rows: Pair, out: np.ndarray | None) -> np.ndarray:
            first_row = max(0, self.input_rows(shape, *rows)[0])
            return self._stretch(x, view, first_row, rows)

        return Prepared(compute)

    def _stretch(self, x: np.ndarray, view: Placement, first_row: int, rows: Pair) -> np.ndarray:
        """Compute these output rows from x, which starts at the input's `first_row`."""
        (top, left), (down, across) = view
        start, stop = rows
        if self.method == "nearest":
            lines = nearest_pixels(top, down, stop)[start:] - first_row
            columns = nearest_pixels(left, across, self.size[1])
            return np.asarray(x.take(lines, 2, mode="clip").take(columns, 3, mode="clip"))
        row_span = top + start * down - first_row, top + stop * down - first_row
        column_span = left, min(left + self.size[1] * across, x.shape[3])
        return resample(x, self.method, (stop - start, self.size[1]), row_span, column_span)


class AsBytes(Pointwise):
    """Round to the nearest of 256 levels from 0 to 1."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        levels: np.ndarray = np.floor(x * 255 + 0.5).clip(0, 255) / 255
        return levels

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels


class Pad(EachMap):
    """Put zeros around the maps."""

    pads: Pads

    def window(self, shape: Shape) -> Window:
        return Window(pads=self.pads)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x


def shrinking(shape: Shape, size: Pair) -> list[Layer]:
    """Return layers that shrink by area. Pooling takes the whole part of the ratio, which is most work."""
    window = _whole_factor(shape[1], size[0]), _whole_factor(shape[2], size[1])
    pooling = Pooling(window, method="mean", ceil=True)
    layers: list[Layer] = [] if window == (1, 1) else [pooling]
    return layers if pooling.output_shape(shape)[1:] == size else [*layers, Resize(size, "box")]


def _whole_factor(length: int, target: int) -> int:
    """Return the window that leaves `target` outputs, counting a ragged one, or else a few more."""
    factor = math.ceil(length / target)
    return factor if math.ceil(length / factor) == target else max(1, length // target)


def enlarging(shape: Shape, size: Pair) -> Layer:
    """Return a layer that makes each pixel a cell. An output takes the cell at its top left corner."""
    down, across = shape[1] / size[0], shape[2] / size[1]
    just_inside = 0.25 / max(size)
    corner = just_inside - down / 2, just_inside - across / 2
    return Resize(size, "nearest", Placement(corner, (down, across)))
