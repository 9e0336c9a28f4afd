"""The window of input pixels behind each output of a layer."""

import math
from typing import NamedTuple

from convtool.channels import Placement
from convtool.terms import Pads, Pair, Shape

NO_PADS: Pads = ((0, 0), (0, 0))


class Window(NamedTuple):
    """The input pixels behind one output. Each pair is for the rows and then the columns."""

    extent: Pair = (1, 1)
    stride: Pair = (1, 1)
    pads: Pads = NO_PADS
    """The padding above and below, and then to the left and right."""
    border: str | None = "zero"
    """What fills the padding, as in `--border`. With None, the layer gets only the pixels that exist."""

    def output_size(self, size: Shape) -> Pair:
        """Return the rows and columns that come out for an input of this size."""
        rows, columns = (
            (size[axis] + sum(self.pads[axis]) - self.extent[axis]) // self.stride[axis] + 1
            for axis in (0, 1)
        )
        return rows, columns

    def span(self, axis: int, start: int, stop: int) -> Pair:
        """Return the range of input lines behind these output lines. It may reach outside the input."""
        first = start * self.stride[axis] - self.pads[axis][0]
        return first, first + (stop - start - 1) * self.stride[axis] + self.extent[axis]

    def placement(self) -> Placement:
        """Return where the output lies on the input. Each output pixel is centred on its window."""
        top, left = ((self.extent[axis] - self.stride[axis]) / 2 - self.pads[axis][0] for axis in (0, 1))
        return Placement((top, left), self.stride)


PIXEL = Window()


def same_padding(length: int, extent: int, stride: int, extra_after: bool) -> Pair:
    """Return the padding before and after that gives ceil(length / stride) outputs."""
    total = max(0, (math.ceil(length / stride) - 1) * stride + extent - length)
    smaller = total // 2
    larger = total - smaller
    return (smaller, larger) if extra_after else (larger, smaller)
