"""Layers that pick or weigh each pixel's channels."""

from collections.abc import Sequence

import numpy as np

from convtool.arithmetic.pointwise import luma, scratch_for
from convtool.channels import Channels, Values
from convtool.errors import ConvtoolError
from convtool.layers.layer import PIXEL, Layer, Part, Window, require_maps
from convtool.terms import Shape, dimensions


class Take(Layer):
    """(C, H, W) to these maps, in this order."""

    maps: Sequence[int]

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape)
        if max(self.maps) >= shape[0]:
            raise ConvtoolError(f"there is no map {max(self.maps)}; there are {shape[0]}, counted from 0")
        return len(self.maps), *shape[1:]

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def forward(self, x: np.ndarray) -> np.ndarray:
        maps = self.maps
        return x[:, maps.start : maps.stop : maps.step] if isinstance(maps, range) else x.take(maps, 1)

    def part(self, maps: Sequence[int], shape: Shape) -> Part:
        return Part([], [self.maps[at] for at in maps])

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels.select(self.maps, shape[0])


def taking(maps: Sequence[int], count: int) -> list[Layer]:
    """The layers that leave these maps out of `count`: none, if that is all of them."""
    run = range(maps[0], maps[-1] + 1)
    return [] if list(maps) == list(range(count)) else [Take(run if list(maps) == list(run) else maps)]


class Gray(Layer):
    """(C, H, W) to (1, H, W): the luma of three channels, or the sum of any other number."""

    def output_shape(self, shape: Shape) -> Shape:
        return 1, *shape[1:]

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def passes(self, shape: Shape, channels: Channels) -> list[Layer]:
        is_first_plane = shape[0] == 1 or (shape[0] == 3 and channels.equal_planes)
        return taking([0], shape[0]) if is_first_plane else [self]

    def forward(self, x: np.ndarray) -> np.ndarray:
        return luma(x) if x.shape[1] == 3 else x.sum(1, np.float64, keepdims=True).astype(np.float32)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels.as_maps()._replace(
            brightness=channels.brightness and shape[0] in (1, 3),
            values=channels.values.at_most(Values.SAME_UNIT),
        )


class Rescale(Layer):
    """x * scale + shift, with one value of each for all the channels, or one for each."""

    scale: np.ndarray
    shift: np.ndarray

    parameter_names = ("scale", "shift")

    def output_shape(self, shape: Shape) -> Shape:
        if len(self.scale) not in (1, shape[0]):
            raise ConvtoolError(f"it has {len(self.scale)} values, but the input is {dimensions(shape)}")
        return shape

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def forward(self, x: np.ndarray) -> np.ndarray:
        along_channels = (-1, 1, 1)[: x.ndim - 1]
        out: np.ndarray = np.multiply(x, self.scale.reshape(along_channels), out=scratch_for(x))
        out += self.shift.reshape(along_channels)
        return out

    def part(self, maps: Sequence[int], shape: Shape) -> Part:
        own = np.asarray(maps) % len(self.scale)
        return Part([Rescale(self.scale[own], self.shift[own])], maps)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        alike = bool(np.ptp(self.scale) == np.ptp(self.shift) == 0)
        kind = "colour" if channels.kind == "grey" and not alike else channels.kind
        return channels._replace(
            kind=kind,
            brightness=False,
            rectified=False,
            values=Values.UNRELATED,
            equal_planes=channels.equal_planes and alike,
        )
