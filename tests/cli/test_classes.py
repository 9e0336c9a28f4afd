"""What `run` makes of a trained model's results."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, DATA, ROOT, array, photo
from scipy.special import expit

import convtool

SEVEN, MODELS = ROOT / "sample_images" / "seven.png", DATA / "models"
CASES = DATA / "cases" / "models"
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


def test_one_raw_score_is_two_classes(cli):
    run = ("run", CASES / "two_spots.png", CASES / "green_wins.png", "--model", CASES / "logit.onnx")
    raw = np.array([float(row[1]) for row in rows(cli.text(*run))[1:]])
    Path("labels.txt").write_text("green\nred\n")
    _, first, second = rows(cli.text(*run, "--top", 2, "--labels", "labels.txt"))
    assert (first[1::3], second[1::3]) == (["1", "0"], ["0", "1"])
    assert (first[2], second[2]) == ("red", "green")
    np.testing.assert_allclose([float(first[3]), float(second[6])], expit(raw), rtol=1e-5)
    for picture, name in [("two_spots.png", "class 1"), ("green_wins.png", "class 0")]:
        report = json.loads(cli.text("heatmap", CASES / picture, *run[3:], "--json"))
        assert report["maps"][0]["name"] == name


@pytest.mark.parametrize(
    ("options", "second"),
    [
        (["--net", "flatten"], expit(0.25)),
        (["--net", "flatten sigmoid"], expit(0.25)),
        (["--net", "sigmoid pool:global flatten"], expit(0.25)),
        (["--net", "sigmoid", "--then", "flatten"], expit(0.25)),
        (["--net", "flatten sigmoid", "--layer", "flatten1"], expit(0.25)),
        (["--net", "flatten sigmoid", "--then", "tanh"], expit(np.tanh(expit(0.25)))),
    ],
)
def test_a_single_score_passes_through_one_sigmoid(cli, options, second):
    _, row = rows(cli.text("run", array("x.npy", [[0.25]]), *options, "--top", 1))
    assert (row[1], float(row[2])) == ("1", pytest.approx(second))


def test_a_graphs_sigmoid_is_not_applied_again(cli):
    run = ("run", MODELS / "dark.png", "--model", MODELS / "binary.keras", "--top", 2)
    assert cli.text(*run, "--then", "dropout:0.5") == cli.text(*run)


def test_the_page_shows_the_classes_of_the_table(cli):
    run = ("run", CASES / "two_spots.png", "--model", CASES / "logit.onnx", "--top", 2)
    cli.text(*run, "-o", "page.html")
    best = json.loads(re.search(r'"best": ?(\[\[.*?\]\])', Path("page.html").read_text())[1])
    _, row = rows(cli.text(*run))
    assert [name for name, _ in best] == row[1::2]
    assert [score for _, score in best] == pytest.approx([float(score) for score in row[2::2]])


@pytest.mark.parametrize(
    "model",
    [
        ("--net", "pool:global flatten"),
        ("--model", CASES / "logit.onnx"),
        ("--model", CASES / "crop3.5.0.keras"),  # the runtime's global maximum skips a NaN
    ],
)
def test_nan_has_no_best_class(cli, rng, model):
    values = rng.random((3, 40, 40))
    array("good.npy", values)
    values[:, 15, 15] = np.nan
    array("bad.npy", values)
    for more in [(), ("--json",), ("-o", "{stem}.csv"), ("--figure",), ("-o", "page.html")]:
        done = cli("run", "bad.npy", *model, "--top", 1, *more, status=1)
        assert done.stderr.startswith(b"convtool: bad.npy: its scores are NaN")
    assert sorted(path.name for path in Path().iterdir()) == ["bad.npy", "good.npy"]
    done = cli("run", "bad.npy", "good.npy", *model, "--top", 1, "-j", 1, status=1)
    assert done.stdout.decode() == cli.text("run", "good.npy", *model, "--top", 1)


def test_a_label_that_a_spreadsheet_would_rewrite_gets_an_apostrophe(cli):
    marked = ["007", "1e5", "1.50", "3/4", "50%", "12:30", "1234567890123456", "-1", "@home"]
    plain = ["0", "7", "42", "e5", "4x4", "n01440764", "7 up"]
    Path("labels.txt").write_text("\n".join(marked + plain))
    count = len(marked + plain)
    scores = array("x.npy", [-np.arange(count)])
    run = ("run", scores, "--net", "flatten", "--labels", "labels.txt", "--top", count)
    assert rows(cli.text(*run))[1][2::3] == [f"'{label}" for label in marked] + plain
    assert [each["label"] for each in json.loads(cli.text(*run, "--json"))["top"]] == marked + plain
