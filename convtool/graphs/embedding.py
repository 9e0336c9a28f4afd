"""Put an imported model inside a new ONNX graph, which takes and gives tensors as convtool lays them out."""

from itertools import permutations

import numpy as np

from convtool.errors import ConvtoolError
from convtool.graphs.model import GraphModel
from convtool.graphs.outline import Node, Outline
from convtool.onnx_format import writing
from convtool.onnx_format.builder import PREFIX, GraphBuilder
from convtool.onnx_format.fields import GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto
from convtool.onnx_format.writing import Encoded
from convtool.terms import Shape

ROUND_SINCE = 11  # This is the first opset that has the operator.
FREE, UNCHANGED = -1, 0  # These are the special sides of a `Reshape`.


class Embedding:
    """One imported model, with all its weights at hand."""

    def __init__(self, model: GraphModel) -> None:
        self.model = model
        self.outline = Outline(memoryview(model.runtime.self_contained))
        versions = {
            opset.text(OperatorSetIdProto.domain) or "ai.onnx": opset.integer(OperatorSetIdProto.version)
            for opset in self.outline.model.messages(ModelProto.opset_import)
        }
        self.opset = versions.get("ai.onnx", writing.OPSET)

    @property
    def may_take_batches(self) -> bool:
        """Whether its input has an axis for the images that could be given any length."""
        return self.model.graph_input.order.startswith("N") and self.model.copies == 1

    def unused_name(self, name: str) -> str:
        """Return this name, or a longer one if the model has a tensor of that name."""
        while name in self.outline.producers or name in self.outline.stored or name == self.outline.input:
            name += "_"
        return name

    def unused_prefix(self) -> str:
        """Return a prefix that none of its tensors has, even if convtool exported it."""
        prefix = PREFIX
        while any(name.startswith(prefix) for name in self.outline.producers):
            prefix += "again/"
        return prefix

    def add_to(self, graph: GraphBuilder, x: str, shape: Shape, stage: str, is_batched: bool) -> str:
        """Add the nodes from the prepared (N, C, H, W) tensor x to a stage, as (N, C, h, w) or (N, K).

        Unless `is_batched`, N is 1.
        """
        example = self.model.graph_input.tensor(np.zeros(shape, np.float32))
        x = self._as_its_input(graph, x, example, is_batched)
        tensor = self.model.tensor_of(stage)
        nodes = self.outline.nodes_needed_for([tensor])
        new_sides = self._freed_reshapes(graph, nodes) if is_batched else {}
        used = {name for node in nodes for name in (node.inputs[:1] if node in new_sides else node.reads)}
        encoded: list[Encoded] = [writing.node("Identity", [x], self.outline.input)]
        for node in nodes:
            if node in new_sides:
                changes = {NodeProto.input: [node.inputs[0], new_sides[node]], NodeProto.attribute: None}
                encoded.append(node.message.replaced(changes))
            elif node.operator != "Constant" or node.outputs[0] in used:
                encoded.append(node.message.data)
        tensors = {
            each.text(TensorProto.name): each.data
            for each in self.outline.graph.messages(GraphProto.initializer)
        }
        stored = {name: content for name, content in tensors.items() if name in used}
        graph.insert(encoded, [x, *new_sides.values()], stored, tensor)

        sides = self.model.runtime.shapes([tensor], {self.outline.input: example})[tensor]
        return self._as_maps(graph, tensor, sides, shape, is_batched)

    def _as_its_input(self, graph: GraphBuilder, x: str, example: np.ndarray, is_batched: bool) -> str:
        """Do `GraphInput.tensor` in the graph. `example` is what that gives."""
        wanted = self.model.graph_input
        if wanted.batch > 1:
            x = graph.add("Concat", *[x] * wanted.batch, axis=0)
        axes = ["NCHW".index(axis) for axis in wanted.order]
        absent = [axis for axis in range(4) if axis not in axes]
        if absent + axes != [0, 1, 2, 3]:
            x = graph.add("Transpose", x, perm=absent + axes)
        if absent:
            x = graph.over_axes("Squeeze", x, range(len(absent)))
        if wanted.takes_vectors:
            first = [UNCHANGED] if is_batched and example.ndim > 1 else example.shape[:-1][:1]
            x = graph.add("Reshape", x, [*first, *example.shape[1:-1], FREE])
        if example.dtype.kind in "iu":
            bounds = np.iinfo(example.dtype)
            x = (
                graph.add("Round", x)
                if graph.opset >= ROUND_SINCE
                else graph.add("Floor", graph.add("Add", x, 0.5))
            )
            x = graph.add("Min", graph.add("Max", x, float(bounds.min)), float(bounds.max))
        return x if example.dtype == np.float32 else graph.cast(x, example.dtype)

    def _freed_reshapes(self, graph: GraphBuilder, nodes: list[Node]) -> dict[Node, str]:
        """For each `Reshape` that was written for a batch of one, store sides that suit any batch."""
        reshapes = [
            node
            for node in nodes
            if node.operator == "Reshape"
            and self.outline.image_inputs(node)
            and node.inputs[1] in self.outline.stored
        ]
        if not reshapes:
            return {}
        names = list(dict.fromkeys(node.inputs[1] for node in reshapes))
        stored = dict(zip(names, self.model.runtime.constants(names), strict=True))
        freed = {}
        for node in reshapes:
            sides = stored[node.inputs[1]].tolist()
            if sides[:1] == [1] and UNCHANGED not in sides:
                freed[node] = graph.constant([UNCHANGED if FREE in sides else FREE, *sides[1:]])
        return freed

    def _as_maps(self, graph: GraphBuilder, tensor: str, sides: Shape, shape: Shape, is_batched: bool) -> str:
        """Do `GraphModel.view` in the graph, for a tensor that has these sides for one image."""
        stored = np.arange(np.prod(sides, dtype=int)).reshape(sides)
        viewed = self.model.view(tensor, stored, (shape[1], shape[2]))
        x = graph.cast(tensor, np.float32)
        if stored.ndim == 3 and np.array_equal(stored, viewed) and len(stored) == 1:
            return graph.over_axes("Unsqueeze", x, [1])
        for order in permutations((1, 2, 3)) if stored.ndim == 4 else ():
            if np.array_equal(stored.transpose(0, *order), viewed[None]):
                return x if order == (1, 2, 3) else graph.add("Transpose", x, perm=(0, *order))
        if stored.ndim == 2 and np.array_equal(stored, viewed[None]):
            return x
        flat = graph.add("Reshape", x, [UNCHANGED if is_batched else 1, FREE])
        if np.array_equal(stored.ravel(), viewed):
            return flat
        # Tokens, for one, are gathered into maps by their positions, and those depend on the size.
        if not graph.has_fixed_size:
            raise ConvtoolError(
                "the order of this model's results depends on the picture's size; give --resize"
            )
        return graph.add("Gather", flat, viewed, axis=1)
