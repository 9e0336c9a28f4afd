import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import CAT, DATA, array, pixels


def labels(cli, *arguments):
    cli.text(*arguments, "--figure", "-f", "-o", "figure.svg")
    return [
        element.text for element in ElementTree.parse("figure.svg").iter() if element.tag.endswith("}text")
    ]


def test_it_shows_each_stage_with_its_true_range(cli):
    shown = labels(cli, "filter", CAT, "--threshold", "mean")
    assert {"input", "conv1 kernels", "conv1", "sigmoid1", "threshold1"} <= set(shown)
    for plane in cli.maps("filter", CAT)[0]:
        assert f"{plane.min():.3g} to {plane.max():.3g}" in shown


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
