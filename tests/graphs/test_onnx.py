import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import CAT, DATA, photo, pixels
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node
from PIL import Image

from convtool.graphs.notes import write_notes
from convtool.graphs.opening import read_model
from convtool.graphs.preparation import Preparation

CASES = DATA / "models"
SMALL = CASES / "12x16.png"


def saved(nodes, sides, path="model.onnx", **weights):
    """A graph from `x` to the last node's output."""
    ends = [("x", sides), (nodes[-1].output[0], None)]
    values = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in ends)
    arrays = {
        name: np.asarray(each, "i8" if isinstance(each, list) else "f4") for name, each in weights.items()
    }
    graph = helper.make_graph(
        nodes, "graph", *values, [numpy_helper.from_array(a, n) for n, a in arrays.items()]
    )
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


def summary(cli, path, *options):
    return json.loads(cli.text("summary", "--model", path, "--json", *options))


def channels_last_graph(rng):
    weights = rng.normal(size=(2, 3, 1, 1)).astype(np.float32)
    nodes = [
        helper.make_node("Transpose", ["image"], ["first"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["first", "w"], ["block/conv:0"], name="stem"),
        helper.make_node("Transpose", ["block/conv:0"], ["last"], perm=[0, 2, 3, 1]),
        helper.make_node("Abs", ["last"], ["out"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", "h", "w", depth])]
        for name, depth in [("image", 3), ("out", 2)]
    ]
    graph = helper.make_graph(nodes, "graph", *ends, [numpy_helper.from_array(weights, "w")])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)]), weights[
        ..., 0, 0
    ]


def test_onnx_with_channels_last_and_external_data(cli, rng):
    model, weights = channels_last_graph(rng)
    os.mkdir("model")
    onnx.save(model, "model/m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    expected, run = (
        (photo("x.png") / 255 @ weights.T).transpose(2, 0, 1)[None],
        ("run", "x.png", "--model", "model/m.onnx"),
    )
    np.testing.assert_allclose(cli.maps(*run), np.abs(expected), atol=1e-6)
    for layer in ("block/conv:0", "stem", "last"):
        np.testing.assert_allclose(cli.maps(*run, "--layer", layer), expected, atol=1e-6)
    assert cli.text(*run, "--layer", "all").split() == ["x_run_conv1.png", "x_run_out.png"]


@pytest.mark.parametrize("location", ["../outside.bin", "link.bin", "absolute"])
def test_onnx_reads_nothing_outside_its_folder(cli, rng, location):
    model, weights = channels_last_graph(rng)
    os.mkdir("model"), weights.tofile("outside.bin"), os.symlink("../outside.bin", "model/link.bin")
    tensor = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(
        tensor, os.path.abspath("outside.bin") if location == "absolute" else location
    )
    tensor.ClearField("raw_data")
    Path("model/m.onnx").write_bytes(model.SerializeToString())
    assert "outside the model's folder" in cli.error("run", CAT, "--model", "model/m.onnx")


def test_a_model_and_its_data_may_be_links_into_a_hub_cache(cli, rng):
    model, weights = channels_last_graph(rng)
    os.mkdir("blobs"), os.makedirs("snapshots/main")
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for name, blob in [("m.onnx", "1a"), ("m.data", "2b")]:
        os.rename(name, f"blobs/{blob}"), os.symlink(f"../../blobs/{blob}", f"snapshots/main/{name}")
    expected = np.abs(photo("x.png") / 255 @ weights.T).transpose(2, 0, 1)[None]
    np.testing.assert_allclose(
        cli.maps("run", "x.png", "--model", "snapshots/main/m.onnx"), expected, atol=1e-6
    )
    # A worker on a cluster gets the data too.
    sent = pickle.dumps(read_model("snapshots/main/m.onnx"))
    shutil.rmtree("blobs")
    image = pixels("x.png").transpose(2, 0, 1)[None] / 255
    np.testing.assert_allclose(pickle.loads(sent).run(image, ["out"])[0], expected, atol=1e-6)


