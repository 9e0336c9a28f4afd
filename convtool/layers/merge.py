"""The layer that joins an earlier stage with the current one."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from convtool.channels import Channels, Form, Values
from convtool.errors import ConvtoolError
from convtool.layers.layer import EachPixel, Initialiser, Layer
from convtool.terms import Shape, dimensions

if TYPE_CHECKING:
    from convtool.onnx_format.builder import GraphBuilder

Slope = np.ndarray | float


class Operation(NamedTuple):
    """Arithmetic on each pair of values: `a` from the earlier stage, and `b` from the current one."""

    compute: Callable[[np.ndarray, np.ndarray], np.ndarray]
    slopes: Callable[[np.ndarray, np.ndarray], tuple[Slope, Slope]]
    """It gives the derivatives by `a` and by `b`."""
    onnx_operator: str


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # 0/0 is 0 here, since NaN would turn a valid pixel into a missing one.
    quotient = np.divide(a, b)
    np.copyto(quotient, 0, where=(a == 0) & (b == 0))
    return np.asarray(quotient)


def _slopes_of_quotient(a: np.ndarray, b: np.ndarray) -> tuple[Slope, Slope]:
    # A zero divisor passes no gradient back, since one black pixel would otherwise make every weight NaN.
    inverse = np.divide(1, b, out=np.zeros_like(b), where=b != 0)
    return inverse, -a * inverse * inverse


def _slopes_of_maximum(a: np.ndarray, b: np.ndarray) -> tuple[Slope, Slope]:
    # Equal values share the gradient, as they do in PyTorch.
    share_of_a = np.heaviside(a - b, np.float32(0.5))
    return share_of_a, 1 - share_of_a


OPERATIONS = {
    "add": Operation(np.add, lambda a, b: (1, 1), "Add"),
    "subtract": Operation(np.subtract, lambda a, b: (1, -1), "Sub"),
    "multiply": Operation(np.multiply, lambda a, b: (b, a), "Mul"),
    "divide": Operation(_divide, _slopes_of_quotient, "Div"),
    "min": Operation(np.minimum, lambda a, b: _slopes_of_maximum(b, a), "Min"),
    "max": Operation(np.maximum, _slopes_of_maximum, "Max"),
}


class Merge(EachPixel):
    """Join two stages of one size, by `concat` or one of the `OPERATIONS`. The earlier stage comes first.

    If either stage has a single map, that map is used with every map of the other.
    """

    operation: str = "add"
    earlier_maps: int = 0
    """How many of the maps that it gets side by side are the earlier stage's. `build` sets it."""

    def build(self, inputs: Sequence[Form], initialiser: Initialiser) -> Layer:
        earlier, current = inputs
        if advice := self._advice_on(earlier, current):
            raise ConvtoolError(
                f"the earlier stage is {dimensions(earlier.shape)}, but the current one is "
                f"{dimensions(current.shape)}; {advice}"
            )
        return self.replace(earlier_maps=earlier.shape[0])

    def _advice_on(self, earlier: Form, current: Form) -> str | None:
        """Say what to change, if two stages cannot be merged."""
        counts = earlier.shape[0], current.shape[0]
        is_picture = earlier.channels.has_luma(counts[0])
        if len(earlier.shape) != len(current.shape):
            return "name a flat stage with `with=`, or merge before `flatten`"
        if earlier.shape[1:] != current.shape[1:]:
            if earlier.channels.placement.step != current.channels.placement.step:
                return "a stride or a pool lies between them, so name a stage after it with `with=`"
            colours = " and the colours with per-channel" if is_picture and counts[1] == 1 else ""
            return f"keep the size with mode=same{colours}, or name another stage with `with=`"
        if self.operation == "concat" or counts[0] == counts[1] or 1 in counts:
            return None
        if len(current.shape) == 1:
            return "give both the same length"
        hint = ", as --gray does" if is_picture else ""
        return (
            f"name another stage with `with=`, or give both as many maps, or one of them a single map{hint}"
        )

    def output_shape(self, shape: Shape) -> Shape:
        if self.operation == "concat":
            return shape
        return max(self.earlier_maps, shape[0] - self.earlier_maps), *shape[1:]

    def forward(self, x: np.ndarray) -> np.ndarray:
        if self.operation == "concat":
            return x
        return np.asarray(OPERATIONS[self.operation].compute(*np.split(x, [self.earlier_maps], 1)))

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        if self.operation == "concat":
            return gradient
        operands = np.split(x, [self.earlier_maps], 1)
        result = np.empty_like(x)
        slopes = OPERATIONS[self.operation].slopes(*operands)
        for out, slope in zip(np.split(result, [self.earlier_maps], 1), slopes, strict=True):
            product = gradient * slope
            # A single map took part in every output map.
            out[...] = product if out.shape == product.shape else product.sum(1, keepdims=True)
        return result

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        if self.operation == "concat":
            return x
        a, b = graph.parts_of(x)
        result = graph.add(OPERATIONS[self.operation].onnx_operator, a, b)
        if self.operation != "divide":
            return result
        are_both_zero = graph.add("And", graph.add("Equal", a, 0.0), graph.add("Equal", b, 0.0))
        return graph.add("Where", are_both_zero, 0.0, result)

    def output_form(self, *inputs: Form) -> Form:
        shape, channels = super().output_form(*inputs)
        earlier, current = (form.channels for form in inputs)
        keeps_range = self.operation in ("min", "max", "concat", "multiply")
        channels = channels._replace(
            brightness=earlier.brightness and current.brightness and keeps_range,
            rectified=earlier.rectified and current.rectified and self.operation != "subtract",
            values=self._values(earlier.values, current.values),
        )
        if len(shape) == 1:
            return Form(shape, channels)
        describe = _concatenated if self.operation == "concat" else _paired
        return Form(shape, describe(channels, *inputs))

    def _values(self, earlier: Values, current: Values) -> Values:
        """Return what the result keeps of a measurement's range and unit."""
        binary_count = [earlier, current].count(Values.BINARY)
        if self.operation in ("add", "subtract"):
            return min(earlier, current).at_most(Values.SAME_UNIT)
        if self.operation == "divide":
            return Values.UNRELATED
        if binary_count == 2:
            return Values.BINARY
        if self.operation != "multiply":  # Each value of the result is one of the values that came in.
            return Values.UNRELATED if binary_count else min(earlier, current)
        # A product with a binary mask only sets some values to 0.
        return max(earlier, current).or_zero() if binary_count else Values.UNRELATED


def _paired(channels: Channels, earlier: Form, current: Form) -> Channels:
    """Give the result the colours and names of the stage with more maps, or else of the earlier one."""
    main, other = (current, earlier) if current.shape[0] > earlier.shape[0] else (earlier, current)
    names = main.channels.names or (other.channels.names if other.shape == main.shape else ())
    channels = channels._replace(
        kind=main.channels.kind, names=names, equal_planes=main.channels.equal_planes
    )
    treats_planes_alike = other.shape[0] == 1 or other.channels.equal_planes
    return channels if treats_planes_alike else channels.with_unequal_planes()


def _concatenated(channels: Channels, earlier: Form, current: Form) -> Channels:
    """Keep the names that there are, and keep the colours if both stages are pictures."""
    if earlier.channels.names or current.channels.names:
        names = [name for form in (earlier, current) for name in form.channels.names or [""] * form.shape[0]]
        channels = channels._replace(names=tuple(names))
    if not (earlier.channels.is_picture and current.channels.is_picture):
        return channels
    channels = channels._replace(kind=earlier.channels.kind, equal_planes=earlier.channels.equal_planes)
    return channels if current.channels.equal_planes else channels.with_unequal_planes()
