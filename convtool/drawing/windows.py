"""Which input pixels and weights make each value of a convolution or a pool."""

from typing import NamedTuple

import numpy as np

from convtool.arithmetic.padding import copied_lines
from convtool.layers.convolution import Convolution
from convtool.layers.layer import Layer
from convtool.layers.pooling import Median, Pooling
from convtool.terms import LUMA, Shape

Sliding = Convolution | Pooling | Median
OUTSIDE = -1  # a line of zeros, or one that takes no part in a pool


class Taps(NamedTuple):
    """Along one axis of the padded input."""

    sources: np.ndarray  # the input line that each padded line holds
    before: int  # how many lines of padding come first
    places: np.ndarray  # (outputs, taps): the padded lines under each window

    @property
    def lines(self) -> np.ndarray:
        """(outputs, taps): the input lines under each window."""
        return np.asarray(self.sources[self.places])


def taps_of(layer: Sliding, shape: Shape) -> tuple[Taps, Taps]:
    """Down and across."""
    window, axes = layer.window(shape), []
    dilation = layer.sliding.dilation if isinstance(layer, Convolution) else (1, 1)
    for axis, outputs in enumerate(window.output_size(shape[1:])):
        (before, after), length = window.pads[axis], shape[1 + axis]
        lines = np.arange(-before, length + after)
        sources = copied_lines(lines, length, window.border or "zero")
        if window.border in ("zero", None):
            sources[sources != lines] = OUTSIDE
        starts = np.arange(outputs)[:, None] * window.stride[axis]
        places = starts + np.arange(0, window.extent[axis], dilation[axis])
        axes.append(Taps(sources, before, places))
    return axes[0], axes[1]


def gathered(layer: Layer, image: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """These lines of (C, H, W), with 0 outside; or NaN, for a pool."""
    outside = np.nan if isinstance(layer, Pooling) else 0
    return np.asarray(
        np.pad(image, [(0, 0), (0, 1), (0, 1)], constant_values=outside)[:, rows][:, :, columns]
    )


def as_seen(layer: Sliding, image: np.ndarray) -> np.ndarray:
    """The luma of a grey picture is any one of its planes, which makes a far shorter sum."""
    sees_luma = isinstance(layer, Convolution) and layer.sees_luma and len(image) == 3
    return image[:1] if sees_luma and all(np.array_equal(image[0], plane, True) for plane in image) else image


def channels_behind(layer: Sliding, count: int, map_number: int) -> list[int]:
    """Of `count` input channels, those that a map is made from."""
    mixes = isinstance(layer, Convolution) and not layer.sliding.per_channel
    return list(range(count)) if mixes else [map_number % count]


def filter_behind(layer: Convolution, count: int, map_number: int) -> tuple[np.ndarray, float | None]:
    """A kernel for each of those channels, as it lies on the image, and the bias."""
    index, channel = divmod(map_number, count) if layer.sliding.per_channel else (map_number, 0)
    kernels = layer.kernels.weights[index]
    if layer.sliding.per_channel:
        kernels = kernels[channel % len(kernels)][None]
    elif layer.sees_luma:
        kernels = kernels * np.array(LUMA if count == 3 else [1] * count, np.float32)[:, None, None]
    return kernels, None if layer.bias is None else float(layer.bias[index])


def method_of(layer: Pooling | Median) -> str:
    return layer.method if isinstance(layer, Pooling) else "median"