def test_a_graph_that_rescales_gets_bytes(cli):
    results = [cli.maps("run", SMALL, "--model", CASES / f"rescaling.{kind}") for kind in ("onnx", "keras")]
    np.testing.assert_allclose(*results, atol=1e-6)
    scaled = cli.maps("run", SMALL, "--model", CASES / "rescaling.onnx", "--layer", "rescaling")
    np.testing.assert_allclose(scaled[0], pixels(SMALL).transpose(2, 0, 1) / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "image", "shape"),
    [
        ("mask.onnx", SMALL, (1, 12, 16)),
        ("nhwc4.onnx", CASES / "bands4.tif", (2, 16, 16)),
        ("nhwc_dyn.onnx", SMALL, (5, 10, 14)),
        ("dynfc.onnx --layer c", SMALL, (5, 10, 14)),
        ("dynfc.onnx --layer c", CAT, (5, 298, 449)),
        ("dynfc.onnx --layer f", SMALL, (700,)),
    ],
)
def test_axes_and_sizes(cli, model, image, shape):
    file, *options = model.split()
    assert cli.maps("run", image, "--model", CASES / file, *options).shape == (1, *shape)


def test_a_flat_input_is_a_square_picture(cli, rng):
    Image.fromarray(digit := rng.integers(0, 256, (28, 28), np.uint8)).save("digit.png")
    result = cli.maps("run", "digit.png", "--model", CASES / "flat784.onnx")
    np.testing.assert_allclose(result, digit.reshape(1, 784) / 255, atol=1e-6)


@pytest.mark.parametrize(("name", "white"), [("int8in", 1), ("u16in", 65535)])
def test_pixels_span_the_inputs_own_type(cli, name, white):
    result = cli.maps("run", SMALL, "--model", CASES / f"{name}.onnx")
    np.testing.assert_allclose(result[0], pixels(SMALL).transpose(2, 0, 1) / 255 * white, rtol=1e-6)


def test_summary_of_a_quantized_graph(cli):
    *_, last, total, _, fed = cli.text("summary", "--model", CASES / "qdq.onnx").splitlines()
    assert fed == "The model is fed each picture stretched to 12x16 (bilinear); RGB, from 0 to 1."
    assert (total.split(), last.split()[-2]) == (["total", "315", "36,180"], "5x5")
    assert [layer["operator"] for layer in summary(cli, CASES / "qdq.onnx")] == ["Conv", "Conv"]


def test_transposed_convolutions_count_towards_field_and_cost():
    nodes = [
        node("Conv", ["x", "down"], ["a"], strides=[2, 2]),
        node("ConvTranspose", ["a", "up"], ["b"], strides=[2, 2]),
        node("Conv", ["b", "last"], ["c"]),
    ]
    up = np.arange(4 * 5 * 16).reshape(4, 5, 4, 4)
    path = saved(nodes, [1, 3, 32, 32], down=np.ones((4, 3, 2, 2)), up=up, last=np.ones((1, 5, 3, 3)))
    stages = (model := read_model(path)).stages((3, 32, 32))
    assert stages[1].cost.multiply_adds == 4 * 16 * 16 * 5 * 4 * 4
    # With weights of one sign, the field is the rows whose change shows in one value.
    probes = np.eye(32, dtype="f4")[:, None, :, None] * np.ones((1, 3, 1, 32), "f4")
    for stage, result in zip(stages, model.run(probes, model.names()), strict=True):
        assert stage.field.size[0] == np.count_nonzero(result[:, 0, :, 5], axis=0).max()
    np.testing.assert_array_equal(model.kernels("b"), up.swapaxes(0, 1))


def scoped(operator, inputs, output, *modules):
    made = node(operator, inputs, [output])
    made.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(["", *modules, output]))
    return made


def test_layers_take_the_names_of_modules(cli):
    new = [
        scoped("Conv", ["x", "block.0.conv.weight"], "getitem_3", "block", "block.0", "block.0.bn"),
        scoped("Add", ["getitem_3", "x"], "add_7", "block", "block.0"),
        scoped("Relu", ["add_7"], "relu_2", "block", "block.0", "block.0.act"),
    ]
    old = [
        node("Conv", ["x", "block.0.conv.weight"], ["11"], "/block/block.0/conv/Conv"),
        node("Add", ["11", "x"], ["12"], "/block/block.0/Add"),
        node("Relu", ["12"], ["13"], "/block/block.0/act/Relu"),
    ]
    for nodes in (new, old):
        path = saved(nodes, [1, 3, 12, 16], **{"block.0.conv.weight": np.ones((3, 3, 1, 1))})
        assert [layer["name"] for layer in summary(cli, path)] == [
            "block.0.conv",
            "block.0.add",
            "block.0.act",
        ]
        image = pixels(SMALL).transpose(2, 0, 1) / 255
        result = cli.maps("run", SMALL, "--model", path, "--layer", "block")
        np.testing.assert_allclose(result[0], image + image.sum(0), atol=1e-6)


