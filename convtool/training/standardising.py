"""While training, give the first layer that learns inputs with a mean of 0 and a deviation of 1.

Afterwards the change goes into that layer's weights, or else into the model's `--normalize`.
"""

from typing import NamedTuple

import numpy as np

from convtool.files.preparing import Loading
from convtool.layers.channels import along_channels
from convtool.layers.layer import EachPixel, Layer
from convtool.layers.resizing import Pad
from convtool.layers.stage import INPUT
from convtool.layers.window import NO_PADS
from convtool.network import backpropagation
from convtool.network.network import Network
from convtool.network.node import Node
from convtool.training.network_parts import NetworkParts
from convtool.training.samples import Subset

MEASURED_VALUES = 1 << 21
FEWEST_MEASURED = 64
STANDARDISED = "standardised"


class Standardise(EachPixel):
    """Subtract a mean from each channel, and divide it by a deviation."""

    mean: np.ndarray
    deviation: np.ndarray

    def forward(self, x: np.ndarray) -> np.ndarray:
        shape = x.shape[1:]
        return np.asarray((x - along_channels(self.mean, shape)) / along_channels(self.deviation, shape))


class Standardised(NamedTuple):
    network: Network
    """The network to train, which standardises on the way to its first learned layer."""
    standard: Standardise | None = None
    is_absorbed: bool = False
    """Whether that layer's weights take the change over. Otherwise the model's `--normalize` does."""

    def undone(self, trained: Network, first: str, loading: Loading) -> tuple[Network, Loading]:
        """Change a trained network that lacks the standardising, or its loading, so that they include it."""
        if self.standard is None:
            return trained, loading
        mean, deviation = self.standard.mean, self.standard.deviation
        if not self.is_absorbed:
            return trained, loading._replace(normalize=(tuple(mean.tolist()), tuple(deviation.tolist())))
        layer = trained.node(first).layer.absorbing(mean, deviation)
        assert layer is not None
        return trained.with_layers({first: layer}), loading


def standardised(parts: NetworkParts, training: Subset, loading: Loading) -> Standardised:
    """Measure the training samples, and add their standardising to the network so that it can be undone."""
    network = parts.trained
    first = network.node(parts.learned[0])
    # Flatten and dropout leave each value in its channel, so they can come after the standardising.
    entry, readers = first, network.readers()
    while (earlier := entry.inputs[-1]) != INPUT and readers[earlier] == 1:
        if network.node(earlier).kind not in ("flatten", "dropout"):
            break
        entry = network.node(earlier)
    standard = _measure(network._replace(output=entry.inputs[-1]), training)
    may_normalize = not parts.front.nodes and loading.normalize is None

    if first.layer.absorbing(standard.mean, standard.deviation) is not None:
        window = network.stages(training.sample_shape, first.name)[-1].window
        if window is None or window.border != "zero" or window.pads == NO_PADS:
            return Standardised(_before(network, entry, [standard]), standard, is_absorbed=True)
        # A zero of padding must mean the same now as it will in the saved model.
        if not may_normalize:
            network = network.with_layers({first.name: first.layer.without_padding()})
            padded = _before(network, entry, [Pad(window.pads), standard])
            return Standardised(padded, standard, is_absorbed=True)
    else:
        scale_only = Standardise(0 * standard.mean, np.hypot(standard.mean, standard.deviation))
        if first.layer.absorbing(scale_only.mean, scale_only.deviation) is not None:
            return Standardised(_before(network, entry, [scale_only]), scale_only, is_absorbed=True)
    if not may_normalize:
        return Standardised(network)
    if entry.inputs[-1] != INPUT:
        standard = _measure(Network(), training)
    return Standardised(_after_input(network, standard), standard)


def _before(network: Network, entry: Node, layers: list[Layer]) -> Network:
    """Put layers before one node. Other readers of its input do not see them."""
    nodes = list(network.nodes)
    position = network.names().index(entry.name)
    current = entry.inputs[-1]
    added = []
    for index, layer in enumerate(layers):
        added.append(Node(f"{STANDARDISED} {index}", layer, (current,)))
        current = added[-1].name
    nodes[position : position + 1] = [*added, nodes[position]._replace(inputs=(*entry.inputs[:-1], current))]
    return network._replace(nodes=tuple(nodes))


def _after_input(network: Network, layer: Layer) -> Network:
    """Put a layer between the input and every node that reads it."""
    nodes = (
        node._replace(inputs=tuple(STANDARDISED if name == INPUT else name for name in node.inputs))
        for node in network.nodes
    )
    return network._replace(nodes=(Node(STANDARDISED, layer, (INPUT,)), *nodes))


def _measure(network: Network, training: Subset) -> Standardise:
    """Find the mean and deviation of each channel of a network's output, on an even choice of the samples."""
    samples, items = training

    def values_of(batch: np.ndarray) -> np.ndarray:
        x = samples.floats(batch)
        steps = backpropagation.forward(network, {INPUT: x})
        return steps[-1].y if steps else x

    wanted = max(FEWEST_MEASURED, MEASURED_VALUES // samples.values[0].size)
    chosen = items[:: max(1, len(items) // wanted)]
    batches = np.array_split(chosen, min(len(chosen), FEWEST_MEASURED))
    example = values_of(chosen[:1])
    axes = (0, *range(2, example.ndim))
    count = len(chosen) * example[0, 0].size
    mean = np.sum([values_of(batch).sum(axes, np.float64) for batch in batches], 0) / count
    centre = along_channels(mean, example.shape[1:])
    deviation = np.sqrt(
        np.sum([np.square(values_of(batch) - centre).sum(axes) for batch in batches], 0) / count
    )
    # A channel that varies by no more than rounding is left as it is.
    deviation[deviation <= 1e-5 * np.abs(mean) + 1e-7 * deviation.max()] = 1
    return Standardise(mean.astype(np.float32), deviation.astype(np.float32))
