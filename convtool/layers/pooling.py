"""A window's maximum, mean or the like."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from convtool import grammar, limits
from convtool.arithmetic.median import median
from convtool.arithmetic.pooling import COMBINE, Axis, pool, unpool
from convtool.arithmetic.windows import FEW
from convtool.channels import Channels, Values
from convtool.errors import ConvtoolError
from convtool.layers.layer import EachMap, Layer, Prepared, Window, require_maps, same_padding
from convtool.layers.sliding import Sliding
from convtool.terms import POOL_METHODS, POOL_MODES, Pair, Shape, dimensions


class Pooling(EachMap):
    """(C, H, W) to (C, h, w).

    `ceil` keeps a ragged edge, as in PyTorch; `same` mode centres the windows, as in Keras. Either way, only
    the pixels inside take part.
    """

    size: Pair | Literal["global"] = (2, 2)
    stride: Pair | None = None
    method: str = "max"
    ceil: bool = False
    mode: str = "valid"

    def __post_init__(self) -> None:
        grammar.one_of("pooling method", POOL_METHODS)(self.method)
        grammar.one_of("pooling mode", POOL_MODES)(self.mode)

    def window(self, shape: Shape) -> Window:
        size = (shape[1], shape[2]) if self.size == "global" else self.size
        stride = self.stride or size
        down, across = map(self._overhang, shape[1:], size, stride)
        return Window(size, stride, (down, across), border=None)

    def _overhang(self, length: int, size: int, stride: int) -> Pair:
        if self.mode == "same":
            return same_padding(length, size, stride, extra_after=True)
        # The last window must start inside.
        last = min(math.ceil(max(0, length - size) / stride), math.ceil(length / stride) - 1)
        return 0, max(0, last * stride + size - length) if self.ceil else 0

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape)
        if min(after := super().output_shape(shape)) < 1:
            raise ConvtoolError(
                f"the {dimensions(self.window(shape).extent)} pooling window is larger than the "
                f"{dimensions(shape[1:])} input; try a smaller window, or `global`"
            )
        return after

    def passes(self, shape: Shape, channels: Channels) -> Sequence[Layer]:
        """The columns first, so that a tall window never holds its rows at full width."""
        (rows, columns), (down, across), *_ = self.window(shape)
        if rows <= FEW or self.method not in COMBINE:
            return [self]
        return [
            self.replace(size=(1, columns), stride=(1, across)),
            self.replace(size=(rows, 1), stride=(down, 1)),
        ]

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self.prepare(x.shape[1:], 0).compute(x, (0, self.output_shape(x.shape[1:])[1]), None)

    def forward_batch(self, x: np.ndarray) -> np.ndarray:
        if self.size == "global":
            return np.asarray(getattr(x, self.method)((2, 3), keepdims=True))
        return self.forward(x)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        down, across = (self.windows_along(axis, (0, y.shape[2 + axis]), x.shape[1:]) for axis in (0, 1))
        return unpool(x, y, gradient, self.method, down, across)

    def has_backward(self) -> bool:
        return self.method in COMBINE

    def prepare(self, shape: Shape, most_rows: int) -> Prepared:
        across = self.windows_along(1, (0, self.output_shape(shape)[2]), shape)
        return Prepared(lambda x, rows, out: pool(x, self.method, self.windows_along(0, rows, shape), across))

    def windows_along(self, axis: int, outputs: Pair, shape: Shape) -> Axis:
        """For these output lines, on an array that starts at the first input line that they need."""
        window, length = self.window(shape), shape[1 + axis]
        first, last = window.span(axis, *outputs)
        return Axis(window.extent[axis], window.stride[axis], max(0, -first), max(0, last - length))

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        if self.method == "std":
            values = channels.values.at_most(Values.SAME_UNIT)
            return channels._replace(brightness=False, rectified=True, values=values)
        # A median of an even count is the mean of the two middle values.
        picks_a_value = self.method in ("max", "min", "sample")
        return (
            channels
            if picks_a_value
            else channels._replace(values=channels.values.at_most(Values.SAME_RANGE))
        )


class Median(EachMap):
    """Keeps the size, with the edge repeated, as `scipy.ndimage.median_filter` does in `nearest` mode."""

    size: Pair = (3, 3)
    skips_nan: bool = False

    def __post_init__(self) -> None:
        limits.check("the median's side", max(self.size), limits.MEDIAN_SIDE)

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape)
        return shape

    def window(self, shape: Shape) -> Window:
        return Sliding("same", border="edge").window(self.size, shape[1:])

    def forward(self, x: np.ndarray) -> np.ndarray:
        return median(x, self.size, (1, 1), upper=True, absent=np.isnan(x) if self.skips_nan else None)
