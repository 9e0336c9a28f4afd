"""Split a network for training: fixed layers that run once, and the layers that run in every step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convtool.channels import Form
from convtool.errors import ConvtoolError, counted, listing
from convtool.layers.channels import Take
from convtool.layers.layer import EachPixel
from convtool.layers.stage import INPUT, Stage, input_stage
from convtool.network.model import Model
from convtool.network.network import Network
from convtool.network.node import Node, described
from convtool.terms import Shape, dimensions
from convtool.training.optimiser import initialised


class NetworkParts(NamedTuple):
    whole: Network
    learned: list[str]
    """The names of the nodes whose weights are learned."""
    front: Network
    """The fixed layers that come first. They run once for each sample."""
    trained: Network
    """The layers from the front's output to the scores, without a closing softmax or sigmoid."""

    def finished(self, trained: Network, classes: Sequence[str]) -> Network:
        """Return the whole network with the layers that were learned. It ends in probabilities."""
        layers = {name: trained.node(name).layer for name in self.learned}
        layers[self.learned[-1]] = layers[self.learned[-1]].with_map_names(classes)
        network = self.whole.with_layers(layers)
        return network.then([described("softmax")]) if self.trained.output == network.output else network


def learned_names(network: Network) -> list[str]:
    """Name the nodes that learn, or raise an error if the description alone shows that none can."""
    learned: list[str] = []
    for node in network.nodes:
        if learned and not node.layer.has_backward():
            raise ConvtoolError(
                f"{node.name} ({node.text}) passes no gradient back, "
                f"so {learned[0]} cannot learn; put it before {learned[0]}, or leave it out"
            )
        if node.layer.needs_starting_weights():
            learned.append(node.name)
    if not learned:
        raise ConvtoolError("no layer can learn; add one with random weights, such as conv:8,3 or dense:10")
    return learned


def split_network(
    model: Model, form: Form, classes: Sequence[str], for_masks: bool, rng: np.random.Generator
) -> NetworkParts:
    """Build a network for such inputs, check that it suits the classes, and give it its starting weights."""
    learned = learned_names(model.network)
    whole = model.network_for(form)
    scores = _scores_stage(whole, whole.output_form(form).shape, learned[-1], classes, for_masks)
    whole = initialised(whole, form.shape, learned, rng)

    # The front stops short of a last flatten or dropout, so that maps are standardised whole.
    end = whole.names().index(learned[0])
    while end and whole.nodes[end - 1].kind in ("flatten", "dropout"):
        end -= 1
    later = whole.nodes[end : whole.names().index(scores) + 1]
    stages = {stage.name: stage for stage in whole.stages(form.shape)}
    front, trained = _cut(whole.nodes[:end], later, {INPUT: input_stage(form.shape), **stages})
    return NetworkParts(whole, learned, front, trained)


def _scores_stage(
    whole: Network, shape: Shape, last_learned: str, classes: Sequence[str], for_masks: bool
) -> str:
    """Name the stage that holds the classes' scores, or raise an error if there is none at the end."""
    count = len(classes)
    named = f"{count} classes ({listing(list(classes))})"
    if count < 2:
        raise ConvtoolError(f"there is only one class, {classes[0]}; it takes two or more to learn")
    gives_maps = len(shape) > 1
    if for_masks:
        ending, wanted, right_ending = "a flat vector", "a map", f"conv:{count},1"
    else:
        ending, wanted = f"{dimensions(shape)} maps", "a score"
        right_ending = f"flatten dense:{count}" if gives_maps else f"dense:{count}"
    if gives_maps != for_masks:
        raise ConvtoolError(
            f"the network ends in {ending}, not in {wanted} for each of the {named}; "
            f"end it in `{right_ending}`"
        )
    last = whole.nodes[-1]
    is_binary = shape == (1,) and count == 2 and last.kind == "sigmoid"
    if is_binary:
        return last.inputs[-1]
    if shape[0] != count:
        raise ConvtoolError(
            f"{last_learned} gives {counted(shape[0], 'output')}, but there are {named}; "
            f"end the network in `{right_ending}`"
        )
    if last.kind in ("sigmoid", "tanh"):
        raise ConvtoolError(f"{last.name} squashes the classes' scores; leave it out, or put softmax there")
    return last.inputs[-1] if last.kind == "softmax" else last.name


class _SideBySide(EachPixel):
    """Give the stages that it reads as one."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x


def _cut(fixed: tuple[Node, ...], later: Sequence[Node], stages: dict[str, Stage]) -> tuple[Network, Network]:
    """Make two networks, of which the second starts from the output of the first."""
    current = later[0].inputs[-1]
    later_names = {node.name for node in later}
    # A merge may read other stages of the front than its last. The front then gives all of them side by side.
    crossing = list(dict.fromkeys(name for node in later for name in node.inputs if name not in later_names))
    front = Network(fixed, current)
    head: list[Node] = []
    new_names = {current: INPUT}
    if len(crossing) > 1:
        front = Network((*fixed, Node("features", _SideBySide(), tuple(crossing))), "features")
        first = 0
        for name in crossing:
            count, *size = stages[name].shape
            if tuple(size) != stages[current].shape[1:]:
                raise ConvtoolError(
                    f"to be merged after a layer that learns, {name} must be of {current}'s size"
                )
            new_names[name] = f"{name} (fixed)"
            head.append(Node(new_names[name], Take(range(first, first + count)), (INPUT,)))
            first += count

    # The front's dropout has to be drawn afresh in every step, so it is done on the front's output.
    start = new_names[current]
    for node in fixed:
        if node.kind == "dropout":
            head.append(node._replace(inputs=(start,)))
            start = node.name
    nodes = [node._replace(inputs=tuple(new_names.get(name, name) for name in node.inputs)) for node in later]
    nodes[0] = nodes[0]._replace(inputs=(*nodes[0].inputs[:-1], start))
    return front, Network((*head, *nodes), nodes[-1].name)
