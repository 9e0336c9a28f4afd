"""The contract of a layer.

Only `forward` is required. A new layer usually also has `window`, `backward` and `to_onnx`; and if it has
weights, `starting_weights` and `gradients`. docs/architecture.md has an example. The rest are refinements.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, FrozenInstanceError, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, dataclass_transform

import numpy as np

from convtool import grammar
from convtool.arithmetic.padding import padded, unpadded
from convtool.arithmetic.pointwise import read_only
from convtool.channels import Channels, Form, Placement, Values, side_by_side
from convtool.errors import ConvtoolError
from convtool.layers.stage import Cost, Stage, widest
from convtool.layers.window import NO_PADS, PIXEL, Window
from convtool.terms import Pair, Shape, dimensions

if TYPE_CHECKING:
    from convtool.onnx_format.builder import GraphBuilder

Parameters = Mapping[str, np.ndarray]
OverStrips = Callable[[Callable[[np.ndarray], Any]], list[Any]]
"""Calls a function on each strip of a layer's input, and lists what it returns."""


class Initialiser(Protocol):
    """A source of random starting weights. `run` and `train` each have their own."""

    def weight_and_bias(self, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """Return weights of this shape, whose first axis counts the outputs, and a bias for each output."""


class Prepared(NamedTuple):
    """A layer that is ready for the strips of one input."""

    compute: Callable[[np.ndarray, Pair, np.ndarray | None], np.ndarray]
    """This is `forward`, given also the range of output rows, and perhaps an array to put them in."""
    row_unit: int = 1
    """Output rows are cheapest in multiples of this number."""


class Part(NamedTuple):
    """A way to make only some of a layer's maps: run `layers` on the input maps that `inputs` lists."""

    layers: Sequence["Layer"]
    inputs: Sequence[int]


class StoredLayer(NamedTuple):
    """A layer as a saved model holds it."""

    arguments: Sequence[str]
    tensors: Parameters
    map_names: Sequence[str] = ()


@dataclass_transform(frozen_default=True, eq_default=False)
class Layer:
    """A function from maps to maps. Each subclass is a frozen dataclass.

    Arrays are float32, of shape (N, C, H, W), or (N, K) once flat. A `shape` leaves out the N. A layer that
    reads several stages gets their maps side by side, along the channel axis.
    """

    parameter_names: ClassVar[tuple[str, ...]] = ()
    """The fields that hold its weights. They are learned, saved and counted."""

    def __init_subclass__(cls) -> None:
        # All layers share one `__init__`, since generating the methods of each would slow every start.
        dataclass(init=False, eq=False, repr=False)(cls)

    def __init__(self, *values: Any, **named: Any) -> None:
        defaults = {field.name: field.default for field in fields(self)}  # type: ignore[arg-type]
        given = dict(**dict(zip(defaults, values, strict=False)), **named)
        settings = defaults | given
        is_incomplete = any(value is MISSING for value in settings.values())
        if is_incomplete or max(len(values), len(settings)) > len(defaults):
            raise TypeError(f"{type(self).__name__} takes {', '.join(defaults)}")
        vars(self).update(settings)
        self.__post_init__()

    def __post_init__(self) -> None:
        # A layer keeps read-only copies of its weights, so that nothing prepared from them can go stale.
        for name, array in self.parameters().items():
            if array.flags.writeable or array.dtype != np.float32:
                vars(self)[name] = read_only(array.astype(np.float32))

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to {name}; use `replace`")

    def __repr__(self) -> str:
        settings = (f"{name}={getattr(value, 'shape', value)!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({', '.join(settings)})"

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these fields changed."""
        return replace(self, **changes)  # type: ignore[type-var]

    # These methods say what the layer computes.

    def forward(self, x: np.ndarray) -> np.ndarray:
        """Compute the output. x is already padded as the window says, and may be reused if writeable."""
        raise NotImplementedError

    def window(self, shape: Shape) -> Window | None:
        """Return the input pixels behind one output. A layer without a window is given whole maps."""
        return None

    def output_shape(self, shape: Shape) -> Shape:
        """Return the shape that comes out, or raise an error if this shape cannot go in."""
        window = None if len(shape) == 1 else self.window(shape)
        if window is None:
            return shape
        size = window.output_size(shape[1:])
        if min(size) < 1:
            raise ConvtoolError(
                f"its {dimensions(window.extent)} window is larger than the {dimensions(shape[1:])} input"
            )
        return shape[0], *size

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        """Return what still holds of the channels, such as colour and names. By default nothing does."""
        return channels.as_maps()

    def placement(self, shape: Shape) -> Placement:
        """Return where the output lies on the input. Without a window, it covers the input evenly."""
        if window := self.window(shape):
            return window.placement()
        _, height, width = self.output_shape(shape)
        return Placement(step=(shape[1] / height, shape[2] / width))

    def output_form(self, *inputs: Form) -> Form:
        """Return the shape and the channels that come out."""
        shape, channels = side_by_side(inputs)
        output_shape = self.output_shape(shape)
        after = self.output_channels(channels, shape)
        if len(output_shape) == 1:
            return Form(output_shape, Channels(names=after.names, rectified=after.rectified))
        return Form(output_shape, after._replace(placement=channels.placement.then(self.placement(shape))))

    def flattens(self) -> bool:
        """Tell whether it turns maps into a flat vector."""
        return False

    def gives_probabilities(self) -> bool:
        """Tell whether its values are probabilities."""
        return False

    def keeps_probabilities(self) -> bool:
        """Tell whether it only picks or averages values, so that probabilities stay probabilities."""
        return False

    def cost(self, shape: Shape) -> Cost:
        """Count its weights and its work."""
        return Cost(sum(array.size for array in self.parameters().values()))

    def stages(self, name: str, inputs: Sequence[Stage]) -> list[Stage]:
        """Describe its output. An imported model describes the stages inside it too."""
        shape = side_by_side([Form(stage.shape, Channels()) for stage in inputs]).shape
        output_shape = self.output_shape(shape)
        window = self.window(shape)
        previous = inputs[-1]
        placement = None
        if previous.placement is not None and len(output_shape) > 1:
            placement = previous.placement.then(self.placement(shape))
        field = widest([stage.field for stage in inputs]).through(window)
        input_names = tuple(stage.name for stage in inputs)
        cost = self.cost(shape)
        return [Stage(name, previous.shape, output_shape, input_names, cost, field, window, placement, self)]

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        """Add to a graph what `forward` does with the tensor x, and return the name of the result."""
        raise ConvtoolError("it has no ONNX form; leave it out, or export the layers before it with --layer")

    # These methods give the layer its weights.

    def parameters(self) -> dict[str, np.ndarray]:
        """Return the weights that it has, by the names of their fields."""
        values = {name: getattr(self, name) for name in self.parameter_names}
        return {name: value for name, value in values.items() if value is not None}

    def starting_weights(self, shape: Shape, initialiser: Initialiser) -> Parameters:
        """Return the parameters to start from, for an input of this shape."""
        raise NotImplementedError

    def needs_starting_weights(self) -> bool:
        """Tell whether it has parameters that the user did not supply. Training learns those."""
        return bool(self.parameter_names) and not self.parameters()

    def expects_zero_to_one(self) -> bool:
        """Tell whether its weights are random or trained, and so are made for pixels from 0 to 1."""
        return bool(self.parameter_names)

    def initialised(self, shape: Shape, initialiser: Initialiser) -> "Layer":
        """Return the layer with its starting weights."""
        return self.replace(**self.starting_weights(shape, initialiser))

    def build(self, inputs: Sequence[Form], initialiser: Initialiser) -> "Layer":
        """Return the layer that runs on such inputs, with whatever had to wait for their shape."""
        if self.needs_starting_weights():
            return self.initialised(side_by_side(inputs).shape, initialiser)
        return self

    def arguments(self, keys: Sequence[str]) -> list[str]:
        """Write its settings as `--net` does. The first is bare, and the others appear only if changed."""
        arguments = []
        for position, key in enumerate(keys):
            field = key.replace("-", "_")
            value = getattr(self, field)
            if position == 0:
                arguments.append(grammar.format_argument("", value))
            elif value != getattr(type(self), field, None):
                arguments.append(grammar.format_argument(key, value))
        return arguments

    def stored(self, keys: Sequence[str]) -> StoredLayer:
        """Return what a saved model holds of it. `keys` are those of its row in the table of layers."""
        return StoredLayer(self.arguments(keys), self.parameters())

    @classmethod
    def restored(cls, stored: StoredLayer, readers: Mapping[str, grammar.Reader], **fixed: Any) -> "Layer":
        """Undo `stored`. `fixed` are the fields that its row in the table of layers sets."""
        layer = cls(**fixed, **grammar.read_arguments(stored.arguments, readers))
        if missing := [name for name in cls.parameter_names if name not in stored.tensors]:
            raise ConvtoolError(f"there is no float32 tensor for its {missing[0]}")
        return layer.replace(**{name: stored.tensors[name] for name in cls.parameter_names})

    def with_map_names(self, names: Sequence[str]) -> "Layer":
        """Return the layer with these names for its maps, if it can keep names."""
        return self

    # These methods train it, and the layers before it.

    def pad(self, x: np.ndarray) -> np.ndarray:
        """Pad a whole batch as the window says. In `run`, the engine pads each strip instead."""
        window = self.window(x.shape[1:])
        if window is None or window.border is None or window.pads == NO_PADS:
            return x
        return padded(x, window.pads, window.border)

    def unpad(self, gradient: np.ndarray, shape: Shape) -> np.ndarray:
        """Turn the gradient at the padded input into the gradient at the input, which has this shape."""
        window = self.window(shape)
        if window is None or window.border is None or window.pads == NO_PADS:
            return gradient
        return unpadded(gradient, window.pads, window.border)

    def forward_batch(self, x: np.ndarray) -> np.ndarray:
        """Do `forward` for training, where it is faster to let an item's rounding depend on the others."""
        return self.forward(x)

    def for_training_step(self, x: np.ndarray, rng: "np.random.Generator") -> "Layer":
        """Return the layer that takes its place in one step of training, if it is random like dropout."""
        return self

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Turn the gradient at the output y into that at the padded input x. It may reuse `gradient`."""
        raise NotImplementedError

    def has_backward(self) -> bool:
        """Tell whether gradients can pass back through it."""
        return type(self).backward is not Layer.backward

    def gradients(self, x: np.ndarray, gradient: np.ndarray) -> Parameters:
        """Return the loss's gradient at each parameter, given the padded input and the output's gradient."""
        raise NotImplementedError(f"{type(self).__name__} has weights to learn, so it needs `gradients`")

    def with_standardising_absorbed(self, mean: np.ndarray, deviation: np.ndarray) -> "Layer | None":
        """Return a layer that gives for x what this one gives for (x - mean) / deviation, if there is one.

        Each has a value for every channel. Padding counts as part of x.
        """
        return None

    def without_padding(self) -> "Layer":
        """Return the layer for an input that is already padded. Only a layer that absorbs a mean needs it."""
        raise NotImplementedError

    def is_increasing(self) -> bool:
        """Tell whether it maps each value alone, and never reverses the order of two values."""
        return False

    def takes_maximum(self) -> bool:
        """Tell whether it takes the maximum of each window, and so may go before an increasing layer."""
        return False

    # These methods are for a layer that must measure its whole input first, as a mean threshold does.

    def needs_statistics(self) -> bool:
        """Tell whether it must measure its whole input before it can work on strips."""
        return False

    def shares_statistics_in_volume(self) -> bool:
        """Tell whether it measures all the slices of a Z volume together."""
        return False

    def with_statistics(self, over_strips: OverStrips) -> "Layer":
        """Measure the input, and return the layer that then does the work."""
        raise NotImplementedError

    # These methods keep transparent and missing pixels out of what `apply` computes.

    def as_blur(self) -> "tuple[Layer, float] | None":
        """If it takes a weighted mean, return a layer that does so to each map, and its weights' sum."""
        return None

    def skipping_one_value(self) -> "tuple[Layer, float] | None":
        """Return a layer that does the same but passes over pixels of one value, and that value."""
        return None

    # These methods only make it faster, or let it use less memory.

    def part(self, maps: Sequence[int], shape: Shape) -> Part | None:
        """Return a way to make only these of its maps. Without one, all of them are made."""
        return None

    def passes(self, shape: Shape, channels: Channels) -> Sequence["Layer"]:
        """Return simpler layers that do the same one after another."""
        return [self]

    def prepare(self, shape: Shape, max_rows: int) -> Prepared:
        """Do the work that all the strips of such an input share."""
        return Prepared(lambda x, rows, out: self.forward(x))

    def input_rows(self, shape: Shape, start: int, stop: int) -> Pair:
        """Return the range of input rows behind these output rows."""
        return (self.window(shape) or PIXEL).span(0, start, stop)


class EachMap(Layer):
    """A layer that treats every map alone and alike, so that a photo stays in colour.

    It cannot have a weight for each map. Unless it says otherwise, it keeps the range of its input.
    """

    def part(self, maps: Sequence[int], shape: Shape) -> Part | None:
        return Part([self], maps)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels


class EachPixel(Layer):
    """A layer that computes each pixel from the channels of that pixel alone."""

    def window(self, shape: Shape) -> Window:
        return PIXEL


class Pointwise(EachMap, EachPixel):
    """A layer that computes each value from that value alone."""

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels._replace(brightness=False, rectified=False, values=Values.UNRELATED)


def require_maps(shape: Shape) -> None:
    """Raise an error if this is the shape of a flat vector."""
    if len(shape) != 3:
        raise ConvtoolError(f"it needs maps, but gets a flat vector of {dimensions(shape)}")
