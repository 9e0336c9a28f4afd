"""Take a whole batch through a network, and apply the chain rule back through it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.batched import copy_between_layouts
from convtool.arithmetic.pointwise import read_only
from convtool.layers.layer import Layer
from convtool.network.network import Network
from convtool.network.node import Node
from convtool.terms import Shape


class Step(NamedTuple):
    """What one node did in a forward pass."""

    node: Node
    layer: Layer
    """The node's layer, or the one that took its place for this pass."""
    input_shapes: list[Shape]
    x: np.ndarray
    """Its inputs, side by side and padded."""
    y: np.ndarray


def forward(
    network: Network, given: Mapping[str, np.ndarray], rng: "np.random.Generator | None" = None
) -> list[Step]:
    """Compute the output from the given stages. The last step's `y` holds it. Dropout needs an `rng`."""
    values = dict(given)
    steps = []
    for node in network.nodes_needed_for([network.output], given):
        inputs = [values[name] for name in node.inputs]
        x = inputs[0] if len(inputs) == 1 else np.concatenate(inputs, 1)
        x = read_only(node.layer.pad(x))  # The backward pass needs x, so no layer may write over it.
        layer = node.layer if rng is None else node.layer.for_training_step(x, rng)
        y = values[node.name] = layer.forward_batch(x)
        steps.append(Step(node, layer, [each.shape[1:] for each in inputs], x, y))
    return steps


def backward(
    steps: list[Step], gradient: np.ndarray, learned: Collection[str] = (), given: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """Turn a gradient at the output into those at the parameters of the `learned` nodes, and at given stages.

    They come by names such as `conv1.weight` and `relu2`. The steps are used up, to free their memory.
    """
    needs_gradient = {*learned, *given}
    for step in steps:
        if not needs_gradient.isdisjoint(step.node.inputs):
            needs_gradient.add(step.node.name)

    gradients = {steps[-1].node.name: gradient}
    while steps:
        step = steps.pop()
        name, inputs = step.node.name, step.node.inputs
        if name not in needs_gradient:
            continue
        gradient = _with_layout_of(step.y, gradients.pop(name))
        if name in learned:
            gradients |= {
                f"{name}.{key}": each for key, each in step.layer.gradients(step.x, gradient).items()
            }
        if needs_gradient.isdisjoint(inputs):
            continue
        for source, share in zip(inputs, _input_gradients(step, gradient), strict=True):
            if source in needs_gradient:
                gradients[source] = gradients[source] + share if source in gradients else share
    return gradients


def _input_gradients(step: Step, gradient: np.ndarray) -> list[np.ndarray]:
    """Return the gradient at each input of a step."""
    counts = [shape[0] for shape in step.input_shapes]
    shape = (sum(counts), *step.input_shapes[-1][1:])
    gradient = step.layer.unpad(step.layer.backward(step.x, step.y, gradient), shape)
    return [gradient] if len(counts) == 1 else np.split(gradient, np.cumsum(counts[:-1]), 1)


def _with_layout_of(y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Give a gradient y's order in memory, since arithmetic on two arrays is fast only if they share one."""
    if y.ndim < 4 or (gradient.strides == y.strides and gradient.flags.writeable):
        return gradient
    return copy_between_layouts(np.empty_like(y), gradient)
