import numpy as np
import pytest
from conftest import CAT, DATA, pixels
from PIL import Image, ImageOps

import convtool


def as_tensor(image):
    return np.asarray(image).transpose(2, 0, 1)[None] / 255


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "nearest"])
@pytest.mark.parametrize("size", [(64, 100), (400, 500)])
def test_resampling_is_pillows(cli, method, size):
    planes = [Image.fromarray(plane) for plane in convtool.load(CAT)[0]]
    expected = [plane.resize(size[::-1], Image.Resampling[method.upper()]) for plane in planes]
    maps = cli.maps("convert", CAT, "--resize", "x".join(map(str, size)), "--resample", method)
    np.testing.assert_allclose(maps[0], np.array(expected), atol=1e-5)


def test_crop_and_pad_keep_the_proportions(cli):
    cat = Image.fromarray(pixels(CAT))
    cropped = cat.resize((150, 100), Image.Resampling.BILINEAR).crop((25, 0, 125, 100))
    padded = ImageOps.expand(cat.resize((100, 67), Image.Resampling.BILINEAR), (0, 16, 0, 17))
    for fit, expected in [("crop", cropped), ("pad", padded)]:
        maps = cli.maps("convert", CAT, "--resize", 100, "--fit", fit)
        np.testing.assert_allclose(maps, as_tensor(expected), atol=1.01 / 255)


def test_invert_and_bgr(cli):
    maps = cli.maps("convert", CAT, "--invert", "--bgr", "--divide-by", 1)
    np.testing.assert_array_equal(maps[0], 255 - pixels(CAT).transpose(2, 0, 1)[::-1])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [1, 0.8, 0.88]),
        ("--alpha black", [0.2, 0, 0.08]),
        ("--alpha ignore", [1, 0, 0.4]),
        ("--alpha channel", [1, 0, 0.4, 0.2]),
        ("--alpha channel --gray", [0.299 + 0.4 * 0.114, 0.2]),
    ],
)
def test_alpha(cli, options, expected):
    Image.new("RGBA", (1, 1), (255, 0, 102, 51)).save("x.png")
    np.testing.assert_allclose(cli.maps("convert", "x.png", *options.split()).ravel(), expected, atol=1e-6)


def test_missing_pixels_leave_a_photo_its_brightness(cli):
    cat = pixels(CAT)
    np.testing.assert_array_equal(cli.grid("convert", CAT, "--nodata", 100), np.where(cat == 100, 0, cat))


@pytest.mark.parametrize("strip_bytes", [1 << 14, 3 << 20])
def test_nearest_takes_pillows_pixels(small_strips, rng, strip_bytes):
    small_strips(strip_bytes)
    sizes = [(224, 224), *rng.integers(1, 700, (25, 2)).tolist()]
    with Image.open(path := DATA / "cases" / "photos" / "stripes512.png") as stripes:
        expected = np.asarray(stripes.convert("RGB").resize((224, 224), Image.Resampling.NEAREST))
    np.testing.assert_array_equal(
        convtool.load(path, resize=224, resample="nearest", divide_by=1)[0].transpose(1, 2, 0), expected
    )
    image = Image.fromarray(rng.integers(0, 256, (512, 360), np.uint8))
    image.save("noise.png")
    for height, width in sizes:
        loaded = convtool.load("noise.png", resize=(height, width), resample="nearest", divide_by=1)
        np.testing.assert_array_equal(loaded[0, 0], image.resize((width, height), Image.Resampling.NEAREST))
