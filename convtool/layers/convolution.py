"""The convolutional layer."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from convtool import limits
from convtool.engine import keeping
from convtool.engine.maps import LARGEST_STRIP_BYTES, STRIP_BYTES, Maps, Traits, rows_within
from convtool.engine.rounding import Rounding
from convtool.errors import ConvtoolError
from convtool.layers.borders import read_padded
from convtool.layers.channels import luma_weights, to_luma
from convtool.layers.correlation import Correlation, PerChannel, Workload
from convtool.layers.layer import Cost, Layer, Window, require_maps
from convtool.layers.sliding import Sliding
from convtool.terms import Pair, Shape, dimensions

SMALL_RESULT = 1 << 22


@dataclass(frozen=True, eq=False, repr=False)
class Convolution(Layer):
    """(C, H, W) to (F, h, w), or to (F * C, h, w) per channel.

    Weights are (F, C, kh, kw), or (F, kh, kw) for kernels that see the luma. The bias is (F,).
    """

    weights: np.ndarray
    bias: np.ndarray | None = None
    sliding: Sliding = Sliding()  # noqa: RUF009
    labels: tuple[str, ...] = ()
    _prepared: dict[object, Correlation | PerChannel] = field(default_factory=dict, init=False)

    mixes_channels = True

    def __post_init__(self) -> None:
        self.sliding.check()
        limits.check("the dilated kernel's side", max(self.extent), limits.KERNEL_SIDE)

    @property
    def extent(self) -> Pair:
        return self.sliding.extent(self.weights.shape)

    @property
    def sliding_weights(self) -> np.ndarray:
        """The weights as they lie on the image."""
        return self.weights if self.sliding.correlate else self.weights[..., ::-1, ::-1]

    def full_weights(self, channels: int) -> np.ndarray:
        """The sliding weights as (outputs, C, kh, kw), with luma and per-channel filtering written out."""
        weights = self.sliding_weights if self.weights.ndim == 4 else self.sliding_weights[:, None]
        if self.sliding.per_channel:
            apart = weights[:, None] * np.eye(channels, dtype=np.float32)[:, :, None, None]
            return np.reshape(apart, (-1, channels, *weights.shape[2:]))
        return weights if self.weights.ndim == 4 else weights * luma_weights(channels)[:, None, None]

    def pads(self, shape: Shape) -> list[Pair]:
        return self.sliding.pads(shape[1:], self.extent)

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape)
        if self.weights.ndim == 4 and (wanted := self.weights.shape[1]) != shape[0]:
            raise ConvtoolError(
                f"the filters have {wanted} channel{'s' * (wanted != 1)} but the input, {dimensions(shape)}, "
                f"has {shape[0]}" + ("; try --gray" if wanted == 1 else "")
            )
        padded = [length + sum(pad) for length, pad in zip(shape[1:], self.pads(shape), strict=True)]
        spare = [length - reach for length, reach in zip(padded, self.extent, strict=True)]
        if min(spare) < 0:
            raise ConvtoolError(
                f"the {dimensions(self.extent)} kernel is larger than the {dimensions(shape[1:])} input; "
                "try a smaller kernel, or --mode same"
            )
        maps = len(self.weights) * (shape[0] if self.sliding.per_channel else 1)
        return (maps, *(room // step + 1 for room, step in zip(spare, self.sliding.stride, strict=True)))

    def window(self, shape: Shape) -> Window:
        return Window(self.extent, self.sliding.stride)

    def cost(self, shape: Shape) -> Cost:
        parameters = self.weights.size + (0 if self.bias is None else self.bias.size)
        _, height, width = self.output_shape(shape)
        repeats = shape[0] if self.sliding.per_channel and self.weights.ndim == 3 else 1
        return Cost(parameters, self.weights[0].size, height * width * self.weights.size * repeats)

    def apply(self, source: Maps) -> Maps:
        return self.apply_part(source, slice(0, self.output_shape(source.shape)[0]))

    def apply_part(self, source: Maps, channels: slice) -> Maps:
        apart = self.sliding.per_channel
        each = source.channels if apart else 1
        filters = slice(channels.start // each, -(-channels.stop // each))
        traits = self.output_traits(source.traits, source.shape)
        if self.weights.ndim == 3 and not apart:
            source = to_luma(source)
        if source.margin and source.height > source.strip and keeping.is_small(source.shape):
            source = keeping.store(source)  # or each strip would compute its margins again
        maps = self._filter(source, filters)._replace(traits=traits)
        return maps.select(slice(channels.start - filters.start * each, channels.stop - filters.start * each))

    @cached_property
    def _averages(self) -> bool:
        sums = self.weights.sum((-2, -1), dtype=np.float64).reshape(len(self.weights), -1)
        sums = sums if self.sliding.per_channel else sums.sum(1)
        # Loose enough for weights typed to three or four places, such as nine of 0.111.
        return bool(np.abs(sums - 1).max() < 2e-3) and (self.bias is None or not self.bias.any())

    def output_traits(self, traits: Traits, shape: Shape) -> Traits:
        apart = self.sliding.per_channel
        adds_channels = self.weights.ndim == 3 and shape[0] not in (1, 3) and not apart
        return Traits(traits.colour and apart, traits.brightness and self._averages and not adds_channels)

    def _filter(self, source: Maps, filters: slice) -> Maps:
        sliding, extent, inherited = self.sliding, self.extent, source.rounding
        written = self.sliding_weights[filters]
        weights = written = written if written.ndim == 4 else written[:, None]
        bias = None if self.bias is None else self.bias[filters]
        _, height, width = self.output_shape(source.shape)
        shape = (len(weights) * (source.channels if sliding.per_channel else 1), height, width)
        if source.traits.grey and not sliding.per_channel:
            source, weights = source.select(slice(0, 1)), weights.sum(1, keepdims=True)

        down, across = sliding.stride
        margin = (source.margin + max(0, extent[0] - down)) // down
        most_rows = min(
            rows_within(LARGEST_STRIP_BYTES, shape),
            rows_within(LARGEST_STRIP_BYTES, source.shape) // down + 1,
        )
        in_cache = min(source.strip // down, rows_within(STRIP_BYTES, shape))
        work = Workload((height, width), most_rows, finite=source.traits.brightness)
        correlate = self._prepare(filters.start, weights, bias, work)
        (above, _), (before, _) = self.pads(source.shape)
        columns = (-before, (width - 1) * across + extent[1] - before)

        def read(start: int, stop: int, out: np.ndarray | None = None) -> np.ndarray:
            rows = (start * down - above, (stop - 1) * down + extent[0] - above)
            return correlate(read_padded(source, rows, columns, sliding.border), (stop - start, width), out)

        after = Rounding.after_sums_per_channel if sliding.per_channel else Rounding.after_sums
        return source.derive(
            read,
            fill=read,
            shape=shape,
            strip=correlate.method.strip_rows(max(in_cache, min(6 * margin, most_rows), 1)),
            margin=margin,
            rounding=lambda: after(inherited(), written.reshape(*written.shape[:2], -1), bias),
        )

    def _prepare(
        self, first: int, weights: np.ndarray, bias: np.ndarray | None, work: Workload
    ) -> Correlation | PerChannel:
        """For a batch of small images, this is worth remembering."""
        key = (first, weights.shape, work)
        if (prepared := self._prepared.get(key)) is None:
            prepared = (PerChannel if self.sliding.per_channel else Correlation)(
                weights, bias, self.sliding, work
            )
            if math.prod(work.size) * len(self.weights) < SMALL_RESULT and len(self._prepared) < 4:
                self._prepared[key] = prepared
        return prepared
