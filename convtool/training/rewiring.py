"""Insert layers that only training needs into a network."""

from convtool.layers.layer import Layer
from convtool.layers.stage import INPUT
from convtool.network.network import Network
from convtool.network.node import Node


def inserted_before(network: Network, reader: str, name: str, layer: Layer) -> Network:
    """Put a layer between one node and its current input. Other readers of that input do not see it."""
    nodes = []
    for node in network.nodes:
        if node.name == reader:
            *earlier, current = node.inputs
            nodes += [Node(name, layer, (current,)), node._replace(inputs=(*earlier, name))]
        else:
            nodes.append(node)
    return network._replace(nodes=tuple(nodes))


def inserted_after(network: Network, stage: str, name: str, layer: Layer) -> Network:
    """Put a layer between a stage and every node that reads it."""
    nodes = [with_inputs_renamed(node, {stage: name}) for node in network.nodes]
    position = 0 if stage == INPUT else network.names().index(stage) + 1
    nodes.insert(position, Node(name, layer, (stage,)))
    return network._replace(nodes=tuple(nodes))


def with_inputs_renamed(node: Node, new_names: dict[str, str]) -> Node:
    """Return a node that reads the new names in place of the old ones."""
    return node._replace(inputs=tuple(new_names.get(name, name) for name in node.inputs))
