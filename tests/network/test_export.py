"""`export`, against plain ONNX Runtime and the ONNX checker."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, DATA, ROOT, photo
from toy_data import MIDDLES, NET, folders, halves, save

import convtool
from convtool.cli.commands import run_command
from convtool.network.choice import open_model
from convtool.network.table import LAYERS

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

SEVEN = ROOT / "sample_images" / "seven.png"
NO_ONNX_FORM = ["median:3", "pool:2,method=median", "pool:2,method=std", "threshold:otsu"]
BORDERS = ("zero", "edge", "reflect", "symmetric", "wrap")
NETS = [
    *(row.example for name, row in LAYERS.items() if name not in ("dense", "flatten", "median")),
    *(
        f"conv:4,3 {middle}"
        for middle in MIDDLES
        if "flatten" not in middle and "merge:concat," not in middle
    ),
    *(f"conv:2,4x3,mode=same,stride=3x2,dilation=2,border={border}" for border in BORDERS),
    *(
        f"conv:gaussian,9,mode=same,border={border}" for border in BORDERS
    ),  # The kernel is wider than the maps.
    *(
        f"conv:7,1 combine:{method},every=3"
        for method in ("sum", "mean", "max", "min", "magnitude", "argmax")
    ),
    *(
        f"conv:2,1 pool:{window},method={method}"
        for window in ("3,stride=2,mode=same", "2,stride=3,mode=same", "4x1,stride=3,ceil", "2")
        for method in ("max", "mean", "min", "sample")
    ),
    "conv:sobel,per-channel",
    "conv:laws,per-channel,bias=0.5",
    "conv:'1 2; 3 4',mode=same",
    "conv:5,3 conv:sobel",
    "threshold:0.5,below",
    "threshold:0.5 merge:divide,with=threshold1",
    "threshold:mean,binary",
    "threshold:0.3,binary,below",
    "conv:3,3,mode=same merge:concat merge:concat,with=conv1",
    "conv:6,3 pool:global flatten threshold dense:4 tanh dense:4 merge:add,with=tanh1 softmax",
]


def exported(*arguments):
    assert run_command(["export", *map(str, arguments), "-f", "-o", "m.onnx"]) == 0
    onnx.checker.check_model("m.onnx", full_check=True)
    return "m.onnx"


def in_onnx_runtime(path, x):
    session = onnxruntime.InferenceSession(path)
    (image,) = session.get_inputs()
    assert (image.type, image.shape[0]) == ("tensor(float)", "N")
    (result,) = session.run(None, {image.name: x})
    return result


def operators_of(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize("net", NETS)
def test_one_file_agrees_with_run_at_every_size(net, rng):
    path = exported("--net", net)
    session = onnxruntime.InferenceSession(path)
    for size in [(18, 19), (19, 23), (20, 18)]:
        x = rng.random((2, 3, *size), np.float32)
        expected = convtool.run(x, net)
        np.testing.assert_allclose(
            session.run(None, {"image": x})[0], expected, rtol=0, atol=1e-4, strict=True
        )
    np.testing.assert_allclose(convtool.run(x, model=path), expected, rtol=0, atol=1e-4, strict=True)


@pytest.mark.parametrize("middle", MIDDLES)
def test_a_file_of_a_fixed_size_agrees_with_run(middle, rng):
    net, x = f"conv:4,3 {middle} flatten dense:3", rng.random((3, 3, 13, 14), np.float32)
    found = in_onnx_runtime(exported("--net", net, "--input", "3x13x14", "--seed", 4), x)
    np.testing.assert_allclose(found, convtool.run(x, net, seed=4), rtol=0, atol=1e-4, strict=True)


@pytest.mark.parametrize("layer", NO_ONNX_FORM)
def test_a_layer_with_no_onnx_form_is_refused_by_name(cli, layer):
    line = cli.error("export", "--net", f"relu {layer}", "-o", "m.onnx")
    assert f"{layer.partition(':')[0]}1 (" in line and "no ONNX form" in line
    assert "Relu" in operators_of(exported("--net", f"relu {layer}", "--layer", "relu1"))


@pytest.mark.parametrize(
    "options",
    [
        "--gray --invert --resize 20x24",
        "--bgr --normalize imagenet --resize 16 --fit crop --resample bicubic",
        "--invert --resize 30 --fit pad --normalize 0.5,0.25",
    ],
)
def test_run_needs_no_options_for_the_file(cli, options):
    net = "conv:4,3 relu pool:2 flatten dense:3"
    path = exported("--net", net, *options.split())
    expected = cli.maps("run", CAT, "--net", net, *options.split())
    np.testing.assert_allclose(cli.maps("run", CAT, "--model", path), expected, rtol=0, atol=1e-4)


def test_the_graph_does_the_normalising(cli):
    options = ["--net", "conv:4,3", "--bgr", "--invert", "--normalize", "imagenet"]
    found = in_onnx_runtime(exported(*options), convtool.load(CAT))
    np.testing.assert_allclose(found, cli.maps("run", CAT, *options), rtol=0, atol=1e-4)


def test_a_measurement_keeps_its_units_through_designed_kernels(cli):
    heights, net = ROOT / "sample_images" / "heights.tif", "conv:gaussian,1"
    found = cli.maps("run", heights, "--model", exported("--net", net, "--gray"))
    np.testing.assert_allclose(found, cli.maps("run", heights, "--net", net), rtol=1e-5)
    assert np.nanmax(found) > 100


def test_a_trained_classifier_keeps_its_classes_and_stages(cli, rng):
    data = folders("data", rng)
    assert (
        run_command(["train", data, "--net", NET.replace("3", "3,mode=same"), "-q", "-o", "m.safetensors"])
        == 0
    )
    path = exported("--model", "m.safetensors")
    for command in (["evaluate", data, "--json"], ["summary", "--json"]):
        before, after = (json.loads(cli.text(*command, "--model", each)) for each in ("m.safetensors", path))
        if command[0] == "summary":
            before, after = (
                [(each["name"], each["shape"], each["params"]) for each in rows] for rows in (before, after)
            )
            assert after.pop(0)[0] == "normalize"
        assert before == after
    for command in (["run", "--layer", "pool1"], ["heatmap", "--class", "standing"]):
        before, after = (
            cli.maps(*command, "data/standing/0.png", "--model", each) for each in ("m.safetensors", path)
        )
        np.testing.assert_allclose(after, before, atol=2e-3 if command[0] == "heatmap" else 1e-4)


def test_a_trained_segmenter_keeps_its_labels(cli, rng):
    image, mask = halves(rng)
    arguments = [save("a.png", image), "--masks", save("mask.png", mask * 70), "--unmarked", "0"]
    net = "conv:sobel,mode=same abs conv:box,5,mode=same conv:2,1"
    assert (
        run_command(["train", *arguments, "--net", net, "-q", "--epochs", "30", "-o", "m.safetensors"]) == 0
    )
    labels = [
        cli.maps("run", "a.png", "--model", each, "--then", "combine:argmax")
        for each in ("m.safetensors", exported("--model", "m.safetensors"))
    ]
    assert np.unique(labels[1]).tolist() == [70, 140]
    np.testing.assert_array_equal(*labels)

    Path("names.txt").write_text("left\nright\n")
    named = exported("--model", "m.safetensors", "--labels", "names.txt")
    np.testing.assert_array_equal(
        cli.maps("run", "a.png", "--model", named, "--then", "combine:argmax"), labels[0]
    )


def test_a_keras_model_keeps_its_names_and_needs_no_loop(cli, rng):
    original = DATA / "digits.keras"
    path, x = exported("--model", original), rng.random((5, 1, 28, 28), np.float32)
    assert "Loop" not in operators_of(path)
    np.testing.assert_allclose(in_onnx_runtime(path, x), convtool.run(x, model=original), rtol=0, atol=1e-4)
    assert cli.text("summary", "--model", path) == cli.text("summary", "--model", original)
    for layer in ("conv2d_1", "flatten"):
        expected = convtool.run(x, model=original, layer=layer)
        found = convtool.run(x, model=exported("--model", original), layer=layer)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
        found = in_onnx_runtime(exported("--model", original, "--layer", layer), x)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4, strict=True)


def imported_models():
    paths = [path for suffix in ("onnx", "keras", "h5") for path in sorted(DATA.rglob(f"*.{suffix}"))]
    # The first fails at all but one unstated size, and the second is not a model.
    unusable = ("dynfc.onnx", "pointer.h5")
    return [pytest.param(path, id=str(path.relative_to(DATA))) for path in paths if path.name not in unusable]


@pytest.mark.parametrize("original", imported_models())
def test_every_model_that_runs_is_exported_rightly(original):
    model = open_model(str(original), None, print)
    size = model.size or (32, 40)
    x = np.concatenate([convtool.load(each, gray=model.channels == 1, resize=size) for each in (CAT, SEVEN)])
    if model.channels == 4:
        x = np.concatenate([x, x[:, :1]], axis=1)
    expected = convtool.run(x, model=original)
    path = exported("--model", original)
    tolerance = 1e-4 * max(1, np.abs(expected).max())
    np.testing.assert_allclose(in_onnx_runtime(path, x), expected, rtol=0, atol=tolerance, strict=True)
    np.testing.assert_allclose(convtool.run(x, model=path), expected, rtol=0, atol=tolerance, strict=True)


def test_labels_that_do_not_fit_the_classes_are_refused(cli):
    Path("names.txt").write_text("cat\ndog\n")
    options = ["--labels", "names.txt", "--net"]
    line = cli.error("export", *options, "pool:global flatten dense:3", "-o", "m.onnx")
    assert "2 labels for 3 classes" in line and not Path("m.onnx").exists()
    path = exported(*options, "pool:global flatten dense:1 sigmoid")
    assert list(open_model(path, None, print).labels) == ["cat", "dog"]


def one_image_at_a_time(opset):
    """A graph that cannot take a batch, since it joins a stored row to the image's."""
    helper, weights = onnx.helper, np.arange(12, dtype=np.float32).reshape(4, 3, 1, 1) / 9
    nodes = [
        helper.make_node("Conv", ["image", "w"], ["maps"], kernel_shape=[1, 1]),
        helper.make_node("Concat", ["maps", "extra"], ["joined"], axis=1),
        helper.make_node("Flatten", ["joined"], ["output"]),
    ]
    stored = {"w": weights, "extra": np.ones((1, 1, 5, 6), np.float32)}
    image, output = (
        helper.make_tensor_value_info(*each) for each in [("image", 1, [1, 3, 5, 6]), ("output", 1, [1, 150])]
    )
    graph = helper.make_graph(
        nodes,
        "g",
        [image],
        [output],
        [onnx.numpy_helper.from_array(value, name) for name, value in stored.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=7), "one.onnx"
    )
    return "one.onnx"


