"""Give a network's mean and Otsu thresholds one level for all the slices of a Z volume.

A level of its own would split the noise of an empty slice in two.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from convtool.engine.maps import Maps
from convtool.layers.layer import Layer
from convtool.network.network import Network

RunOnSlices = Callable[[Sequence[Layer]], Iterable[Maps]]
"""Runs some layers on each slice of a volume in turn."""


def fitted_to_volume(network: Network, run: RunOnSlices) -> Network:
    """Measure each threshold's level over the whole volume. One slice is held at a time."""
    layers = list(network)
    for at, layer in enumerate(network):
        if layer.surveys_volume():
            layers[at] = layer.fitted(partial(_survey, run, layers[:at]))
    return Network(tuple(layers), network.names)


def _survey(run: RunOnSlices, earlier: Sequence[Layer], measure: Callable[[np.ndarray], Any]) -> list[Any]:
    return [piece for maps in run(earlier) for piece in maps.each_strip(measure)]
