"""The convolutional layer."""

import math
from collections.abc import Sequence

import numpy as np

from convtool import limits
from convtool.arithmetic.batched import Batched
from convtool.arithmetic.correlation import Correlation, per_channel, transposed
from convtool.arithmetic.kernels import Kernels, dilated
from convtool.arithmetic.winograd import batched_method
from convtool.channels import Channels, Values
from convtool.errors import ConvtoolError
from convtool.layers.channels import Gray, taking
from convtool.layers.layer import Cost, Layer, Part, Prepared, Window, require_maps
from convtool.layers.sliding import Sliding
from convtool.terms import LUMA, Shape, dimensions

COLOURS = ("red", "green", "blue")


class Convolution(Layer):
    """(C, H, W) to (F, h, w); or per channel to (F * C, h, w), by filter and then channel.

    The weight is (F, C, kh, kw), or (F, kh, kw) for kernels that see the luma or serve every channel.
    """

    weight: np.ndarray
    bias: np.ndarray | None = None
    sliding: Sliding = Sliding()
    labels: tuple[str, ...] = ()

    parameter_names = ("weight", "bias")

    def __post_init__(self) -> None:
        self.sliding.check()
        extent = dilated(self.weight.shape[-2:], self.sliding.dilation)
        limits.check("the dilated kernel's side", max(extent), limits.KERNEL_SIDE)
        super().__post_init__()

    @property
    def sees_luma(self) -> bool:
        return self.weight.ndim == 3 and not self.sliding.per_channel

    @property
    def kernels(self) -> Kernels:
        """As they lie on the image."""
        weights = self.weight if self.weight.ndim == 4 else self.weight[:, None]
        weights = weights if self.sliding.correlate else weights[..., ::-1, ::-1]
        return Kernels(weights, self.bias, self.sliding.stride, self.sliding.dilation)

    def full_weights(self, channels: int) -> np.ndarray:
        """The kernels as (outputs, C, kh, kw), with luma and per-channel filtering written out."""
        weights = self.kernels.weights
        if self.sliding.per_channel:
            apart = weights[:, None] * np.eye(channels, dtype=np.float32)[:, :, None, None]
            return np.reshape(apart, (-1, channels, *weights.shape[2:]))
        return (
            weights * np.array(LUMA, np.float32)[:, None, None]
            if self.sees_luma and channels == 3
            else weights
        )

    def window(self, shape: Shape) -> Window:
        return self.sliding.window(self.weight.shape[-2:], shape[1:])

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape)
        if self.weight.ndim == 4 and (wanted := self.weight.shape[1]) != shape[0]:
            raise ConvtoolError(
                f"the filters have {wanted} channel{'s' * (wanted != 1)} but the input, {dimensions(shape)}, "
                f"has {shape[0]}" + ("; try --gray" if wanted == 1 else "")
            )
        window = self.window(shape)
        if min(size := window.output_size(shape[1:])) < 1:
            raise ConvtoolError(
                f"the {dimensions(window.extent)} kernel is larger than the {dimensions(shape[1:])} input; "
                "try a smaller kernel, or `same` mode"
            )
        return len(self.weight) * (shape[0] if self.sliding.per_channel else 1), *size

    def forward(self, x: np.ndarray) -> np.ndarray:
        x = Gray().forward(x) if self.sees_luma else x
        _, _, height, width = self.kernels.output_shape(x.shape)
        return self._correlation((height, width), height).compute(x, (0, height), None)

    def forward_batch(self, x: np.ndarray) -> np.ndarray:
        if not self._filters_each_map:
            return self._batched(x.shape).forward(x)
        maps = self.forward(x.reshape(1, -1, *x.shape[2:])).reshape(len(self.weight), len(x), -1)
        return maps.swapaxes(0, 1).reshape(len(x), -1, *self.kernels.output_shape(x.shape)[2:])

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        if not self._filters_each_map:
            return self._batched(x.shape).pixel_gradient(x.shape, gradient)
        by_map = gradient.reshape(len(x), len(self.weight), -1, *y.shape[2:]).swapaxes(1, 2)
        by_map = by_map.reshape(-1, *by_map.shape[2:])
        return transposed(self.kernels, by_map, (x.shape[2], x.shape[3])).reshape(x.shape)

    def gradients(self, x: np.ndarray, gradient: np.ndarray) -> dict[str, np.ndarray]:
        """Of a weight of (F, C, kh, kw), which is what random filters have."""
        weight, bias = self._batched(x.shape).kernel_gradients(x, gradient)
        if self.sliding.per_channel:
            weight = np.einsum("fcchw->fchw", weight.reshape(len(self.weight), -1, *weight.shape[1:]))
            bias = bias.reshape(len(self.weight), -1).sum(1)
        return {"weight": weight if self.sliding.correlate else weight[..., ::-1, ::-1], "bias": bias}

    @property
    def _filters_each_map(self) -> bool:
        """Such kernels are fixed, and often large blurs, which `run` has faster methods for."""
        return self.weight.ndim == 3 and self.sliding.per_channel

    def _batched(self, shape: Shape) -> Batched:
        weights = self.full_weights(shape[1])
        bias = None if self.bias is None else self.bias.repeat(len(weights) // len(self.bias))
        return batched_method(Kernels(weights, bias, self.sliding.stride, self.sliding.dilation), shape)

    def prepare(self, shape: Shape, most_rows: int) -> Prepared:
        return self._correlation(self.window(shape).output_size(shape[1:]), most_rows)

    def _correlation(self, size: tuple[int, int], most_rows: int) -> Prepared:
        kernels = self.kernels
        if not self.sliding.per_channel:
            correlate = Correlation(kernels, size, most_rows)
            return Prepared(lambda x, rows, out: correlate(x, out), correlate.method.row_unit)
        planes = np.split(kernels.weights, kernels.weights.shape[1], 1)
        each = [Correlation(kernels._replace(weights=plane), size, most_rows) for plane in planes]
        return Prepared(lambda x, rows, out: per_channel(each, x, out), each[0].method.row_unit)

    def passes(self, shape: Shape, channels: Channels) -> Sequence[Layer]:
        if self.sees_luma:
            return [*Gray().passes(shape, channels), self.replace(weight=self.weight[:, None])]
        if channels.equal_planes and shape[0] == 3 and not self.sliding.per_channel:
            return [*taking([0], 3), self.replace(weight=self.weight.sum(1, keepdims=True))]
        return [self]

    def part(self, maps: Sequence[int], shape: Shape) -> Part:
        if not self.sliding.per_channel:
            return Part([self._with_filters(maps)], range(shape[0]))
        filters, filter_of = np.unique(np.floor_divide(maps, shape[0]), return_inverse=True)
        inputs, input_of = np.unique(np.remainder(maps, shape[0]), return_inverse=True)
        layer = self._with_filters(filters.tolist())
        if layer.weight.ndim == 4:
            layer = layer.replace(weight=layer.weight[:, inputs])
        wanted = (filter_of * len(inputs) + input_of).tolist()
        return Part([layer, *taking(wanted, len(filters) * len(inputs))], inputs.tolist())

    def _with_filters(self, filters: Sequence[int]) -> "Convolution":
        return self.replace(
            labels=(), **{name: each[list(filters)] for name, each in self.parameters().items()}
        )

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        after = channels.as_maps(self.labels)._replace(
            brightness=channels.brightness and self._averages(),
            values=channels.values.at_most(self._keeps(shape)) if channels.values else channels.values,
        )
        if not self.sliding.per_channel:
            return after
        inputs = COLOURS if channels.has_luma(shape[0]) and channels.is_picture else channels.labels(shape[0])
        names = [f"{label} {each}" for label in self.labels for each in inputs]
        alike = self.weight.ndim == 3
        return after._replace(
            kind="colour" if channels.kind == "grey" and not alike else channels.kind,
            equal_planes=channels.equal_planes and alike,
            names=channels.names if len(self.weight) == 1 else tuple(names),
        )

    def _keeps(self, shape: Shape) -> Values:
        """A weighted mean stays within the range of its input, and of the zeros that pad it."""
        if self.weight.min() < 0 or not self._averages():
            return Values.SAME_UNIT
        window = self.window(shape)
        pads_with_zeros = window.border == "zero" and any(map(any, window.pads))
        return Values.SAME_RANGE_OR_ZERO if pads_with_zeros else Values.SAME_RANGE

    def _averages(self) -> bool:
        sums = self.weight.sum((-2, -1), dtype=np.float64).reshape(len(self.weight), -1)
        sums = sums if self.sliding.per_channel else sums.sum(1)
        # Loose enough for weights typed to three or four places, such as nine of 0.111.
        return bool(np.abs(sums - 1).max() < 2e-3) and (self.bias is None or not self.bias.any())

    def cost(self, shape: Shape) -> Cost:
        repeats = shape[0] if self.sliding.per_channel and self.weight.ndim == 3 else 1
        multiply_adds = math.prod(self.output_shape(shape)[1:]) * self.weight.size * repeats
        return Cost(super().cost(shape).parameters, self.weight[0].size, multiply_adds)
