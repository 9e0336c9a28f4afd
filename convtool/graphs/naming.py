"""A graph's nodes as layers, under the names that a person would use."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from convtool.graphs import operators
from convtool.graphs.outline import Node, Outline

# Exporters make up names such as `123`, `input.4`, `getitem_27`, `val_5` and `onnx::Conv_12`.
READABLE = re.compile(r"(?!(getitem|val|input)[_.]\d+$|getitem$)[A-Za-z][\w./-]*")
SCOPES = "pkg.torch.onnx.name_scopes"
MOST_OPERATORS = 3


class GraphLayer(NamedTuple):
    name: str
    operator: str
    tensor: str
    """The one that it gives."""
    nodes: Sequence[str]
    """Each by its first output."""
    parameters: int | None = None  # where the file counts them


class Naming(NamedTuple):
    layers: Sequence[GraphLayer]
    groups: Mapping[str, str]
    """The tensor that each module or inner model gives."""


def name_layers(outline: Outline) -> Naming:
    nodes = _layer_nodes(outline)
    modules = {node: _modules(node) for node in outline.flow}
    groups = _module_outputs(outline, modules)
    for node, module in _unrecorded_convolutions(outline, modules, groups.keys()).items():
        groups[module], modules[node] = node.outputs[0], [*modules[node][:-1], module]
    parents = {module for each in modules.values() for module in each[:-1]}
    # The nodes of an innermost module are one layer, such as a product and its bias.
    runs: list[list[Node]] = []
    for node in nodes:
        run, own = runs[-1] if runs else [], modules[node]
        joins = run and own and own[-1] not in parents and modules[run[0]] == own
        if joins and sum(each.operator in operators.WEIGHTED for each in [*run, node]) <= 1:
            run.append(node)
        else:
            runs.append([node])
    layers: list[GraphLayer] = []
    taken, counts = outline.makers.keys() | groups.keys(), Counter[str]()
    results = {_before_helpers(outline, output, set(nodes)): output for output in reversed(outline.outputs)}
    for run in runs:
        last, module = run[-1], ["", *modules[run[-1]]][-1]
        tensor = results.get(last.outputs[0], last.outputs[0])
        if module in groups and _before_helpers(outline, groups[module], set(run)) == last.outputs[0]:
            name, tensor = module, tensor if tensor in outline.outputs else groups[module]
            groups[module] = tensor
        elif not module and READABLE.fullmatch(tensor):
            name = tensor
        else:
            name = stem = f"{module}.{last.operator.lower()}".lstrip(".")
            while name in taken or (not module and name == stem):
                counts[stem] += 1
                name = f"{stem}{counts[stem]}"
        taken.add(name)
        layers.append(GraphLayer(name, _operator(run), tensor, [node.outputs[0] for node in run]))
    return Naming(layers, groups)


def _layer_nodes(outline: Outline) -> list[Node]:
    """All but the helpers. The reshape before a dense layer is no helper: it flattens."""
    dense_inputs = {node.inputs[0] for node in outline.flow if node.operator == "Gemm"}
    nodes = [
        node
        for node in outline.flow
        if node.operator not in operators.HELPERS
        or (node.operator == "Reshape" and node.outputs[0] in dense_inputs)
    ]
    return nodes or outline.flow[-1:]


def _before_helpers(outline: Outline, tensor: str, nodes: set[Node]) -> str:
    """The tensor, made by one of these nodes, that helpers turn into this one."""
    while (
        (maker := outline.makers.get(tensor)) and maker not in nodes and maker.operator in operators.HELPERS
    ):
        if not (sources := outline.sources(maker)):
            break
        tensor = sources[0]
    return tensor


def _module_outputs(outline: Outline, modules: Mapping[Node, list[str]]) -> dict[str, str]:
    """The last tensor that each module makes. A tensor's own name wins over a module's."""
    last = {module: node.outputs[0] for node, each in modules.items() for module in each}
    return {
        module: tensor for module, tensor in last.items() if module not in outline.makers or module == tensor
    }


def _unrecorded_convolutions(
    outline: Outline, modules: Mapping[Node, list[str]], recorded: Set[str]
) -> dict[Node, str]:
    """Folded into its BatchNorm, a convolution keeps its own name only in that of its weights."""
    found = {}
    for node in outline.flow:
        if node.operator == "Conv" and node.inputs[1].endswith(".weight"):
            name, own = node.inputs[1].removesuffix(".weight"), modules[node]
            beside = own and name.rpartition(".")[0] == own[-1].rpartition(".")[0]
            nameless = not own and not READABLE.fullmatch(node.outputs[0])
            if (beside or nameless) and name not in recorded and name not in outline.makers:
                found[node] = name
    return found


def _modules(node: Node) -> list[str]:
    """Those that it lies in, outermost first: `layer3`, `layer3.1`, `layer3.1.conv2`."""
    if scopes := node.metadata.get(SCOPES):
        return [scope for scope in re.findall(r"'([^']*)'", scopes)[:-1] if scope]
    if not node.name.startswith("/"):
        # TensorFlow writes `model/conv2d/BiasAdd`.
        parts = node.name.removeprefix("StatefulPartitionedCall/").split("/")[1:-1]
        return ["/".join(parts[: count + 1]) for count in range(len(parts))]
    # PyTorch's older exporter writes `/layer3/layer3.1/conv2/Conv`, repeating a list before its member.
    modules: list[str] = []
    outer = ""
    for part in node.name.split("/")[1:-1]:
        step = part.removeprefix(f"{outer}.") if outer else part
        modules.append(f"{modules[-1]}.{step}" if modules else step)
        outer = part
    return modules


def _operator(nodes: Sequence[Node]) -> str:
    kinds = list(dict.fromkeys(node.operator for node in nodes))
    return "+".join(kinds[:MOST_OPERATORS]) + "+..." * (len(kinds) > MOST_OPERATORS)
