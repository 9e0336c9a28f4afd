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
from convtool.terms import Pads, Shape
from convtool.training.network_parts import NetworkParts, is_flatten_or_dropout
from convtool.training.rewiring import inserted_after, inserted_before
from convtool.training.samples import Subset

MEASURED_VALUES = 1 << 21
FEWEST_MEASURED_SAMPLES = 64
MEASURED_BATCHES = 64


class Standardise(EachPixel):
    """Subtract a mean from each channel, and divide it by a deviation. Both have the shape (C,)."""

    mean: np.ndarray
    deviation: np.ndarray

    def forward(self, x: np.ndarray) -> np.ndarray:
        # A flat vector holds the values of one channel after another.
        maps = x.reshape(len(x), len(self.mean), -1, 1) if x.ndim == 2 else x
        standard = (maps - self.mean[:, None, None]) / self.deviation[:, None, None]
        return np.asarray(standard.reshape(x.shape))

    def without_centring(self) -> "Standardise":
        """Return a layer that only scales each channel, to a root mean square of 1."""
        return Standardise(np.zeros_like(self.mean), np.hypot(self.mean, self.deviation))

    def absorbed_into(self, layer: Layer) -> Layer | None:
        """Return a layer that does this and then `layer`, if its weights can take the change over."""
        return layer.with_standardising_absorbed(self.mean, self.deviation)


class _PadSamples(Pad):
    """Pad a batch, and keep the order that samples have in memory. Dropout draws its mask in that order."""

    def pad(self, x: np.ndarray) -> np.ndarray:
        return np.pad(x, [(0, 0), (0, 0), *self.pads])


class Standardised(NamedTuple):
    """A network that standardises on the way to its first learned layer, and how to do without that later."""

    network: Network
    layer: Standardise | None = None
    is_absorbed: bool = False
    """Whether the learned layer's weights take the change over. Otherwise the model's `--normalize` does."""

    def folded_into(self, trained: Network, first: str, loading: Loading) -> tuple[Network, Loading]:
        """Change a trained network that lacks the standardising, or its loading, so that they include it."""
        if self.layer is None:
            return trained, loading
        if not self.is_absorbed:
            normalize = tuple(self.layer.mean.tolist()), tuple(self.layer.deviation.tolist())
            return trained, loading._replace(normalize=normalize)
        layer = self.layer.absorbed_into(trained.node(first).layer)
        assert layer is not None
        return trained.with_layers({first: layer}), loading


def standardised(parts: NetworkParts, training: Subset, loading: Loading) -> Standardised:
    """Measure the training samples, and add their standardising in a way that the saved model can keep."""
    network = parts.trained
    first = network.node(parts.learned[0])
    standardise = _measure(network._replace(output=_source_of(network, first)), training)
    may_normalize = not parts.front.nodes and loading.normalize is None

    if standardise.absorbed_into(first.layer) is not None:
        pads = _zero_padding(network, first, training.sample_shape)
        # A zero of padding must mean the same now as it will in the saved model. So either that model
        # standardises before it pads too, by `--normalize`, or training pads before it standardises.
        if pads == NO_PADS or not may_normalize:
            return _to_be_absorbed(network, first, standardise, pads)
    else:
        # A mean cannot go into a bias that is missing, or that serves every channel. A scale still can.
        scale = standardise.without_centring()
        if scale.absorbed_into(first.layer) is not None:
            return _to_be_absorbed(network, first, scale, NO_PADS)

    if may_normalize:
        return Standardised(inserted_after(network, INPUT, "standardised", standardise), standardise)
    return Standardised(network)


def _to_be_absorbed(network: Network, first: Node, standardise: Standardise, pads: Pads) -> Standardised:
    """Standardise only what the first learned layer gets. Any `pads` are moved from it to before that."""
    entry = _entry_of(network, first)
    if pads != NO_PADS:
        network = network.with_layers({first.name: first.layer.without_padding()})
        network = inserted_before(network, entry, "padded", _PadSamples(pads))
    network = inserted_before(network, entry, "standardised", standardise)
    return Standardised(network, standardise, is_absorbed=True)


def _source_of(network: Network, node: Node) -> str:
    """Name the stage whose values a node gets, through any flatten or dropout.

    A channel is measured there as a whole. Measured alone, a pixel that hardly varies would be magnified.
    """
    source = node.inputs[-1]
    while source != INPUT and is_flatten_or_dropout(network.node(source)):
        source = network.node(source).inputs[-1]
    return source


def _entry_of(network: Network, node: Node) -> str:
    """Name the first of the flattens and dropouts that lead only to a node, or else the node itself.

    The standardising goes before them, so that dropout sets a value to its channel's mean.
    """
    readers = network.readers()
    while node.inputs[-1] != INPUT:
        previous = network.node(node.inputs[-1])
        if readers[previous.name] > 1 or not is_flatten_or_dropout(previous):
            break
        node = previous
    return node.name


def _zero_padding(network: Network, node: Node, sample_shape: Shape) -> Pads:
    window = network.stages(sample_shape, node.name)[-1].window
    return window.pads if window is not None and window.border == "zero" else NO_PADS


def _measure(network: Network, training: Subset) -> Standardise:
    """Find the mean and deviation of each channel of a network's output, on an even choice of the samples."""
    samples, indices = training

    def values_of(batch: np.ndarray) -> np.ndarray:
        x = samples.floats(batch)
        steps = backpropagation.forward(network, {INPUT: x})
        return steps[-1].y if steps else x

    wanted = max(FEWEST_MEASURED_SAMPLES, MEASURED_VALUES // samples.values[0].size)
    chosen = indices[:: max(1, len(indices) // wanted)]
    batches = np.array_split(chosen, min(len(chosen), MEASURED_BATCHES))
    example = values_of(chosen[:1])
    axes = (0, *range(2, example.ndim))
    count = len(chosen) * example[0, 0].size
    mean = np.sum([values_of(batch).sum(axes, np.float64) for batch in batches], 0) / count
    centre = along_channels(mean, example.shape[1:])
    variance = np.sum([np.square(values_of(batch) - centre).sum(axes) for batch in batches], 0) / count
    deviation = np.sqrt(variance)
    # A channel that varies by no more than rounding is left as it is.
    deviation[deviation <= 1e-5 * np.abs(mean) + 1e-7 * deviation.max()] = 1
    return Standardise(mean.astype(np.float32), deviation.astype(np.float32))
