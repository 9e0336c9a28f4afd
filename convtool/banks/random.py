"""Random weights: the numbers of `numpy.random.RandomState(seed).uniform`, as in the Theano tutorial."""

import math

import numpy as np

BLOCK = 1 << 20  # values to draw at once, since they come as float64


class Draws:
    """One generator, which a network's random layers draw from in order."""

    def __init__(self, seed: int | None) -> None:
        """Without a seed, the weights are blanks that take no memory: enough to count them."""
        self.seed = seed
        self._generator: np.random.RandomState | None = (
            None  # its import is slow, and named kernels need none
        )

    def layer(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Weights of this shape, outputs first, and then a bias for each output."""
        if self.seed is None:
            return np.broadcast_to(np.float32(0), shape), np.broadcast_to(np.float32(0), shape[:1])
        weights = self._uniform(1 / math.sqrt(math.prod(shape[1:])), math.prod(shape))
        return weights.reshape(shape), self._uniform(0.5, shape[0])

    def _uniform(self, bound: float, count: int) -> np.ndarray:
        self._generator = self._generator or np.random.RandomState(self.seed)
        values = np.empty(count, np.float32)
        for first in range(0, count, BLOCK):
            values[first : first + BLOCK] = self._generator.uniform(-bound, bound, min(BLOCK, count - first))
        values.flags.writeable = False  # which spares the layer a copy
        return values
