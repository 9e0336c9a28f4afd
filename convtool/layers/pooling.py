"""Layers that take the maximum, the mean or another summary of each window."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from convtool import grammar, limits
from convtool.arithmetic.pooling import COMBINE, Axis, pool, unpool
from convtool.arithmetic.windows import FEW_TAPS
from convtool.channels import Channels, Values
from convtool.errors import ConvtoolError
from convtool.layers.layer import EachMap, Layer, Prepared, require_maps
from convtool.layers.sliding import Sliding
from convtool.layers.window import Window, same_padding
from convtool.terms import POOL_METHODS, POOL_MODES, Pair, Shape, dimensions

if TYPE_CHECKING:
    from convtool.onnx_format.builder import GraphBuilder


class Pooling(EachMap):
    """Turn (C, H, W) into (C, h, w).

    `ceil` keeps a ragged edge, as in PyTorch. The `same` mode centres the windows, as in Keras. Either way,
    only the pixels inside the maps take part.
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
        """Return how far the windows reach past the two ends of one axis."""
        if self.mode == "same":
            return same_padding(length, size, stride, extra_after=True)
        if not self.ceil:
            return 0, 0
        last_that_is_needed = math.ceil(max(0, length - size) / stride)
        last_that_starts_inside = math.ceil(length / stride) - 1
        return 0, max(0, min(last_that_is_needed, last_that_starts_inside) * stride + size - length)

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape)
        window = self.window(shape)
        size = window.output_size(shape[1:])
        if min(size) < 1:
            raise ConvtoolError(
                f"the {dimensions(window.extent)} pooling window is larger than the "
                f"{dimensions(shape[1:])} input; try a smaller window, or `global`"
            )
        return shape[0], *size

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        if self.method == "std":
            values = channels.values.at_most(Values.SAME_UNIT)
            return channels._replace(brightness=False, rectified=True, values=values)
        if self.method in ("mean", "median"):  # The median of an even count is a mean of two values.
            return channels._replace(values=channels.values.at_most(Values.SAME_RANGE))
        return channels

    def keeps_probabilities(self) -> bool:
        return True

    def passes(self, shape: Shape, channels: Channels) -> Sequence[Layer]:
        """Pool the columns first, so that a tall window never holds its rows at their full width."""
        (rows, columns), (down, across), *_ = self.window(shape)
        if rows <= FEW_TAPS or self.method not in COMBINE:
            return [self]
        return [
            self.replace(size=(1, columns), stride=(1, across)),
            self.replace(size=(rows, 1), stride=(down, 1)),
        ]

    def forward(self, x: np.ndarray) -> np.ndarray:
        shape = x.shape[1:]
        return self.prepare(shape, 0).compute(x, (0, self.output_shape(shape)[1]), None)

    def prepare(self, shape: Shape, max_rows: int) -> Prepared:
        across = self._windows_along(1, (0, self.output_shape(shape)[2]), shape)
        return Prepared(
            lambda x, rows, out: pool(x, self.method, self._windows_along(0, rows, shape), across)
        )

    def _windows_along(self, axis: int, outputs: Pair, shape: Shape) -> Axis:
        """Describe the windows of these output lines, on an array that starts where the first does."""
        window = self.window(shape)
        first, last = window.span(axis, *outputs)
        return Axis(window.extent[axis], window.stride[axis], max(0, -first), max(0, last - shape[1 + axis]))

    def forward_batch(self, x: np.ndarray) -> np.ndarray:
        if self.size == "global" and self.method in COMBINE:
            return np.asarray(getattr(x, self.method)((2, 3), keepdims=True))
        return self.forward(x)

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        down, across = (self._windows_along(axis, (0, y.shape[2 + axis]), x.shape[1:]) for axis in (0, 1))
        return unpool(x, y, gradient, self.method, down, across)

    def has_backward(self) -> bool:
        return self.method in COMBINE

    def takes_maximum(self) -> bool:
        return self.method == "max"

    def as_blur(self) -> tuple[Layer, float] | None:
        return (self, 1) if self.method == "mean" else None

    def skipping_one_value(self) -> tuple[Layer, float] | None:
        return {"max": (self, -math.inf), "min": (self, math.inf)}.get(self.method)

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        from convtool.layers.onnx_windows import pooled

        if self.method == "min":
            return graph.add("Neg", self.replace(method="max").to_onnx(graph, graph.add("Neg", x), shape))
        if self.size == "global" and self.method in ("max", "mean"):
            return graph.add("GlobalMaxPool" if self.method == "max" else "GlobalAveragePool", x)
        if self.size != "global" and self.method in ("max", "mean", "sample"):
            return pooled(graph, x, shape, self.window, self.method)
        return super().to_onnx(graph, x, shape)


class Median(EachMap):
    """Keep the size and repeat the edge, as `scipy.ndimage.median_filter` does in `nearest` mode."""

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
        from convtool.arithmetic.median import median

        return median(x, self.size, (1, 1), upper=True, absent=np.isnan(x) if self.skips_nan else None)

    def keeps_probabilities(self) -> bool:
        return True

    def skipping_one_value(self) -> tuple[Layer, float]:
        return self.replace(skips_nan=True), math.nan
