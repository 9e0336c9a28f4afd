"""Encode the messages that make up an ONNX file. Each function returns the bytes of one message."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from convtool.onnx_format.data_types import AttributeType, data_type_of
from convtool.onnx_format.fields import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    StringStringEntryProto,
    TensorProto,
    TensorShapeProto,
    TypeProto,
    ValueInfoProto,
)
from convtool.onnx_format.wire import encode

Encoded = bytes | memoryview

OPSET = 20
IR_VERSION = 9

# For each Python type of a single value: the attribute's type, and the field that holds the value.
SCALAR_ATTRIBUTES = {
    float: (AttributeType.FLOAT, AttributeProto.f),
    int: (AttributeType.INT, AttributeProto.i),
    str: (AttributeType.STRING, AttributeProto.s),
    bytes: (AttributeType.GRAPH, AttributeProto.g),
}


def model(encoded_graph: bytes) -> bytes:
    """Encode a whole file around what `graph` gives."""
    return encode(
        {
            ModelProto.ir_version: IR_VERSION,
            ModelProto.graph: encoded_graph,
            ModelProto.opset_import: encode({OperatorSetIdProto.version: OPSET}),
        }
    )


def graph(
    nodes: Sequence[Encoded],
    tensors: Sequence[Encoded],
    inputs: Sequence[bytes],
    outputs: Sequence[bytes],
    others: Sequence[bytes] = (),
) -> bytes:
    """Encode a graph.

    `nodes` come from `node`, and the stored `tensors` from `tensor`. The declarations of the `inputs`, of the
    `outputs` and of any `others` among the graph's tensors come from `value`.
    """
    return encode(
        {
            GraphProto.node: nodes,
            GraphProto.name: "graph",
            GraphProto.initializer: tensors,
            GraphProto.input: inputs,
            GraphProto.output: outputs,
            GraphProto.value_info: others,
        }
    )


def node(operator: str, inputs: Sequence[str], outputs: str | Sequence[str], **attributes: Any) -> bytes:
    """Encode a node with one output or several. It is named after the first.

    An attribute is an int, a float, a string, an encoded graph, or a list of numbers. A list that holds any
    float is written as floats, and any other as integers.
    """
    output_names = [outputs] if isinstance(outputs, str) else list(outputs)
    return encode(
        {
            NodeProto.input: list(inputs),
            NodeProto.output: output_names,
            NodeProto.name: output_names[0],
            NodeProto.op_type: operator,
            NodeProto.attribute: [_attribute(name, content) for name, content in attributes.items()],
        }
    )


def _attribute(name: str, content: Any) -> bytes:
    if type(content) not in (list, tuple):
        attribute_type, field = SCALAR_ATTRIBUTES[type(content)]
    elif any(isinstance(number, float | np.floating) for number in content):
        attribute_type, field = AttributeType.FLOATS, AttributeProto.floats
        content = [float(number) for number in content]
    else:
        attribute_type, field = AttributeType.INTS, AttributeProto.ints
    return encode({AttributeProto.name: name, field: content, AttributeProto.type: attribute_type})


def tensor(name: str, array: np.ndarray) -> bytes:
    """Encode an array as a stored tensor."""
    return encode(
        {
            TensorProto.dims: array.shape,
            TensorProto.data_type: data_type_of(array.dtype),
            TensorProto.name: name,
            TensorProto.raw_data: array.tobytes(),
        }
    )


def value(name: str, dtype: DTypeLike, sides: Sequence[int | str | None]) -> bytes:
    """Encode the declaration of a tensor's type and shape. A side is free if it is None or a name, as "N"."""
    shape = encode({TensorShapeProto.dim: [_dimension(side) for side in sides]})
    tensor_type = encode({TypeProto.Tensor.elem_type: data_type_of(dtype), TypeProto.Tensor.shape: shape})
    value_type = encode({TypeProto.tensor_type: tensor_type})
    return encode({ValueInfoProto.name: name, ValueInfoProto.type: value_type})


def _dimension(side: int | str | None) -> bytes:
    if not side:
        return encode({})
    if isinstance(side, str):
        return encode({TensorShapeProto.Dimension.dim_param: side})
    return encode({TensorShapeProto.Dimension.dim_value: side})


def entries(pairs: Mapping[str, str]) -> list[bytes]:
    """Encode a dictionary of strings as the list of messages in which ONNX stores one."""
    return [
        encode({StringStringEntryProto.key: key, StringStringEntryProto.value: text})
        for key, text in pairs.items()
    ]
