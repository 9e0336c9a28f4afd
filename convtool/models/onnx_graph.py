"""What convtool needs to know of an ONNX graph: its data files, its tensors' axis order, and its costs."""

import math
import os
from collections.abc import Iterator
from typing import Any

import onnx
from google.protobuf.message import Message
from onnx import external_data_helper

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.layers.layer import Cost, Window
from convtool.models.model import Field, Stage
from convtool.terms import Shape

WINDOWED = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"}
SEES_ALL = {"Gemm", "MatMul", "GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax"}
FLOATS = {
    onnx.TensorProto.FLOAT,
    onnx.TensorProto.FLOAT16,
    onnx.TensorProto.DOUBLE,
    onnx.TensorProto.BFLOAT16,
}


def load(path: str) -> onnx.ModelProto:
    """With all its tensors inside, so that the runtime never opens a file."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    folder = os.path.realpath(os.path.dirname(path))
    for tensor in _tensors(model):
        if external_data_helper.uses_external_data(tensor):
            location = external_data_helper.ExternalDataInfo(tensor).location
            if os.path.commonpath([folder, os.path.realpath(os.path.join(folder, location))]) != folder:
                raise ConvtoolError(f"it asks for {location!r}, which is outside the model's folder")
            external_data_helper.load_external_data_for_tensor(tensor, folder)
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
    return model


def _tensors(message: Any) -> Iterator[onnx.TensorProto]:
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for member in [value] if isinstance(value, Message) else value:
                yield from _tensors(member)


def axis_orders(graph: onnx.GraphProto, input_name: str, input_order: str) -> dict[str, str]:
    """For each tensor that depends on the input, in order: `NCHW`, `NHWC` or the like, were it 4-D."""
    orders = {input_name: input_order}
    for node in graph.node:
        order = next((orders[name] for name in node.input if name in orders), None)
        if order is None and not any(attribute.HasField("g") for attribute in node.attribute):
            continue
        if order is None or node.op_type in WINDOWED:
            order = "NCHW"
        elif node.op_type == "Transpose" and len(permutation := _attribute(node, "perm", [])) == 4:
            order = "".join(order[axis] for axis in permutation)
        orders.update((name, order) for name in node.output if name)
    return orders


def _attribute(node: onnx.NodeProto, name: str, default: list[int]) -> list[int]:
    return next((list(attribute.ints) for attribute in node.attribute if attribute.name == name), default)


def stages(graph: onnx.GraphProto, shapes: dict[str, Shape], input_shape: Shape) -> Iterator[Stage]:
    stored = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer if tensor.data_type in FLOATS}
    fields: dict[str, Field] = {}
    counted: set[str] = set()
    for node in graph.node:
        weights = stored.get(node.input[1], ()) if len(node.input) > 1 else ()
        field = max((fields[name] for name in node.input if name in fields), default=Field())
        kernel = _attribute(node, "kernel_shape", list(weights[2:]))
        if node.op_type in WINDOWED and len(kernel) == 2:
            (down, across), gaps = _attribute(node, "strides", [1, 1]), _attribute(node, "dilations", [1, 1])
            field = field.through(
                Window(((kernel[0] - 1) * gaps[0] + 1, (kernel[1] - 1) * gaps[1] + 1), (down, across))
            )
        elif node.op_type in SEES_ALL:
            field = Field((limits.WHOLE_NUMBER,) * 2)
        fields.update(dict.fromkeys(node.output, field))
        for name in filter(shapes.__contains__, node.output):
            own = {each for each in node.input if each in stored} - counted
            counted |= own
            shape, per_filter = shapes[name], 0
            if weights and node.op_type in ("Conv", "Gemm", "MatMul"):
                per_filter = math.prod(weights) // (shape[0] if node.op_type == "Conv" else shape[-1])
            cost = Cost(
                sum(math.prod(stored[each]) for each in own), per_filter, per_filter * math.prod(shape)
            )
            before = next((shapes[each] for each in node.input if each in shapes), input_shape)
            yield Stage(name, before, shape, cost, field)
