"""Functions of each value, and softmax."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from convtool.engine.maps import Maps, scratch_for
from convtool.engine.rounding import EPSILON, Rounding
from convtool.layers.layer import Layer


def _sigmoid(x: np.ndarray, out: np.ndarray) -> None:
    # By tanh, which is one vector call and cannot overflow.
    np.tanh(np.multiply(x, 0.5, out=out), out=out)
    out *= 0.5
    out += 0.5


def _relu(x: np.ndarray, out: np.ndarray) -> None:
    x.clip(0, np.inf, out=out)  # three times as fast as `maximum` with a scalar


FUNCTIONS: dict[str, tuple[Callable[[np.ndarray, np.ndarray], object], Callable[[Rounding], Rounding]]] = {
    "sigmoid": (_sigmoid, lambda rounding: rounding.after_squashing(0.25, EPSILON)),
    "tanh": (np.tanh, lambda rounding: rounding.after_squashing(1, 0)),
    "relu": (_relu, lambda rounding: rounding),
    "abs": (np.abs, lambda rounding: rounding),
}


def _elementwise(layer: Layer, source: Maps, function: Callable[[np.ndarray, np.ndarray], object]) -> Maps:
    def read(start: int, stop: int) -> np.ndarray:
        strip = source.read(start, stop)
        out = scratch_for(strip)
        function(strip, out)
        return out

    return source.derive(read, traits=layer.output_traits(source.traits, source.shape))


@dataclass(frozen=True, eq=False, repr=False)
class Activation(Layer):
    """One of `FUNCTIONS`. Any shape to the same shape."""

    name: str

    def apply(self, source: Maps) -> Maps:
        (function, after), inherited = FUNCTIONS[self.name], source.rounding
        return _elementwise(self, source, function)._replace(rounding=lambda: after(inherited()))


class Rectifier(Layer):
    """Keras's general ReLU: x from `threshold` up to `ceiling`, and `slope` * (x - threshold) below."""

    def __init__(self, slope: float = 0, threshold: float = 0, ceiling: float = np.inf) -> None:
        self.slope, self.threshold, self.ceiling = slope, threshold, ceiling

    def apply(self, source: Maps) -> Maps:
        def rectify(x: np.ndarray, out: np.ndarray) -> None:
            below = self.slope * (x - self.threshold)
            out[...] = np.where(x > self.threshold, np.minimum(x, self.ceiling), below)

        return _elementwise(self, source, rectify)


class Softmax(Layer):
    """Over a flat vector, or over each pixel's channels."""

    mixes_channels = True

    def apply(self, source: Maps) -> Maps:
        axis, inherited = 3 if len(source.shape) == 1 else 1, source.rounding

        def softmax(x: np.ndarray, out: np.ndarray) -> None:
            np.exp(np.subtract(x, x.max(axis, keepdims=True), out=out), out=out)
            out /= out.sum(axis, keepdims=True)

        return _elementwise(self, source, softmax)._replace(
            rounding=lambda: inherited().after_squashing(1, EPSILON)
        )
