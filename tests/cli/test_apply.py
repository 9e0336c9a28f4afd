"""The picture back, as what it was."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import CAT, DATA, photo, pixels
from PIL import Image, ImageCms
from scipy import ndimage
from skimage import filters

import convtool
from convtool.cli.commands import run_command


def apply(*arguments):
    assert run_command(["apply", "-qf", *map(str, arguments)]) == 0


def each_plane(function, image, *arguments, **options):
    return np.dstack([function(image[..., at].astype(float), *arguments, **options) for at in range(3)])


def blur(plane, sigma):
    return ndimage.gaussian_filter(plane, sigma, mode="nearest")


def magnitude(plane):
    return np.hypot(*(ndimage.sobel(plane, axis, mode="nearest") for axis in (0, 1)))


@pytest.mark.parametrize(
    ("net", "expected"),
    [
        ("conv:gaussian,3", lambda plane: blur(plane, 3)),
        ("conv:gaussian,20", lambda plane: blur(plane, 20)),
        ("conv:unsharp,2", lambda plane: 2 * plane - blur(plane, 2)),
        ("median:5", lambda plane: ndimage.median_filter(plane, 5, mode="nearest")),
        ("conv:sobel combine:magnitude", magnitude),
        ("pool:5", lambda plane: ndimage.grey_dilation(plane, 5)),
        ("pool:3,method=min", lambda plane: ndimage.grey_erosion(plane, 3)),
        ("threshold:otsu,binary", lambda plane: 255 * (plane >= filters.threshold_otsu(plane))),
        ("conv:box,mode=valid,stride=2", lambda plane: ndimage.uniform_filter(plane, 3)[1:-1:2, 1:-1:2]),
    ],
)
def test_agrees_with_scipy_and_scikit_image(net, expected):
    apply(CAT, "--net", net)
    right = each_plane(expected, pixels(CAT)).clip(0, 255)
    np.testing.assert_allclose(pixels("chelsea_apply.png"), right, atol=0.501, rtol=0)


def test_public_files_come_back_as_they_were(shared):
    names = json.loads((shared / "formats" / "expected.json").read_text())
    paths = [shared / "formats" / name for name in names if name.endswith((".png", ".tif", ".tiff"))]
    for path in paths:
        apply(path, "-k", "identity", "-o", out := f"out{path.suffix}")
        written = (
            imagecodecs.png_decode(Path(out).read_bytes())
            if out == "out.png"
            else tifffile.imread(out, key=0)
        )
        step = 1 / np.iinfo(written.dtype).max if written.dtype.kind in "iu" else 0
        np.testing.assert_allclose(convtool.load(out), convtool.load(path), 0, step / 2, err_msg=path.name)
    assert len(paths) > 100


@pytest.mark.parametrize("samples", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_keeps_its_depth_and_planes(rng, dtype, samples):
    stored = rng.integers(1, np.iinfo(dtype).max, (20, 30, samples), dtype).squeeze()
    Path("x.png").write_bytes(imagecodecs.png_encode(stored))
    apply("x.png", "-k", "identity")
    np.testing.assert_array_equal(
        imagecodecs.png_decode(Path("x_apply.png").read_bytes()), stored, strict=True
    )


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("kind", ["tif", "npy"])
def test_type_and_units_are_kept_and_integers_clipped(rng, kind, dtype):
    stored = rng.integers(0, 100, (20, 30)).astype(dtype)
    (tifffile.imwrite if kind == "tif" else np.save)(f"x.{kind}", stored)
    apply(f"x.{kind}", "-k", "sharpen")
    expected = stored - ndimage.laplace(stored.astype(float), mode="nearest")
    if dtype[0] != "f":
        expected = expected.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    written = (tifffile.imread if kind == "tif" else np.load)(f"x_apply.{kind}")
    np.testing.assert_array_equal(written, expected.astype(dtype), strict=True)


def test_12_bits_stay_12_bits(rng):
    tifffile.imwrite("x.tif", stored := rng.integers(0, 4096, (8, 10), np.uint16), bitspersample=12)
    apply("x.tif", DATA / "cases" / "12bit.jpg", "-k", "identity")
    np.testing.assert_array_equal(convtool.load("x_apply.tif", divide_by=1)[0, 0], stored)
    np.testing.assert_array_equal(convtool.load("x_apply.tif"), convtool.load("x.tif"))
    assert imagecodecs.jpeg8_decode(Path("12bit_apply.jpg").read_bytes()).max() > 255


def test_each_file_keeps_its_format(cli):
    for name in ("a.JPEG", "b.png", "c.webp", "d.tiff", "e.bmp", "f.gif"):
        photo(f"in/{name}")
    shutil.copy("in/b.png", "in/g.jpg")
    written = cli.text("apply", "in", "-k", "box", "-o", "out/").split()
    assert [Path(path).suffix for path in written] == [
        ".JPEG",
        ".png",
        ".webp",
        ".tiff",
        ".png",
        ".png",
        ".png",
    ]
    for path, kind in zip(written, ["JPEG", "PNG", "WEBP", "TIFF", "PNG", "PNG", "PNG"], strict=True):
        with Image.open(path) as image:
            assert (image.format, image.size, image.mode) == (kind, (50, 40), "RGB")
    assert cli.text("apply", "in", "-k", "box", "-o", "out/", "--skip-existing") == ""
    assert "another recipe" in cli.error(
        "apply", "in", "-k", "box", "-o", "out/", "--skip-existing", "--quality", 50
    )
    assert (
        cli("apply", "-", "-k", "box", "-o", "-", stdin=Path("in/a.JPEG").read_bytes()).stdout[:2]
        == b"\xff\xd8"
    )


def test_quality():
    sizes = []
    for quality in (30, 95):
        apply(CAT, "-k", "identity", "--quality", quality, "-o", "x.jpg")
        sizes.append(os.path.getsize("x.jpg"))
    assert sizes[0] < sizes[1] / 3 and np.abs(pixels("x.jpg") - pixels(CAT).astype(int)).mean() < 2
    Image.fromarray(pixels(CAT)).save("x.webp", lossless=True)
    apply("x.webp", "-k", "identity")
    np.testing.assert_array_equal(pixels("x_apply.webp"), pixels(CAT))


@pytest.mark.parametrize("kind", ["jpg", "png", "webp", "tif"])
def test_the_profile_stays_and_private_metadata_goes(kind):
    profile, exif = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), Image.Exif()
    exif.update({0x0112: 6, 315: "secret artist"})
    extras = {} if kind in ("png", "tif") else {"xmp": b"<x>secret place</x>"}
    Image.fromarray(pixels(CAT)).save(f"x.{kind}", icc_profile=profile, exif=exif, dpi=(300, 150), **extras)
    for options in ([], ["--keep-metadata"]):
        apply(f"x.{kind}", "-k", "identity", *options)
        content = Path(f"x_apply.{kind}").read_bytes()
        assert (b"secret artist" in content, b"secret place" in content) == (
            bool(options),
            bool(options and extras),
        )
        with Image.open(f"x_apply.{kind}") as image:
            assert (image.size, image.info["icc_profile"]) == ((300, 451), profile)
            assert kind == "webp" or image.info["dpi"] == pytest.approx((150, 300), abs=0.1)
        levels_apart = 255 * abs(convtool.load(f"x_apply.{kind}") - convtool.load(f"x.{kind}"))
        # Only the lossy formats may change a pixel, by coding it again.
        assert levels_apart.mean() < 2 if kind in ("jpg", "webp") else not levels_apart.any()


def test_a_logo_gets_a_soft_edge_and_no_fringe():
    logo = pixels(DATA / "cases" / "white_logo.png")
    apply(DATA / "cases" / "white_logo.png", "-k", "gaussian")
    after = pixels("white_logo_apply.png")
    np.testing.assert_allclose(after[..., 3], blur(logo[..., 3].astype(float), 1), atol=0.501)
    assert (after[after[..., 3] > 0, :3] == 255).all()


def test_a_blur_weighs_colours_by_their_opacity(rng):
    stored = rng.integers(0, 256, (30, 40, 4), np.uint8)
    Image.fromarray(stored).save("x.png")
    apply("x.png", "-k", "gaussian:2")
    opacity = stored[..., 3].astype(float)
    expected = each_plane(lambda plane: blur(plane * opacity, 2) / blur(opacity, 2), stored)
    np.testing.assert_allclose(pixels("x_apply.png")[..., :3], expected, atol=0.501)


@pytest.mark.parametrize(
    "net",
    [
        "conv:sharpen",
        "median:3",
        "pool:3",
        "pool:3,method=min",
        "conv:unsharp,2 median:5",
        "conv:box,stride=2",
        "threshold",
    ],
)
def test_what_cannot_be_seen_lends_no_colour(rng, net):
    stored = rng.integers(0, 256, (30, 40, 4), np.uint8)
    stored[..., 3] = np.where(rng.random((30, 40)) < 0.3, 0, 255)
    stored[stored[..., 3] > 0, :3] = 90, 120, 150
    Image.fromarray(stored).save("x.png")
    apply("x.png", "--net", net)
    after = pixels("x_apply.png")
    assert (after[after[..., 3] > 0, :3] == (90, 120, 150)).all()
    assert "stride" in net or (after[..., 3] == stored[..., 3]).all()


def test_an_array_has_no_nodata_tag_and_gets_nan():
    apply(DATA / "cases" / "dem_nodata.tif", "-k", "identity", "-o", "x.npy")
    np.testing.assert_array_equal(
        np.load("x.npy")[..., 0], convtool.load(DATA / "cases" / "dem_nodata.tif")[0, 0]
    )


def test_a_median_of_the_valid_pixels(rng):
    x = rng.random((20, 30), np.float32)
    x[rng.random(x.shape) < 0.2] = np.nan
    tifffile.imwrite("x.tif", x)
    apply("x.tif", "--net", "median:3")
    windows = np.sort(
        np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, "edge"), (3, 3)).reshape(20, 30, 9)
    )
    middle = np.take_along_axis(windows, np.isfinite(windows).sum(2, keepdims=True) // 2, 2)[..., 0]
    np.testing.assert_array_equal(tifffile.imread("x_apply.tif"), np.where(np.isnan(x), np.nan, middle))


@pytest.mark.parametrize(
    ("name", "output", "words"),
    [
        ("white_logo.png", "x.jpg", "cannot hold transparency or missing pixels; write .png"),
        ("grey.tif", "x.webp", "cannot hold a depth of 16 bits; write .png"),
        ("dem_nodata.tif", "x.png", "cannot hold samples of float32; write .tif"),
        ("rgbn_default.tif", "x.png", "cannot hold 4 bands; write .tif"),
    ],
)
def test_a_format_that_would_lose_something_is_refused(cli, name, output, words):
    assert words in cli.error("apply", DATA / "cases" / name, "-k", "box", "-o", output, status=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "either -k"),
        ("-k sobel", "must come out as one map"),
        ("--net flatten", "must come out as one map"),
        ("-k blur", "'gaussian'"),
        ("-k mr8", "combine max,every=6"),
        ("--net median:3 --stride 2", "put it in a layer"),
        ("-k box -o x.csv", "a picture is written as"),
    ],
)
def test_bad_usage(cli, options, words):
    assert words in cli.error("apply", CAT, *options.split())


def test_filter_points_to_apply_on_a_terminal(cli):
    ours, theirs = pty.openpty()
    for kernel in ("sobel", "gaussian:2"):
        cli.start("convtool", "filter", CAT, "-fk", kernel, stdout=subprocess.DEVNULL, stderr=theirs).wait()
    (line,) = os.read(ours, 1 << 16).decode().splitlines()
    os.close(ours), os.close(theirs)
    assert "convtool apply -k gaussian:2" in line


def test_the_most_layers_on_a_picture_with_alpha(rng):
    stored = np.dstack([np.full((9, 9, 3), 90, np.uint8), rng.integers(1, 256, (9, 9), np.uint8)])
    Image.fromarray(stored).save("x.png")
    apply("x.png", "--net", "conv:identity median:3 conv:box pool:3 " * 50)
    assert (pixels("x_apply.png")[..., :3] == 90).all()


@pytest.mark.parametrize("option", ["--bias 0", "--bias 1", "--padding 0", "--unit-sum"])
def test_an_option_of_kernels_is_refused_with_a_network(cli, option):
    """Even a value of zero would otherwise be ignored without a word."""
    photo("a.png")
    error = cli.error("apply", "a.png", "--net", "conv:1,3", *option.split())
    assert f"{option.split()[0]} does not go with --net" in error
