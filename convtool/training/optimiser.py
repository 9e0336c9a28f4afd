"""Where the weights start, and Adam, which moves them."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from convtool.arithmetic.pointwise import read_only
from convtool.network.network import Network

Parameters = Mapping[str, np.ndarray]
MOMENTUM, MEMORY, EPSILON = 0.9, 0.99, 1e-8
WARM_UP = 0.15  # of the steps
WIDE_INPUTS = 256  # a unit with more moves further for the same step in each weight, so its steps are smaller
BLOCK = 1 << 15  # weights to update at once, which then stay in cache


def initialised(network: Network, learned: Sequence[str], chance: np.random.Generator) -> Network:
    """As He and others do, so that the signal keeps its size through ReLUs. The last layer starts smaller,
    so that no class starts ahead; and so does the first, so that what it learns shows through the noise."""
    values = {}
    for name in learned:
        parameters = network[network.names.index(name)].parameters()
        weight = parameters["weight"]
        spread = math.sqrt((0.2 if name in (learned[0], learned[-1]) else 2) / weight[0].size)
        values[f"{name}.weight"] = chance.standard_normal(weight.shape, np.float32) * np.float32(spread)
        if "bias" in parameters:
            values[f"{name}.bias"] = np.zeros(len(weight), np.float32)
    return network.with_parameters(values)


def schedule(progress: float) -> float:
    """The share of the peak rate: straight up, and then straight down to nothing."""
    return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))


class Adam:
    def __init__(self, parameters: Parameters) -> None:
        self.values, self.steps = dict(parameters), 0
        self.moments = {name: np.zeros((2, value.size), np.float32) for name, value in parameters.items()}
        self.blocks = [
            (name, slice(first, first + BLOCK))
            for name, value in parameters.items()
            for first in range(0, value.size, BLOCK)
        ]

    def step(self, gradients: Sequence[Parameters], rate: float, spread: Callable[..., object]) -> Parameters:
        """New values, from the sum of these gradients. `spread` calls a function on each item of a list."""
        self.steps += 1
        new = {name: np.empty(value.shape, np.float32) for name, value in self.values.items()}
        parts = {name: [each[name].ravel() for each in gradients] for name in new}
        rate *= math.sqrt(1 - MEMORY**self.steps) / (1 - MOMENTUM**self.steps)

        def update(blocks: list[tuple[str, slice]]) -> None:
            for name, block in blocks:
                # It starts off zero so that a dead unit's moments never become subnormal, which is slow.
                gradient = sum((part[block] for part in parts[name]), np.float32(1e-15))
                mean, square = self.moments[name][:, block]
                mean += (1 - MOMENTUM) * (gradient - mean)
                square += (1 - MEMORY) * (gradient * gradient - square)
                own_rate = rate * min(1, WIDE_INPUTS * len(new[name]) / new[name].size)
                change = own_rate * mean / (np.sqrt(square) + EPSILON)
                np.subtract(self.values[name].ravel()[block], change, out=new[name].ravel()[block])

        shares = min(8, math.ceil(sum(value.size for value in new.values()) / (4 * BLOCK)))
        spread(update, [self.blocks[first::shares] for first in range(shares)])
        self.values = {name: read_only(value) for name, value in new.items()}
        return self.values
