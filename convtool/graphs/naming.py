"""Group a graph's nodes into layers, under the names that a person would use.

A module is a named part of the model that was exported, such as PyTorch's `layer3.1.conv2`. Exporters
record it in the name or the metadata of each node.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from convtool.graphs import operators
from convtool.graphs.outline import Node, Outline

# Exporters make up names such as `123`, `input.4`, `getitem_27`, `val_5` and `onnx::Conv_12`.
READABLE_NAME = re.compile(r"(?!(getitem|val|input)[_.]\d+$|getitem$)[A-Za-z][\w./-]*")
SCOPES_KEY = "pkg.torch.onnx.name_scopes"
MAX_OPERATORS_SHOWN = 3

Modules = Mapping[Node, list[str]]
"""The modules that each node lies in, outermost first: `layer3`, `layer3.1`, `layer3.1.conv2`."""


class GraphLayer(NamedTuple):
    """One node, or several in a row, that a person would think of as a layer."""

    name: str
    operator: str
    tensor: str
    """The name of the tensor that the layer gives."""
    nodes: Sequence[str]
    """The layer's nodes, each known by the name of its first output."""
    parameters: int | None = None
    """The number of parameters, if the model's file counts them."""


class Naming(NamedTuple):
    """The names by which a user can choose a tensor of a graph."""

    layers: Sequence[GraphLayer]
    groups: Mapping[str, str]
    """The tensor that each module or inner model gives."""


def name_layers(outline: Outline) -> Naming:
    """Divide the nodes that depend on the image into layers, and give each layer a name of its own.

    A layer is named after the module that it ends. Failing that, it is named after its tensor if that has a
    readable name and lies in no module, or else after its operator.
    """
    modules = {node: _modules_of(node) for node in outline.image_nodes}
    groups = _module_outputs(outline, modules)
    for node, module in _folded_convolutions(outline, modules, groups.keys()).items():
        groups[module] = node.outputs[0]
        modules[node] = [*modules[node][:-1], module]

    main_nodes = _main_nodes(outline)
    # A layer that only helpers separate from one of the graph's outputs gives that output.
    graph_outputs = {
        _before_helpers(outline, output, set(main_nodes)): output for output in reversed(outline.outputs)
    }
    taken = outline.producers.keys() | groups.keys()
    counts: Counter[str] = Counter()
    layers = []
    for nodes in _group_into_layers(main_nodes, modules):
        last = nodes[-1]
        module = modules[last][-1] if modules[last] else ""
        tensor = graph_outputs.get(last.outputs[0], last.outputs[0])
        if module in groups and _before_helpers(outline, groups[module], set(nodes)) == last.outputs[0]:
            name = module
            # The layer and its module share a name, so they must give the same tensor.
            if tensor in outline.outputs:
                groups[module] = tensor
            else:
                tensor = groups[module]
        elif not module and READABLE_NAME.fullmatch(tensor):
            name = tensor
        else:
            name = _name_by_operator(module, last.operator, taken, counts)
        taken.add(name)
        layers.append(GraphLayer(name, _list_operators(nodes), tensor, [node.outputs[0] for node in nodes]))
    return Naming(layers, groups)


def _name_by_operator(module: str, operator: str, taken: Set[str], counts: Counter[str]) -> str:
    """Return a free name such as `layer1.0.add` or `conv3`. `counts` has the last number of each stem."""
    stem = f"{module}.{operator.lower()}".lstrip(".")
    if module and stem not in taken:
        return stem
    while True:
        counts[stem] += 1
        name = f"{stem}{counts[stem]}"
        if name not in taken:
            return name


def _main_nodes(outline: Outline) -> list[Node]:
    """List all nodes but the helpers. The reshape before a dense layer is no helper: it flattens."""
    dense_inputs = {node.inputs[0] for node in outline.image_nodes if node.operator == "Gemm"}
    nodes = [
        node
        for node in outline.image_nodes
        if node.operator not in operators.HELPERS
        or (node.operator == "Reshape" and node.outputs[0] in dense_inputs)
    ]
    return nodes or outline.image_nodes[-1:]


