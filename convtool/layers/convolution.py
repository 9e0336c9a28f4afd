"""The convolutional layer."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from convtool import grammar, limits
from convtool.errors import ConvtoolError
from convtool.layers.borders import read_padded
from convtool.layers.channels import luma_weights, to_luma
from convtool.layers.correlation import Correlation, extent_of
from convtool.layers.layer import Cost, Layer, Window, require_maps, same_padding
from convtool.strips import keeping
from convtool.strips.maps import LARGEST_STRIP_BYTES, STRIP_BYTES, Maps, Traits, rows_within
from convtool.strips.rounding import Rounding
from convtool.terms import BORDERS, MODES, Pair, Shape, dimensions


class Sliding(NamedTuple):
    """How a kernel moves over its input."""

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
        if self.padding is not None:
            if self.mode is not None:
                raise ConvtoolError("padding takes the place of a mode; give only one of them")
            limits.check("the padding", max(self.padding), limits.KERNEL_SIDE)


@dataclass(frozen=True, eq=False, repr=False)
class Convolution(Layer):
    """(C, H, W) to (F, h, w), or to (F * C, h, w) per channel.

    Weights are (F, C, kh, kw), or (F, kh, kw) for kernels that see the luma. The bias is (F,).
    """

    weights: np.ndarray
    bias: np.ndarray | None = None
    sliding: Sliding = Sliding()  # noqa: RUF009
    labels: tuple[str, ...] = ()
    _prepared: dict[object, Correlation] = field(default_factory=dict, init=False)

    mixes_channels = True

    def __post_init__(self) -> None:
        self.sliding.check()
        limits.check("the dilated kernel's side", max(self.extent), limits.KERNEL_SIDE)

    @property
    def extent(self) -> Pair:
        return extent_of(self.weights.shape, self.sliding.dilation)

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
        """Before and after, for rows and for columns."""
        sliding = self.sliding
        if sliding.mode == "same":
            axes = zip(shape[1:], self.extent, sliding.stride, strict=True)
            return [same_padding(*axis, extra_after=sliding.correlate) for axis in axes]
        if sliding.mode == "full":
            return [(reach - 1, reach - 1) for reach in self.extent]
        return [(amount, amount) for amount in sliding.padding or (0, 0)]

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
        if source.margin and source.height > source.strip and keeping.fits(source, 0.4):
            source = keeping.store(source)  # or each strip would compute its margins again
        maps = self._filter(source, filters)._replace(traits=traits)
        return maps.select(slice(channels.start - filters.start * each, channels.stop - filters.start * each))

    def output_traits(self, traits: Traits, shape: Shape) -> Traits:
        sums = self.weights.sum((-2, -1), dtype=np.float64).reshape(len(self.weights), -1)
        sums = sums if self.sliding.per_channel else sums.sum(1)
        # Loose enough for weights typed to three or four places, such as nine of 0.111.
        averages = bool(np.abs(sums - 1).max() < 2e-3) and (self.bias is None or not self.bias.any())
        adds_channels = self.weights.ndim == 3 and shape[0] not in (1, 3) and not self.sliding.per_channel
        return Traits(
            traits.colour and self.sliding.per_channel, traits.brightness and averages and not adds_channels
        )

    def _filter(self, source: Maps, filters: slice) -> Maps:
        sliding, extent, apart = self.sliding, self.extent, self.sliding.per_channel
        weights = self.sliding_weights[filters]
        weights = weights if weights.ndim == 4 else weights[:, None]
        bias = None if self.bias is None else self.bias[filters]
        _, height, width = self.output_shape(source.shape)
        shape = (len(weights) * (source.channels if apart else 1), height, width)
        (above, _), (before, _) = self.pads(source.shape)
        step, inherited, written = sliding.stride[0], source.rounding, weights
        if source.traits.grey and not apart:
            source, weights = source.select(slice(0, 1)), weights.sum(1, keepdims=True)
        most_rows = min(
            rows_within(LARGEST_STRIP_BYTES, shape),
            rows_within(LARGEST_STRIP_BYTES, source.shape) // step + 1,
        )

        def prepare(channel: int | None) -> Correlation:
            key = (filters.start, filters.stop, weights.shape, channel, height, width, most_rows)
            if (found := self._prepared.get(key)) is None:
                chosen = weights if channel is None else weights[:, channel : channel + 1]
                found = Correlation(
                    chosen, bias, sliding.stride, sliding.dilation, (height, width), most_rows
                )
                if height * width * len(self.weights) < 1 << 22 and len(self._prepared) < 4:
                    self._prepared[key] = found  # worth it for a batch of small images
            return found

        own_weights = apart and weights.shape[1] > 1
        correlations = [prepare(channel) for channel in (range(source.channels) if own_weights else [None])]
        columns = (-before, (width - 1) * sliding.stride[1] + extent[1] - before)
        border = 0.0 if sliding.border == "zero" else sliding.border
        finite = source.traits.brightness

        def read(start: int, stop: int, out: np.ndarray | None = None) -> np.ndarray:
            rows = (start * step - above, (stop - 1) * step + extent[0] - above)
            pixels, size = read_padded(source, rows, columns, border), (stop - start, width)
            if apart:
                out = np.empty((source.items, shape[0], *size), np.float32) if out is None else out
                for channel in range(source.channels):
                    correlate = correlations[channel if own_weights else 0]
                    correlate(
                        pixels[:, channel : channel + 1], size, finite, out[:, channel :: source.channels]
                    )
            else:
                out = correlations[0](pixels, size, finite, out)
            return out

        margin = (source.margin + max(0, extent[0] - step)) // step
        wanted = max(
            min(source.strip // step, rows_within(STRIP_BYTES, shape)), min(6 * margin, most_rows), 1
        )
        return source.derive(
            read,
            fill=read,
            shape=shape,
            strip=correlations[0].method.strip_rows(wanted),
            margin=margin,
            rounding=lambda: _rounding(inherited(), written, bias, apart),
        )


def _rounding(inherited: Rounding, weights: np.ndarray, bias: np.ndarray | None, apart: bool) -> Rounding:
    taps = weights.reshape(*weights.shape[:2], -1)
    if not apart:
        return inherited.after_sums(taps, bias)
    count, channels = inherited.peak.shape
    alone = [
        inherited.select(slice(channel, channel + 1)).after_sums(taps[:, [channel % taps.shape[1]]], bias)
        for channel in range(channels)
    ]
    return Rounding(*(np.stack(values, 2).reshape(count, -1) for values in zip(*alone, strict=True)))
