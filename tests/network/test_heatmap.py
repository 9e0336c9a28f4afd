import json
from pathlib import Path

import numpy as np
import pytest
from conftest import DATA, ROOT, array
from safetensors.numpy import load_file

import convtool

SEVEN = ROOT / "sample_images" / "seven.png"
CASES = DATA / "cases" / "models"
KEYED = "conv:key=0 relu pool:2 conv:key=3 relu pool:2 flatten dense:key=7 softmax"
OURS = ["--net", KEYED, "--weights", DATA / "digits.safetensors", "--gray"]


@pytest.mark.parametrize(
    "model", [OURS, ["--model", DATA / "digits.keras"], ["--model", DATA / "digits.onnx"]]
)
def test_grad_cam_by_hand(cli, model):
    """A dense layer follows the last maps, so the gradient is its row."""
    maps = cli.maps("run", SEVEN, *OURS, "--layer", "pool2")[0]
    rows = load_file(DATA / "digits.safetensors")["7.weight"].reshape(10, 50, 25)
    for options, target in [([], 7), (["--class", 2], 2)]:
        expected = np.tensordot(rows[target].mean(1), maps, 1).clip(0)
        heat = cli.maps("heatmap", SEVEN, *model, *options)
        np.testing.assert_allclose(heat, [[expected / (expected.max() or 1)]], atol=2e-3)


def test_an_earlier_layer_is_the_same_by_either_road(cli):
    ours = cli.maps("heatmap", SEVEN, *OURS, "--layer", "relu2")
    graph = cli.maps("heatmap", SEVEN, "--model", DATA / "digits.keras", "--layer", "conv2d_1")
    assert ours.shape == (1, 1, 11, 11) and ours.max() == 1
    np.testing.assert_allclose(graph, ours, atol=2e-3)


@pytest.mark.parametrize("between", ["", "threshold:-99"])
def test_grad_cam_follows_every_path_from_the_layer(cli, rng, between):
    """A threshold this low changes nothing, but has no gradient, so differences are taken."""
    x, rows = rng.normal(size=(1, 4, 6, 5)), rng.normal(size=(2, 120))
    np.savez("w.npz", **{"a.weight": rows})
    net = f"abs relu tanh {between} merge:multiply,with=relu1 merge:multiply flatten dense:key=a"
    maps = np.abs(x)
    gradient = rows[1].reshape(x.shape) * x * (np.tanh(maps) + maps / np.cosh(maps) ** 2)
    expected = (gradient.mean((2, 3), keepdims=True) * maps).sum(1, keepdims=True).clip(0)
    options = "--weights", "w.npz", "--layer", "relu1", "--class", 1
    heat = cli.maps("heatmap", array("x.npy", x), "--net", net, *options)
    np.testing.assert_allclose(heat, expected / expected.max(), atol=1e-3 if between else 1e-5)


@pytest.mark.parametrize("method", ["gradcam", "occlusion"])
def test_the_heat_is_on_what_the_class_looks_for(cli, method):
    x = np.zeros((48, 48))
    x[8:16, 32:40], x[32:40, 8:16] = 1, -1
    np.savez("w.npz", **{"a.weight": np.reshape([1, -1], (2, 1, 1, 1)), "b.weight": np.eye(2)})
    Path("labels.txt").write_text("bright, light\ndark\n")
    net = "conv:key=a relu pool:8,method=mean pool:global,method=mean flatten dense:key=b softmax"
    arguments = (
        "heatmap",
        array("x.npy", x),
        "--net",
        net,
        "--weights",
        "w.npz",
        "--labels",
        "labels.txt",
        "--method",
        method,
    )
    for name, place in [("Light", (1, 4)), ("dark", (4, 1))]:
        heat = cli.maps(*arguments, "--class", name)[0, 0]
        assert heat.shape == (6, 6) and np.unravel_index(heat.argmax(), heat.shape) == place
    report = json.loads(cli.text(*arguments, "--class", 1, "--json"))
    assert (report["output"], report["maps"][0]["name"]) == ("x_heatmap.png", "dark")
    assert convtool.load("x_heatmap.png").shape == (1, 3, 48, 48)


@pytest.mark.parametrize(
    ("options", "words"),
    [("--class 10", "no class 10"), ("--class cat", "no class names"), ("--layer flatten", "flat vector")],
)
def test_mistakes(cli, options, words):
    assert words in cli.error("heatmap", SEVEN, "--model", DATA / "digits.keras", *options.split())


@pytest.mark.parametrize("method", ["gradcam", "occlusion"])
@pytest.mark.parametrize("output", ["x.png", "x.npy", "x.tif", "x.csv", "x.html"])
def test_an_empty_map_is_explained(cli, method, output):
    """The model's weights are all negative, and a blank picture has nothing to hide."""
    picture = CASES / "two_spots.png" if method == "gradcam" else array("blank.npy", np.ones((3, 32, 32)))
    done = cli("heatmap", picture, "--model", CASES / "neg.onnx", "--method", method, "-o", output)
    (line,) = done.stderr.decode().splitlines()
    assert f"{picture}: nothing supports class 0" in line and Path(output).exists()


def test_nan_has_no_heat_map(cli):
    blank = array("x.npy", np.full((3, 32, 32), np.nan))
    assert "scores are NaN" in cli.error("heatmap", blank, "--model", CASES / "logit.onnx", status=1)
