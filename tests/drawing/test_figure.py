import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import CAT, DATA, ROOT, array, pixels

from convtool.banks.bank import Bank
from convtool.drawing import views
from convtool.drawing.figures.panels import bank_panel
from convtool.engine.maps import from_array
from convtool.engine.result import Result
from convtool.engine.workers import SERIAL

SIX = ROOT / "sample_images" / "six.txt"
DIGITS = ("run", ROOT / "sample_images" / "seven.png", "--model", DATA / "digits.keras")


def labels(cli, *arguments):
    cli.text(*arguments, "--figure", "-f", "-o", "figure.svg")
    return [
        element.text for element in ElementTree.parse("figure.svg").iter() if element.tag.endswith("}text")
    ]


def test_it_shows_each_stage_with_its_true_range(cli):
    shown = labels(cli, "filter", CAT, "--threshold", "mean")
    assert {"input", "conv1 kernels", "conv1", "sigmoid1", "threshold1"} <= set(shown)
    for number, plane in enumerate(cli.maps("filter", CAT)[0]):
        assert f"{number}:  {plane.min():.3g} to {plane.max():.3g}" in shown


def test_a_kernel_is_drawn_as_it_lies_on_the_image(cli):
    arguments = ("filter", SIX, "-k", "11 12; 13 14", "--stride", 2, "--padding", 1)
    shown = " | ".join(labels(cli, *arguments))
    assert "14 | 13 | 12 | 11" in shown and "turned" in shown and "2x2, stride 2, padding 1" in shown
    shown = " | ".join(labels(cli, *arguments, "--correlate"))
    assert "11 | 12 | 13 | 14" in shown and "turned" not in shown


def test_a_dead_filter_looks_dead(rng):
    weights = rng.normal(size=(2, 3, 3)) * [[[1]], [[1e-4]]]
    alive, dead = bank_panel(Bank(weights, True), False, True).tiles
    assert np.ptp(alive.pixels) > 200 and np.ptp(dead.pixels) < 5


def test_of_many_maps_the_strongest_are_shown_by_number(cli):
    strongest = np.argsort(-cli.maps(*DIGITS, "--layer", "conv2d_1")[0].mean((1, 2)))[:16]
    shown = labels(cli, *DIGITS)
    first = shown.index("16 strongest of 50 maps") + 1
    assert shown[first : first + 16] == list(map(str, strongest))


def test_thumbnails_are_means_and_ranges_are_of_the_full_maps(rng, monkeypatch, small_strips):
    small_strips(500)
    monkeypatch.setattr(views, "THUMBNAIL_BYTES", 300)
    maps = rng.random((9, 12, 18), np.float32)
    view = views.view_of(Result(from_array(maps[None], SERIAL)), 4, 4 * 24)
    best = np.argsort(-maps.mean((1, 2)))[:4]
    assert view.numbers == best.tolist() and view.ranges[:, 1].tolist() == maps[best].max((1, 2)).tolist()
    np.testing.assert_allclose(
        view.thumbnails[:, 0], maps[best].reshape(4, 4, 3, 6, 3).mean((2, 4)), atol=1e-6
    )


def test_ragged_blocks_do_not_bend_the_means(rng):
    maps = rng.random((3, 11, 17), np.float32)
    view = views.view_of(Result(from_array(maps[None], SERIAL)), 3, 3 * 12)
    np.testing.assert_allclose(view.means, maps.mean((1, 2)), atol=1e-6)


def test_a_named_layer_fills_the_sheet(cli):
    shown = labels(cli, *DIGITS, "--layer", "conv2d_1")
    assert "input" not in shown and set(map(str, range(50))) <= set(shown)
    shown = labels(cli, *DIGITS, "--layer", "conv2d_1", "--layer", "conv2d", "--maps", "20,41")
    assert [text for text in shown if text in ("conv2d", "conv2d_1", "20", "41")] == [
        "conv2d",
        "20",
        "conv2d_1",
        "20",
        "41",
    ]


def test_layout_options_are_honoured_or_refused(cli):
    cli.text(*DIGITS, "--layer", "conv2d", "--figure", "--columns", 2, "-o", "tall.png")
    height, width, _ = pixels("tall.png").shape
    assert height > width
    assert "--tile-size" in cli.error(*DIGITS, "--figure", "--tile-size", 50)


def test_scores_are_drawn_as_named_probabilities(cli):
    Path("names.txt").write_text("ant\nbee\ncat\n")
    arguments = ("run", SIX, "--net", "flatten dense:3")
    odds = np.exp(cli.maps(*arguments)[0])
    shown = labels(cli, *arguments, "--labels", "names.txt")
    assert "softmax of the scores" in shown
    assert [shown[shown.index(name) + 1] for name in ("ant", "bee", "cat")] == [
        f"{each:.3f}" for each in odds / odds.sum()
    ]


def test_labels_are_literal(cli):
    shutil.copy(CAT, name := r"$\frac{a_b$ <猫>.png")
    assert name in labels(cli, "pool", name)


@pytest.mark.parametrize("model", ["digits.keras", "digits.onnx"])
def test_class_scores_are_bars(cli, model):
    arguments = ("run", CAT, "--model", DATA / model)
    assert f"{cli.maps(*arguments).max():.3f}" in labels(cli, *arguments, "--top", 3)


@pytest.mark.parametrize(
    "values", [np.full((1, 1), np.nan), np.zeros((70, 1, 900)), np.full((3, 500, 2), np.inf)]
)
def test_odd_maps_still_draw(cli, values):
    assert "input" in labels(cli, "convert", array("x.npy", values))


def test_formats(cli):
    for name in ("a.png", "a.pdf", "b.pdf"):
        cli.text("threshold", CAT, "--figure", "-o", name)
    assert pixels("a.png").shape[1] > 1000
    assert (
        Path("a.pdf").read_bytes() == Path("b.pdf").read_bytes() and Path("a.pdf").read_bytes()[:4] == b"%PDF"
    )


@pytest.mark.parametrize(
    ("operation", "caption"),
    [
        ("add", "input plus conv1"),
        ("subtract", "input minus conv1"),
        ("multiply", "input times conv1"),
        ("divide", "input divided by conv1"),
        ("min", "the lesser of input and conv1"),
        ("max", "the greater of input and conv1"),
        ("concat", "input followed by conv1"),
    ],
)
def test_a_merge_says_what_it_joins(cli, operation, caption):
    shown = labels(cli, "run", SIX, "--net", f"conv:sobel,mode=same merge:{operation}")
    assert shown[shown.index("merge1") + 1] == caption


def test_a_merge_of_vectors_says_what_it_joins(cli):
    Path("names.txt").write_text("ant\nbee\n")
    arguments = ("run", SIX, "--net", "flatten dense:2 dense:2 merge:add,with=dense1")
    assert "dense1 plus dense2" in labels(cli, *arguments)
    assert {"dense1 plus dense2", "ant"} <= set(labels(cli, *arguments, "--labels", "names.txt"))


def test_a_merge_after_an_imported_stage_names_it(cli):
    shown = labels(cli, *DIGITS, "--layer", "conv2d", "--then", "tanh merge:subtract,with=conv2d")
    assert "conv2d minus conv2d+tanh1" in shown


def test_an_imported_layer_has_one_caption_alone_or_among_others(cli):
    caption = "50 filters of 25x3x3, relu"
    assert caption in labels(cli, *DIGITS) and caption in labels(cli, *DIGITS, "--layer", "conv2d_1")
