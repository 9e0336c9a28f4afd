"""The slices of a Z volume share one threshold level, through every command and kind of output."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import DATA
from scipy import ndimage
from skimage import filters

from convtool.cli.commands import run_command

BALL = DATA / "cases" / "rasters" / "ball.tif"
LEVELS = {"otsu": filters.threshold_otsu, "mean": np.mean}


def run(*arguments, out="out.tif"):
    assert run_command([*map(str, arguments), "-qf", "-o", out]) == 0
    return tifffile.imread(out) if out == "out.tif" else None


def blurred(values):
    return ndimage.gaussian_filter(values * 1.0, 1, mode="nearest", axes=(-2, -1))


@pytest.mark.parametrize("level", ["otsu", "mean", 600])
def test_the_ball_comes_out_in_8_bits(level):
    smooth = blurred(tifffile.imread(BALL))
    mask = run("apply", BALL, "--net", f"conv:gaussian,1 threshold:{level},binary")
    expected = smooth >= (LEVELS[level](smooth) if level in LEVELS else level)
    np.testing.assert_array_equal(mask, np.uint8(255 * expected), strict=True)
    assert level == "mean" or sum(not each.any() for each in mask) >= 6
    with tifffile.TiffFile("out.tif") as file:
        assert not {"min", "max"} & set(file.imagej_metadata)


def test_per_page_gives_each_slice_its_own_level():
    stored = tifffile.imread(BALL)
    expected = stored >= stored.mean((1, 2), keepdims=True)
    np.testing.assert_array_equal(
        run("apply", BALL, "--net", "threshold:mean,binary,per-page"), 255 * expected
    )
    np.testing.assert_array_equal(run("threshold", BALL, "--binary", "--per-page"), expected)
    np.testing.assert_array_equal(run("filter", BALL, "-k", 1, "--binary", "--per-page"), expected)


@pytest.mark.parametrize("layout", ["imagej TZC", "ome CZT", "ome ZTC", "imagej TC", "plain Z"])
@pytest.mark.parametrize(
    "command",
    [
        ["apply", "--net", "threshold:mean threshold:mean,binary"],
        ["run", "--net", "threshold:mean threshold:mean,binary"],
        ["run", "--net", "threshold:mean", "--then", "threshold:mean,binary"],
    ],
)
def test_each_channel_and_time_has_its_own_levels(rng, layout, command):
    dialect, axes = layout.split()
    sizes = [{"T": 2, "Z": 5, "C": 3}[axis] for axis in axes]
    stored = np.uint16(rng.integers(0, 500, (*sizes, 9, 11)) + rng.integers(0, 500, (*sizes, 1, 1)))
    options = {} if dialect == "plain" else {dialect: True, "metadata": {"axes": axes + "YX"}}
    tifffile.imwrite("in.tif", stored, photometric="minisblack", **options)
    volume = (axes.index("Z"), -2, -1) if "Z" in axes else (-2, -1)
    kept = stored * (stored >= stored.mean(volume, keepdims=True))
    result = run(command[0], "in.tif", *command[1:])
    np.testing.assert_array_equal(result > 0, kept >= kept.mean(volume, keepdims=True))


def test_every_kind_of_output_has_the_volumes_level():
    stored = tifffile.imread(BALL)
    maps = np.stack([stored * 1.0, stored * -2.0], 1)
    expected = maps >= maps.mean((0, 2, 3), keepdims=True)
    command = ("filter", BALL, "-k", 1, "-k", -2, "--binary")
    run(*command, out="page{frame}.npy")
    np.testing.assert_array_equal([np.load(path)[0] for path in sorted(Path().glob("page*"))], expected)
    np.testing.assert_array_equal(run(*command, "--frame", 0), expected[0])
    np.testing.assert_array_equal(run(*command, "--maps", 1), expected[:, 1])
    run(*command, out="table.csv")
    table = np.loadtxt("table.csv", delimiter=",", skiprows=1, usecols=(3, 4), comments=None)
    np.testing.assert_array_equal(table, expected.transpose(0, 2, 3, 1).reshape(-1, 2))
    run("apply", BALL, "--net", "threshold:mean,binary", out="slice{frame}.tif")
    np.testing.assert_array_equal(tifffile.imread(sorted(Path().glob("slice*"))), 255 * expected[:, 0])
    run(*command, "--frame", 0, "--figure", out="figure.png")


def test_missing_pixels_take_no_part_in_the_level(rng):
    stored = np.float32(rng.random((3, 9, 11)) + np.arange(3)[:, None, None])
    stored[2, :4] = np.nan
    tifffile.imwrite("in.tif", stored, imagej=True, metadata={"axes": "ZYX"})
    expected = np.where(np.isnan(stored), 1, 255 * (stored >= np.nanmean(stored)))
    np.testing.assert_array_equal(run("apply", "in.tif", "--net", "threshold:mean,binary"), expected)


def test_the_items_of_an_array_are_no_volume(rng):
    np.save("in.npy", items := np.float32(rng.random((3, 1, 9, 11)) + np.arange(3)[:, None, None, None]))
    np.testing.assert_array_equal(
        run("threshold", "in.npy", "--binary"), (items >= items.mean((2, 3), keepdims=True))[:, 0]
    )


def test_resuming_notices_a_change_in_another_slice(cli):
    stored = tifffile.imread(BALL)
    tifffile.imwrite("in.tif", stored, imagej=True, metadata={"axes": "ZYX"})
    cli("threshold", "in.tif", "--frame", 0)
    assert cli.text("threshold", "in.tif", "--frame", 0, "--skip-existing") == ""
    stored[5] *= 2
    tifffile.imwrite("in.tif", stored, imagej=True, metadata={"axes": "ZYX"})
    assert "another input" in cli.error("threshold", "in.tif", "--frame", 0, "--skip-existing", status=1)


def test_explain_shows_the_volumes_level(cli):
    tifffile.imwrite(
        "in.tif", np.uint16([[[1, 2], [3, 4]], [[50, 60], [70, 80]]]), imagej=True, metadata={"axes": "ZYX"}
    )
    shown = cli.text("explain", "in.tif", "--net", "threshold:mean", "--frame", 1)
    assert shown.count("50") == shown.count("80") > 1
