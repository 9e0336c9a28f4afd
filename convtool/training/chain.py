"""A batch through some layers, and the chain rule back through them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.batched import copy_across
from convtool.arithmetic.padding import padded, unpadded
from convtool.arithmetic.pointwise import read_only
from convtool.layers.activation import Activation, Dropout, LeakyRelu
from convtool.layers.convolution import Convolution
from convtool.layers.dense import Flatten
from convtool.layers.layer import Layer, Window
from convtool.layers.pooling import Pooling
from convtool.network.network import Network
from convtool.terms import Pair, Shape


class Link(NamedTuple):
    """One layer's part in a forward pass."""

    name: str
    layer: Layer
    window: Window | None  # that x was padded for
    x: np.ndarray
    y: np.ndarray


def forward(network: Network, x: np.ndarray, chance: "np.random.Generator | None" = None) -> list[Link]:
    """Dropout is at work only if there is a `chance`."""
    links = []
    for name, layer in zip(network.names, network.layers, strict=True):
        window = layer.window(x.shape[1:]) if isinstance(layer, Convolution) else None
        x = read_only(x if window is None else padded(x, window.pads, str(window.border)))
        if isinstance(layer, Dropout) and chance is not None:
            layer = layer.drawn(x, chance)
        links.append(Link(name, layer, window, x, layer.forward_batch(x)))
        x = links[-1].y
    return links


def backward(links: list[Link], gradient: np.ndarray, learned: Collection[str]) -> dict[str, np.ndarray]:
    """The gradients at the parameters of the `learned` layers, by name. It uses up the links."""
    gradients: dict[str, np.ndarray] = {}
    remaining = set(learned)
    while True:
        name, layer, window, x, y = links.pop()
        gradient = _lying_as(y, gradient)
        if name in remaining:
            gradients |= {f"{name}.{key}": value for key, value in layer.gradients(x, gradient).items()}
            remaining.remove(name)
        if not remaining:
            return gradients
        gradient = layer.backward(x, y, gradient)
        if window is not None:
            gradient = unpadded(gradient, window.pads, str(window.border))


def _lying_as(y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Arithmetic on two arrays is fast only if they have one order in memory."""
    if y.ndim < 4 or (gradient.strides == y.strides and gradient.flags.writeable):
        return gradient
    return copy_across(np.empty_like(y), gradient)


def pooling_first(network: Network) -> Network:
    """The same function, with each max pool before the rising activations that it followed. They then have
    a fraction of the values."""
    order = list(range(len(network)))
    for at, layer in enumerate(network):
        while isinstance(layer, Pooling) and layer.method == "max" and at and _rises(network[order[at - 1]]):
            order[at - 1], order[at] = order[at], order[at - 1]
            at -= 1
    return Network(tuple(network[at] for at in order), tuple(network.names[at] for at in order))


def _rises(layer: Layer) -> bool:
    return (isinstance(layer, Activation) and layer.name != "abs") or (
        isinstance(layer, LeakyRelu) and layer.slope >= 0
    )


def used_size(network: Sequence[Layer], shape: Shape) -> Pair:
    """The input's rows and columns that reach the result, since pools and strides drop ragged edges."""
    windows, size = [], (shape[1], shape[2])
    for layer in network:
        if isinstance(layer, Flatten):
            break
        window = layer.window(shape)
        if window is None or np.any(window.pads):  # how much is padded may depend on the size
            return size
        windows.append(window)
        shape = layer.output_shape(shape)
    rows, columns = shape[1:]
    for window in reversed(windows):
        rows, columns = window.span(0, 0, rows)[1], window.span(1, 0, columns)[1]
    return rows, columns
