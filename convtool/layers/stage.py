"""What is known of a stage of a network without running it. A stage is the output of one layer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from convtool.channels import Placement
from convtool.layers.window import Window
from convtool.limits import WHOLE_NUMBER
from convtool.terms import Pair, Shape

if TYPE_CHECKING:
    from convtool.layers.layer import Layer

INPUT = "input"
"""The name of the stage that a network starts from."""


class Cost(NamedTuple):
    parameters: int = 0
    weights_per_filter: int = 0
    multiply_adds: int = 0


class ReceptiveField(NamedTuple):
    """The part of the network's input that one value of a stage depends on."""

    size: Pair = (1, 1)
    jump: Pair = (1, 1)
    """How many input pixels lie between the fields of two neighbouring values."""

    def through(self, window: Window | None) -> "ReceptiveField":
        """Return the field after a layer with this window. Without a window, a layer sees everything."""
        window = window or Window((WHOLE_NUMBER, WHOLE_NUMBER))
        rows, columns = (self.size[axis] + (window.extent[axis] - 1) * self.jump[axis] for axis in (0, 1))
        down, across = (self.jump[axis] * window.stride[axis] for axis in (0, 1))
        return ReceptiveField((rows, columns), (down, across))


def widest(fields: Sequence[ReceptiveField]) -> ReceptiveField:
    """Return the field of a value that depends on one value of each of several stages."""
    rows, columns = (max(field.size[axis] for field in fields) for axis in (0, 1))
    return ReceptiveField((rows, columns), fields[-1].jump)


class Stage(NamedTuple):
    name: str
    input_shape: Shape
    shape: Shape
    inputs: tuple[str, ...] = ()
    """The stages that it reads, where they are known. `input_shape` is the shape of the last of them."""
    cost: Cost = Cost()
    field: ReceptiveField = ReceptiveField()
    window: Window | None = None
    placement: Placement | None = Placement()
    """Where its maps lie on the network's input. It is None for a flat stage, or if that is not known."""
    layer: "Layer | None" = None
    """The layer that makes it, unless it lies inside an imported model."""
    text: str = ""
    """That layer, as `--net` writes it."""
    operator: str = ""
    """The ONNX operators that make it, if it lies inside an imported model."""


def input_stage(shape: Shape) -> Stage:
    """Return the stage that a network starts from."""
    return Stage(INPUT, shape, shape)
