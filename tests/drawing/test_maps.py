"""Choosing, naming, tabulating and overlaying maps."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, DATA, array, photo, pixels
from PIL import Image
from scipy import signal
from skimage import filters

import convtool


def test_chosen_maps(cli):
    arguments = ("filter", CAT, "--filters", 9, "--size", 3)
    maps = cli.maps(*arguments)
    np.testing.assert_allclose(cli.maps(*arguments, "--maps", "7,2-4"), maps[:, [7, 2, 3, 4]], atol=1e-6)
    report = json.loads(cli.text(*arguments, "--maps", "top:3", "--json"))
    assert [int(each["name"]) for each in report["maps"]] == np.argsort(-maps.mean((0, 2, 3)))[:3].tolist()
    assert cli.text(*arguments, "--maps", "8,1", "--split", "-o", "x.png").split() == [
        "x_m008.png",
        "x_m001.png",
    ]
    assert "no map 9; there are 9" in cli.error(*arguments, "--maps", "9", "-o", "y.png")


def test_a_row_for_each_tile(cli):
    photo("50%.png", (20, 30)), photo("b.png", (10, 10), seed=1)
    net = ("--net", "conv:sobel,mode=same abs pool:10,method=mean")
    header, *rows = csv.reader(io.StringIO(cli.text("run", "50%.png", "b.png", *net, "--format", "csv")))
    assert header == ["file", "row", "column", "sobel-x", "sobel-y"]
    places = [["50%.png", str(row), str(column)] for row in range(2) for column in range(3)]
    assert [row[:3] for row in rows] == [*places, ["b.png", "0", "0"]]
    np.testing.assert_array_equal(
        np.float32([row[3:] for row in rows[:6]]).T, cli.maps("run", "50%.png", *net).reshape(2, 6)
    )
    cli("run", "b.png", *net, "-o", "{stem}.csv")
    assert list(csv.reader(io.StringIO(Path("b.csv").read_text()))) == [header, rows[-1]]


def test_gabor_energy(cli):
    arguments = ("-k", "gabor:angles=1,phase=0/90", "--combine", "magnitude")
    np.testing.assert_allclose(
        cli.maps("filter", DATA / "cases" / "stripes.png", *arguments), 0.195, atol=0.002
    )
    grey = convtool.load(CAT, gray=True)[0, 0, :80, :90]
    maps = cli.maps("filter", array("x.npy", grey), *arguments, "--mode", "same", "--border", "symmetric")
    np.testing.assert_allclose(maps[0, 0], np.hypot(*filters.gabor(grey.astype(float), 0.125)), atol=1e-6)


def test_mr8(cli):
    cli("bank", "save", "rfs.npz", "-k", "rfs")
    grey = convtool.load(CAT, gray=True)[0, 0, :70, :70]
    each = np.abs(
        [signal.fftconvolve(grey, kernel, "valid") for kernel in np.load("rfs.npz")["weights"].astype(float)]
    )
    maps = cli.maps(
        "filter", array("x.npy", grey), "-k", "rfs", "--activation", "abs", "--combine", "max,every=6"
    )
    np.testing.assert_allclose(maps[0], [*each[:36].reshape(6, 6, 22, 22).max(1), *each[36:]], atol=1e-6)


def test_a_percent_is_clipped_at_each_end(cli):
    hot = DATA / "cases" / "hot.tif"
    plane = cli.maps("pool", hot)[0, 0].astype(float)
    low, high = np.percentile(plane, [1, 99])
    expected = ((plane - low) / (high - low)).clip(0, 1) * 255
    np.testing.assert_allclose(cli.grid("pool", hot, "--scale", "1%")[..., 0], expected, atol=0.51)


@pytest.mark.parametrize("options", ["", "--cmap magma"])
def test_jpeg_and_webp(cli, options):
    for kind in ("png", "jpg", "webp"):
        cli("filter", CAT, *options.split(), "--format", kind)
        with Image.open(f"chelsea_filter.{kind}") as image:
            levels = np.asarray(image.convert("RGB"), float)
            assert image.format == {"jpg": "JPEG"}.get(kind, kind.upper())
        exact = levels if kind == "png" else exact  # noqa: F821
        assert np.abs(levels - exact).mean() < 5


@pytest.mark.parametrize("options", ["", "--resize 30x20", "--resize 40 --fit crop", "--tile-size 60"])
def test_an_overlay_lights_the_place_that_the_map_is_of(cli, options):
    picture = np.zeros((80, 120, 3), np.uint8)
    picture[18:23, 68:73] = 255
    Image.fromarray(picture).save("x.png")
    grid = cli.grid(
        "run",
        "x.png",
        "--net",
        "conv:gaussian,1 pool:2,method=mean",
        "--overlay",
        "--cmap",
        "gray",
        *options.split(),
    )
    zoom = 120 // grid.shape[1]
    tint = (grid[..., 0] - 0.45 * picture[::zoom, ::zoom, 0]).clip(0) ** 2
    centre = (np.indices(tint.shape) * tint).sum((1, 2)) / tint.sum()
    assert grid.shape == (80 // zoom, 120 // zoom, 3) and centre * zoom == pytest.approx([20, 70], abs=2)


def test_an_overlay_for_each_map(cli):
    arguments = ("filter", CAT, "-k", "sobel", "--overlay")
    grid = cli.grid(*arguments)
    _, second = cli.text(*arguments, "--split").split()
    np.testing.assert_allclose(pixels(second), grid[:, 455:], atol=2)
    assert "draws a grid" in cli.error(*arguments, "-o", "x.npy")
