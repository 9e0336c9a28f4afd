"""Parts of an ONNX graph, as models of their own. Nodes and weights are copied as they are stored."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from convtool.graphs.outline import HOLDERS, Outline
from convtool.onnx_format import writing
from convtool.onnx_format.wire import Message, encode


def part(
    outline: Outline, names: Sequence[str], feed: Mapping[str, np.ndarray], shapes: bool = False
) -> bytes:
    """What makes these tensors, or only their shapes, from the input and from any others that are fed."""
    nodes, graph = outline.behind(names, given=feed), outline.graph
    read = {name for node in nodes for name in node.reads} | {*names, *feed}
    # One of a node's several outputs may be fed, while another is needed.
    bodies = [
        node.message.replaced(
            {2: [f"{name} (replaced)" if name in feed else name for name in node.message.texts(2)]}
        )
        for node in nodes
    ]
    if shapes:
        bodies += [writing.node("Shape", [name], f"{name} (shape)") for name in names]
    inputs = [value.data for value in graph.messages(11) if value.text(1) in read]
    inner = [
        writing.value(name, each.dtype, [None] * each.ndim)
        for name, each in feed.items()
        if name != outline.input
    ]
    kept = {
        1: bodies,
        5: [tensor.data for tensor in graph.messages(5) if tensor.text(8) in read],
        11: [*inputs, *inner],
        12: [encode({1: f"{name} (shape)" if shapes else name}) for name in names],
        13: [value.data for value in graph.messages(13) if value.text(1) not in feed],
    }
    return outline.model.replaced({7: graph.replaced(kept)})


def relocated(content: bytes, locations: Mapping[str, str]) -> bytes:
    """With its data files under other names."""

    def change(tensor: Message, place: dict[str, str]) -> bytes:
        place["location"] = locations[place["location"]]
        return tensor.replaced({13: [encode({1: key, 2: value}) for key, value in place.items()]})

    return _with_outside_tensors(Message(memoryview(content)), "model", change)


def with_data_inside(outline: Outline, files: Mapping[str, str]) -> bytes:
    def change(tensor: Message, place: dict[str, str]) -> bytes:
        with open(files[place["location"]], "rb") as stream:
            stream.seek(int(place.get("offset", 0)))
            return tensor.replaced({9: stream.read(int(place.get("length", -1))), 13: [], 14: []})

    return _with_outside_tensors(outline.model, "model", change)


def _with_outside_tensors(
    message: Message, kind: str, change: Callable[[Message, dict[str, str]], bytes]
) -> bytes:
    if kind == "tensor":
        place = message.pairs(13)
        return change(message, place) if "location" in place else bytes(message.data)
    return message.replaced(
        {
            field: [_with_outside_tensors(inner, inner_kind, change) for inner in message.messages(field)]
            for field, inner_kind in HOLDERS[kind].items()
        }
    )
