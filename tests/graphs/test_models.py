import csv
import io
import json
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, DATA
from PIL import Image

from convtool.cli.commands import run_command

KEYED = "conv:key=0 relu pool:2 conv:key=3 relu pool:2 flatten dense:key=7 softmax"
DIGITS = {
    "keras": (["--model", DATA / "digits.keras"], "max_pooling2d_1"),
    "h5": (["--model", DATA / "digits.h5"], "max_pooling2d_1"),
    "onnx": (["--model", DATA / "digits.onnx"], "max_pool2d_1"),
    "safetensors": (["--net", KEYED, "--weights", DATA / "digits.safetensors", "--gray"], "pool2"),
}


def table(text):
    return np.array([row[-10:] for row in csv.reader(io.StringIO(text))][1:], float)


@pytest.mark.parametrize("kind", DIGITS)
def test_the_digit_models_match_keras(cli, shared, kind):
    (model, layer), folder = DIGITS[kind], shared / "reference" / "digits"
    expected = table((folder / "expected.csv").read_text())
    np.testing.assert_allclose(table(cli.text("run", folder / "images", *model)), expected, atol=1e-4)
    maps = cli.maps("run", folder / "images" / "00.png", *model, "--layer", layer)
    np.testing.assert_allclose(
        maps.squeeze(), np.load(folder / "00_after_second_pool.npy").squeeze(), atol=1e-4
    )


@pytest.mark.parametrize("kind", ["keras", "h5", "safetensors"])
def test_every_format_gives_the_same_scores(cli, kind):
    expected = cli.maps("run", CAT, *DIGITS["onnx"][0])
    np.testing.assert_allclose(cli.maps("run", CAT, "--resize", 28, *DIGITS[kind][0]), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["keras", "h5", "onnx"])
def test_summary(cli, kind):
    layers = json.loads(cli.text("summary", *DIGITS[kind][0], "--json"))
    assert (layers[0]["shape"], layers[-1]["shape"]) == ([25, 26, 26], [10])
    assert sum(layer["params"] for layer in layers) == 24_060


def test_pickles_are_refused_with_the_line_that_converts_them(cli):
    with zipfile.ZipFile("new.pt", "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02}.")
    Path("old.pth").write_bytes(b"\x80\x02}.")
    for name in ("new.pt", "old.pth"):
        for options in (["filter", "-k"], ["run", "--model"], ["run", "--net", "conv:key=0", "--weights"]):
            assert "python -c" in cli.error(*options, name, CAT)


@pytest.mark.parametrize("kind", DIGITS)
def test_a_truncated_model_is_named(cli, kind):
    Path(f"m.{kind}").write_bytes((DATA / f"digits.{kind}").read_bytes()[:50_000])
    option = ["filter", "-k"] if kind == "safetensors" else ["run", "--model"]
    assert "truncated or damaged" in cli.error(*option, f"m.{kind}", CAT)


@pytest.mark.parametrize(
    ("missing", "ours", "options", "extra"),
    [
        ("h5py", "graphs.keras.files", DIGITS["h5"][0], "models"),
        ("onnxruntime", "graphs.opening", DIGITS["onnx"][0], "models"),
        ("distributed", "batch.cluster", ["--net", "relu", "--cluster", "never-reached"], "cluster"),
    ],
)
def test_a_missing_extra_gives_its_install_command(monkeypatch, capfd, missing, ours, options, extra):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.delitem(sys.modules, f"convtool.{ours}", raising=False)
    assert run_command(["run", str(CAT), *map(str, options)]) == 2
    assert f"pip install '.[{extra}]'" in capfd.readouterr().err


def test_resnet_18s_first_convolution_matches_pytorch(cli):
    torch, hub = pytest.importorskip("torch"), pytest.importorskip("huggingface_hub")
    from safetensors.torch import load_file

    path = hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    with Image.open(CAT) as image:
        x = torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 255
    x = (x - torch.tensor([0.485, 0.456, 0.406])[:, None, None]) / torch.tensor([0.229, 0.224, 0.225])[
        :, None, None
    ]
    expected = torch.nn.functional.conv2d(x, load_file(path)["conv1.weight"], stride=2, padding=3)
    maps = cli.maps("filter", CAT, "-k", path, "--stride", 2, "--padding", 3, "--normalize", "imagenet")
    np.testing.assert_allclose(maps, expected.numpy(), atol=1e-4, rtol=0)


def test_onnx_runtime_keeps_no_telemetry(cli):
    os.mkdir("home")
    environment = "env -u ORT_DISABLE_TELEMETRY -u XDG_CACHE_HOME -u CI HOME=$PWD/home"
    cli.shell(f"{environment} convtool run {CAT} --model {DATA}/digits.onnx")
    assert os.listdir("home") == []


@pytest.mark.parametrize("kind", ["keras", "onnx"])
def test_a_models_kernels_give_its_maps(cli, kind):
    model, seven = DIGITS[kind][0], CAT.with_name("seven.png")
    Path("bank.txt").write_text(cli.text("bank", "show", *model))
    maps = cli.maps("filter", seven, "--gray", "-k", "bank.txt", "--activation", "relu")
    first = cli.maps("run", seven, *model, "--layer", "conv2d")
    np.testing.assert_allclose(maps, np.maximum(first, 0), atol=1e-5)
    assert cli.text("bank", "show", *model, "--layer", "conv2d_1").count("(25x3x3)") == 50
    assert "choose from conv2d, conv2d_1" in cli.error("bank", "show", *model, "--layer", DIGITS[kind][1])
