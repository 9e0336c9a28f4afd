"""What an ONNX graph is fed. The reference is ONNX Runtime itself, given an input that the test prepares."""

import json

import numpy as np
import onnx
import pytest
from conftest import DATA, photo
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node

onnxruntime = pytest.importorskip("onnxruntime")
CASES = DATA / "cases" / "models"
SIDES = [1, 3, 16, 16]


@pytest.fixture
def image():
    """The bytes of x.png, as (1, 3, 16, 16)."""
    return photo("x.png", (16, 16)).transpose(2, 0, 1)[None].astype(np.float32)


def graph(nodes, sides=SIDES, **stored):
    """Save a graph from `x` to `y`."""
    tensors = [
        each if isinstance(each, TensorProto) else numpy_helper.from_array(np.asarray(each), name)
        for name, each in stored.items()
    ]
    ends = [helper.make_tensor_value_info("x", TensorProto.FLOAT, sides)], [onnx.ValueInfoProto(name="y")]
    body = helper.make_graph(nodes, "graph", *ends, tensors)
    onnx.save(helper.make_model(body, ir_version=10, opset_imports=[helper.make_opsetid("", 18)]), "m.onnx")
    return "m.onnx"


def from_runtime(path, fed):
    return onnxruntime.InferenceSession(path).run(None, {"x": np.ascontiguousarray(fed, np.float32)})[0]


def with_metadata(metadata, source=CASES / "meta.onnx"):
    model = onnx.load(source)
    helper.set_model_props(model, metadata)
    onnx.save(model, "m.onnx")
    return "m.onnx"


@pytest.mark.parametrize(("name", "step"), [("meta", -1), ("div_valuefloat", 1), ("fp16div", 1)])
def test_graphs_that_take_bytes(cli, image, name, step):
    path = CASES / f"{name}.onnx"
    expected = from_runtime(path, image[:, ::step])
    np.testing.assert_allclose(cli.maps("run", "x.png", "--model", path), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("metadata", "prepare"),
    [
        ({"Image.BitmapPixelFormat": "Rgb8", "Image.NominalPixelRange": "NominalRange_0_255"}, lambda x: x),
        ({"image.bitmappixelformat": "BGR8"}, lambda x: x[:, ::-1] / 255),
        ({"Image.NominalPixelRange": "Normalized_0_1"}, lambda x: x / 255),
        ({"Image.NominalPixelRange": "Normalized_1_1"}, lambda x: x / 127.5 - 1),
        ({"Image.NominalPixelRange": "NominalRange_16_235"}, lambda x: 16 + x * 219 / 255),
    ],
)
def test_image_metadata(cli, image, metadata, prepare):
    path = with_metadata(metadata, graph([node("Identity", ["x"], ["y"])]))
    np.testing.assert_allclose(cli.maps("run", "x.png", "--model", path), prepare(image), atol=1e-4)


@pytest.mark.parametrize(
    "entry", ["Image.ColorSpaceGamma=Linear", "Image.BitmapPixelFormat=Yuv8", "Image.BitmapPixelFormat=Gray8"]
)
def test_metadata_that_cannot_be_followed_is_refused_until_the_user_takes_over(cli, image, entry):
    run = ("run", "x.png", "--model", path := with_metadata(dict([entry.split("=")])))
    assert entry in cli.error(*run)
    np.testing.assert_allclose(cli.maps(*run, "--divide-by", 255), from_runtime(path, image / 255), atol=1e-5)


def test_metadata_of_an_output_image_says_nothing_of_the_input(cli, image):
    model = onnx.load(CASES / "meta.onnx")
    model.graph.input[0].type.denotation, model.graph.output[0].type.denotation = "TENSOR", "IMAGE"
    onnx.save(model, "m.onnx")
    expected = from_runtime("m.onnx", image / 255)
    np.testing.assert_allclose(cli.maps("run", "x.png", "--model", "m.onnx"), expected, atol=1e-5)


def constant(**attribute):
    return node("Constant", [], ["k"], **attribute)


def typed(dtype):
    """255 in the type's own field of the tensor, where most writers use raw bytes."""
    return {"k": helper.make_tensor("k", dtype, [], [255])}


F = np.float32
TO_FLOAT = [node("Cast", ["k"], ["f"], to=TensorProto.FLOAT), node("Div", ["x", "f"], ["y"])]
DIVIDE = node("Div", ["x", "k"], ["y"])
SCALINGS = {
    "value_floats": ([constant(value_floats=[255.0]), DIVIDE], {}, 255),
    "value_int": ([constant(value_int=255), *TO_FLOAT], {}, 255),
    "float16": (TO_FLOAT, typed(TensorProto.FLOAT16), 255),
    "bfloat16": (TO_FLOAT, typed(TensorProto.BFLOAT16), 255),
    "double": (TO_FLOAT, typed(TensorProto.DOUBLE), 255),
    "int64": (TO_FLOAT, typed(TensorProto.INT64), 255),
    "cast like": ([node("CastLike", ["k", "x"], ["f"]), TO_FLOAT[1]], typed(TensorProto.INT64), 255),
    "reciprocal": ([node("Reciprocal", ["k"], ["f"]), node("Mul", ["f", "x"], ["y"])], {"k": F(255)}, 255),
    "in two steps": (
        [node("Mul", ["x", "two"], ["a"]), node("Div", ["a", "k"], ["y"])],
        {"two": F(2), "k": F(255)},
        255,
    ),
    "mean image": ([node("Sub", ["x", "k"], ["y"])], {"k": np.full(SIDES, 120, F)}, 255),
    "batch norm": (
        [node("BatchNormalization", ["x", "gain", "shift", "mean", "variance"], ["y"])],
        {"gain": F([1] * 3), "shift": F([0] * 3), "mean": F([120] * 3), "variance": F([4000] * 3)},
        255,
    ),
    "up to bytes": (
        [node("Mul", ["x", "k"], ["a"]), node("Sub", ["a", "m"], ["y"])],
        {"k": F(255), "m": F(120)},
        1,
    ),
    "up by a reciprocal": ([node("Reciprocal", ["k"], ["f"]), TO_FLOAT[1]], {"k": F(255)}, 1),
    "normalised": ([node("Sub", ["x", "k"], ["a"]), node("Div", ["a", "k"], ["y"])], {"k": F(0.5)}, 1),
}


