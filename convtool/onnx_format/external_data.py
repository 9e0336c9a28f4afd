"""Find and redirect the tensors whose values lie in data files outside the ONNX file."""

from collections.abc import Callable, Iterator, Mapping

from convtool.onnx_format import writing
from convtool.onnx_format.fields import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    StringStringEntryProto,
    TensorProto,
)
from convtool.onnx_format.wire import Message

# For each type of message, the fields that can lead to a tensor, with the type of message in each.
PATHS_TO_TENSORS: dict[type, dict[int, type]] = {
    ModelProto: {ModelProto.graph: GraphProto, ModelProto.functions: FunctionProto},
    FunctionProto: {FunctionProto.node: NodeProto, FunctionProto.attribute_proto: AttributeProto},
    GraphProto: {
        GraphProto.node: NodeProto,
        GraphProto.initializer: TensorProto,
        GraphProto.sparse_initializer: SparseTensorProto,
    },
    NodeProto: {NodeProto.attribute: AttributeProto},
    AttributeProto: {
        AttributeProto.t: TensorProto,
        AttributeProto.g: GraphProto,
        AttributeProto.tensors: TensorProto,
        AttributeProto.graphs: GraphProto,
        AttributeProto.sparse_tensor: SparseTensorProto,
        AttributeProto.sparse_tensors: SparseTensorProto,
    },
    SparseTensorProto: {SparseTensorProto.values: TensorProto, SparseTensorProto.indices: TensorProto},
}


def data_files(model: Message) -> set[str]:
    """Return the names of the model's data files, as it states them."""
    # Every entry is listed, even if a tensor has several, so that the caller can check each path.
    return {
        entry.text(StringStringEntryProto.value)
        for tensor in _tensors(model, ModelProto)
        for entry in tensor.messages(TensorProto.external_data)
        if entry.text(StringStringEntryProto.key) == "location"
    }


def relocated(model: Message, new_names: Mapping[str, str]) -> bytes:
    """Encode a copy of the model that knows its data files by other names."""

    def rename(tensor: Message, external: dict[str, str]) -> bytes:
        external["location"] = new_names[external["location"]]
        return tensor.replaced({TensorProto.external_data: writing.entries(external)})

    return _rewrite_external_tensors(model, ModelProto, rename)


def embedded(model: Message, paths: Mapping[str, str]) -> bytes:
    """Encode a copy of the model that holds all its weights. `paths` says where each data file is."""

    def embed(tensor: Message, external: dict[str, str]) -> bytes:
        with open(paths[external["location"]], "rb") as stream:
            stream.seek(int(external.get("offset", 0)))
            values = stream.read(int(external.get("length", -1)))
        return tensor.replaced(
            {TensorProto.raw_data: values, TensorProto.external_data: None, TensorProto.data_location: None}
        )

    return _rewrite_external_tensors(model, ModelProto, embed)


def _tensors(message: Message, message_type: type) -> Iterator[Message]:
    if message_type is TensorProto:
        yield message
        return
    for field, child_type in PATHS_TO_TENSORS[message_type].items():
        for child in message.messages(field):
            yield from _tensors(child, child_type)


def _rewrite_external_tensors(
    message: Message, message_type: type, rewrite: Callable[[Message, dict[str, str]], bytes]
) -> bytes:
    """Encode a copy in which `rewrite(tensor, its external_data)` replaces each external tensor."""
    if message_type is TensorProto:
        external = message.pairs(TensorProto.external_data)
        return rewrite(message, external) if "location" in external else bytes(message.data)
    children = {
        field: [_rewrite_external_tensors(child, child_type, rewrite) for child in message.messages(field)]
        for field, child_type in PATHS_TO_TENSORS[message_type].items()
    }
    return message.replaced(children)