def test_patch_tokens_are_maps_without_the_class_token(rng):
    nodes = [
        node("Conv", ["x", "w"], ["patches"], strides=[4, 4]),
        node("Reshape", ["patches", "to"], ["listed"]),
        node("Transpose", ["listed"], ["tokens"], perm=[0, 2, 1]),
        node("Concat", ["first", "tokens"], ["all"], axis=1),
    ]
    path = saved(
        nodes, [1, 3, 12, 16], w=rng.normal(size=(5, 3, 4, 4)), to=[1, 5, 12], first=np.ones((1, 1, 5))
    )
    patches, tokens = read_model(path).run(rng.random((1, 3, 12, 16)), ["patches", "all"])
    assert tokens.shape == (1, 5, 3, 4)
    np.testing.assert_array_equal(tokens, patches)


def test_an_inner_tensor_can_be_replaced_or_shifted(rng):
    nodes = [
        node("Transpose", ["x"], ["first"], perm=[0, 3, 1, 2]),
        node("Relu", ["first"], ["skip"]),
        node("Mul", ["skip", "skip"], ["squared"]),
        node("Transpose", ["squared"], ["inner"], perm=[0, 2, 3, 1]),
        node("Transpose", ["inner"], ["back"], perm=[0, 3, 1, 2]),
        node("Add", ["back", "skip"], ["sum"]),
        node("GlobalAveragePool", ["sum"], ["pooled"]),
        node("Flatten", ["pooled"], ["scores"]),
        node("Softmax", ["scores"], ["y"]),
    ]
    model, image = read_model(saved(nodes, [1, 6, 8, 3])), rng.random((3, 6, 8))
    assert model.scores_name() == "scores"
    others = rng.random((2, 3, 6, 8))
    (replaced,) = model.run_changed(image, "inner", others, ["scores"])
    np.testing.assert_allclose(replaced, (others + image).mean((2, 3)), atol=1e-6)
    (shifted,) = model.run_changed(image, "inner", np.eye(3)[..., None, None], ["scores"], add=True)
    np.testing.assert_allclose(shifted, (image**2 + image).mean((1, 2)) + np.eye(3), atol=1e-6)


def test_results_do_not_depend_on_the_workers(cli):
    for index in range(9):
        photo(f"in/{index}.png", seed=index)
    run = ("--model", DATA / "keras" / "graphs" / "transfer_v3.keras")
    tables = {cli.text("run", "in", *run, "-j", jobs) for jobs in (1, 2, 5)}
    assert len(tables) == 1
    assert cli.text("run", "in/4.png", *run, "-j", 3).splitlines()[1] in tables.pop()


def test_a_plain_run_does_not_import_onnx(cli):
    command = f"{sys.executable} -X importtime -m convtool run {CAT} --model {DATA}/digits.onnx"
    imported = [line.split()[-1] for line in cli.shell(command).stderr.decode().splitlines()]
    assert "onnxruntime" in imported and "onnx" not in imported


@pytest.mark.parametrize(("fit", "larger"), [("crop", (60, 40)), ("squash", (40, 40))])
def test_a_files_own_preprocessing_matches_pillows(cli, fit, larger):
    model = onnx.load(saved([node("Relu", ["x"], ["y"])], [1, 3, 32, 32]))
    stated = Preparation(3, (32, 32), 1, ((-1,), (2,)), True, fit, "bicubic", 0.8, as_bytes=True)
    helper.set_model_props(model, write_notes(stated, ["a", "b"]))
    onnx.save(model, "model.onnx")
    picture, left = Image.fromarray(pixels(CAT)), larger[0] // 2 - 16
    cropped = np.asarray(picture.resize(larger, Image.Resampling.BICUBIC))[4:36, left : left + 32]
    levels = (cli.maps("run", CAT, "--model", "model.onnx")[0] * 2 - 1) * 255
    assert np.abs(levels - cropped.transpose(2, 0, 1)[::-1]).mean() < 0.01
    assert read_model("model.onnx").labels == ["a", "b"]
    by_hand = cli.maps("run", CAT, "--model", "model.onnx", "--fit", "stretch", "--divide-by", 1)
    whole = np.asarray(picture.resize((32, 32), Image.Resampling.BICUBIC))
    np.testing.assert_allclose(by_hand[0], whole.transpose(2, 0, 1)[::-1], atol=1.5)


def test_a_map_that_found_nothing_is_black(cli):
    nodes = [
        node("Neg", ["x"], ["a"]),
        node("Relu", ["a"], ["b"]),
        node("MaxPool", ["b"], ["c"], kernel_shape=[2, 2]),
    ]
    assert not cli.grid("run", CAT, "--model", saved(nodes, [1, 1, 8, 8])).any()
