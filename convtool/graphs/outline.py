"""An ONNX graph without its weights: the nodes, and what it says of its tensors."""

from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from typing import NamedTuple

from convtool.errors import ConvtoolError
from convtool.onnx_format.wire import Message
from convtool.onnx_format.writing import DTYPES

MEASURING = {"Shape", "Size"}
VALUE_FIELDS = (4, 5, 7, 9, 10)  # float_data, int32_data, int64_data, raw_data and double_data
# The fields that lead to a tensor, for each kind of message.
HOLDERS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}


class Node:
    def __init__(self, message: Message) -> None:
        self.message = message
        self.name, self.operator = message.text(3), message.text(4)
        self.inputs, self.outputs = message.texts(1), [name for name in message.texts(2) if name]
        self.attributes = {attribute.text(1): attribute for attribute in message.messages(5)}

    def integers(self, name: str, default: Iterable[int] = ()) -> list[int]:
        return self.attributes[name].integers(8) if name in self.attributes else list(default)

    def integer(self, name: str) -> int:
        return self.attributes[name].integer(3) if name in self.attributes else 0

    def text(self, name: str) -> str:
        return self.attributes[name].text(4) if name in self.attributes else ""

    @property
    def metadata(self) -> dict[str, str]:
        return self.message.pairs(9)

    @cached_property
    def reads(self) -> list[str]:
        """Its inputs, and those of the nodes inside it, if it is a branch or a loop."""
        graphs = [graph for attribute in self.attributes.values() for graph in attribute.messages(6)]
        return self.inputs + [
            name for graph in graphs for node in graph.messages(1) for name in Node(node).reads
        ]


class Declared(NamedTuple):
    """What a file says of a tensor. A free side is None, and there are no sides if it says nothing."""

    dtype: str | None
    sides: list[int | None]


class Outline:
    def __init__(self, content: memoryview) -> None:
        self.model = Message(content)
        self.graph = graph = self.model.message(7)
        self.producer, self.metadata = self.model.text(2), self.model.pairs(14)
        self.nodes = _in_order([Node(message) for message in graph.messages(1)])
        self.makers = {name: node for node in self.nodes for name in node.outputs}
        self.stored = {tensor.text(8): tensor for tensor in graph.messages(5)}
        for node in self.nodes:
            if node.operator == "Constant" and "value" in node.attributes:
                self.stored[node.outputs[0]] = node.attributes["value"].message(5)
        self.outputs = [value.text(1) for value in graph.messages(12)]
        if not self.outputs:
            raise ValueError("it holds no graph")
        inputs = [name for value in graph.messages(11) if (name := value.text(1)) not in self.stored]
        if len(inputs) != 1:
            raise ConvtoolError(f"it has {len(inputs)} inputs; convtool runs models that take one image")
        self.input = inputs[0]
        self.flowing = {self.input}
        """The tensors that depend on the image's values."""
        self.flow: list[Node] = []
        """The nodes that make them."""
        for node in self.nodes:
            if node.outputs and node.operator not in MEASURING and not self.flowing.isdisjoint(node.reads):
                self.flow.append(node)
                self.flowing.update(node.outputs)

    @cached_property
    def _values(self) -> dict[str, Message]:
        return {value.text(1): value for field in (13, 12, 11) for value in self.graph.messages(field)}

    def declared(self, name: str) -> Declared:
        if name not in self._values:
            return Declared(None, [])
        tensor = self._values[name].message(2).message(1)
        sides = [max(side.integer(1), 0) or None for side in tensor.message(2).messages(1)]
        return Declared(DTYPES.get(tensor.integer(1)), sides)

    def sources(self, node: Node) -> list[str]:
        """Those of its inputs that come from the image."""
        return [name for name in node.reads if name in self.flowing]

    def maker_before(self, name: str, passing: Set[str]) -> Node | None:
        """The last node on the way to a tensor whose operator is none of these."""
        for node in reversed(self.flow):
            if name in node.outputs:
                if node.operator not in passing:
                    return node
                name = self.sources(node)[0]
        return None

    def behind(self, names: Iterable[str], given: Iterable[str] = ()) -> list[Node]:
        """The nodes that it takes to make these tensors from the given ones, in order."""
        needed, known, nodes = set(names), set(given), []
        for node in reversed(self.nodes):
            if any(name in needed and name not in known for name in node.outputs):
                nodes.append(node)
                needed.update(node.reads)
        return nodes[::-1]

    def origin(self, name: str) -> str | None:
        """The stored tensor that this one is, but for its type and the order of its axes."""
        for _ in self.nodes:
            if name in self.stored or name in self.flowing or name not in self.makers:
                break
            name = [*self.makers[name].inputs, ""][0]
        return name if name in self.stored else None

    def stored_shape(self, name: str) -> list[int]:
        origin = self.origin(name)
        return [] if origin is None else self.stored[origin].integers(1)

    def is_zero(self, name: str) -> bool:
        """Tell whether a tensor is a constant 0. In every type, that is stored as bytes that are all 0."""
        if origin := self.origin(name):
            tensor = self.stored[origin]
            spans = [span for field in VALUE_FIELDS for span in tensor.spans(field)]
            return bool(spans) and not any(map(any, spans))
        number = self.makers[name].attributes.get("value_float") if name in self.makers else None
        return number is not None and not any(map(any, number.spans(2)))

    def images(self) -> set[str]:
        """The inputs and outputs that the file marks as images."""
        return {name for name, value in self._values.items() if value.message(2).text(6).upper() == "IMAGE"}

    def data_files(self) -> set[str]:
        """Where it keeps weights outside itself."""
        return {entry.text(2) for tensor in _tensors(self.model, "model") for entry in _locations(tensor)}


def _in_order(nodes: list[Node]) -> list[Node]:
    """Put each node after those that it reads from. Nodes that are already so keep their order.

    ONNX requires that order, but ONNX Runtime does not, and its own float16 converter breaks it.
    """
    makers = {name: node for node in nodes for name in node.outputs}
    placed: dict[Node, None] = {}
    seen: set[Node] = set()
    pending = nodes[::-1]  # a stack, since a long graph is too deep for recursion
    while pending:
        node = pending[-1]
        if node in seen:
            placed.setdefault(pending.pop())
        else:
            seen.add(node)
            earlier = (makers[name] for name in reversed(node.reads) if name in makers)
            pending += [maker for maker in earlier if maker not in seen]
    return list(placed)


def _tensors(message: Message, kind: str) -> Iterator[Message]:
    if kind == "tensor":
        yield message
    for field, inner_kind in HOLDERS.get(kind, {}).items():
        for inner in message.messages(field):
            yield from _tensors(inner, inner_kind)


def _locations(tensor: Message) -> Iterator[Message]:
    return (entry for entry in tensor.messages(13) if entry.text(1) == "location")