@pytest.mark.parametrize("opset", [7, 11, 18])
def test_a_graph_for_one_image_goes_in_a_loop_that_convtool_sees_through(opset, rng):
    original, x = one_image_at_a_time(opset), rng.random((4, 3, 5, 6), np.float32)
    path = exported("--model", original)
    assert "Loop" in operators_of(path)
    np.testing.assert_allclose(
        in_onnx_runtime(path, x), convtool.run(x, model=original), atol=1e-6, strict=True
    )
    expected = convtool.run(x, model=original, layer="maps")
    np.testing.assert_allclose(convtool.run(x, model=path, layer="maps"), expected, atol=1e-6)
    assert pickle.loads(pickle.dumps(open_model(path, None, print))).network.names() == [
        "maps",
        "joined",
        "output",
    ]
    Path(path).rename("first.onnx")
    again = exported("--model", "first.onnx")
    np.testing.assert_allclose(in_onnx_runtime(again, x), convtool.run(x, model=original), atol=1e-6)


def test_a_file_that_another_tool_has_rewritten_still_runs(cli):
    Path("labels.txt").write_text("a\nb\nc\n")
    path = exported("--net", "conv:3,3 relu pool:global flatten", "--resize", 20, "--labels", "labels.txt")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "fused.onnx"
    onnxruntime.InferenceSession(path, options)
    assert "FusedConv" in operators_of("fused.onnx")
    assert cli.text("run", CAT, "--model", "fused.onnx", "--top", 1) == cli.text(
        "run", CAT, "--model", path, "--top", 1
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "newer convtool"),
        ({"preparation": ["kernel=x"]}, "unknown key"),
        ({"stages": 3}, "damaged"),
    ],
)
def test_the_record_is_checked(cli, change, words):
    model = onnx.load(exported("--net", "relu"))
    (entry,) = model.metadata_props
    entry.value = json.dumps(json.loads(entry.value) | change)
    onnx.save(model, "m.onnx")
    line = cli.error("run", CAT, "--model", "m.onnx")
    assert words in line and "m.onnx" in line


