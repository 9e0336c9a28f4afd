"""The convolutional layer."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from convtool import grammar, limits
from convtool.arithmetic.batched import Batched
from convtool.arithmetic.correlation import Correlation, per_channel, transposed
from convtool.arithmetic.kernels import Kernels, dilated
from convtool.arithmetic.padding import padded
from convtool.channels import Channels, Values
from convtool.errors import ConvtoolError, counted
from convtool.layers.channels import Gray, layers_to_take
from convtool.layers.layer import Initialiser, Layer, Parameters, Part, Prepared, StoredLayer, require_maps
from convtool.layers.sliding import Sliding
from convtool.layers.stage import Cost
from convtool.layers.weighted_sum import WeightedSum
from convtool.layers.window import NO_PADS, Window
from convtool.terms import LUMA, Pair, Shape, dimensions

if TYPE_CHECKING:
    from convtool.onnx_format.builder import GraphBuilder

COLOURS = ("red", "green", "blue")
UNIT_SUM_TOLERANCE = 2e-3  # This admits weights that are typed to three places, such as nine of 0.111.


class Convolution(WeightedSum):
    """Turn (C, H, W) into (F, h, w). Per channel, the result is (F * C, h, w), by filter and then channel.

    The weight is (F, C, kh, kw). Kernels that see the luma, or that serve every channel, are (F, kh, kw).
    """

    sliding: Sliding = Sliding()
    labels: tuple[str, ...] = ()
    """The names of the filters, if they have any."""

    def __post_init__(self) -> None:
        self.sliding.check()
        extent = dilated(self.weight.shape[-2:], self.sliding.dilation)
        limits.check("the dilated kernel's side", max(extent), limits.KERNEL_SIDE)
        super().__post_init__()

    @property
    def sees_luma(self) -> bool:
        return self.weight.ndim == 3 and not self.sliding.per_channel

    @property
    def filters_each_map_alike(self) -> bool:
        return self.weight.ndim == 3 and self.sliding.per_channel

    @property
    def kernels(self) -> Kernels:
        """The kernels as they lie on the image, with four axes."""
        weights = self.weight if self.weight.ndim == 4 else self.weight[:, None]
        if not self.sliding.correlate:
            weights = weights[..., ::-1, ::-1]
        return Kernels(weights, self.bias, self.sliding.stride, self.sliding.dilation)

    def full_weights(self, channels: int) -> np.ndarray:
        """Return the kernels as (outputs, C, kh, kw), with luma and per-channel filtering written out."""
        weights = self.kernels.weights
        if self.sliding.per_channel:
            diagonal = weights[:, None] * np.eye(channels, dtype=np.float32)[:, :, None, None]
            return np.reshape(diagonal, (-1, channels, *weights.shape[2:]))
        if self.sees_luma and channels == 3:
            return np.asarray(weights * np.array(LUMA, np.float32)[:, None, None])
        return weights

    def window(self, shape: Shape) -> Window:
        return self.sliding.window(self.weight.shape[-2:], shape[1:])

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape)
        if self.weight.ndim == 4 and self.weight.shape[1] != shape[0]:
            advice = "; try --gray" if self.weight.shape[1] == 1 else ""
            raise ConvtoolError(
                f"the filters have {counted(self.weight.shape[1], 'channel')} but the input, "
                f"{dimensions(shape)}, has {shape[0]}{advice}"
            )
        window = self.window(shape)
        size = window.output_size(shape[1:])
        if min(size) < 1:
            raise ConvtoolError(
                f"the {dimensions(window.extent)} kernel is larger than the {dimensions(shape[1:])} input; "
                "try a smaller kernel, or `same` mode"
            )
        maps_per_filter = shape[0] if self.sliding.per_channel else 1
        return len(self.weight) * maps_per_filter, *size

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        after = channels.as_maps(self.labels)._replace(brightness=channels.brightness and self._averages())
        if channels.values != Values.UNRELATED:
            after = after._replace(values=channels.values.at_most(self._values_kept(shape)))
        if not self.sliding.per_channel:
            return after
        if len(self.weight) == 1:
            names = channels.names
        else:
            is_photo = channels.is_picture and channels.has_luma(shape[0])
            inputs = COLOURS if is_photo else channels.labels(shape[0])
            names = tuple(f"{label} {channel}" for label in self.labels for channel in inputs)
        after = after._replace(kind=channels.kind, equal_planes=channels.equal_planes, names=names)
        return after if self.filters_each_map_alike else after.with_unequal_planes()

    def _values_kept(self, shape: Shape) -> Values:
        """A weighted mean stays within the range of its input, and of the zeros that pad it."""
        if self.weight.min() < 0 or not self._averages():
            return Values.SAME_UNIT
        window = self.window(shape)
        pads_with_zeros = window.border == "zero" and window.pads != NO_PADS
        return Values.SAME_RANGE_OR_ZERO if pads_with_zeros else Values.SAME_RANGE

    def _averages(self) -> bool:
        """Tell whether the weights behind each map sum to 1, with no bias."""
        sums = self.weight.sum((-2, -1), dtype=np.float64).reshape(len(self.weight), -1)
        if not self.sliding.per_channel:
            sums = sums.sum(1)
        return bool(np.abs(sums - 1).max() < UNIT_SUM_TOLERANCE) and not self._has_bias()

    def _has_bias(self) -> bool:
        return self.bias is not None and bool(self.bias.any())

    def cost(self, shape: Shape) -> Cost:
        uses_per_pixel = shape[0] if self.filters_each_map_alike else 1
        multiply_adds = math.prod(self.output_shape(shape)[1:]) * self.weight.size * uses_per_pixel
        return Cost(super().cost(shape).parameters, self.weight[0].size, multiply_adds)

    def as_blur(self) -> tuple[Layer, float] | None:
        kernels = self.weight.reshape(-1, *self.weight.shape[-2:])
        if self._has_bias() or len(kernels) > 1 or kernels.min() < 0 or not kernels.any():
            return None
        on_each_map = self.replace(weight=kernels, sliding=self.sliding._replace(per_channel=True))
        return on_each_map, float(kernels.sum(dtype=np.float64))

    # These methods run it.

    def forward(self, x: np.ndarray) -> np.ndarray:
        if self.sees_luma:
            x = Gray().forward(x)
        _, _, height, width = self.kernels.output_shape(x.shape)
        return self._correlation((height, width), height).compute(x, (0, height), None)

    def prepare(self, shape: Shape, max_rows: int) -> Prepared:
        return self._correlation(self.window(shape).output_size(shape[1:]), max_rows)

    def _correlation(self, output_size: Pair, max_rows: int) -> Prepared:
        kernels = self.kernels
        if not self.sliding.per_channel:
            correlate = Correlation(kernels, output_size, max_rows)
            return Prepared(lambda x, rows, out: correlate(x, out), correlate.method.row_unit)
        planes = np.split(kernels.weights, kernels.weights.shape[1], 1)
        by_channel = [Correlation(kernels._replace(weights=plane), output_size, max_rows) for plane in planes]
        return Prepared(lambda x, rows, out: per_channel(by_channel, x, out), by_channel[0].method.row_unit)

    def passes(self, shape: Shape, channels: Channels) -> Sequence[Layer]:
        if self.sees_luma:
            return [*Gray().passes(shape, channels), self.replace(weight=self.weight[:, None])]
        if channels.equal_planes and shape[0] == 3 and not self.sliding.per_channel:
            return [*layers_to_take([0], 3), self.replace(weight=self.weight.sum(1, keepdims=True))]
        return [self]

    def part(self, maps: Sequence[int], shape: Shape) -> Part:
        if not self.sliding.per_channel:
            return Part([self._with_filters(maps)], range(shape[0]))
        # Each of the filters that are needed runs on each of the channels that are needed.
        filters, filter_of_map = np.unique(np.floor_divide(maps, shape[0]), return_inverse=True)
        inputs, input_of_map = np.unique(np.remainder(maps, shape[0]), return_inverse=True)
        layer = self._with_filters(filters.tolist())
        if layer.weight.ndim == 4:
            layer = layer.replace(weight=layer.weight[:, inputs])
        wanted = (filter_of_map * len(inputs) + input_of_map).tolist()
        return Part([layer, *layers_to_take(wanted, len(filters) * len(inputs))], inputs.tolist())

    def _with_filters(self, filters: Sequence[int]) -> "Convolution":
        parameters = {name: array[list(filters)] for name, array in self.parameters().items()}
        return self.replace(labels=(), **parameters)

    # These methods train it.

    def initialised(self, shape: Shape, initialiser: Initialiser) -> Layer:
        # Learned filters slide as written, as PyTorch's do.
        sliding = self.sliding._replace(correlate=True)
        return self.replace(sliding=sliding, **self.starting_weights(shape, initialiser))

    def pad(self, x: np.ndarray) -> np.ndarray:
        # Even without padding, the copy puts the batch in the order in memory that the products need.
        return padded(x, self.window(x.shape[1:]).pads, self.sliding.border)

    def without_padding(self) -> Layer:
        return self.replace(sliding=self.sliding._replace(mode=None, padding=None))

    def with_standardising_absorbed(self, mean: np.ndarray, deviation: np.ndarray) -> Layer | None:
        if self.sliding.per_channel and mean.any():  # One bias serves every channel.
            return None
        return super().with_standardising_absorbed(mean, deviation)

    def forward_batch(self, x: np.ndarray) -> np.ndarray:
        if not self.filters_each_map_alike:
            return self._batched(x.shape).forward(x)
        # Such kernels are fixed and often large, and `forward` has faster methods for large kernels.
        maps = self.forward(x.reshape(1, -1, *x.shape[2:])).reshape(len(self.weight), len(x), -1)
        return maps.swapaxes(0, 1).reshape(len(x), -1, *self.kernels.output_shape(x.shape)[2:])

    def backward(self, x: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        if not self.filters_each_map_alike:
            return self._batched(x.shape).pixel_gradient(x.shape, gradient)
        by_input_map = gradient.reshape(len(x), len(self.weight), -1, *y.shape[2:]).swapaxes(1, 2)
        by_input_map = by_input_map.reshape(-1, *by_input_map.shape[2:])
        return transposed(self.kernels, by_input_map, (x.shape[2], x.shape[3])).reshape(x.shape)

    def gradients(self, x: np.ndarray, gradient: np.ndarray) -> Parameters:
        # Only random filters are learned, and their weight has four axes.
        weight, bias = self._batched(x.shape).kernel_gradients(x, gradient)
        if self.sliding.per_channel:
            weight = np.einsum("fcchw->fchw", weight.reshape(len(self.weight), -1, *weight.shape[1:]))
            bias = bias.reshape(len(self.weight), -1).sum(1)
        return {"weight": weight if self.sliding.correlate else weight[..., ::-1, ::-1], "bias": bias}

    def _batched(self, shape: Shape) -> Batched:
        from convtool.arithmetic.winograd import batched_method

        weights = self.full_weights(shape[1])
        bias = None if self.bias is None else self.bias.repeat(len(weights) // len(self.bias))
        return batched_method(Kernels(weights, bias, self.sliding.stride, self.sliding.dilation), shape)

    # These methods write it to a file.

    def with_map_names(self, names: Sequence[str]) -> Layer:
        return self.replace(labels=tuple(names)) if len(names) == len(self.weight) else self

    def stored(self, keys: Sequence[str]) -> StoredLayer:
        """Store the kernels as PyTorch has them: with four axes, and as they lie on the image.

        `turned` records that they were turned half a turn for that, and `planar` that they had three axes.
        """
        changed = self.sliding._replace(correlate=False).changes()
        arguments = [grammar.format_argument(key, value) for key, value in changed.items()]
        if not self.sliding.correlate:
            arguments.append("turned")
        if self.weight.ndim == 3:
            arguments.append("planar")
        return StoredLayer(arguments, self.parameters() | {"weight": self.kernels.weights}, self.labels)

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        x, pads = graph.before_zero_padding(x)
        filters, channels = len(self.weight), shape[0]
        groups, weights, bias = 1, self.kernels.weights, self.bias
        if self.sliding.per_channel:
            # ONNX puts the filters of one channel together.
            groups = channels
            weights = np.broadcast_to(weights, (filters, channels, *weights.shape[2:]))
            weights = weights.swapaxes(0, 1).reshape(-1, 1, *weights.shape[2:])
            bias = None if bias is None else np.tile(bias, channels)
        else:
            weights = self.full_weights(channels)
        maps = graph.add(
            "Conv",
            x,
            weights,
            *([] if bias is None else [bias]),
            kernel_shape=weights.shape[2:],
            strides=self.sliding.stride,
            dilations=self.sliding.dilation,
            pads=pads,
            group=groups,
        )
        if groups == 1 or filters == 1:
            return maps
        return graph.add("Gather", maps, np.arange(len(weights)).reshape(channels, filters).T.ravel(), axis=1)