def _group_into_layers(nodes: Sequence[Node], modules: Modules) -> list[list[Node]]:
    """Join the nodes of an innermost module into one layer, such as a product and its bias."""
    outer_modules = {module for nesting in modules.values() for module in nesting[:-1]}

    def continues(layer: list[Node], node: Node) -> bool:
        nesting = modules[node]
        if not nesting or nesting[-1] in outer_modules or nesting != modules[layer[0]]:
            return False
        weighted = [member for member in [*layer, node] if member.operator in operators.WEIGHTED]
        return len(weighted) <= 1

    layers: list[list[Node]] = []
    for node in nodes:
        if layers and continues(layers[-1], node):
            layers[-1].append(node)
        else:
            layers.append([node])
    return layers


def _before_helpers(outline: Outline, tensor: str, stop_at: Set[Node]) -> str:
    """Go back from a tensor through the helpers that made it, but not through any node in `stop_at`."""
    while True:
        producer = outline.producers.get(tensor)
        if producer is None or producer in stop_at or producer.operator not in operators.HELPERS:
            return tensor
        sources = outline.image_inputs(producer)
        if not sources:
            return tensor
        tensor = sources[0]


def _module_outputs(outline: Outline, modules: Modules) -> dict[str, str]:
    """Return the last tensor that each module makes. A tensor's own name wins over a module's."""
    last_tensors = {module: node.outputs[0] for node, nesting in modules.items() for module in nesting}
    return {
        module: tensor
        for module, tensor in last_tensors.items()
        if module not in outline.producers or module == tensor
    }


def _folded_convolutions(outline: Outline, modules: Modules, known_modules: Set[str]) -> dict[Node, str]:
    """Recover the module of each convolution that was folded into its BatchNorm.

    Such a convolution keeps its own name only in the name of its weights.
    """
    recovered = {}
    for node in outline.image_nodes:
        if node.operator != "Conv" or not node.inputs[1].endswith(".weight"):
            continue
        module = node.inputs[1].removesuffix(".weight")
        if module in known_modules or module in outline.producers:
            continue
        if modules[node]:
            is_sibling = _parent(module) == _parent(modules[node][-1])
            if is_sibling:
                recovered[node] = module
        elif not READABLE_NAME.fullmatch(node.outputs[0]):
            recovered[node] = module
    return recovered


def _parent(module: str) -> str:
    return module.rpartition(".")[0]


def _modules_of(node: Node) -> list[str]:
    """List the modules that a node lies in, outermost first, whichever exporter recorded them."""
    if scopes := node.metadata.get(SCOPES_KEY):
        # PyTorch writes `['', 'layer3', 'layer3.1', 'add']`, from the whole model down to the node itself.
        return [scope for scope in re.findall(r"'([^']*)'", scopes)[:-1] if scope]
    if node.name.startswith("/"):
        return _torchscript_modules(node.name)
    return _tensorflow_modules(node.name)


def _torchscript_modules(node_name: str) -> list[str]:
    """Read a name from PyTorch's older exporter, such as `/layer3/layer3.1/conv2/Conv`."""
    modules: list[str] = []
    previous_part = ""
    for part in node_name.split("/")[1:-1]:
        # The name of a list of modules is repeated before that of its member.
        child = part.removeprefix(f"{previous_part}.") if previous_part else part
        modules.append(f"{modules[-1]}.{child}" if modules else child)
        previous_part = part
    return modules


def _tensorflow_modules(node_name: str) -> list[str]:
    """Read a name such as `model/conv2d/BiasAdd`."""
    parts = node_name.removeprefix("StatefulPartitionedCall/").split("/")[1:-1]
    return ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def _list_operators(nodes: Sequence[Node]) -> str:
    """Return the first few distinct operators, as in `MatMul+Add`."""
    distinct = list(dict.fromkeys(node.operator for node in nodes))
    shown = distinct[:MAX_OPERATORS_SHOWN]
    if len(distinct) > MAX_OPERATORS_SHOWN:
        shown.append("...")
    return "+".join(shown)
