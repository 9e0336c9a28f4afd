"""The structure of an ONNX graph: its nodes, and what it declares of its tensors. Weights stay unread."""

from collections.abc import Iterable, Set
from functools import cached_property
from typing import NamedTuple

from convtool.errors import ConvtoolError
from convtool.onnx_format.data_types import DTYPES
from convtool.onnx_format.fields import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TensorShapeProto,
    TypeProto,
    ValueInfoProto,
)
from convtool.onnx_format.wire import Message

# The results of these operators depend on a tensor's shape, but not on its values.
SHAPE_OPERATORS = {"Shape", "Size"}
DATA_FIELDS = (
    TensorProto.float_data,
    TensorProto.int32_data,
    TensorProto.int64_data,
    TensorProto.raw_data,
    TensorProto.double_data,
)


class Node:
    """One operation of a graph. Its inputs and outputs are the names of tensors."""

    def __init__(self, message: Message) -> None:
        self.message = message
        self.name = message.text(NodeProto.name)
        self.operator = message.text(NodeProto.op_type)
        self.inputs = message.texts(NodeProto.input)
        self.outputs = [name for name in message.texts(NodeProto.output) if name]
        self.attributes = {
            attribute.text(AttributeProto.name): attribute
            for attribute in message.messages(NodeProto.attribute)
        }

    def integers(self, name: str, default: Iterable[int] = ()) -> list[int]:
        """Return an attribute that is a list of integers, or the default if the node lacks it."""
        if name not in self.attributes:
            return list(default)
        return self.attributes[name].integers(AttributeProto.ints)

    def integer(self, name: str) -> int:
        """Return an attribute that is an integer, or 0 if the node lacks it."""
        return self.attributes[name].integer(AttributeProto.i) if name in self.attributes else 0

    def text(self, name: str) -> str:
        """Return an attribute that is a string, or "" if the node lacks it."""
        return self.attributes[name].text(AttributeProto.s) if name in self.attributes else ""

    @property
    def metadata(self) -> dict[str, str]:
        """Return the notes that an exporter left on the node."""
        return self.message.pairs(NodeProto.metadata_props)

    @cached_property
    def reads(self) -> list[str]:
        """Return the node's inputs and, if it is a branch or a loop, those of the nodes inside it."""
        names = list(self.inputs)
        for attribute in self.attributes.values():
            for subgraph in attribute.messages(AttributeProto.g):
                for inner_node in subgraph.messages(GraphProto.node):
                    names += Node(inner_node).reads
        return names


class Declared(NamedTuple):
    """What a file says of a tensor. A free side is None, and there are no sides if it says nothing."""

    dtype: str | None
    sides: list[int | None]


