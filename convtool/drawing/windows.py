"""Which input pixels and weights make each value of a convolution, a pool or a median.

A line is a row or a column. A tap is one of the places in a window at which a pixel is read.
"""

from typing import NamedTuple

import numpy as np

from convtool.arithmetic.padding import copied_lines
from convtool.layers.convolution import Convolution
from convtool.layers.pooling import Median, Pooling
from convtool.terms import LUMA, Shape

WindowedLayer = Convolution | Pooling | Median
OUTSIDE = -1  # This index stands for a line of zeros, or for one that takes no part in a pool.


class Taps(NamedTuple):
    """Where a layer's windows fall along one axis of its padded input."""

    source_lines: np.ndarray
    """For each padded line, the input line that it holds, or `OUTSIDE`."""
    padding_before: int
    padded_lines: np.ndarray
    """The padded lines under each window, as (outputs, taps)."""

    @property
    def input_lines(self) -> np.ndarray:
        """The input lines under each window, as (outputs, taps)."""
        return np.asarray(self.source_lines[self.padded_lines])


def taps_of(layer: WindowedLayer, shape: Shape) -> tuple[Taps, Taps]:
    """Return the taps along the rows and along the columns of an input of shape (C, H, W)."""
    return _taps_along(0, layer, shape), _taps_along(1, layer, shape)


def _taps_along(axis: int, layer: WindowedLayer, shape: Shape) -> Taps:
    window = layer.window(shape)
    length = shape[1 + axis]
    before, after = window.pads[axis]
    lines = np.arange(-before, length + after)
    source_lines = copied_lines(lines, length, window.border or "zero")
    if window.border in ("zero", None):
        source_lines[source_lines != lines] = OUTSIDE
    dilation = layer.sliding.dilation[axis] if isinstance(layer, Convolution) else 1
    starts = np.arange(window.output_size(shape[1:])[axis]) * window.stride[axis]
    offsets = np.arange(0, window.extent[axis], dilation)
    return Taps(source_lines, before, starts[:, None] + offsets)


def gather_lines(
    layer: WindowedLayer, image: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Take these rows and columns of a (C, H, W) image. Those `OUTSIDE` hold 0, or NaN for a pool."""
    fill = np.nan if isinstance(layer, Pooling) else 0
    # `OUTSIDE` is -1, so it picks the row and the column that are added here.
    extended = np.pad(image, [(0, 0), (0, 1), (0, 1)], constant_values=fill)
    return np.asarray(extended[:, rows][:, :, columns])


def weighs_luma(layer: WindowedLayer, channel_count: int) -> bool:
    """Tell whether a layer weighs red, green and blue into their luma, given so many channels."""
    return isinstance(layer, Convolution) and layer.sees_luma and channel_count == 3


def simplified_input(layer: WindowedLayer, image: np.ndarray) -> np.ndarray:
    """Return a (C, H, W) image as it is, or as one channel if it is grey and the layer takes its luma.

    The luma of a grey picture is any one of its planes, which makes a far shorter sum.
    """
    if not weighs_luma(layer, len(image)):
        return image
    is_grey = all(np.array_equal(image[0], plane, equal_nan=True) for plane in image)
    return image[:1] if is_grey else image


def channels_behind(layer: WindowedLayer, channel_count: int, map_number: int) -> list[int]:
    """List the input channels that a map is made from."""
    if isinstance(layer, Convolution) and not layer.sliding.per_channel:
        return list(range(channel_count))
    return [map_number % channel_count]


def filter_behind(layer: Convolution, channel_count: int, map_number: int) -> tuple[np.ndarray, float | None]:
    """Return a map's kernels and its bias.

    The kernels are (channels, kh, kw), with one for each of `channels_behind`. They are already turned if the
    layer turns them, so they multiply a window value by value.
    """
    if layer.sliding.per_channel:
        index, channel = divmod(map_number, channel_count)
        kernels = layer.kernels.weights[index]
        kernels = kernels[channel % len(kernels)][None]
    else:
        index = map_number
        kernels = layer.kernels.weights[index]
        if layer.sees_luma:
            shares = LUMA if channel_count == 3 else [1] * channel_count
            kernels = kernels * np.array(shares, np.float32)[:, None, None]
    bias = None if layer.bias is None else float(layer.bias[index])
    return kernels, bias


def method_of(layer: WindowedLayer) -> str:
    """Name what a pool or a median takes of each window, such as "max"."""
    assert not isinstance(layer, Convolution)
    return layer.method if isinstance(layer, Pooling) else "median"
