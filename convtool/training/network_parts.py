"""Split a network for training: fixed layers that run once, and the layers that run in every step."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from convtool.channels import Form
from convtool.errors import ConvtoolError, counted, listing
from convtool.layers.channels import Take
from convtool.layers.layer import EachPixel
from convtool.layers.stage import INPUT
from convtool.network.model import Model
from convtool.network.network import Network
from convtool.network.node import Node, make_node
from convtool.terms import Shape, dimensions
from convtool.training.optimiser import initialised
from convtool.training.rewiring import with_inputs_renamed


class NetworkParts(NamedTuple):
    """A network with its starting weights, whole and as the two parts that training runs."""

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
        ends_in_scores = self.trained.output == network.output
        return network.then([make_node("softmax")]) if ends_in_scores else network


def is_flatten_or_dropout(node: Node) -> bool:
    """Tell whether a node is one of the two kinds that hand on each value unchanged, outside training."""
    return node.kind in ("flatten", "dropout")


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
    scores = _scores_stage(whole, whole.output_form(form).shape, learned, classes, for_masks)
    whole = initialised(whole, form.shape, learned, rng)

    # The front stops short of a last flatten or dropout, so that maps are standardised whole.
    end = whole.names().index(learned[0])
    while end and is_flatten_or_dropout(whole.nodes[end - 1]):
        end -= 1
    later = whole.nodes[end : whole.names().index(scores) + 1]
    shapes = {INPUT: form.shape} | {stage.name: stage.shape for stage in whole.stages(form.shape)}
    front, trained = _cut(whole.nodes[:end], later, shapes)
    return NetworkParts(whole, learned, front, trained)


def _scores_stage(
    whole: Network, shape: Shape, learned: Sequence[str], classes: Sequence[str], for_masks: bool
) -> str:
    """Name the stage that holds the classes' scores, or raise an error if there is none at the end."""
    count = len(classes)
    named = f"{count} classes ({listing(list(classes))})"
    if count < 2:
        raise ConvtoolError(f"there is only one class, {classes[0]}; it takes two or more to learn")
    gives_maps = len(shape) > 1
    if for_masks:
        ending = "a flat vector"
        wanted = "a map"
        right_ending = f"conv:{count},1"
    else:
        ending = f"{dimensions(shape)} maps"
        wanted = "a score"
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
        # A merge after the last learned layer may change the number of outputs.
        deciding = [node.name for node in whole.nodes if node.name in learned or len(node.inputs) > 1][-1]
        raise ConvtoolError(
            f"{deciding} gives {counted(shape[0], 'output')}, but there are {named}; "
            f"end the network in `{right_ending}`"
        )
    if last.kind in ("sigmoid", "tanh"):
        raise ConvtoolError(f"{last.name} squashes the classes' scores; leave it out, or put softmax there")
    return last.inputs[-1] if last.kind == "softmax" else last.name


class _SideBySide(EachPixel):
    """Give the stages that it reads as one."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x


def _cut(
    fixed: tuple[Node, ...], later: Sequence[Node], shapes: Mapping[str, Shape]
) -> tuple[Network, Network]:
    """Make two networks, of which the second starts from the output of the first."""
    current = later[0].inputs[-1]
    read_later = dict.fromkeys(name for node in later for name in node.inputs)
    later_names = {node.name for node in later}
    merged = [name for name in read_later if name not in later_names and name != current]
    if merged:
        # Merges read other stages of the front than its last, so it gives all of them side by side. The
        # current one comes last, since that decides where the maps lie on the image, as it does in a merge.
        crossing = (*merged, current)
        joined = Node(" and ".join(crossing), _SideBySide(), crossing)
        front = Network((*fixed, joined), joined.name)
        nodes = _taking_apart(crossing, shapes)
        new_names = {name: node.name for name, node in zip(crossing, nodes, strict=True)}
    else:
        front = Network(fixed, current)
        nodes = []
        new_names = {current: INPUT}

    # The front's dropout has to be drawn afresh in every step, so it is done on the front's output.
    start = new_names[current]
    for node in fixed:
        if node.kind == "dropout":
            nodes.append(node._replace(inputs=(start,)))
            start = node.name
    nodes.append(with_inputs_renamed(later[0], {current: start}))
    nodes += [with_inputs_renamed(node, new_names) for node in later[1:]]
    return front, Network(tuple(nodes), nodes[-1].name)


def _taking_apart(stages: Sequence[str], shapes: Mapping[str, Shape]) -> list[Node]:
    """Return a node for each of these stages, which takes its maps from an input that has all of them."""
    current = stages[-1]
    nodes = []
    start = 0
    for name in stages:
        if shapes[name][1:] != shapes[current][1:]:
            raise ConvtoolError(f"to be merged after a layer that learns, {name} must be of {current}'s size")
        stop = start + shapes[name][0]
        nodes.append(Node(f"{name} (fixed)", Take(range(start, stop)), (INPUT,)))
        start = stop
    return nodes