class Outline:
    """The nodes and tensors of a model that takes one image."""

    def __init__(self, content: memoryview) -> None:
        self.model = Message(content)
        self.graph = self.model.message(ModelProto.graph)
        self.producer = self.model.text(ModelProto.producer_name)
        self.metadata = self.model.pairs(ModelProto.metadata_props)
        self.nodes = _sorted_topologically([Node(node) for node in self.graph.messages(GraphProto.node)])
        self.producers = {name: node for node in self.nodes for name in node.outputs}
        """The node that makes each tensor."""
        self.stored = self._find_stored_tensors()
        """The TensorProto of each tensor whose values are in the file."""
        self.outputs = self._names_in(GraphProto.output)
        if not self.outputs:
            raise ValueError("it holds no graph")
        self.input = self._find_input()
        self.image_tensors = {self.input}
        """The tensors that depend on the image's values."""
        self.image_nodes: list[Node] = []
        """The nodes that make those tensors, in order."""
        for node in self.nodes:
            reads_values = node.operator not in SHAPE_OPERATORS
            if node.outputs and reads_values and not self.image_tensors.isdisjoint(node.reads):
                self.image_nodes.append(node)
                self.image_tensors.update(node.outputs)

    def _find_stored_tensors(self) -> dict[str, Message]:
        initializers = self.graph.messages(GraphProto.initializer)
        stored = {tensor.text(TensorProto.name): tensor for tensor in initializers}
        for node in self.nodes:
            if node.operator == "Constant" and "value" in node.attributes:
                stored[node.outputs[0]] = node.attributes["value"].message(AttributeProto.t)
        return stored

    def _find_input(self) -> str:
        # Some exporters list the weights among the inputs.
        inputs = [name for name in self._names_in(GraphProto.input) if name not in self.stored]
        if len(inputs) != 1:
            raise ConvtoolError(f"it has {len(inputs)} inputs; convtool runs models that take one image")
        return inputs[0]

    def _names_in(self, field: int) -> list[str]:
        return [value.text(ValueInfoProto.name) for value in self.graph.messages(field)]

    @cached_property
    def _declarations(self) -> dict[str, Message]:
        """Return the ValueInfoProto of each tensor that has one."""
        return {
            value.text(ValueInfoProto.name): value
            for field in (GraphProto.value_info, GraphProto.output, GraphProto.input)
            for value in self.graph.messages(field)
        }

    def declared(self, name: str) -> Declared:
        """Return the type and shape that the file declares for a tensor."""
        if name not in self._declarations:
            return Declared(None, [])
        tensor_type = self._declarations[name].message(ValueInfoProto.type).message(TypeProto.tensor_type)
        dimensions = tensor_type.message(TypeProto.Tensor.shape).messages(TensorShapeProto.dim)
        lengths = [dimension.integer(TensorShapeProto.Dimension.dim_value) for dimension in dimensions]
        dtype = DTYPES.get(tensor_type.integer(TypeProto.Tensor.elem_type))
        return Declared(dtype, [length if length > 0 else None for length in lengths])

    def images(self) -> set[str]:
        """Return the inputs and outputs that the file marks as images."""
        return {
            name
            for name, value in self._declarations.items()
            if value.message(ValueInfoProto.type).text(TypeProto.denotation).upper() == "IMAGE"
        }

    def image_inputs(self, node: Node) -> list[str]:
        """Return those of a node's inputs that depend on the image."""
        return [name for name in node.reads if name in self.image_tensors]

    def producer_before(self, name: str, passing: Set[str]) -> Node | None:
        """Return the last node on the way to a tensor whose operator is not one of `passing`."""
        for node in reversed(self.image_nodes):
            if name in node.outputs:
                if node.operator not in passing:
                    return node
                name = self.image_inputs(node)[0]
        return None

    def nodes_needed_for(self, names: Iterable[str], given: Iterable[str] = ()) -> list[Node]:
        """Return, in order, the nodes that are needed to compute the named tensors from the given ones."""
        needed = set(names)
        known = set(given)
        nodes = []
        for node in reversed(self.nodes):
            if any(name in needed and name not in known for name in node.outputs):
                nodes.append(node)
                needed.update(node.reads)
        return nodes[::-1]

    def origin(self, name: str) -> str | None:
        """Return the stored tensor that a constant is derived from, as by a cast or a transpose, if any."""
        for _ in self.nodes:  # the loop is bounded, since a damaged graph may have a cycle
            if name in self.stored or name in self.image_tensors or name not in self.producers:
                break
            inputs = self.producers[name].inputs
            name = inputs[0] if inputs else ""
        return name if name in self.stored else None

    def stored_shape(self, name: str) -> list[int]:
        """Return the shape of a tensor's `origin`, or an empty list if it has none."""
        origin = self.origin(name)
        return [] if origin is None else self.stored[origin].integers(TensorProto.dims)

    def is_zero(self, name: str) -> bool:
        """Tell whether a tensor is a constant 0. In every type, that is stored as bytes that are all 0."""
        if origin := self.origin(name):
            spans = [span for field in DATA_FIELDS for span in self.stored[origin].spans(field)]
            return bool(spans) and _all_bytes_are_zero(spans)
        if name in self.producers and "value_float" in self.producers[name].attributes:
            return _all_bytes_are_zero(self.producers[name].attributes["value_float"].spans(AttributeProto.f))
        return False


def _all_bytes_are_zero(spans: list[memoryview]) -> bool:
    return not any(any(span) for span in spans)


def _sorted_topologically(nodes: list[Node]) -> list[Node]:
    """Put each node after those that it reads from. Nodes that are already so keep their order.

    ONNX requires that order, but ONNX Runtime does not, and its own float16 converter breaks it.
    """
    producers = {name: node for node in nodes for name in node.outputs}
    placed: dict[Node, None] = {}  # an ordered set
    visited: set[Node] = set()
    stack = nodes[::-1]  # a long graph is too deep for recursion
    while stack:
        node = stack[-1]
        if node in visited:  # everything that it reads from has been placed since the first visit
            placed.setdefault(stack.pop())
        else:
            visited.add(node)
            predecessors = (producers[name] for name in reversed(node.reads) if name in producers)
            stack += [producer for producer in predecessors if producer not in visited]
    return list(placed)
