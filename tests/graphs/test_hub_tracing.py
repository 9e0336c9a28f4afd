"""Where a graph's values lie on the picture, in small graphs that need no PyTorch."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.helper import make_node as node

from convtool.errors import ConvtoolError
from convtool.graphs.arrangement import METADATA_KEY, write_arrangements
from convtool.graphs.hub.tracing import trace
from convtool.graphs.opening import read_model
from convtool.graphs.runtime import Runtime

SHAPE = 1, 3, 4, 4


def graph(nodes, shape=SHAPE, traced=True, **constants):
    """Save and open a graph from `x`. Its constants are float32 if they are arrays, and else integers."""
    tensors = [
        numpy_helper.from_array(np.asarray(values, "f4" if isinstance(values, np.ndarray) else "i8"), name)
        for name, values in constants.items()
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    body = helper.make_graph(nodes, "test", [x], [y], tensors)
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    if traced:
        arrangements = trace(Runtime(model.SerializeToString()), nodes, shape)
        helper.set_model_props(model, write_arrangements(arrangements))
    onnx.save(model, "model.onnx")
    return read_model("model.onnx")


@pytest.fixture
def image(rng):
    return rng.random(SHAPE, np.float32)


def test_shifted_windows_are_put_back(image):
    nodes = [
        node("Transpose", ["x"], ["turned"], perm=[0, 3, 2, 1]),
        node("Gather", ["turned", "roll"], ["rolled"], axis=1),
        node("Reshape", ["rolled", "cut"], ["parts"]),
        node("Transpose", ["parts"], ["grouped"], perm=[0, 2, 1, 3, 4]),
        node("Reshape", ["grouped", "list"], ["windows"]),
        node("MatMul", ["windows", "eye"], ["projected"]),
    ]
    model = graph(nodes, roll=[1, 2, 3, 0], cut=[2, 2, 2, 2, 3], list=[4, 4, 3], eye=np.eye(3))
    for maps in model.run(image, ["turned", "rolled", "windows", "projected"]):
        np.testing.assert_array_equal(maps, image)
    (replaced,) = model.run_changed(image[0], "windows", 2 * image, ["projected"])
    np.testing.assert_array_equal(replaced, 2 * image)


def test_extra_tokens_are_left_out_wherever_they_are_and_attention_stays_a_matrix(image):
    nodes = [
        node("Reshape", ["x", "list"], ["listed"]),
        node("Transpose", ["listed"], ["patches"], perm=[0, 2, 1]),
        node("ReduceMean", ["patches", "axis"], ["pooled"]),
        node("Concat", ["pooled", "patches", "register"], ["tokens"], axis=1),
        node("Transpose", ["tokens"], ["keys"], perm=[0, 2, 1]),
        node("MatMul", ["tokens", "keys"], ["scores"]),
        node("Softmax", ["scores"], ["attention"]),
        node("MatMul", ["attention", "tokens"], ["mixed"]),
    ]
    model = graph(nodes, list=[1, 3, 16], axis=[1], register=np.ones((1, 2, 3)))
    tokens, attention, mixed = model.run(image, ["tokens", "attention", "mixed"])
    np.testing.assert_array_equal(tokens, image)
    assert (attention.shape, mixed.shape) == ((1, 1, 19, 19), SHAPE)


def test_merged_tokens_lie_on_a_coarser_grid(image):
    nodes = [
        node("Pad", ["x", "pads"], ["padded"]),
        node("Reshape", ["padded", "cut"], ["parts"]),
        node("Transpose", ["parts"], ["grouped"], perm=[2, 4, 3, 1, 0]),
        node("Reshape", ["grouped", "list"], ["tokens"]),
        node("ReduceMax", ["tokens", "axis"], ["pooled"], keepdims=0),
    ]
    model = graph(nodes, pads=[0] * 7 + [2], cut=[3, 2, 2, 3, 2], list=[1, 4, 6, 3], axis=[1])
    padded = np.pad(image, [(0, 0)] * 3 + [(0, 2)])
    expected = padded.reshape(1, 3, 2, 2, 3, 2).max((3, 5))
    np.testing.assert_array_equal(model.run(image, ["pooled"])[0], expected)


def test_tokens_in_an_order_that_depends_on_the_picture_are_not_given_as_maps(image):
    nodes = [
        node("Reshape", ["x", "list"], ["listed"]),
        node("TopK", ["listed", "count"], ["sorted", "order"]),
        node("Relu", ["sorted"], ["y"]),
    ]
    assert graph(nodes, list=[1, 3, 16], count=[16]).run(image, ["y"])[0].shape == (1, 1, 3, 16)


@pytest.mark.parametrize("traced", [True, False])
def test_a_depth_map_is_not_cut_up_as_tokens(rng, traced):
    """Its 16 rows are as many as the patches. A file that was never traced must get this right too."""
    nodes = [
        node("Conv", ["x", "w"], ["patches"], strides=[4, 4]),
        node("Reshape", ["patches", "list"], ["tokens"]),
        node("Reshape", ["tokens", "grid"], ["maps"]),
        node("ConvTranspose", ["maps", "w"], ["large"], strides=[4, 4]),
        node("Squeeze", ["large", "axis"], ["depth"]),
    ]
    constants = {"w": rng.normal(size=(2, 1, 4, 4)), "list": [1, 2, 16], "grid": [1, 2, 4, 4], "axis": [1]}
    model = graph(nodes, (1, 1, 16, 16), traced, **constants)
    large, depth = model.run(rng.random((1, 1, 16, 16)), ["large", "depth"])
    assert depth.shape == (1, 1, 16, 16)
    np.testing.assert_array_equal(depth, large)


@pytest.mark.parametrize("record", ["[3]", '[[[[2, 3], [5, 5], null], ["y"]]]'])
def test_a_damaged_record_is_named(image, record):
    graph([node("Relu", ["x"], ["y"])])
    model = onnx.load("model.onnx")
    helper.set_model_props(model, {METADATA_KEY: record})
    onnx.save(model, "damaged.onnx")
    with pytest.raises(ConvtoolError, match="damaged ONNX file"):
        read_model("damaged.onnx").run(image, ["y"])
