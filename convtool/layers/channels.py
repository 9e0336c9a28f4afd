"""Layers that work on each pixel's channels: luma, and a scale and shift for each."""

from dataclasses import dataclass

import numpy as np

from convtool.engine.maps import Maps, Traits, scratch_for
from convtool.engine.rounding import EPSILON, Rounding
from convtool.errors import ConvtoolError
from convtool.layers.layer import Cost, Layer
from convtool.terms import LUMA, Shape, dimensions


def luma_weights(channels: int) -> np.ndarray:
    return np.array(LUMA if channels == 3 else [1] * channels, np.float32)


def to_luma(source: Maps) -> Maps:
    """One channel: the luma of three, or the sum of any other number."""
    if source.channels == 1:
        return source
    rounding, weights = source.rounding, luma_weights(source.channels)

    def read(start: int, stop: int) -> np.ndarray:
        strip = source.read(start, stop)
        if source.channels != 3:
            return np.asarray(strip.sum(1, keepdims=True, dtype=np.float64), np.float32)
        red, green, blue = strip[:, 0:1], strip[:, 1:2], strip[:, 2:3]
        if source.traits.grey:
            return green
        # As differences from green, so that a grey pixel keeps its exact value.
        luma, part = red - green, blue - green
        luma *= weights[0]
        part *= weights[2]
        luma += part
        luma += green
        return np.asarray(luma)

    return source.derive(
        read,
        shape=(1, *source.shape[1:]),
        traits=Traits(brightness=source.traits.brightness and source.channels == 3),
        rounding=lambda: Rounding(*(np.asarray(values @ weights[:, None]) for values in rounding())),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Rescale(Layer):
    """x * scale + shift, with one value of each for all, or one for each channel (each value, once flat)."""

    scale: np.ndarray
    shift: np.ndarray
    parameters: int = 0

    def output_shape(self, shape: Shape) -> Shape:
        for values in (self.scale, self.shift):
            if values.size not in (1, shape[0]):
                raise ConvtoolError(f"it has {values.size} values, but the input is {dimensions(shape)}")
        return shape

    def cost(self, shape: Shape) -> Cost:
        return Cost(self.parameters)

    def apply(self, source: Maps) -> Maps:
        return self.apply_part(source, slice(None))

    def apply_part(self, source: Maps, channels: slice) -> Maps:
        flat = len(source.shape) == 1
        scale, shift = (
            np.float32(values if flat or values.size == 1 else values[channels]).reshape(
                (1, 1, -1) if flat else (-1, 1, 1)
            )
            for values in (self.scale, self.shift)
        )
        inherited = source.rounding

        def read(start: int, stop: int) -> np.ndarray:
            strip = source.read(start, stop)
            out: np.ndarray = np.multiply(strip, scale, out=scratch_for(strip))
            out += shift
            return out

        def rounding() -> Rounding:
            (peak, noise), gain = inherited(), np.abs(scale).max((1, 2))
            peak = peak * gain + np.abs(shift).max((1, 2))
            return Rounding(peak, noise * gain + EPSILON * peak * (noise > 0))

        return source.derive(read, rounding=rounding, traits=self.output_traits(source.traits, source.shape))
