"""How a kernel moves over its input."""

from typing import NamedTuple

from convtool import grammar, limits
from convtool.errors import ConvtoolError
from convtool.layers.layer import same_padding
from convtool.terms import BORDERS, MODES, Pair, Shape


class Sliding(NamedTuple):
    mode: str | None = None  # valid, unless there is padding
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Pair | None = None
    border: str = "zero"
    correlate: bool = False
    per_channel: bool = False

    def check(self) -> None:
        grammar.one_of("mode", MODES)(self.mode or "valid")
        grammar.one_of("border", BORDERS)(self.border)
        limits.check("the dilation", max(self.dilation), limits.KERNEL_SIDE)
        if self.padding is not None:
            if self.mode is not None:
                raise ConvtoolError("padding takes the place of a mode; give only one of them")
            limits.check("the padding", max(self.padding), limits.KERNEL_SIDE)

    def extent(self, weights: Shape) -> Pair:
        """The rows and columns that the kernel spans, with its dilation."""
        return (weights[-2] - 1) * self.dilation[0] + 1, (weights[-1] - 1) * self.dilation[1] + 1

    def pads(self, size: Shape, extent: Pair) -> list[Pair]:
        """Before and after, for rows and for columns."""
        if self.mode == "same":
            axes = zip(size, extent, self.stride, strict=True)
            return [same_padding(*axis, extra_after=self.correlate) for axis in axes]
        if self.mode == "full":
            return [(reach - 1, reach - 1) for reach in extent]
        return [(amount, amount) for amount in self.padding or (0, 0)]
