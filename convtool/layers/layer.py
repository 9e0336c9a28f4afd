"""What every layer is. Only `forward` is needed; each other method opts into something."""

import math
from collections.abc import Callable, Sequence
from dataclasses import MISSING, FrozenInstanceError, dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from convtool.arithmetic.pointwise import read_only
from convtool.channels import Channels, Placement, Values
from convtool.errors import ConvtoolError
from convtool.terms import Pair, Shape, dimensions

Survey = Callable[[Callable[[np.ndarray], Any]], list[Any]]
"""Calls a function on each piece of a layer's input, and lists what it returns."""


class Window(NamedTuple):
    """The input pixels behind one output."""

    extent: Pair = (1, 1)
    stride: Pair = (1, 1)
    pads: tuple[Pair, Pair] = ((0, 0), (0, 0))  # above and below, left and right
    border: str | None = "zero"  # what is put there; None gives the layer only the pixels that exist

    def output_size(self, size: Shape) -> Pair:
        rows, columns = (
            (length + sum(pads) - extent) // stride + 1
            for length, extent, stride, pads in zip(size, *self[:3], strict=True)
        )
        return rows, columns

    def span(self, axis: int, start: int, stop: int) -> Pair:
        """The input lines behind these output lines. They may lie outside the input."""
        first = start * self.stride[axis] - self.pads[axis][0]
        return first, first + (stop - start - 1) * self.stride[axis] + self.extent[axis]


PIXEL = Window()


class Cost(NamedTuple):
    parameters: int = 0
    weights_per_filter: int = 0
    multiply_adds: int = 0


class Prepared(NamedTuple):
    compute: Callable[[np.ndarray, Pair, np.ndarray | None], np.ndarray]
    """`forward`, given also which output rows these are, and perhaps an array that it may put them in."""
    row_unit: int = 1  # output rows come cheapest in multiples of this


class Part(NamedTuple):
    """Layers that make some of a layer's maps, from these of its input maps."""

    layers: Sequence["Layer"]
    inputs: Sequence[int]


@dataclass_transform(frozen_default=True, eq_default=False)
class Layer:
    """A subclass is a frozen dataclass. Shapes leave out the batch axis; arrays are float32 and have it."""

    parameter_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        # With one `__init__` for all. Generating the methods of each would slow every start by 4 ms.
        dataclass(init=False, eq=False, repr=False)(cls)

    def __init__(self, *values: Any, **named: Any) -> None:
        defaults = {field.name: field.default for field in fields(self)}  # type: ignore[arg-type]
        settings = defaults | dict(zip(list(defaults)[: len(values)], values, strict=True)) | named
        if len(settings) > len(defaults) or any(value is MISSING for value in settings.values()):
            raise TypeError(f"{type(self).__name__} takes {', '.join(defaults)}")
        vars(self).update(settings)
        self.__post_init__()

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to {name}; use `replace`")

    def __post_init__(self) -> None:
        # Its own read-only copies, so that nothing that was prepared from them can go stale.
        for name, array in self.parameters().items():
            if array.flags.writeable or array.dtype != np.float32:
                vars(self)[name] = read_only(array.astype(np.float32))

    def __repr__(self) -> str:
        shown = {key: getattr(value, "shape", value) for key, value in vars(self).items()}
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in shown.items())})"

    def forward(self, x: np.ndarray) -> np.ndarray:
        """From the input, padded as its window says. It may write over x, if that is writeable."""
        raise NotImplementedError

    def forward_batch(self, x: np.ndarray) -> np.ndarray:
        """`forward` for training, where an item's rounding may depend on the others."""
        return self.forward(x)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The loss's gradient at the input x, from that at the output y. It may write over `gradient`."""
        raise NotImplementedError

    def has_backward(self) -> bool:
        return type(self).backward is not Layer.backward

    def gradients(self, x: np.ndarray, gradient: np.ndarray) -> dict[str, np.ndarray]:
        """The loss's gradient at each parameter, from that at the output."""
        raise NotImplementedError

    def output_shape(self, shape: Shape) -> Shape:
        """The shape that comes out, or an error if this one cannot go in."""
        if len(shape) == 1 or (window := self.window(shape)) is None:
            return shape
        return shape[0], *window.output_size(shape[1:])

    def window(self, shape: Shape) -> Window | None:
        """With a window, the layer can be given strips. Without, it is given whole maps."""
        return None

    def part(self, maps: Sequence[int], shape: Shape) -> Part | None:
        """How to make only these maps. Without a way, all are made."""
        return None

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        """What still holds of the channels. By default, nothing."""
        return channels.as_maps()

    def parameters(self) -> dict[str, np.ndarray]:
        values = {name: getattr(self, name) for name in self.parameter_names}
        return {name: value for name, value in values.items() if value is not None}

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)  # type: ignore[type-var]

    def cost(self, shape: Shape) -> Cost:
        return Cost(sum(array.size for array in self.parameters().values()))

    def surveys(self) -> bool:
        """Whether it must measure its whole input, as for a mean, before it can work on strips."""
        return False

    def surveys_volume(self) -> bool:
        """Whether what it measures is shared by all the slices of a Z volume."""
        return False

    def fitted(self, survey: Survey) -> "Layer":
        """The layer that does the work once the input is measured."""
        raise NotImplementedError

    def passes(self, shape: Shape, channels: Channels) -> Sequence["Layer"]:
        """Simpler layers that do the same in turn."""
        return [self]

    def prepare(self, shape: Shape, most_rows: int) -> Prepared:
        """For work that all the strips of such an input share."""
        return Prepared(lambda x, rows, out: self.forward(x))

    def input_rows(self, shape: Shape, start: int, stop: int) -> Pair:
        return (self.window(shape) or PIXEL).span(0, start, stop)

    def placement(self, shape: Shape) -> Placement:
        """Where the output lies on the input. A pixel is centred on its window."""
        if (window := self.window(shape)) is None:
            _, height, width = self.output_shape(shape)
            return Placement(step=(shape[1] / height, shape[2] / width))
        top, left = (
            (extent - stride) / 2 - pads[0] for extent, stride, pads in zip(*window[:3], strict=True)
        )
        return Placement((top, left), window.stride)


class EachMap(Layer):
    """A layer that treats every map alone and alike, so that a photo stays in colour."""

    def part(self, maps: Sequence[int], shape: Shape) -> Part | None:
        return Part([self], maps)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels


class Pointwise(EachMap):
    """A function of each value."""

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels._replace(brightness=False, rectified=False, values=Values.UNRELATED)


def pass_on(layer: Layer, channels: Channels, shape: Shape) -> Channels:
    """What is known of the channels after a layer, and where they then lie."""
    after = layer.output_channels(channels, shape)
    if len(layer.output_shape(shape)) == 1:
        return Channels(names=after.names, rectified=after.rectified)
    return after._replace(placement=channels.placement.then(layer.placement(shape)))


def require_maps(shape: Shape) -> None:
    if len(shape) != 3:
        raise ConvtoolError(f"it needs maps, but gets a flat vector of {dimensions(shape)}")


def same_padding(length: int, extent: int, stride: int, extra_after: bool) -> Pair:
    """The padding before and after that gives ceil(length / stride) outputs."""
    total = max(0, (math.ceil(length / stride) - 1) * stride + extent - length)
    less, more = total // 2, total - total // 2
    return (less, more) if extra_after else (more, less)
