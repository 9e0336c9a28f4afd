"""Grad-CAM: the sum of a stage's maps, each weighted by the mean gradient of a class's score over it."""

from collections.abc import Callable, Sequence

import numpy as np

from convtool.engine.maps import STRIP_BYTES, Maps, from_array
from convtool.engine.result import Result
from convtool.engine.workers import SERIAL
from convtool.layers.stage import INPUT
from convtool.network import backpropagation
from convtool.network.network import Network
from convtool.network.node import Node
from convtool.network.running import results

STEP = 0.01  # A derivative by differences moves the maps by this share of their deviation.
DENSE_TOLERANCE = 1e-3

ShiftedScores = Callable[[np.ndarray], np.ndarray]
"""Gives the (M, K) scores with each of (M, C, 1, 1) offsets added to a stage."""


def grad_cam(
    network: Network, image: Maps, stages: Sequence[str], first: Result, selector: np.ndarray
) -> np.ndarray:
    """Return the (h, w) heat at the first of these stages that bears on the score, whose maps are `first`.

    The score is the product of `selector` with the network's flat output. There are several stages to try,
    because a transformer's very last patches have no bearing on its score.
    """
    for index, stage in enumerate(stages):
        result = next(results(network, {INPUT: image}, [stage])) if index else first
        maps = result.whole().to_array()
        weights = _map_weights(network, image, stage, maps, selector)
        if weights.any():
            return np.asarray(np.tensordot(weights.astype(np.float64), maps[0], 1))
    return np.zeros(first.shape[1:])


def _map_weights(
    network: Network, image: Maps, stage: str, maps: np.ndarray, selector: np.ndarray
) -> np.ndarray:
    """Return the derivative of the score as each whole map of a stage rises."""
    if graph := network.graph:  # ONNX Runtime has no gradients.
        pixels = image.to_array()[0]

        def scores_of_graph(offsets: np.ndarray) -> np.ndarray:
            return graph.run_changed(pixels, stage, offsets, [network.output], True, image.workers)[0]

        return _by_differences(scores_of_graph, maps, selector, graph.last_dense(network.output))

    later = _nodes_after(network, stage)
    made = {stage, *(node.name for node in later)}
    # A merge after the stage may also read stages from before it.
    skipping = list(dict.fromkeys(name for node in later for name in node.inputs if name not in made))
    given = {stage: maps}
    for name, result in zip(skipping, results(network, {INPUT: image}, skipping), strict=True):
        given[name] = result.whole().to_array().reshape(1, *result.shape)
    if all(node.layer.has_backward() for node in later):
        steps = backpropagation.forward(network, given)
        gradients = backpropagation.backward(steps, selector[None].copy(), given=[stage])
        return np.asarray(gradients[stage].sum((0, 2, 3), np.float64))

    def scores_of_batch(offsets: np.ndarray) -> np.ndarray:
        arrays = {
            name: np.broadcast_to(each, (len(offsets), *each.shape[1:])) for name, each in given.items()
        }
        arrays[stage] = maps + offsets
        (result,) = results(
            network, {name: from_array(each, SERIAL) for name, each in arrays.items()}, [network.output]
        )
        return result.whole().to_array()[:, 0, 0]

    def scores(offsets: np.ndarray) -> np.ndarray:
        size = max(1, STRIP_BYTES // maps.nbytes)
        batches = [offsets[first : first + size] for first in range(0, len(offsets), size)]
        return np.concatenate(list(image.workers.map(scores_of_batch, batches)))

    return _by_differences(scores, maps, selector, None)


def _nodes_after(network: Network, stage: str) -> list[Node]:
    """List the nodes between a stage and the output."""
    changed = {stage}
    later = []
    for node in network.behind([network.output]):
        if not changed.isdisjoint(node.inputs):
            changed.add(node.name)
            later.append(node)
    return later


def _by_differences(
    scores: ShiftedScores, maps: np.ndarray, selector: np.ndarray, last_dense: np.ndarray | None
) -> np.ndarray:
    """Estimate the derivatives by moving each map up and down. `last_dense` is the last layer's weight."""
    step = STEP * float(maps.std()) or STEP
    count = maps.shape[1]
    used = np.flatnonzero(selector)  # Other classes may have infinite scores.

    def slopes(directions: np.ndarray) -> np.ndarray:
        offsets = (step * np.concatenate([directions, -directions]))[..., None, None].astype(np.float32)
        up, down = (scores(offsets)[:, used] @ selector[used].astype(np.float64)).reshape(2, -1)
        return np.asarray((up - down) / (2 * step))

    # Two irregular directions show cheaply whether the stage bears on the score at all.
    probes = np.cos(np.outer([1, 2], np.arange(count) ** 2))
    measured = slopes(probes)
    if not measured.any():
        return np.zeros(count)
    # They also show whether only a mean and one dense layer follow, whose weights are then the answer.
    if last_dense is not None and last_dense.shape[1] == count:
        weights = selector @ last_dense
        if np.abs(probes @ weights - measured).max() < DENSE_TOLERANCE * np.linalg.norm(weights):
            return np.asarray(weights)
    return slopes(np.eye(count, dtype=np.float32))
