"""An ONNX graph under construction. Each layer adds its own nodes to it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from convtool.onnx_format import writing
from convtool.onnx_format.data_types import data_type_of
from convtool.onnx_format.writing import Encoded
from convtool.terms import Pads

PREFIX = "convtool/"
"""Every tensor that the builder makes has this at the start of its name."""
AXES_AS_INPUT_SINCE = {"ReduceSum": 13, "Squeeze": 13, "Unsqueeze": 13}
OTHER_REDUCTIONS_SINCE = 18


class BuiltNode(NamedTuple):
    operator: str
    inputs: list[str]
    scope: str
    content: Sequence[Encoded]
    """One encoded node, or all those of a graph that was inserted."""


class GraphBuilder:
    """Tensors are known by their names. Those that no output needs are left out in the end."""

    def __init__(self, opset: int = writing.OPSET, has_fixed_size: bool = True, prefix: str = PREFIX) -> None:
        self.prefix = prefix
        """A longer prefix keeps its names apart from those of a graph that was exported before."""
        self.opset = opset
        self.has_fixed_size = has_fixed_size
        """Whether every input has the size that the layers are told. Otherwise that size is an example."""
        self.scope = ""
        """The name of the stage that is being written."""
        self._nodes: dict[str, BuiltNode] = {}
        self._constants: dict[str, Encoded] = {}
        self._zero_padded: dict[str, tuple[str, Pads]] = {}

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output.

        An input is the name of a tensor, or else numbers, which become a constant of float32 or of int64.
        """
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = f"{self.prefix}{self.scope}/{operator}_{len(self._nodes)}"
        content = writing.node(operator, names, output, **attributes)
        self._nodes[output] = BuiltNode(operator, names, self.scope, [content])
        return output

    def insert(
        self, nodes: Sequence[Encoded], inputs: Sequence[str], stored: Mapping[str, Encoded], output: str
    ) -> None:
        """Add the nodes of another graph, which make `output` from `inputs` and from their stored tensors."""
        self._constants |= stored
        self._nodes[output] = BuiltNode("", [*inputs, *stored], self.scope, nodes)

    def constant(self, values: Any) -> str:
        """Store numbers in the graph, and return their name."""
        array = np.asarray(values)
        name = f"{self.prefix}{self.scope}/constant_{len(self._constants)}"
        self._constants[name] = writing.tensor(name, array.astype("f4" if array.dtype.kind == "f" else "i8"))
        return name

    def cast(self, x: str, dtype: DTypeLike) -> str:
        """Convert a tensor to another type."""
        return self.add("Cast", x, to=int(data_type_of(dtype)))

    def over_axes(self, operator: str, x: str, axes: Sequence[int], **attributes: Any) -> str:
        """Add a reduction, a `Squeeze` or an `Unsqueeze`. Older opsets take their axes as an attribute."""
        if self.opset >= AXES_AS_INPUT_SINCE.get(operator, OTHER_REDUCTIONS_SINCE):
            return self.add(operator, x, list(axes), **attributes)
        return self.add(operator, x, axes=list(axes), **attributes)

    def side_by_side(self, tensors: Sequence[str]) -> str:
        """Join tensors along their channels."""
        return tensors[0] if len(tensors) == 1 else self.add("Concat", *tensors, axis=1)

    def parts_of(self, x: str) -> list[str]:
        """Return the tensors that `side_by_side` joined into x."""
        return self._nodes[x].inputs

    def zero_padded(self, x: str, pads: Pads) -> str:
        """Put zeros around the maps of a tensor."""
        (top, bottom), (left, right) = pads
        padded = self.add("Pad", x, [0, 0, top, left, 0, 0, bottom, right])
        self._zero_padded[padded] = x, pads
        return padded

    def before_zero_padding(self, x: str) -> tuple[str, list[int]]:
        """Undo `zero_padded` for an operator that can pad by itself. Return its input and its `pads`."""
        x, ((top, bottom), (left, right)) = self._zero_padded.get(x, (x, ((0, 0), (0, 0))))
        return x, [top, left, bottom, right]

    def nodes_for(self, *outputs: str) -> dict[str, BuiltNode]:
        """Return, in order and by their outputs, the nodes that it takes to make these tensors."""
        needed = set(outputs)
        for name, node in reversed(self._nodes.items()):
            if name in needed:
                needed.update(node.inputs)
        return {name: node for name, node in self._nodes.items() if name in needed}

    def contents(self, outputs: Mapping[str, str]) -> tuple[list[Encoded], list[Encoded]]:
        """Return the nodes and stored tensors for `writing.graph`. `outputs` gives each output's tensor."""
        nodes = self.nodes_for(*outputs.values()).values()
        used = {name for node in nodes for name in node.inputs}
        encoded = [each for node in nodes for each in node.content]
        encoded += [writing.node("Identity", [tensor], name) for name, tensor in outputs.items()]
        return encoded, [content for name, content in self._constants.items() if name in used]
