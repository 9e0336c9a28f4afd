"""How a kernel moves over its input."""

from typing import Any, NamedTuple

from convtool import grammar, limits
from convtool.arithmetic.kernels import dilated
from convtool.errors import ConvtoolError
from convtool.layers.window import Window, same_padding
from convtool.terms import BORDERS, MODES, Pair, Shape


class Sliding(NamedTuple):
    """The options of a convolution other than its weights."""

    mode: str | None = None
    """None means `valid`, unless there is padding."""
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Pair | None = None
    border: str = "zero"
    correlate: bool = False
    per_channel: bool = False

    def check(self) -> None:
        """Raise an error if the options are unknown, too large or in conflict."""
        grammar.one_of("mode", MODES)(self.mode or "valid")
        grammar.one_of("border", BORDERS)(self.border)
        limits.check("the dilation", max(self.dilation), limits.KERNEL_SIDE)
        if self.padding is not None:
            if self.mode is not None:
                raise ConvtoolError("padding takes the place of a mode; give only one of them")
            limits.check("the padding", max(self.padding), limits.KERNEL_SIDE)

    def changes(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        return {key: value for key, value in self._asdict().items() if value != self._field_defaults[key]}

    def window(self, kernel: Shape, size: Shape) -> Window:
        """Return the window of a kernel of this size on maps of that size."""
        extent = dilated(kernel, self.dilation)
        if self.mode == "same":
            pads = [
                same_padding(size[axis], extent[axis], self.stride[axis], extra_after=self.correlate)
                for axis in (0, 1)
            ]
        elif self.mode == "full":
            pads = [(side - 1, side - 1) for side in extent]
        else:
            pads = [(amount, amount) for amount in self.padding or (0, 0)]
        return Window(extent, self.stride, (pads[0], pads[1]), self.border)
