"""Changes to an ONNX graph. A plain run needs none, and so never imports this file or `onnx`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from convtool.errors import needing_extra
from convtool.models.graphs.outline import Outline

with needing_extra("models"):
    import onnx
    from google.protobuf.message import Message
    from onnx import external_data_helper, helper


def part(
    content: memoryview, outline: Outline, names: Sequence[str], feed: Mapping[str, np.ndarray]
) -> onnx.ModelProto:
    """The graph cut down to what makes these tensors from those that are fed."""
    model: onnx.ModelProto = onnx.ModelProto.FromString(content)
    graph, nodes = model.graph, set(outline.behind(names, given=feed))
    read = {name for node in nodes for name in node.reads} | set(names)
    _keep(graph.node, [node in nodes for node in outline.nodes])
    _keep(graph.initializer, [tensor.name in read for tensor in graph.initializer])
    _keep(graph.input, [value.name in read or value.name in feed for value in graph.input])
    _keep(graph.value_info, [value.name not in feed for value in graph.value_info])
    for node in graph.node:  # one of a node's several outputs may be fed
        node.output[:] = [f"{name} (replaced)" if name in feed else name for name in node.output]
    for name, values in feed.items():
        if name != outline.input:
            kind = helper.np_dtype_to_tensor_dtype(values.dtype)
            graph.input.append(helper.make_tensor_value_info(name, kind, [None] * values.ndim))
    _set_outputs(graph, names)
    return model


def measuring(model: onnx.ModelProto) -> bytes:
    """The model, giving the shapes of its outputs in their place."""
    names = [value.name for value in model.graph.output]
    nodes = [helper.make_node("Shape", [name], [f"{name} (shape)"]) for name in names]
    model.graph.node.extend(nodes)
    _set_outputs(model.graph, [node.output[0] for node in nodes])
    return bytes(model.SerializeToString())


def ranks(content: memoryview) -> dict[str, int]:
    model: onnx.ModelProto = onnx.ModelProto.FromString(content)
    for tensor in model.graph.initializer:
        if len(tensor.dims) > 1:  # weights, which inference would only copy
            tensor.ClearField("raw_data")
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type for value in [*graph.value_info, *graph.output]}
    return {name: len(each.shape.dim) for name, each in types.items() if each.HasField("shape")}


def relocate(model: onnx.ModelProto, locations: Mapping[str, str]) -> None:
    for tensor in _tensors(model):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = locations[entry.value]


def with_data_inside(content: memoryview, files: Mapping[str, str]) -> bytes:
    model: onnx.ModelProto = onnx.ModelProto.FromString(content)
    for tensor in filter(external_data_helper.uses_external_data, _tensors(model)):
        place = external_data_helper.ExternalDataInfo(tensor)
        with open(files[place.location], "rb") as stream:
            stream.seek(place.offset or 0)
            tensor.raw_data = stream.read(place.length or -1)
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return bytes(model.SerializeToString())


def _keep(members: Any, kept: list[bool]) -> None:
    for index in reversed(range(len(kept))):
        if not kept[index]:
            del members[index]


def _set_outputs(graph: onnx.GraphProto, names: Sequence[str]) -> None:
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)


def _tensors(message: Any) -> Iterator[onnx.TensorProto]:
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for member in [value] if isinstance(value, Message) else value:
                yield from _tensors(member)
