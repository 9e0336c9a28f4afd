"""A network of named nodes. Running, training, saving, exporting and drawing all use it."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from convtool import limits
from convtool.banks.random import BlankInitialiser, UniformInitialiser
from convtool.channels import Form
from convtool.errors import ConvtoolError, about, unknown
from convtool.layers.layer import Initialiser, Layer, Parameters
from convtool.layers.stage import INPUT, Stage, input_stage
from convtool.network.node import Node
from convtool.terms import Shape

if TYPE_CHECKING:
    from convtool.graphs.model import GraphModel


class Network(NamedTuple):
    """Nodes, each of which reads the input or the stages of earlier nodes.

    As the user describes it, some layers still wait for the shape of their input. `build` completes them.
    """

    nodes: tuple[Node, ...] = ()
    output: str = INPUT
    """The stage that it gives, unless another is asked for."""
    graph: "GraphModel | None" = None
    """An imported model that stands before the nodes. Each of its stages is a fixed layer on the input."""

    # These methods give its structure, which is known before any input is.

    def names(self) -> list[str]:
        """List the names of the stages, in order."""
        imported = self.graph.names() if self.graph else []
        return [*imported, *(node.name for node in self.nodes)] or [INPUT]

    def node(self, name: str) -> Node:
        """Return the node that makes a stage. An imported model knows more names than it lists."""
        for node in self.nodes:
            if node.name == name:
                return node
        if self.graph is None:
            raise unknown("layer", name, self.names())
        return Node(name, self.graph.layer_for(name), (INPUT,))

    def resolve(self, names: Sequence[str]) -> list[str]:
        """Check the names that `--layer` gives, and put them in the network's order."""
        if "all" in names:
            return self.names()
        order = {name: index for index, name in enumerate(self.names())}
        for name in names:
            if name not in order:
                self.node(name)
        return sorted(dict.fromkeys(names), key=lambda name: order.get(name, -1))

    def nodes_needed_for(self, names: Iterable[str], given: Collection[str] = (INPUT,)) -> list[Node]:
        """List, in order, the nodes that it takes to make these stages from the given ones."""
        needed = dict.fromkeys(names)
        nodes = []
        for node in reversed(self.nodes):
            if node.name in needed and node.name not in given:
                del needed[node.name]
                needed |= dict.fromkeys(node.inputs)
                nodes.append(node)
        imported = [self.node(name) for name in needed if name not in given]
        return imported + nodes[::-1]

    def readers(self) -> Counter[str]:
        """Count the nodes that read each stage."""
        return Counter(name for node in self.nodes for name in node.inputs)

    def is_flat(self, name: str) -> bool:
        """Tell whether a stage is a flat vector."""
        while name != INPUT:
            node = self.node(name)
            if node.layer.flattens():
                return True
            name = node.inputs[-1]
        return False

    def gives_probabilities(self, name: str) -> bool:
        """Tell whether a stage holds probabilities, as it does after a sigmoid or a softmax."""
        while name != INPUT:
            node = self.node(name)
            if not node.layer.keeps_probabilities():
                return node.layer.gives_probabilities()
            name = node.inputs[-1]
        return False

    def scores_name(self) -> str:
        """Name the stage before the softmax or sigmoid that ends the network, or its output if none does."""
        if not self.nodes:
            return self.graph.scores_name() if self.graph else INPUT
        last = self.node(self.output)
        return last.inputs[-1] if last.layer.gives_probabilities() and last.inputs != (INPUT,) else last.name

    def parameters(self) -> dict[str, np.ndarray]:
        """Return the weights by PyTorch's names, such as `conv1.weight`."""
        return {
            f"{node.name}.{key}": array
            for node in self.nodes
            for key, array in node.layer.parameters().items()
        }

    # These methods make another network from this one.

    def then(self, added: Sequence[Node], follows: str = "") -> "Network":
        """Add a chain of nodes that `make_node` made, and name each by its kind and count.

        They go after the output. If `follows` names a stage, they go after that, as in `layer3+relu1`.
        """
        counts = Counter(node.kind for node in self.nodes if node.follows == follows)
        prefix = f"{follows}+" if follows else ""
        network, current = self, follows or self.output
        for node in added:
            counts[node.kind] += 1
            name = f"{prefix}{node.kind}{counts[node.kind]}"
            with about(name):
                earlier = [network._earlier_stage(other, prefix) for other in node.inputs]
            node = node._replace(name=name, inputs=(*earlier, current), follows=follows)
            network = network._replace(nodes=(*network.nodes, node), output=name)
            current = name
        return network

    def _earlier_stage(self, name: str, prefix: str) -> str:
        """Find the stage that `with=` names. In `--then`, its own layers come before the model's."""
        if prefix + name in self.names():
            return prefix + name
        if name != INPUT and self.graph is None and name not in self.names():
            raise unknown("earlier stage", name, dict.fromkeys([INPUT, *self.names()]))
        return name if name == INPUT else self.node(name).name

    def with_layers(self, layers: Mapping[str, Layer]) -> "Network":
        """Return the network with other layers in the nodes of these names."""
        nodes = (
            node._replace(layer=layers[node.name]) if node.name in layers else node for node in self.nodes
        )
        return self._replace(nodes=tuple(nodes))

    def with_parameters(self, parameters: Parameters) -> "Network":
        """Return the network with new values for some of its `parameters`."""
        present = self.parameters()
        changes: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for full_name, array in parameters.items():
            if full_name not in present:
                raise unknown("parameter", full_name, present)
            if array.shape != present[full_name].shape:
                raise ConvtoolError(f"{full_name} has shape {array.shape}, not {present[full_name].shape}")
            name, _, key = full_name.rpartition(".")
            changes[name][key] = array
        return self.with_layers({name: self.node(name).layer.replace(**new) for name, new in changes.items()})

    def build(self, source: Form, seed: int | None) -> "Network":
        """Complete the layers for such an input, or raise an error that names the layer that it does not fit.

        Without a seed, the random weights are blanks. The network can then be measured, whatever its size.
        """
        if self.graph:
            self.graph.check(source.shape)
        # The layers of `--then` draw their weights afresh after each stage that they follow.
        initialisers: dict[str, Initialiser] = defaultdict(
            lambda: BlankInitialiser() if seed is None else UniformInitialiser(seed)
        )
        forms = {INPUT: source}
        layers = {}
        weights = 0
        for node in self.nodes_needed_for(node.name for node in self.nodes):
            inputs = [forms[name] for name in node.inputs]
            joined = f" (of {' and '.join(node.inputs)})" if len(inputs) > 1 else ""
            with about(node.name + joined):
                layer = layers[node.name] = node.layer.build(inputs, initialisers[node.follows])
                shape, _ = forms[node.name] = layer.output_form(*inputs)
                weights += sum(array.size for array in layer.parameters().values())
                if seed is not None:
                    limits.check("the number of values in its result", math.prod(shape), limits.RESULT_VALUES)
                    limits.check("the number of weights so far", weights, 2 * limits.WEIGHTS)
        return self.with_layers(layers)

    # These methods measure a network that has been built.

    def output_form(self, source: Form) -> Form:
        """Return the form of the output, for such an input."""
        forms = {INPUT: source}
        for node in self.nodes_needed_for([self.output]):
            forms[node.name] = node.layer.output_form(*(forms[name] for name in node.inputs))
        return forms[self.output]

    def stages(self, shape: Shape, last: str | None = None) -> list[Stage]:
        """Describe every stage, or only those that lead to `last`. A network with no layers has the input."""
        if last is None and self.graph and not self.nodes:
            return self.graph.stages(shape)
        stages = {INPUT: input_stage(shape)}
        for node in self.nodes_needed_for([last] if last else [node.name for node in self.nodes]):
            for stage in node.layer.stages(node.name, [stages[name] for name in node.inputs]):
                stages.setdefault(stage.name, stage._replace(text=node.text))
        start, *made = stages.values()
        return made or [start]
