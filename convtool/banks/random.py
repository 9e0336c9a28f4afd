"""Random weights: the numbers of `numpy.random.RandomState(seed).uniform`, as in the Theano tutorial."""

import math

import numpy as np

from convtool.terms import Shape

BLOCK = 1 << 20  # Values come as float64, so only this many are drawn at once.
LARGEST_BIAS = 0.5


class UniformInitialiser:
    """One generator, which a network's random layers draw from in order."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        # The generator waits until it is needed, since its import is slow and named kernels need none.
        self._rng: np.random.RandomState | None = None

    def weight_and_bias(self, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """Return weights of this shape, whose first axis counts the outputs, and a bias for each output."""
        weights = self._uniform(1 / math.sqrt(math.prod(shape[1:])), math.prod(shape))
        return weights.reshape(shape), self._uniform(LARGEST_BIAS, shape[0])

    def _uniform(self, bound: float, count: int) -> np.ndarray:
        self._rng = self._rng or np.random.RandomState(self._seed)
        values = np.empty(count, np.float32)
        for first in range(0, count, BLOCK):
            values[first : first + BLOCK] = self._rng.uniform(-bound, bound, min(BLOCK, count - first))
        values.flags.writeable = False  # This spares the layer a copy.
        return values


class BlankInitialiser:
    """Zeros that take no memory, which is enough to count the weights of a network of any size."""

    def weight_and_bias(self, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        return np.broadcast_to(np.float32(0), shape), np.broadcast_to(np.float32(0), shape[:1])
