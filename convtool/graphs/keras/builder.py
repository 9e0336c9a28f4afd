"""An ONNX graph under construction."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convtool.onnx_format import writing


class Tensor(NamedTuple):
    """A tensor of the graph. Between layers, its axes are in Keras's own order, with the batch first."""

    name: str
    rank: int


class Builder:
    """The nodes and constants of a graph, and what their translation must know of the whole model."""

    def __init__(self, version: str, layout: str) -> None:
        self.version = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
        """The major and minor version of the Keras that saved the model. Some layers depend on it."""
        self.is_standalone = self.version in ((2, 2), (2, 3)) and not version.endswith("tf")
        """Whether that Keras is from before its move into TensorFlow 2."""
        self.layout = layout
        """`NHWC` or `NCHW`, as the model's layers have their channels last or first."""
        self.node_names: list[str] = []
        """The name of each node, in order. It is also the name of the node's output."""
        self._nodes: list[bytes] = []
        self._constants: list[bytes] = []
        self._declarations: dict[str, bytes] = {}

    def finish(self, input_declaration: bytes, outputs: Sequence[Tensor]) -> bytes:
        """Return the content of the ONNX file. The outputs must have been declared."""
        output_declarations = [self._declarations.pop(output.name) for output in dict.fromkeys(outputs)]
        others = list(self._declarations.values())
        graph = writing.graph(self._nodes, self._constants, [input_declaration], output_declarations, others)
        return writing.model(graph)

    def declare(self, x: Tensor) -> None:
        """Record a tensor's rank in the file, so that maps can be told from vectors without a run."""
        self._declarations[x.name] = writing.value(x.name, np.float32, [None] * x.rank)

    def constant(self, values: Any, dtype: type = np.float32) -> Tensor:
        """Store a number or an array in the graph."""
        array: np.ndarray = np.asarray(values, dtype)
        tensor = Tensor(f"constant {len(self._constants)}", array.ndim)
        self._constants.append(writing.tensor(tensor.name, array))
        return tensor

    def integers(self, values: Any) -> Tensor:
        """Store a constant as int64, the type that ONNX wants for axes, sizes and indices."""
        return self.constant(values, np.int64)

    def add(self, operator: str, *inputs: Any, rank: int | None = None, **attributes: Any) -> Tensor:
        """Add a node and return its output, whose rank is by default the highest of its inputs'.

        An input that is not a tensor becomes a float constant, and None leaves an optional input out.
        """
        tensors = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs]
        # The space keeps these names apart from any that Keras allows a layer.
        name = f"{operator} {len(self._nodes)}"
        input_names = ["" if x is None else x.name for x in tensors]
        self._nodes.append(writing.node(operator, input_names, name, **attributes))
        self.node_names.append(name)
        if rank is None:
            rank = max(x.rank for x in tensors if x is not None)
        return Tensor(name, rank)

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """Permute a tensor's axes. No node is added if they stay as they are."""
        return x if list(order) == sorted(order) else self.add("Transpose", x, perm=list(order))

    def reshape(self, x: Tensor, sides: Sequence[int]) -> Tensor:
        """Reshape a tensor. A side of 0 stays as it is."""
        return self.add("Reshape", x, self.integers(sides), rank=len(sides))

    def with_channels_first(self, x: Tensor, channel_axis: int, apply: Callable[[Tensor], Tensor]) -> Tensor:
        """Move the channels to the second axis as ONNX wants, apply a function, and move them back.

        This costs little, since the runtime drops transposes that undo each other.
        """
        channel_axis %= x.rank
        order = [0, channel_axis, *(axis for axis in range(1, x.rank) if axis != channel_axis)]
        result = apply(self.transpose(x, order))
        return self.transpose(result, np.argsort(order).tolist())
