"""Give a network's mean and Otsu thresholds one level for all the slices of a Z volume.

A level of its own would split the noise of an empty slice in two.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from convtool.engine.maps import Maps
from convtool.network.network import Network

StageOfSlices = Callable[[Network, str], Iterable[Maps]]
"""Gives one stage of a network for each slice of a volume in turn."""


def fitted_to_volume(network: Network, names: Sequence[str], stage_of_slices: StageOfSlices) -> Network:
    """Measure the input of each of these nodes over the whole volume. One slice is held at a time."""

    def over_strips(network: Network, stage: str, measure: Callable[[np.ndarray], Any]) -> list[Any]:
        return [value for maps in stage_of_slices(network, stage) for value in maps.each_strip(measure)]

    for name in names:
        node = network.node(name)
        layer = node.layer.with_statistics(partial(over_strips, network, node.inputs[-1]))
        network = network.with_layers({name: layer})
    return network