@pytest.mark.parametrize(("nodes", "stored", "white"), SCALINGS.values(), ids=SCALINGS)
def test_scaling_by_a_constant_in_any_form(cli, image, nodes, stored, white):
    path = graph(nodes, **stored)
    expected = from_runtime(path, image * (white / 255))
    np.testing.assert_allclose(cli.maps("run", "x.png", "--model", path), expected, atol=1e-4)


def test_unsorted_nodes_are_layers_all_the_same(cli, image):
    path = CASES / "fp16.onnx"
    layers = json.loads(cli.text("summary", "--model", path, "--json"))
    assert [(layer["operator"], layer["params"]) for layer in layers] == [("Conv", 108), ("Relu", 0)]
    convolved = cli.maps("run", "x.png", "--model", path, "--layer", "c")
    # The runtime may skip the rounding to float16 between two nodes.
    np.testing.assert_allclose(convolved.clip(0), from_runtime(path, image / 255), rtol=2**-10, atol=1e-6)


def test_a_long_graph_in_reverse_order(cli, image):
    names = ["x", *(f"t{at}" for at in range(1200)), "y"]
    path = graph([node("Neg", [names[at - 1]], [names[at]]) for at in range(len(names) - 1, 0, -1)])
    np.testing.assert_allclose(cli.maps("run", "x.png", "--model", path, "--layer", "t1100"), -image / 255)


def test_a_flat_input_of_colours_side_by_side(cli):
    result = cli.maps("run", CASES / "flat3hwc.png", "--model", CASES / "flat3hwc.onnx")
    np.testing.assert_allclose(result, np.load(CASES / "flat3hwc_exp.npy"), atol=1e-6)


@pytest.mark.parametrize(
    ("sides", "shape", "order"),
    [
        ([1, 576], [-1, 3, 12, 16], [0, 1, 2, 3]),
        (["n", 576], [0, 12, -1, 3], [0, 3, 1, 2]),
        (["n", "length"], [-1, 12, 16, 3], [0, 3, 1, 2]),
        ([4, 576], [4, 3, 12, 16], [0, 1, 2, 3]),
        ([1, 1, 576], [1, 3, 12, 16], [0, 1, 2, 3]),
        ([576], [1, 12, 16, 3], [0, 3, 1, 2]),
    ],
)
def test_a_flat_input_has_the_shape_and_order_of_its_reshape(cli, sides, shape, order):
    """The graph scales, reshapes and convolves with the identity, so it must give the picture back."""
    nodes = [
        node("Div", ["x", "k"], ["scaled"]),
        node("Reshape", ["scaled", "shape"], ["image"]),
        node("Transpose", ["image"], ["first"], perm=order),
        node("Conv", ["first", "w"], ["y"]),
    ]
    path = graph(nodes, sides, k=F(255), shape=np.int64(shape), w=np.eye(3, dtype=F)[..., None, None])
    expected = photo("x.png", (12, 16)).transpose(2, 0, 1) / 255
    np.testing.assert_allclose(cli.maps("run", "x.png", "--model", path)[0], expected, atol=1e-6)


@pytest.mark.parametrize("shape", [[1, 784, 1], [1, 1, 784], [1, 49, 16]])
def test_a_reshape_to_a_signal_leaves_the_picture_square(cli, shape):
    path = graph([node("Reshape", ["x", "shape"], ["y"])], [1, 784], shape=np.int64(shape))
    assert "stretched to 28x28 (bilinear); grey" in cli.text("summary", "--model", path)


def test_bicubic_shrinking_between_transposes(cli, image):
    nodes = [
        node("Transpose", ["x"], ["first"], perm=[0, 3, 1, 2]),
        node("Resize", ["first", "", "", "size"], ["small"], mode="cubic"),
        node("Transpose", ["small"], ["y"], perm=[0, 2, 3, 1]),
    ]
    size = np.int64([1, 3, 9, 7])
    expected = from_runtime(
        graph([node("Resize", ["x", "", "", "size"], ["y"], mode="cubic")], size=size), image / 255
    )
    result = cli.maps("run", "x.png", "--model", graph(nodes, [1, 16, 16, 3], size=size))
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize(
    "zero", [constant(value_float=0.0), constant(value=helper.make_tensor("", 1, [], [0]))]
)
def test_a_map_that_is_clipped_to_nothing_is_black(cli, image, zero):
    path = graph([zero, node("Neg", ["x"], ["a"]), node("Clip", ["a", "k"], ["y"])], [1, 1, 16, 16])
    assert not cli.grid("run", "x.png", "--model", path).any()
