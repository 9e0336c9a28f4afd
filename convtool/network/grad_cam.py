"""Grad-CAM: the sum of a stage's maps, each weighted by the mean gradient of a class's score over it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from convtool.engine.maps import STRIP_BYTES, Maps, from_array
from convtool.engine.result import Result
from convtool.engine.workers import SERIAL, Workers
from convtool.layers.stage import INPUT
from convtool.network import backpropagation
from convtool.network.network import Network
from convtool.network.node import Node
from convtool.network.running import results

if TYPE_CHECKING:
    from convtool.graphs.model import GraphModel

STEP = 0.01  # A derivative by differences moves the maps by this share of their deviation.
DENSE_TOLERANCE = 1e-3

ShiftedScores = Callable[[np.ndarray], np.ndarray]
"""Gives the (M, K) scores with each of (M, C, 1, 1) offsets added to a stage."""


def grad_cam(
    network: Network, image: Maps, stages: Sequence[str], first_result: Result, selector: np.ndarray
) -> np.ndarray:
    """Return the (h, w) heat at the first of these stages that bears on the score.

    The score is the product of `selector` with the network's flat output. There are several stages to try,
    because a transformer's very last patches have no bearing on its score. `first_result` is the first stage.
    """
    for index, stage in enumerate(stages):
        result = next(results(network, {INPUT: image}, [stage])) if index else first_result
        maps = result.whole().to_array()
        weights = _map_weights(network, image, stage, maps, selector)
        if weights.any():
            return np.asarray(np.tensordot(weights.astype(np.float64), maps[0], 1))
    return np.zeros(first_result.shape[1:])


def _map_weights(
    network: Network, image: Maps, stage: str, maps: np.ndarray, selector: np.ndarray
) -> np.ndarray:
    """Return the derivative of the score as each whole map of a stage rises."""
    if graph := network.graph:  # ONNX Runtime has no gradients.
        scores = partial(_shifted_in_graph, graph, image, stage, network.output)
        return _by_differences(scores, maps, selector, graph.last_dense(network.output))
    later = _nodes_after(network, stage)
    given = {stage: maps} | _skip_connections(network, image, stage, later)
    if not all(node.layer.has_backward() for node in later):
        scores = partial(_shifted_on_engine, network, given, stage, image.workers)
        return _by_differences(scores, maps, selector, None)
    steps = backpropagation.forward(network, given)
    gradients = backpropagation.backward(steps, selector[None].copy(), given=[stage])
    return np.asarray(gradients[stage].sum((0, 2, 3), np.float64))


def _skip_connections(network: Network, image: Maps, stage: str, later: list[Node]) -> dict[str, np.ndarray]:
    """Compute the stages from before `stage` that the merges after it read."""
    made = {stage, *(node.name for node in later)}
    names = list(dict.fromkeys(name for node in later for name in node.inputs if name not in made))
    return {
        name: result.whole().to_array().reshape(1, *result.shape)
        for name, result in zip(names, results(network, {INPUT: image}, names), strict=True)
    }


def _shifted_in_graph(
    graph: "GraphModel", image: Maps, stage: str, output: str, offsets: np.ndarray
) -> np.ndarray:
    return graph.run_changed(image.to_array()[0], stage, offsets, [output], add=True, workers=image.workers)[
        0
    ]


def _shifted_on_engine(
    network: Network, given: dict[str, np.ndarray], stage: str, workers: Workers, offsets: np.ndarray
) -> np.ndarray:
    def scores_of(batch: np.ndarray) -> np.ndarray:
        arrays = {
            name: np.broadcast_to(array, (len(batch), *array.shape[1:])) for name, array in given.items()
        }
        arrays[stage] = given[stage] + batch
        sources = {name: from_array(array, SERIAL) for name, array in arrays.items()}
        return next(results(network, sources, [network.output])).whole().to_array()[:, 0, 0]

    size = max(1, STRIP_BYTES // given[stage].nbytes)
    batches = [offsets[first : first + size] for first in range(0, len(offsets), size)]
    return np.concatenate(list(workers.map(scores_of, batches)))


def _nodes_after(network: Network, stage: str) -> list[Node]:
    """List the nodes between a stage and the output."""
    changed = {stage}
    later = []
    for node in network.nodes_needed_for([network.output]):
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
