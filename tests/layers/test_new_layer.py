"""The example layer of docs/architecture.md works everywhere, with no other change."""

import json
import re
import sys
from importlib import import_module
from types import ModuleType

import numpy as np
import pytest
from conftest import CAT, ROOT, pixels
from safetensors.numpy import load_file
from toy_data import SHAPE, folders, gradients, halves, network_around, save

import convtool
from convtool.cli.commands import run_command
from convtool.network.table import LAYERS


@pytest.fixture(autouse=True)
def example(monkeypatch):
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.DOTALL
    )
    for command in ("apply", "run", "train"):  # Their help lists the layers that there are at import.
        import_module(f"convtool.cli.{command}")
    monkeypatch.setitem(LAYERS, "slope", None)  # This takes the row out again afterwards.
    monkeypatch.setitem(sys.modules, "example", ModuleType("example"))
    exec(code, vars(sys.modules["example"]))


def slope(x, reach):
    padded = np.pad(x, [(0, 0), (0, 0), (reach, reach), (0, 0)], "edge")
    return padded[:, :, 2 * reach :] - padded[:, :, : -2 * reach]


def printed(capfd, *arguments):
    capfd.readouterr()
    assert run_command(list(map(str, arguments))) == 0
    return capfd.readouterr().out


def test_it_runs_in_strips(rng, small_strips):
    small_strips(1000)
    x = rng.random((2, 4, 40, 9))
    np.testing.assert_allclose(convtool.run(x, "slope:3"), slope(x, 3), atol=1e-6)


def test_it_filters_a_picture_and_is_drawn(capfd):
    printed(capfd, "apply", CAT, "--net", "slope:2", "-o", "a.png")
    expected = slope(pixels(CAT).transpose(2, 0, 1)[None].astype(int), 2).clip(0)
    np.testing.assert_array_equal(pixels("a.png").transpose(2, 0, 1)[None], expected)
    printed(capfd, "run", CAT, "--net", "slope relu", "--figure", "-o", "figure.png")
    (row,) = json.loads(printed(capfd, "summary", "--net", "slope", "--input", "5x8x8", "--json"))
    assert row == {"name": "slope1", "shape": [5, 8, 8], "params": 5}


def test_its_gradients_agree_with_finite_differences(rng):
    network, learned = network_around("slope:2")
    x, labels = rng.normal(size=(3, *SHAPE)).astype(np.float32), np.arange(3)
    _, found = gradients(network, learned, x, labels)
    for name in ("slope1.gain", "conv1.weight"):
        value, length = network.parameters()[name], np.linalg.norm(found[name])
        above, below = (
            gradients(
                network.with_parameters({name: value + step * found[name] / length}), learned, x, labels
            )[0]
            for step in (0.01, -0.01)
        )
        assert (above - below) / 0.02 == pytest.approx(length, rel=0.01)


@pytest.mark.parametrize("front", ["", "conv:3,3 tanh", "conv:box,1 abs"])
def test_it_is_trained_saved_and_loaded(capfd, rng, front):
    net = f"{front} slope:1 abs pool:global,method=mean flatten dense:2"
    data = folders("data", rng)
    options = "--epochs", 40, "--learning-rate", 0.1, "--figure", "learning.png"
    printed(capfd, "train", data, "--net", net, *options, "-o", "m.safetensors")
    assert abs(load_file("m.safetensors")["slope1.gain"] - 1).min() > 0.01
    assert json.loads(printed(capfd, "evaluate", data, "--model", "m.safetensors", "--json"))["accuracy"] == 1


def test_it_learns_from_masks_and_is_exported(capfd, rng):
    onnxruntime = pytest.importorskip("onnxruntime")
    image, mask = halves(rng)
    data = save("a.png", image), "--masks", save("mask.png", mask)
    net = "slope:1 abs conv:box,5,mode=same conv:2,1"
    printed(capfd, "train", *data, "--net", net, "--learning-rate", 0.1, "-o", "m.safetensors")
    assert (
        json.loads(printed(capfd, "evaluate", *data, "--model", "m.safetensors", "--json"))["accuracy"] > 0.95
    )
    printed(capfd, "export", "--model", "m.safetensors", "-o", "m.onnx")
    x = convtool.load("a.png", gray=True)
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, {"image": x})
    np.testing.assert_allclose(found, convtool.run(x, model="m.safetensors"), atol=1e-4)
