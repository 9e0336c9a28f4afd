"""What every layer can do."""

from typing import ClassVar, NamedTuple

from convtool.engine.maps import Maps, Traits
from convtool.errors import ConvtoolError
from convtool.terms import Pair, Shape, dimensions


class Window(NamedTuple):
    extent: Pair
    stride: Pair


class Cost(NamedTuple):
    parameters: int = 0
    weights_per_filter: int = 0
    multiply_adds: int = 0


class Layer:
    """An immutable step from maps to maps, checked when it is built."""

    mixes_channels: ClassVar[bool] = False

    def output_shape(self, shape: Shape) -> Shape:
        """The shape that comes out, or an error if this one cannot go in."""
        return shape

    def output_traits(self, traits: Traits, shape: Shape) -> Traits:
        return Traits(colour=traits.colour and not self.mixes_channels)

    def apply(self, source: Maps) -> Maps:
        """The maps that come out. Their rows are computed when read, unless the layer needs whole maps."""
        raise NotImplementedError

    def apply_part(self, source: Maps, channels: slice) -> Maps:
        """Only these output channels. Unless the layer mixes channels, the source holds only them too."""
        maps = self.apply(source)
        return maps.select(channels) if self.mixes_channels else maps

    def window(self, shape: Shape) -> Window:
        """The input pixels behind one output."""
        return Window((1, 1), (1, 1))

    def cost(self, shape: Shape) -> Cost:
        return Cost()


def require_maps(shape: Shape) -> None:
    if len(shape) != 3:
        raise ConvtoolError(f"it needs maps, but gets a flat vector of {dimensions(shape)}")


def same_padding(length: int, extent: int, stride: int, extra_after: bool) -> Pair:
    """The padding before and after that gives ceil(length / stride) outputs."""
    total = max(0, (length - 1) // stride * stride + extent - length)
    less, more = total // 2, total - total // 2
    return (less, more) if extra_after else (more, less)
