"""Results stay in place on the map, as rasterio sees them."""

import numpy as np
import pytest
import rasterio
from conftest import DATA
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine
from scipy import ndimage

import convtool
from convtool.cli.commands import run_command

CASES = DATA / "cases"
NORTH_UP, TURNED = Affine(10, 0, 5e5, 0, -20, 41e5), Affine(8, 3, 5e5, 2, -9, 41e5)
pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")


def run(*arguments):
    assert run_command([*map(str, arguments), "-qf", "-o", "out.tif"]) == 0
    return rasterio.open("out.tif")


def raster(values, point=False, **profile):
    count, height, width = values.shape
    with rasterio.open(
        "in.tif", "w", "GTiff", width, height, count, dtype=values.dtype, crs="EPSG:32633", **profile
    ) as file:
        file.write(values)
        file.update_tags(AREA_OR_POINT="Point" if point else "Area")


@pytest.mark.parametrize("point", [False, True])
@pytest.mark.parametrize("transform", [NORTH_UP, TURNED])
@pytest.mark.parametrize(
    "net",
    [
        "conv:box,5",
        "conv:box,4x3,stride=2x3",
        "conv:box,3,mode=same,stride=2 pool:2,method=mean",
        "conv:box,mode=full,dilation=2",
        "pool:3,method=mean --resize 20x24",
    ],
)
def test_each_pixel_lies_where_its_window_did(net, transform, point):
    """The bands hold each pixel's own coordinates, and a mean of those is the window's centre."""
    rows, columns = np.mgrid[:60, :72] + 0.5
    raster(np.float32([columns, rows]), point, transform=transform)
    layers, _, options = net.partition(" --")
    with run("run", "in.tif", "--net", layers, *f"--{options}".split() * bool(options)) as out:
        row, column = out.height // 2, out.width // 2
        assert (out.crs, out.count) == ("EPSG:32633", 2)
        assert out.xy(row, column) == pytest.approx(transform * out.read()[:, row, column].tolist(), abs=0.01)


def test_control_points_move_too():
    points = [
        GroundControlPoint(row, column, column * 10, row * -10) for row, column in [(0, 0), (20, 0), (0, 40)]
    ]
    raster(np.ones((1, 20, 40), np.uint8), gcps=points)
    with run("pool", "in.tif", "--size", 4) as out:
        assert [(each.row, each.col, each.x) for each in out.gcps[0]] == [(0, 0, 0), (5, 0, 0), (0, 10, 400)]


def test_maps_are_named_bands_with_missing_pixels():
    with run("filter", CASES / "dem_nodata.tif", "-k", "sobel") as out:
        assert (out.descriptions, out.bounds[:], np.isnan(out.nodata)) == (
            ("sobel-x", "sobel-y"),
            (500010, 4099690, 500310, 4099990),
            True,
        )
        expected = convtool.run(convtool.load(CASES / "dem_nodata.tif"), "conv:sobel")
        np.testing.assert_array_equal(out.read(masked=True).filled(np.nan), expected[0])
        np.testing.assert_array_equal(convtool.load("out.tif"), expected)


@pytest.mark.parametrize("name", ["dem_nodata.tif", "masked.tif", "rgbn_default.tif", "rgbn_unspecified.tif"])
def test_a_blur_is_the_mean_of_the_valid_pixels(name):
    with rasterio.open(CASES / name) as source, run("apply", CASES / name, "-k", "gaussian") as out:
        for key in ("crs", "transform", "nodata", "dtypes", "count"):
            assert getattr(out, key) == getattr(source, key)
        before = source.read(masked="rgbn" not in name)
        valid, after = ~np.ma.getmaskarray(before), out.read(masked=True)
    sums, shares = (
        ndimage.gaussian_filter(each, (0, 1, 1), mode="nearest")
        for each in (np.asarray(before) * valid * 1.0, valid * 1.0)
    )
    np.testing.assert_array_equal(~np.ma.getmaskarray(after), valid)
    np.testing.assert_allclose(
        after[valid], sums[valid] / shares[valid], atol=1e-3 if "dem" in name else 0.501
    )


def test_an_alpha_band_that_is_a_mask_stays_one():
    values = np.full((4, 6, 6), 255, np.uint8)
    values[:3], values[:, :, :2] = 70, 0
    raster(values, transform=NORTH_UP, photometric="RGB", alpha="YES")
    with run("apply", "in.tif", "-k", "gaussian") as out:
        np.testing.assert_array_equal(out.read(), values)
        assert out.colorinterp[3].name == "alpha"
