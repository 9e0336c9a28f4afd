"""Where the weights start, and Adam, which moves them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.pointwise import read_only
from convtool.layers.layer import Parameters
from convtool.network.network import Network
from convtool.terms import Shape

BETA_1, BETA_2, EPSILON = 0.9, 0.99, 1e-8
HE_GAIN = 2
OUTER_GAIN = 0.2  # The first and the last learned layer start with this gain instead.
# Wide layers learn more slowly. With n inputs, more than this many, the rate is multiplied by 256/n.
WIDE_INPUTS = 256
BLOCK = 1 << 15  # So many weights are updated at once, which then stay in cache.
BLOCKS_PER_TASK = 4
MAX_TASKS = 8
# A dead unit's gradient is this instead of 0, so that its moments never become subnormal, which is slow.
LEAST_GRADIENT = np.float32(1e-15)


class HeInitialiser(NamedTuple):
    """Normal weights whose variance is `gain` over a unit's number of inputs, and biases of 0."""

    rng: np.random.Generator
    gain: float

    def weight_and_bias(self, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        deviation = np.float32(math.sqrt(self.gain / math.prod(shape[1:])))
        return self.rng.standard_normal(shape, np.float32) * deviation, np.zeros(shape[0], np.float32)


def initialised(network: Network, shape: Shape, learned: Sequence[str], rng: np.random.Generator) -> Network:
    """Give the learned layers weights that keep the size of the signal through ReLUs.

    The last layer starts smaller, so that no class starts ahead. So does the first, so that what it learns
    shows through the noise.
    """
    layers = {}
    for stage in network.stages(shape):
        if stage.name in learned and stage.layer:
            gain = OUTER_GAIN if stage.name in (learned[0], learned[-1]) else HE_GAIN
            layers[stage.name] = stage.layer.initialised(stage.input_shape, HeInitialiser(rng, gain))
    return network.with_layers(layers)


class Adam:
    """The Adam optimiser. Each step makes new arrays, so that a checkpoint can hold on to the old ones."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = dict(parameters)
        self.steps = 0
        self._moments = {name: np.zeros((2, value.size), np.float32) for name, value in parameters.items()}
        blocks = [
            (name, slice(first, first + BLOCK))
            for name, value in parameters.items()
            for first in range(0, value.size, BLOCK)
        ]
        weights = sum(value.size for value in parameters.values())
        count = min(MAX_TASKS, math.ceil(weights / (BLOCKS_PER_TASK * BLOCK)))
        self._tasks = [blocks[first::count] for first in range(count)]

    def step(
        self, gradients: Sequence[Parameters], rate: float, run_all: Callable[..., object]
    ) -> Parameters:
        """Move the parameters by the sum of these gradients. `run_all` calls a function on each of a list."""
        self.steps += 1
        new = {name: np.empty(value.shape, np.float32) for name, value in self.parameters.items()}
        terms = {name: [gradient[name].ravel() for gradient in gradients] for name in new}
        # The moments start at 0, and this corrects for that.
        rate *= math.sqrt(1 - BETA_2**self.steps) / (1 - BETA_1**self.steps)

        def update(blocks: list[tuple[str, slice]]) -> None:
            for name, block in blocks:
                gradient = sum((term[block] for term in terms[name]), LEAST_GRADIENT)
                mean, square = self._moments[name][:, block]
                mean += (1 - BETA_1) * (gradient - mean)
                square += (1 - BETA_2) * (gradient * gradient - square)
                layer_rate = rate * min(1, WIDE_INPUTS / math.prod(new[name].shape[1:]))
                change = layer_rate * mean / (np.sqrt(square) + EPSILON)
                np.subtract(self.parameters[name].ravel()[block], change, out=new[name].ravel()[block])

        run_all(update, self._tasks)
        self.parameters = {name: read_only(value) for name, value in new.items()}
        return self.parameters
