import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from convtool.onnx_format import data_types, fields, writing


def members(namespace):
    return {name: member for name, member in vars(namespace).items() if not name.startswith("_")}


def check_numbers(ours, descriptor):
    for name, member in members(ours).items():
        if isinstance(member, type):
            check_numbers(member, descriptor.nested_types_by_name[name])
        else:
            assert member == descriptor.fields_by_name[name].number, f"{descriptor.name}.{name}"


@pytest.mark.parametrize("name", members(fields))
def test_fields_have_the_numbers_of_onnx_proto(name):
    check_numbers(getattr(fields, name), getattr(onnx, name).DESCRIPTOR)


def test_types_have_the_numbers_of_onnx_proto():
    assert members(data_types.DataType).items() <= set(onnx.TensorProto.DataType.items())
    assert members(data_types.AttributeType).items() <= set(onnx.AttributeProto.AttributeType.items())
    for data_type, code in data_types.DTYPES.items():
        assert helper.tensor_dtype_to_np_dtype(data_type) == np.dtype(code)


def test_attributes_are_written_with_their_types():
    scalars = {"axis": -1, "alpha": 0.5, "mode": "edge"}
    lists = {"pads": (0, -2), "scales": [1, 0.5], "gains": [np.float32(2)]}
    node = onnx.NodeProto.FromString(writing.node("Example", ["x"], "y", **scalars, **lists))
    assert {attribute.name: attribute for attribute in node.attribute} == {
        name: helper.make_attribute(name, content) for name, content in (scalars | lists).items()
    }


def test_a_written_model_passes_the_checker():
    graph = writing.graph(
        [writing.node("Split", ["x", "sizes"], ["left", "right"], axis=1)],
        [writing.tensor("sizes", np.array([1, 2], np.int64))],
        [writing.value("x", np.float32, ["N", 3, None])],
        [writing.value("left", np.float32, ["N", 1, None])],
        [writing.value("right", np.float32, ["N", 2, None])],
    )
    model = onnx.load_from_string(writing.model(graph))
    onnx.checker.check_model(model, full_check=True)
    assert model.graph.node[0].output == ["left", "right"]
    assert model.graph.input[0] == helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["N", 3, None])
    assert numpy_helper.to_array(model.graph.initializer[0]).tolist() == [1, 2]
