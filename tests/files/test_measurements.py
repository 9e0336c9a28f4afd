"""Measurements keep their units, and come back from `apply` in a type that holds the result. GDAL is the
judge."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from conftest import DATA, ROOT, pixels
from scipy import ndimage

import convtool
from convtool.cli.commands import run_command

pytestmark = pytest.mark.filterwarnings("ignore:::rasterio", "ignore:::affine")
RASTERS = DATA / "cases" / "rasters"
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_100_000)}


def run(*arguments, out="out.tif"):
    assert run_command([*map(str, arguments), "-qf", "-o", out]) == 0
    return out


def raster(values, scales=None, offsets=None, **options):
    count, height, width = values.shape
    with rasterio.open(
        "in.tif", "w", "GTiff", width, height, count, dtype=values.dtype, **PLACE, **options
    ) as file:
        file.write(values)
        file.scales, file.offsets = scales or [1] * count, offsets or [0] * count
    return "in.tif"


def in_units(path):
    """What a GIS shows: the scaled values, with NaN for missing pixels."""
    with rasterio.open(path) as file:
        stored = file.read(masked=True).astype(float).filled(np.nan)
        return stored * np.reshape(file.scales, (-1, 1, 1)) + np.reshape(file.offsets, (-1, 1, 1))


def each_band(function, values, *arguments, **options):
    return np.stack([function(band, *arguments, mode="nearest", **options) for band in values])


def test_heights_stay_in_metres(cli):
    pooled = cli.maps("pool", RASTERS / "dem_int16.tif", "--size", 5, "--method", "mean")
    expected = in_units(RASTERS / "dem_int16.tif").reshape(8, 5, 10, 5).mean((1, 3))
    np.testing.assert_allclose(pooled[0, 0], expected, rtol=1e-6)
    assert (round(pooled.min()), round(pooled.max())) == (156, 281)


def test_the_manuals_terrain_recipes_on_integers():
    heights = in_units(path := ROOT / "sample_images" / "heights.tif")[0]
    slope = in_units(run("filter", path, "-k", "sobel", "--combine", "magnitude"))[0]
    expected = np.hypot(ndimage.sobel(heights, 0), ndimage.sobel(heights, 1))[1:-1, 1:-1]
    expected[np.isnan(heights[1:-1, 1:-1])] = np.nan
    np.testing.assert_allclose(slope, expected, rtol=1e-6)
    roughness = in_units(run("pool", path, "--size", 5, "--stride", 1, "--mode", "same", "--method", "std"))[
        0
    ]
    windows = np.lib.stride_tricks.sliding_window_view(heights, (5, 5))
    np.testing.assert_allclose(roughness[2:-2, 2:-2], windows.std((2, 3)), rtol=1e-4)


def test_scale_and_offset_are_applied_and_the_band_keeps_its_name():
    with rasterio.open(run("filter", RASTERS / "scaled.tif", "-k", "identity", "--mode", "same")) as out:
        assert (out.descriptions, out.units, out.scales, out.offsets) == (("temp",), ("K",), (1,), (0,))
    np.testing.assert_allclose(in_units("out.tif"), in_units(RASTERS / "scaled.tif"), rtol=1e-7)
    assert np.float32(15.1) in convtool.load(RASTERS / "scaled.tif")
    with rasterio.open(run("filter", RASTERS / "scaled.tif", "-k", "sobel", "--activation", "tanh")) as out:
        assert (out.descriptions, out.units) == (("temp sobel-x", "temp sobel-y"), (None, None))


def test_each_band_has_its_own_scale_and_name():
    raster(np.full((3, 4, 4), 100, np.uint16), [0.5, 2, 1], [1, 0, -200], photometric="rgb")
    with rasterio.open("in.tif", "r+") as file:
        file.descriptions = ("red & <IR>", "grün", None)
    np.testing.assert_array_equal(convtool.load("in.tif")[0], in_units("in.tif"))
    for command in (["pool"], ["apply", "-k", "box"]):
        with rasterio.open(run(command[0], "in.tif", *command[1:])) as out:
            assert out.descriptions[:2] == ("red & <IR>", "grün")
        assert in_units("out.tif")[:, 0, 0].tolist() == [51, 200, -100]


def test_divide_by_gives_the_stored_values(cli):
    stored = tifffile.imread(RASTERS / "scaled.tif")
    np.testing.assert_array_equal(
        cli.maps("convert", RASTERS / "scaled.tif", "--divide-by", 2)[0, 0], stored / 2
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["filter"],
        ["filter", "-k", "bank.npz"],
        ["filter", "-k", "bank.txt"],
        ["filter", "-k", "w.safetensors"],
        ["run", "--net", "conv:gaussian flatten dense:3"],
        ["run", "--net", "conv:key=conv", "--weights", "w.safetensors"],
        ["run", "--net", "pool:2", "--then", "conv:2,3"],
        ["run", "--model", DATA / "digits.onnx"],
        ["run", "--model", DATA / "model_v1.safetensors"],
    ],
)
def test_random_and_trained_weights_get_0_to_1(capsys, rng, arguments):
    from safetensors.numpy import save_file

    stored = rng.integers(0, 30_000, (1, 20, 20), np.int16)
    raster(stored, [0.1], [5])
    tifffile.imwrite("plain.tif", stored[0])
    save_file({"conv.weight": rng.normal(size=(2, 3, 3, 3)).astype(np.float32)}, "w.safetensors")
    run_command(["bank", "save", "bank.npz", "--filters", "2", "--size", "3"])
    capsys.readouterr()
    run_command(["bank", "show", "-k", "bank.npz"])
    Path("bank.txt").write_text(capsys.readouterr().out)
    measured, plain = (np.load(run(*arguments, path, out="x.npy")) for path in ("in.tif", "plain.tif"))
    np.testing.assert_array_equal(measured, plain)


def test_a_photo_on_a_map_and_a_plain_tiff_are_pictures():
    raster(np.full((3, 4, 4), 51, np.uint8), photometric="rgb")
    tifffile.imwrite("plain.tif", np.full((4, 4), 13107, np.uint16))
    for path in ("in.tif", "plain.tif"):
        np.testing.assert_allclose(convtool.load(path), 0.2)


def sharpened(values):
    return values - each_band(ndimage.laplace, values)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "float32"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.5, 0), (0.25, -10), (-1, 3)])
@pytest.mark.parametrize(
    ("net", "keeps_range", "expected"),
    [
        ("conv:gaussian,1", True, lambda x: each_band(ndimage.gaussian_filter, x, 1)),
        ("median:3", True, lambda x: each_band(ndimage.median_filter, x, 3)),
        ("pool:3", True, lambda x: each_band(ndimage.maximum_filter, x, 3)),
        ("threshold:20", None, lambda x: np.where(x < 20, 0, x)),
        ("conv:sharpen", False, sharpened),
        ("conv:'300'", False, lambda x: 300 * x),
        ("conv:sharpen abs pool:3", False, lambda x: each_band(ndimage.maximum_filter, abs(sharpened(x)), 3)),
    ],
)
def test_apply_gives_the_result_in_its_units(rng, dtype, scale, offset, net, keeps_range, expected):
    raster(rng.integers(0, 256, (2, 12, 14)).astype(dtype), [scale] * 2, [offset] * 2)
    keeps_type = scale > 0 and (keeps_range or (keeps_range is None and not offset))
    with rasterio.open(run("apply", "in.tif", "--net", net)) as out:
        assert out.dtypes[0] == (dtype if keeps_type else "float32")
    rounding = 0.5 * scale if keeps_type and dtype != "float32" else 0
    np.testing.assert_allclose(in_units("out.tif"), expected(in_units("in.tif")), atol=rounding + 1e-4)


def test_a_binary_result_has_8_bits_and_the_same_missing_pixels():
    before = in_units(RASTERS / "nodata0.tif")
    with rasterio.open(run("apply", RASTERS / "nodata0.tif", "--net", "threshold:otsu,binary pool:1")) as out:
        mask = out.read(masked=True)
    assert (mask.dtype, set(mask.compressed()), mask.mask.sum()) == (np.uint8, {0, 255}, 9)
    np.testing.assert_array_equal(mask.mask, np.isnan(before))
    assert before[mask.filled(1) == 0].max() < before[mask.filled(1) == 255].min()


@pytest.mark.parametrize("is_placed", [True, False])
@pytest.mark.parametrize(("dtype", "nodata"), [("int16", 0), ("int16", 2), ("float32", 0), ("float32", 2)])
@pytest.mark.parametrize(
    "net", ["conv:box,3", "conv:laplacian", "threshold:mean", "threshold:mean,binary", "relu"]
)
def test_no_valid_pixel_comes_out_as_nodata(rng, is_placed, dtype, nodata, net):
    stored = (nodata + rng.choice([-1, 1], (30, 30))).astype(dtype)
    stored[::7, ::7] = nodata
    if is_placed:
        raster(stored[None], nodata=nodata)
    else:
        tifffile.imwrite("in.tif", stored, extratags=[(42113, "s", 0, str(nodata))])
    run("apply", "in.tif", "--net", net)
    np.testing.assert_array_equal(np.isnan(in_units("out.tif")[0]), stored == nodata)
    np.testing.assert_array_equal(np.isnan(convtool.load("out.tif")[0, 0]), stored == nodata)


def test_a_mean_that_is_the_nodata_value_moves_towards_the_true_one():
    raster(np.int16([[[-1, -1, 1, 1]]]), nodata=0)
    assert tifffile.imread(run("apply", "in.tif", "-k", "box:3")).tolist() == [[-1, -1, 1, 1]]


@pytest.mark.parametrize("net", ["conv:laplacian", "threshold:mean,binary", "median:3"])
@pytest.mark.parametrize("internal", [True, False])
def test_a_mask_stays_whatever_the_type(rng, net, internal):
    valid = rng.random((12, 14)) > 0.2
    raster(rng.integers(0, 999, (2, 12, 14), np.uint16))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), rasterio.open("in.tif", "r+") as file:
        file.write_mask(valid)
    np.testing.assert_array_equal(np.isnan(in_units(run("apply", "in.tif", "--net", net))), [~valid] * 2)


def test_an_array_gets_the_units_and_nan():
    raster(np.int16([[[10, -5, 30]]]), [0.5], [1], nodata=-5)
    array = np.load(run("apply", "in.tif", "-k", 1, out="x.npy"))
    np.testing.assert_array_equal(array.ravel(), np.float32([6, np.nan, 16]), strict=True)


def test_a_png_is_refused_where_it_would_lose_the_units(cli):
    raster(np.full((1, 4, 4), 7, np.uint16), [0.5])
    assert "write .tif" in cli.error("apply", "in.tif", "-k", "box", "-o", "x.png", status=1)


def test_samples_of_11_bits_stay_as_stored():
    stored = tifffile.imread(RASTERS / "nbits11.tif")
    np.testing.assert_array_equal(in_units(run("apply", RASTERS / "nbits11.tif", "-k", 1))[0], stored)
    np.testing.assert_array_equal(pixels(run("apply", RASTERS / "nbits11.tif", "-k", 1, out="x.png")), stored)
    tifffile.imwrite("picture.tif", stored, bitspersample=11)
    np.testing.assert_array_equal(tifffile.imread(run("apply", "picture.tif", "-k", 1)), stored)
    np.testing.assert_array_equal(convtool.load("out.tif"), convtool.load("picture.tif"))


def test_integers_that_float32_would_round_come_back_as_float32():
    written = tifffile.imread(run("apply", RASTERS / "i32.tif", "-k", "identity"))
    np.testing.assert_array_equal(written, np.full((9, 9), 123456789, np.float32), strict=True)
    written = tifffile.imread(run("apply", RASTERS / "u64.tif", "-k", "identity"))
    np.testing.assert_array_equal(written, np.ones((9, 9), np.uint64), strict=True)
    stack = np.uint32([1, 2**24 + 1]).repeat(25).reshape(2, 5, 5)
    tifffile.imwrite("stack.tif", stack)
    np.testing.assert_array_equal(
        tifffile.imread(run("apply", "stack.tif", "-k", 1)), np.float32(stack), strict=True
    )


def test_a_huge_nodata_value_does_not_change_the_type():
    raster(stored := np.int32([[[2**24, -(2**31), 5]]]), nodata=-(2**31))
    np.testing.assert_array_equal(tifffile.imread(run("apply", "in.tif", "-k", 1)), stored[0], strict=True)


def test_red_green_and_blue_stay_so_beside_a_fourth_band():
    with rasterio.open(run("apply", RASTERS / "rgbn.tif", "-k", 1)) as out:
        assert [each.name for each in out.colorinterp] == ["red", "green", "blue", "undefined"]
    np.testing.assert_array_equal(in_units("out.tif"), in_units(RASTERS / "rgbn.tif"))


def test_an_alpha_of_255_in_16_bits_is_a_mask():
    before = tifffile.imread(RASTERS / "alpha255_16bit.tif")
    after = tifffile.imread(run("apply", RASTERS / "alpha255_16bit.tif", "-k", "gaussian"))
    np.testing.assert_array_equal(after, before)
    assert after[0, 6, 0] == 5000


def test_a_palette_is_only_for_display():
    raster(stored := np.uint8([[[1, 1, 3, 1, 1, 2, 2]]]))
    with rasterio.open("in.tif", "r+") as file:
        file.write_colormap(1, {1: (255, 0, 0), 2: (0, 99, 0), 3: (0, 0, 255)})
    np.testing.assert_array_equal(convtool.load("in.tif")[0, :1], stored)
    with rasterio.open(run("apply", "in.tif", "--net", "median:3")) as out:
        assert (out.read().ravel().tolist(), out.colormap(1)[2]) == ([1, 1, 1, 1, 1, 2, 2], (0, 99, 0, 255))
    assert (255 * convtool.load(run("apply", "in.tif", "-k", 1, out="x.png"))[0, :, 0, -1]).tolist() == [
        0,
        99,
        0,
    ]


@pytest.mark.parametrize("keep", [[], ["--keep-metadata"]])
def test_old_statistics_are_never_kept(keep):
    with rasterio.open(run("apply", RASTERS / "stats.tif", "-k", "gaussian:3", *keep)) as out:
        assert out.tags(1) == {}


def test_gdals_notes_are_private():
    assert b"private" not in Path(run("apply", RASTERS / "notes.tif", "-k", "box")).read_bytes().lower()
    with rasterio.open(run("apply", RASTERS / "notes.tif", "-k", "box", "--keep-metadata")) as out:
        assert (out.tags()["AUTHOR"], out.tags()["SOURCE"]) == ("PRIVATE", "clients/private.las")


def test_uncompressed_tiles_that_are_cut_are_named(cli):
    assert "truncated or damaged TIFF" in cli.error("convert", RASTERS / "cut_tiles.tif", status=1)


@pytest.mark.parametrize("coding", ["lerc", "lerc_zstd", "lerc_deflate"])
@pytest.mark.parametrize("layout", [{"blockysize": 8}, {"tiled": True, "blockxsize": 16, "blockysize": 16}])
@pytest.mark.parametrize(("bands", "interleave"), [(1, "band"), (2, "band"), (2, "pixel")])
@pytest.mark.parametrize("is_shared", [True, False])
def test_nan_in_lerc_is_missing(rng, coding, layout, bands, interleave, is_shared):
    if interleave == "pixel" and not is_shared and not rasterio.env.GDALVersion.runtime().at_least("3.10"):
        pytest.skip("this GDAL loses values where interleaved bands have NaN in different places")
    values = rng.random((bands, 35, 40), np.float32)
    np.copyto(values, np.nan, where=rng.random((1 if is_shared else bands, 35, 40)) < 0.2)
    values[:, :16, :16], values[:, 16:32] = np.nan, 1
    raster(values, nodata=np.nan, compress=coding, interleave=interleave, **layout)
    np.testing.assert_array_equal(convtool.load("in.tif")[0, :bands], values)


@pytest.mark.parametrize("kernel", ["identity", "sharpen"])
def test_an_orthophoto_keeps_its_soft_alpha(kernel):
    values = np.full((4, 6, 8), 90, np.uint8)
    values[3] = [0, 0, 0, 99, 255, 255, 255, 255]
    with rasterio.open(run("apply", raster(values, photometric="rgb", alpha="yes"), "-k", kernel)) as out:
        assert out.colorinterp[3].name == "alpha"
        np.testing.assert_array_equal(out.read()[:, :, 3:], values[:, :, 3:])
        np.testing.assert_array_equal(out.read(4), values[3])


def test_scaled_bytes_are_a_measurement_even_as_rgb():
    raster(np.full((3, 4, 4), 50, np.uint8), [0.01] * 3, photometric="rgb")
    np.testing.assert_allclose(convtool.load("in.tif"), 0.5)


def test_a_model_in_format_1_still_gets_an_alpha_of_255_as_a_band():
    tifffile.imwrite(
        "bands.tif",
        tifffile.imread(RASTERS / "alpha255_16bit.tif"),
        photometric="rgb",
        extrasamples=["unspecified"],
    )
    masked, bands = (
        np.load(run("run", path, "--model", DATA / "model_v1.safetensors", out="x.npy"))
        for path in (RASTERS / "alpha255_16bit.tif", "bands.tif")
    )
    assert np.isfinite(masked).all() and masked.tolist() == bands.tolist()


@pytest.mark.parametrize("net", ["median:3", "conv:sharpen", "threshold:20,binary"])
def test_a_stack_whose_tags_are_only_on_its_first_page(rng, net):
    stored = rng.integers(1, 99, (5, 8, 9), np.uint16)
    stored[:, 2, 2] = 0
    notes = '<GDALMetadata><Item name="SCALE" sample="0" role="scale">0.5</Item></GDALMetadata>'
    place = [(33550, "d", 3, (1, 1, 0), True), (33922, "d", 6, (0, 0, 0, 5, 5, 0), True)]
    tifffile.imwrite(
        "stack.tif", stored, extratags=[*place, (42112, "s", 0, notes, True), (42113, "s", 0, "0", True)]
    )
    run("apply", "stack.tif", "--net", net, out="stack_out.tif")
    for frame, page in enumerate(stored):
        expected = in_units(run("apply", raster(page[None], [0.5], nodata=0), "--net", net))[0]
        np.testing.assert_array_equal(convtool.load("stack_out.tif", frame=frame)[0, 0], expected)
        np.testing.assert_array_equal(in_units(f"GTIFF_DIR:{frame + 1}:stack_out.tif")[0], expected)
