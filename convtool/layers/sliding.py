"""How a kernel moves over its input."""

from typing import NamedTuple

from convtool import grammar, limits
from convtool.arithmetic.kernels import dilated
from convtool.errors import ConvtoolError
from convtool.layers.layer import Window, same_padding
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

    def window(self, kernel: Shape, size: Shape) -> Window:
        """Of a kernel of this size on maps of that size."""
        extent = dilated(kernel, self.dilation)
        if self.mode == "same":
            pads = [
                same_padding(*axis, self.correlate) for axis in zip(size, extent, self.stride, strict=True)
            ]
        elif self.mode == "full":
            pads = [(reach - 1, reach - 1) for reach in extent]
        else:
            pads = [(amount, amount) for amount in self.padding or (0, 0)]
        return Window(extent, self.stride, (pads[0], pads[1]), self.border)
