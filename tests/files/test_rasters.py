"""Nodata, masks and bands, against GDAL."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from conftest import DATA
from PIL import Image
from scipy import ndimage

import convtool

pytestmark = pytest.mark.filterwarnings("ignore:::rasterio", "ignore:::affine")
CASES = DATA / "cases"
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_100_000)}
LAYOUTS = [{}, {"interleave": "band"}, {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "lzw"}]


def create(values, path="x.tif", **options):
    count, height, width = values.shape
    file = rasterio.open(path, "w", "GTiff", width, height, count, dtype=values.dtype, **PLACE, **options)
    file.write(values)
    return file


def as_gdal_reads(path, bands=None):
    with rasterio.open(path) as file:
        values = file.read(bands, masked=True).astype(np.float32).filled(np.nan)
    return values.repeat(3, 0) if len(values) == 1 else values


def raw(path, **options):
    return convtool.load(path, divide_by=1, **options)[0]


def with_nodata_text(values, text):
    tifffile.imwrite("x.tif", values, extratags=[(42113, "s", 0, text)])
    return "x.tif"


def test_nodata_is_not_summed_into_the_terrain(cli):
    maps = cli.maps("filter", CASES / "dem_nodata.tif", "-k", "gaussian")[0, 0]
    expected = ndimage.gaussian_filter(as_gdal_reads(CASES / "dem_nodata.tif")[0], 1)[4:-4, 4:-4]
    np.testing.assert_allclose(maps, expected, atol=1e-3)
    assert np.isnan(maps).any() and 100 <= np.nanmin(maps) < np.nanmax(maps) <= 162


@pytest.mark.parametrize("name", ["rgbn_default.tif", "rgbn_unspecified.tif"])
def test_a_fourth_band_is_kept(cli, name):
    maps = cli.maps("convert", CASES / name, "--divide-by", 1)
    np.testing.assert_array_equal(maps[0].T, np.broadcast_to([40, 80, 60, 100], (16, 16, 4)))


def test_a_mask_is_no_frame(cli):
    assert cli.text("filter", CASES / "masked.tif", "-k", "sobel", "-o", "m.png") == "m.png\n"
    missing = np.isnan(cli.maps("convert", CASES / "masked.tif"))
    np.testing.assert_array_equal(missing, np.broadcast_to(np.arange(32) < 5, (1, 3, 32, 32)))


@pytest.mark.parametrize("size", [3, 31])
def test_missing_pixels_spread_only_as_far_as_the_kernel(cli, rng, size):
    values = rng.integers(1, 256, (1, 200, 200), np.uint8)
    values[0, 90, 90] = 0
    create(values, nodata=0).close()
    assert np.isnan(cli.maps("filter", "x.tif", "-k", f"box:{size}")).sum() == size**2


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("bands", [1, 3, 5])
def test_nodata_of_every_type(rng, dtype, layout, bands):
    values = rng.integers(0, 9, (bands, 20, 35)).astype(dtype)
    create(values, nodata=7, **layout).close()
    np.testing.assert_array_equal(raw("x.tif"), as_gdal_reads("x.tif"))
    assert np.isnan(raw("x.tif")).any()


@pytest.mark.parametrize(
    ("dtype", "text", "stored", "is_missing"),
    [
        ("u1", "-9999", 241, False),
        ("u1", "256", 0, False),
        ("u1", "nan", 0, False),
        ("u1", "255.0", 255, True),
        ("u1", "2.5", 2, True),
        ("u2", "-1", 65535, False),
        ("i2", "-32768", -32768, True),
        ("i2", "-3.4028234663852886e+38", -32768, False),
        ("u4", "4294967295", 2**32 - 1, True),
        ("i4", "-2147483648", -(2**31) + 1, False),
        ("i8", "-9223372036854775807", -(2**63) + 1, True),
        ("u8", "18446744073709551615", 2**64 - 2, False),
        ("f4", "nan", np.nan, True),
        ("f4", "-inf", -np.inf, True),
        ("f4", "-9999.9", -9999.9, True),
        ("f4", " -9999,5 ", -9999.5, True),
        ("f4", "-9999", -9998.9, False),
        ("f4", "0", 1e-30, False),
        ("f4", "-3.40282e+38", np.finfo("f4").min, True),
        ("f4", "-3.4028235e+38", np.finfo("f4").min, True),
        ("f4", "3.402823466385289e+38", np.finfo("f4").max, True),
        ("f4", "1e+300", 5, False),
        ("f8", "-1.7976931348623157e+308", np.finfo("f8").min, True),
    ],
)
def test_nodata_is_text(dtype, text, stored, is_missing):
    path = with_nodata_text(np.array([[stored, 1]], dtype), text)
    assert np.isnan(raw(path)[0, 0]).tolist() == [is_missing, False]
    with rasterio.open(path) as file:
        assert (file.read_masks(1)[0] == 0).tolist() == [is_missing, False]


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("i2", 32767), ("f4", float(np.finfo("f4").min)), ("u1", None)]
)
def test_tiles_that_were_left_out(dtype, nodata):
    values = np.full((1, 32, 48), nodata or 0, dtype)
    for level in (nodata or 0, 5):
        values[0, :9, :9] = level
        create(values, nodata=nodata, sparse_ok=True, **LAYOUTS[2]).close()
        np.testing.assert_array_equal(raw("x.tif"), as_gdal_reads("x.tif"))


@pytest.mark.parametrize("photometric", ["palette", "miniswhite"])
def test_nodata_is_a_stored_value_not_a_colour(photometric):
    table = {"colormap": np.full((3, 256), 3 * 257, np.uint16)} if photometric == "palette" else {}
    tags = [(42113, "s", 0, "3")]
    tifffile.imwrite("x.tif", np.uint8([[3, 252]]), photometric=photometric, extratags=tags, **table)
    np.testing.assert_array_equal(raw("x.tif")[:, 0], [[np.nan, 3]] * 3)
    assert np.isnan(raw("x.tif", nodata=252)[0, 0]).tolist() == [False, True]


@pytest.mark.parametrize("internal", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_masks_and_overviews(cli, rng, internal, layout):
    values = rng.integers(0, 256, (3, 40, 50), np.uint8)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), create(values, **layout) as file:
        file.write_mask(rng.random((40, 50)) > 0.3)
        file.build_overviews([2, 4])
    assert Path("x.tif.msk").exists() != internal
    np.testing.assert_array_equal(cli.maps("convert", "x.tif", "--divide-by", 1)[0], as_gdal_reads("x.tif"))
    assert np.isnan(raw("x.tif")).any() and not np.isnan(raw("x.tif", nodata="none")).any()


def test_each_page_has_its_own_mask(cli, rng):
    masks = rng.random((3, 6, 8)) > 0.5
    with tifffile.TiffWriter("x.tif") as file:
        for level, mask in enumerate(masks):
            file.write(np.full((6, 8), level, np.uint8), extratags=[(274, "H", 1, 3)])
            if level != 1:
                file.write(mask, subfiletype=4, photometric="mask")
    masks[1] = True
    written = cli.text("convert", "x.tif", "--format", "npy", "--divide-by", 1).split()
    expected = np.where(masks, np.arange(3)[:, None, None], np.nan)[:, ::-1, ::-1]
    np.testing.assert_array_equal([np.load(path)[0, 0] for path in written], expected)


def test_nodata_in_gdals_notes():
    create(np.uint8([[[1, 2]]]), nodata=1).close()
    band = '<PAMRasterBand band="1"><NoDataValue>2.00000000000000E+00</NoDataValue></PAMRasterBand>'
    Path("x.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    np.testing.assert_array_equal(raw("x.tif"), as_gdal_reads("x.tif"))
    np.testing.assert_array_equal(raw("x.tif")[0], [[1, np.nan]])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("colours", [1, 3])
def test_alpha_on_a_map_is_a_mask_or_a_band(cli, rng, dtype, layout, colours):
    values = rng.integers(0, 200, (colours + 1, 20, 35)).astype(dtype)
    values[-1] = (rng.random((20, 35)) > 0.3) * np.iinfo(dtype).max
    options = {"alpha": "yes", "photometric": "rgb" if colours == 3 else "minisblack", **layout}
    create(values, **options).close()
    np.testing.assert_array_equal(raw("x.tif"), as_gdal_reads("x.tif", list(range(1, colours + 1))))
    values[-1, -1, -1] = 100
    create(values, **options).close()
    np.testing.assert_array_equal(raw("x.tif"), values)


@pytest.mark.parametrize("extras", [["unspecified"], ["unspecified"] * 3, ["unassalpha", "unspecified"]])
def test_unspecified_samples_are_bands_anywhere(rng, extras):
    values = rng.integers(0, 256, (6, 7, 3 + len(extras)), np.uint8)
    tifffile.imwrite("x.tif", values, photometric="rgb", extrasamples=extras)
    np.testing.assert_array_equal(raw("x.tif"), values.transpose(2, 0, 1))


def test_the_nodata_option(cli):
    path = with_nodata_text(np.float32([[-9999, -1, 3]]), "-9999")
    for value, expected in [(-1, [-9999, np.nan, 3]), ("none", [-9999, -1, 3])]:
        np.testing.assert_array_equal(cli.maps("convert", path, "--nodata", value)[0, 0, 0], expected)
        np.testing.assert_array_equal(convtool.load(path, nodata=value)[0, 0, 0], expected)
    assert "neither `none` nor a number" in cli.error("convert", path, "--nodata", "low")
    Image.fromarray(np.uint8([[0, 51]])).save("x.png")
    np.testing.assert_allclose(convtool.load("x.png", nodata=0)[0, 0, 0], [np.nan, 0.2])


def test_small_rasters_in_one_table_keep_their_own_nodata(cli):
    for nodata in range(6):
        create(np.float32([[[1, 2]]]), f"{nodata}.tif", nodata=nodata).close()
    rows = cli.text("run", ".", "--gray", "--net", "flatten", "-o", "-").lower().splitlines()[1:]
    assert ["nan" in row for row in rows] == [False, True, True, False, False, False]
