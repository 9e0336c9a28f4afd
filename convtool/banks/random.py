"""Random weights: the numbers of `numpy.random.RandomState(seed).uniform`, as in the Theano tutorial.

The standard library has the same Mersenne Twister, and importing it saves a small job a tenth of its time.
"""

import math
import random
from functools import cached_property
from itertools import accumulate

import numpy as np

STATE_WORDS = 624
BLOCK = 1 << 16


class Draws:
    """One generator, which a network's random layers draw from in order."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def layer(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Weights of this shape, outputs first, and then a bias for each output."""
        weights = self._uniform(1 / math.sqrt(math.prod(shape[1:])), math.prod(shape))
        return weights.reshape(shape), self._uniform(0.5, shape[0])

    @cached_property
    def _twister(self) -> random.Random:
        # `random.seed` mixes a seed further than the Twister's original rule, which NumPy keeps.
        state = accumulate(
            range(1, STATE_WORDS),
            lambda word, at: (1812433253 * (word ^ word >> 30) + at) % 2**32,
            initial=self.seed,
        )
        twister = random.Random(0)
        twister.setstate((3, (*state, STATE_WORDS), None))
        return twister

    def _uniform(self, bound: float, count: int) -> np.ndarray:
        values = np.empty(count, np.float32)
        for first in range(0, count, BLOCK):
            block = values[first : first + BLOCK]
            words = np.frombuffer(self._twister.randbytes(8 * len(block)), "<u4")
            block[:] = 2 * bound * (((words[::2] >> 5) * 2.0**26 + (words[1::2] >> 6)) / 2**53) - bound
        return values
