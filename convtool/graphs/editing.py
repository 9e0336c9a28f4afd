"""Cut a part out of an ONNX graph, as a model of its own. Nodes and weights are copied as they are stored."""

from collections.abc import Container, Mapping, Sequence

import numpy as np

from convtool.graphs.outline import Node, Outline
from convtool.onnx_format import writing
from convtool.onnx_format.fields import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto
from convtool.onnx_format.wire import encode


def extract(
    outline: Outline, names: Sequence[str], feed: Mapping[str, np.ndarray], shapes_only: bool = False
) -> bytes:
    """Encode a model that computes the named tensors, or only their shapes.

    `feed` may hold any of the graph's tensors. They become inputs, and the nodes that made them are left out.
    """
    graph = outline.graph
    nodes = outline.nodes_needed_for(names, given=feed)
    used = {name for node in nodes for name in node.reads} | {*names, *feed}

    encoded_nodes = [_without_fed_outputs(node, feed) for node in nodes]
    outputs = list(names)
    if shapes_only:
        outputs = [f"{name} (shape)" for name in names]
        for name, output in zip(names, outputs, strict=True):
            encoded_nodes.append(writing.node("Shape", [name], output))

    inputs: list[bytes | memoryview] = [
        value.data for value in graph.messages(GraphProto.input) if value.text(ValueInfoProto.name) in used
    ]
    for name, array in feed.items():
        if name != outline.input:
            inputs.append(writing.value(name, array.dtype, [None] * array.ndim))

    initializers = [
        tensor.data
        for tensor in graph.messages(GraphProto.initializer)
        if tensor.text(TensorProto.name) in used
    ]
    declarations = [
        value.data
        for value in graph.messages(GraphProto.value_info)
        if value.text(ValueInfoProto.name) not in feed
    ]
    subgraph = graph.replaced(
        {
            GraphProto.node: encoded_nodes,
            GraphProto.initializer: initializers,
            GraphProto.input: inputs,
            GraphProto.output: [encode({ValueInfoProto.name: name}) for name in outputs],
            GraphProto.value_info: declarations,
        }
    )
    return outline.model.replaced({ModelProto.graph: subgraph})


def _without_fed_outputs(node: Node, fed: Container[str]) -> bytes:
    """Encode a node with its fed outputs renamed. One of its outputs may be fed while another is needed."""
    outputs = [f"{name} (replaced)" if name in fed else name for name in node.message.texts(NodeProto.output)]
    return node.message.replaced({NodeProto.output: outputs})
