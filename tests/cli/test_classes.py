"""What `run` makes of a trained model's results."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, DATA, ROOT, photo

import convtool

SEVEN, MODELS = ROOT / "sample_images" / "seven.png", DATA / "models"
DIGITS = ("--model", DATA / "digits.keras")


def rows(text):
    return list(csv.reader(io.StringIO(text)))


def test_one_sigmoid_is_two_classes(cli):
    _, dark, bright = rows(
        cli.text(
            "run", MODELS / "dark.png", MODELS / "bright.png", "--model", MODELS / "binary.keras", "--top", 3
        )
    )
    assert (dark[1::2], bright[1::2]) == (["0", "1"], ["1", "0"])
    assert [float(dark[2]), float(bright[2])] == pytest.approx([0.998, 0.998], abs=1e-3)


@pytest.mark.parametrize("form", ["{name}\n", "{at} {name}\r\n"])
def test_labels(cli, form):
    names = [*"abcdefg", '=sept, "7"', "h", "é"]
    text = "".join(form.format(at=at, name=name) for at, name in enumerate(names))
    Path("labels.txt").write_bytes(f"\ufeff{text}\n".encode())
    arguments = (
        "run",
        MODELS / "seven_on_white.png",
        "--invert",
        *DIGITS,
        "--labels",
        "labels.txt",
        "--top",
        1,
    )
    header, row = rows(cli.text(*arguments))
    assert (header, row[1:3]) == (["file", "class1", "label1", "score1"], ["7", f"'{names[7]}"])
    assert json.loads(cli.text(*arguments, "--json"))["top"][0]["label"] == names[7]
    Path("labels.txt").write_text("a\nb\n")
    assert "2 labels for 10 classes" in cli.error(*arguments)


def test_then(cli):
    maps = cli.maps("run", SEVEN, *DIGITS, "--layer", "conv2d_1")
    pooled = cli.maps(
        "run", SEVEN, *DIGITS, "--layer", "conv2d_1", "--then", "pool:global,method=mean flatten"
    )
    np.testing.assert_allclose(pooled, maps.mean((2, 3)), atol=1e-6)
    net = "conv:2,3 pool:global flatten"
    np.testing.assert_array_equal(
        cli.maps("run", CAT, "--net", net, "--then", "softmax"),
        cli.maps("run", CAT, "--net", f"{net} softmax"),
    )
    assert "needs maps" in cli.error("run", SEVEN, *DIGITS, "--then", "pool:2")


def test_several_layers(cli):
    written = cli.text(
        "run", SEVEN, *DIGITS, "--layer", "conv2d_1", "--layer", "conv2d", "--then", "abs", "-o", "x.npy"
    ).split()
    assert written == ["x_conv2d_abs1.npy", "x_conv2d_1_abs1.npy"]
    assert [np.load(path).shape for path in written] == [(1, 25, 26, 26), (1, 50, 11, 11)]


def test_a_folder_as_one_array(cli):
    for seed in range(5):
        photo(f"in/{seed}.png", seed=seed)
    Path("in/2.png").write_bytes(b"")
    done = cli("run", "in", *DIGITS, "-o", "scores.npy", status=1)
    scores = np.load("scores.npy")
    assert (done.stdout, scores.shape) == (b"scores.npy\n", (5, 10)) and np.isnan(scores[2]).all()
    np.testing.assert_array_equal(scores[4:], convtool.run(convtool.load("in/4.png"), model=DIGITS[1]))
