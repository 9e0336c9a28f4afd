"""Turn an array of numbers into the images that a model is fed.

An array does not say which of its axes holds the channels, or which value is white. `train`, `evaluate`,
`run` and `convtool.run` all settle both here, so a model gives one answer for an array wherever it is read.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from convtool.channels import Form
from convtool.files.picture import Picture, bare_channels, full_scale_of, picture_channels
from convtool.terms import Shape

ValueRange = tuple[float, float]
IMAGE_TYPES = "BbH"  # Only uint8, int8 and uint16 say how deep a picture is.
PICTURE_CHANNELS = (1, 3)
INTERLEAVED_CHANNELS = (1, 3, 4)  # A last axis of one of these lengths may be grey, RGB or RGBA.
UNIT_LIMIT = 2  # Floats up to here run from 0 to 1. The margin is for the overshoot of resizing.


class ArrayReading(NamedTuple):
    """What a model expects of an array."""

    channels: int | None = None
    """The number of channels that the training images had as stored, or None while they are being read."""
    shape: Shape = ()
    """The shape of one image of `x_train`, if the model was trained on an `.npz`."""
    float_scale: float = 1
    """The value that stands for white in an array of floats."""
    integer_scale: float | None = None
    """The value of white for integers whose type gives no depth. If it is None, the range decides."""
    white: float = 1
    """The value that the model wants white to be."""
    is_format_1: bool = False
    """A model that was saved in format 1 gets its inputs as it was trained on them: an `.npz` on the scale
    of its own `x_train`, and every TIFF as a picture."""

    def layout(self, shape: Shape, dtype: np.dtype) -> str:
        """Name the axes of an array, as in "NHWC". The array may hold one image or many."""
        if self.shape and shape[1:] == self.shape:
            return batch_layout(shape)
        if shape == self.shape:
            return batch_layout((1, *shape))[1:]
        if len(shape) < 3:
            return "HW"[-len(shape) :]
        channels_first = "NCHW"[-len(shape) :]
        channels_last = "NHWC"[-len(shape) :]
        if self.channels in PICTURE_CHANNELS:
            if shape[-3] in PICTURE_CHANNELS:
                return channels_first
            if shape[-1] in INTERLEAVED_CHANNELS:
                return channels_last
            if len(shape) == 3:
                return "NHW"
        elif shape[-3] == self.channels:
            return channels_first
        elif shape[-1] == self.channels:
            return channels_last
        return channels_last if holds_images(shape, dtype) else channels_first

    def scale(self, dtype: np.dtype, value_range: Callable[[], ValueRange]) -> float:
        """Return the value that stands for white. The whole array is scanned only if its range matters."""
        if dtype.char in IMAGE_TYPES or dtype.kind == "b":
            return full_scale_of(dtype)
        if dtype.kind == "f":
            return self.float_scale if self.float_scale == 1 or value_range()[1] > UNIT_LIMIT else 1
        if self.integer_scale is not None:
            return self.integer_scale
        low, high = value_range()
        if are_8_bit_levels((low, high)):
            return 255
        return self.white if high > UNIT_LIMIT else 1

    def has_alpha(self, layout: str, count: int) -> bool:
        """Tell whether an array with this many channels is RGBA."""
        return count == 4 and layout.endswith("C") and self.channels != 4

    def picture(self, array: np.ndarray, layout: str, scale: float) -> Picture:
        """Wrap an array, without a copy, as a picture whose samples are (N, C, H, W)."""
        missing_axes = "".join(axis for axis in "NCHW" if axis not in layout)
        axes = missing_axes + layout
        expanded = array[(np.newaxis,) * (4 - array.ndim)]
        planes = expanded.transpose([axes.index(axis) for axis in "NCHW"])
        count = planes.shape[1]
        if self.has_alpha(layout, count):
            return Picture(planes[:, :3], scale, picture_channels(3, array.dtype), alpha=planes[:, 3:])
        if count not in PICTURE_CHANNELS:
            # Loading multiplies only pictures by the model's white, so bands have it in their scale.
            return Picture(planes, scale / self.white, bare_channels(count))
        return Picture(planes, scale, picture_channels(count, array.dtype))

    def read(self, array: np.ndarray, layout: str | None = None) -> Picture:
        """Wrap a whole array that is in memory."""
        scale = self.scale(array.dtype, lambda: range_of(array))
        return self.picture(array, layout or self.layout(array.shape, array.dtype), scale)


def batch_layout(shape: Shape) -> str:
    """Name the axes of an array whose first axis is known to count the images."""
    if len(shape) == 3:
        return "NHW"
    return "NHWC" if shape[1] not in PICTURE_CHANNELS and shape[3] <= shape[1] else "NCHW"


def holds_images(shape: Shape, dtype: np.dtype) -> bool:
    """Tell whether an array is taken for images, not for maps, when no model says what to expect."""
    if len(shape) < 3:
        return len(shape) == 2 and dtype.char in "BH"
    # Maps that convtool saved with NumPy's usual header are not marked as maps. So float32 of the shape
    # (1, C, H, 4) is more likely maps that are 4 wide than one RGBA image.
    are_narrow_maps = len(shape) == 4 and (shape[0], shape[3], dtype.char) == (1, 4, "f")
    return shape[-1] in INTERLEAVED_CHANNELS and min(shape[-3:-1]) > 4 and not are_narrow_maps


def range_of(values: np.ndarray) -> ValueRange:
    """Return the least and the greatest value, leaving NaN out."""
    return np.fmin.reduce(values, None).item(), np.fmax.reduce(values, None).item()


def are_8_bit_levels(value_range: ValueRange) -> bool:
    """Tell whether values in this range are on a scale of 0 to 255, and not of 0 to 1."""
    low, high = value_range
    return low >= 0 and UNIT_LIMIT < high <= 255


def integer_depth(dtype: np.dtype, value_range: ValueRange) -> float:
    """Return the largest value of the depth that these integers need: 8 bits, or 16 and up."""
    low, high = value_range
    bits = int(max(high, -low)).bit_length()
    depth = 8 if bits <= 8 else max(bits, 16)
    return min(float(2**depth - 1), full_scale_of(dtype))


def form_of(picture: Picture) -> Form:
    """Return the form of a picture's maps, in which grey is three equal planes."""
    count = 3 if picture.channels.equal_planes else picture.samples.shape[1]
    return Form((count, *picture.samples.shape[2:]), picture.channels)


def images_of(batch: Picture, items: slice) -> Picture:
    """Return some of the images of a batch, without a copy."""
    alpha = None if batch.alpha is None else batch.alpha[items]
    return batch._replace(samples=batch.samples[items], alpha=alpha)
