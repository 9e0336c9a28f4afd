"""Layers that pick or weigh each pixel's channels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from convtool.arithmetic.pointwise import luma, scratch_for
from convtool.channels import Channels, Values
from convtool.errors import ConvtoolError
from convtool.layers.layer import EachPixel, Layer, Part
from convtool.terms import Shape, dimensions

if TYPE_CHECKING:
    from convtool.onnx_format.builder import GraphBuilder


class Take(EachPixel):
    """Keep only these maps, in this order."""

    maps: Sequence[int]

    def output_shape(self, shape: Shape) -> Shape:
        if max(self.maps) >= shape[0]:
            raise ConvtoolError(f"there is no map {max(self.maps)}; there are {shape[0]}, counted from 0")
        return len(self.maps), *shape[1:]

    def forward(self, x: np.ndarray) -> np.ndarray:
        if isinstance(self.maps, range):  # A slice needs no copy.
            return x[:, self.maps.start : self.maps.stop : self.maps.step]
        return x.take(self.maps, 1)

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        return graph.add("Gather", x, list(self.maps), axis=1)

    def part(self, maps: Sequence[int], shape: Shape) -> Part:
        return Part([], [self.maps[index] for index in maps])

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels.select(self.maps, shape[0])


def layers_to_take(maps: Sequence[int], count: int) -> list[Layer]:
    """Return the layers that keep only these of `count` maps. To keep them all takes no layer."""
    if list(maps) == list(range(count)):
        return []
    run = range(maps[0], maps[-1] + 1)
    return [Take(run if list(maps) == list(run) else maps)]


class Gray(EachPixel):
    """Make one map: the luma of three channels, or the sum of any other number of them."""

    def output_shape(self, shape: Shape) -> Shape:
        return 1, *shape[1:]

    def passes(self, shape: Shape, channels: Channels) -> list[Layer]:
        equals_first_plane = shape[0] == 1 or (shape[0] == 3 and channels.equal_planes)
        return layers_to_take([0], shape[0]) if equals_first_plane else [self]

    def forward(self, x: np.ndarray) -> np.ndarray:
        if x.shape[1] == 3:
            return luma(x)
        return np.asarray(x.sum(1, np.float64, keepdims=True), np.float32)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels.as_maps()._replace(
            brightness=channels.brightness and shape[0] in (1, 3),
            values=channels.values.at_most(Values.SAME_UNIT),
        )


class Rescale(EachPixel):
    """Compute x * scale + shift. Both have one value for all the channels, or one for each."""

    scale: np.ndarray
    shift: np.ndarray

    parameter_names = ("scale", "shift")

    def output_shape(self, shape: Shape) -> Shape:
        if len(self.scale) not in (1, shape[0]):
            raise ConvtoolError(f"it has {len(self.scale)} values, but the input is {dimensions(shape)}")
        return shape

    def forward(self, x: np.ndarray) -> np.ndarray:
        out: np.ndarray = np.multiply(x, along_channels(self.scale, x.shape[1:]), out=scratch_for(x))
        out += along_channels(self.shift, x.shape[1:])
        return out

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        scaled = graph.add("Mul", x, along_channels(self.scale, shape))
        return graph.add("Add", scaled, along_channels(self.shift, shape))

    def part(self, maps: Sequence[int], shape: Shape) -> Part:
        indices = np.asarray(maps) % len(self.scale)
        return Part([Rescale(self.scale[indices], self.shift[indices])], maps)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        treats_all_alike = bool(np.ptp(self.scale) == np.ptp(self.shift) == 0)
        after = channels._replace(brightness=False, rectified=False, values=Values.UNRELATED)
        return after if treats_all_alike else after.with_unequal_planes()


def along_channels(values: np.ndarray, shape: Shape) -> np.ndarray:
    """Reshape a value for each channel so that it broadcasts over maps or vectors of this shape."""
    return values if len(shape) == 1 else values.reshape(-1, 1, 1)