def test_format_1_is_still_read(cli):
    """The fixtures are a classifier and, in a loop, a graph that takes one image at a time."""
    found, expected = (
        cli.text("run", CAT, "--model", DATA / each, "--top", 1)
        for each in ("export_v1.onnx", "model_v1.safetensors")
    )
    assert found.rpartition(",")[0] == expected.rpartition(",")[0]
    assert float(found.rpartition(",")[2]) == pytest.approx(float(expected.rpartition(",")[2]), abs=1e-5)
    found = cli.maps("run", CAT, "--model", DATA / "export_v1_loop.onnx", "--layer", "maps")
    np.testing.assert_allclose(
        found, cli.maps("run", CAT, "--model", one_image_at_a_time(11), "--layer", "maps"), atol=1e-5
    )


def small_classifier(path, batch, *last_nodes):
    """A convolution and a mean, for a batch of this size. The last nodes turn `means` into `scores`."""
    helper = onnx.helper
    nodes = [
        helper.make_node("Conv", ["image", "w"], ["maps"], kernel_shape=[1, 1]),
        helper.make_node("GlobalAveragePool", ["maps"], ["means"]),
        *last_nodes,
    ]
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("image", 1, [batch, 3, 5, 6])],
        [helper.make_tensor_value_info("scores", 1, None)],
        [onnx.numpy_helper.from_array(np.arange(6, dtype=np.float32).reshape(2, 3, 1, 1) / 500, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    helper.set_model_props(model, {"license": "MIT", "author": "someone"})
    onnx.save(model, path)
    return path


FLATTEN = onnx.helper.make_node("Flatten", ["means"], ["scores"])


def test_a_fixed_batch_keeps_its_stages(cli):
    original = small_classifier("four.onnx", 4, FLATTEN)
    Path(exported("--model", original)).rename("first.onnx")
    for path in ("first.onnx", exported("--model", "first.onnx")):
        found, expected = (
            cli.maps("run", CAT, "--model", each, "--layer", "maps") for each in (path, original)
        )
        np.testing.assert_allclose(found, expected, atol=1e-6, strict=True)


def test_a_squeezed_result_has_its_declared_shape_for_one_image(rng, capsys):
    original = small_classifier("squeezed.onnx", "N", onnx.helper.make_node("Squeeze", ["means"], ["scores"]))
    path = exported("--model", original)
    assert "its input is named image_" in capsys.readouterr().err
    assert in_onnx_runtime(path, rng.random((1, 3, 5, 6), np.float32)).shape == (1, 2)
    assert {entry.key for entry in onnx.load(path).metadata_props} == {"convtool", "license"}


def test_a_dynamically_quantised_model_takes_pixels_from_0_to_1(cli):
    from onnxruntime.quantization import QuantType, quantize_dynamic

    original = small_classifier("float.onnx", 1, FLATTEN)
    quantize_dynamic(original, "quantised.onnx", weight_type=QuantType.QUInt8)
    expected = cli.maps("run", CAT, "--model", original)
    for path in ("quantised.onnx", exported("--model", "quantised.onnx")):
        np.testing.assert_allclose(cli.maps("run", CAT, "--model", path), expected, rtol=0.02)


@pytest.mark.parametrize("option", ["--bgr", "--invert", "--normalize=imagenet"])
def test_an_option_that_is_in_the_graph_is_not_done_twice(cli, option):
    Path(exported("--net", "relu", option)).rename("first.onnx")
    for path in ("first.onnx", exported("--model", "first.onnx")):
        assert "leave that option out" in cli.error("run", CAT, "--model", path, option)


def test_the_summary_says_what_is_left_to_the_caller(cli):
    path = exported("--net", "relu", "--resize", 8, "--fit", "pad", "--invert", "--divide-by", 2)
    assert cli.text("summary", "--model", path).splitlines()[-1] == (
        "The model is fed each picture inverted; fitted within 8x8 and padded with black (bilinear); "
        "RGB, as its stored values divided by 2."
    )


def test_mistakes(cli):
    photo("a.png")
    assert "give --resize or --input" in cli.error("export", "--net", NET, "-o", "m.onnx")
    assert "takes 1 channel, not 3" in cli.error(
        "export", "--model", DATA / "digits.keras", "--input", "3x28x28", "-o", "m.onnx"
    )
    assert ".onnx" in cli.error("export", "--net", "relu", "-o", "m.png")
    exported("--net", "relu")
    assert "already exists" in cli.error("export", "--net", "abs", "-o", "m.onnx")
    cli.error("export", "--model", "m.onnx", "-f", "-o", "m.onnx")
