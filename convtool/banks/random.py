"""Random weights, drawn as the Theano tutorial draws them."""

import math

import numpy as np


class Draws:
    """One generator, which a network's random layers draw from in order."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._generator: np.random.RandomState | None = None

    def layer(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Weights of this shape, outputs first, and then a bias for each output."""
        self._generator = self._generator or np.random.RandomState(self.seed)
        bound = 1 / math.sqrt(math.prod(shape[1:]))
        weights = self._generator.uniform(-bound, bound, shape).astype(np.float32)
        return weights, self._generator.uniform(-0.5, 0.5, shape[0]).astype(np.float32)
