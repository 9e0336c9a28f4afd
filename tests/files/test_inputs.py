import json
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import CAT, DATA, array, photo, pixels
from PIL import Image, ImageOps

import convtool
from convtool.terms import IMAGENET, LUMA


def assert_loads(path, expected, tolerance=1e-6, **options):
    """`expected` is (H, W) or (H, W, 3), from 0 to 1."""
    expected = np.broadcast_to(np.atleast_3d(expected), (*np.shape(expected)[:2], 3))
    loaded = convtool.load(path, **options)
    assert (loaded.dtype, loaded.shape) == (np.float32, (1, 3, *expected.shape[:2]))
    np.testing.assert_allclose(loaded[0].transpose(1, 2, 0), expected, atol=tolerance)


def over_white(colour, alpha):
    return colour * alpha + 1 - alpha


@pytest.fixture
def cat():
    return pixels(CAT)[100:148, 200:264]


def test_public_files(shared):
    expected = json.loads((shared / "formats" / "expected.json").read_text())
    wrong = []
    for name, right in expected.items():
        (x,), height, width = convtool.load(shared / "formats" / name), right["height"], right["width"]
        assert x.shape == (3, height, width), name
        places = [(height // 5, width * 2 // 3), (height // 2, width // 7), (height * 4 // 5, width * 3 // 7)]
        found = [x.mean((1, 2), float), *(x[:, row, column] for row, column in places)]
        if not np.allclose(found, [right["mean"], *right["pixels"]], rtol=0, atol=right["tolerance"]):
            wrong.append(name)
    assert (len(expected), wrong) == (194, [])


@pytest.mark.parametrize(
    ("kind", "mode", "options", "tolerance"),
    [
        *[(kind, mode, {}, 1e-6) for kind in ("PNG", "BMP", "TIFF", "PPM") for mode in ("1", "L", "RGB")],
        *[(kind, "P", {}, 1 / 255) for kind in ("PNG", "BMP", "TIFF", "GIF")],
        ("WEBP", "RGB", {"lossless": True}, 1e-6),
        ("AVIF", "RGB", {}, 1e-6),
        *[
            ("JPEG", mode, {"progressive": each}, 2 / 255)
            for mode in ("L", "RGB", "CMYK")
            for each in (False, True)
        ],
        ("TIFF", "RGB", {"compression": "tiff_lzw"}, 1e-6),
        ("TIFF", "RGB", {"compression": "jpeg"}, 2 / 255),
        ("TIFF", "YCbCr", {"compression": "jpeg"}, 2 / 255),
        ("TIFF", "1", {"compression": "group4"}, 1e-6),
        ("TIFF", "CMYK", {}, 1 / 255),
        ("TIFF", "LAB", {}, 0.03),
        ("TIFF", "YCbCr", {"compression": "tiff_lzw"}, 1.01 / 255),
    ],
)
def test_ordinary_files_whatever_their_name(cat, kind, mode, options, tolerance):
    Image.fromarray(cat).convert(mode).save("picture.XYZ", kind, **options)
    with Image.open("picture.XYZ") as image:
        assert_loads("picture.XYZ", np.asarray(image.convert("RGB")) / 255, tolerance)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["jpg", "png", "webp", "avif", "tif", "deep.png"])
def test_orientation(cat, kind, orientation):
    image = Image.fromarray(cat[..., 1].astype(np.uint16) * 257 if kind == "deep.png" else cat)
    exif = Image.Exif()
    exif[0x0112] = orientation
    image.info["exif"] = exif.tobytes()
    image.save(f"turned.{kind}", exif=exif, **({} if kind == "tif" else {"quality": 100}))
    expected = np.asarray(ImageOps.exif_transpose(image))
    assert_loads(
        f"turned.{kind}",
        expected / np.iinfo(expected.dtype).max,
        0.1 if kind in ("jpg", "webp", "avif") else 1e-6,
    )


@pytest.mark.parametrize("samples", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("kind", ["png", "tif"])
def test_depth_and_transparency(rng, kind, dtype, samples):
    stored = rng.integers(0, np.iinfo(dtype).max, (9, 7, samples), dtype)
    if kind == "png":
        Path("x.png").write_bytes(imagecodecs.png_encode(stored))
    else:
        extras = ["unassalpha"] * (samples % 2 == 0) or None
        tifffile.imwrite(
            "x.tif", stored.squeeze(), photometric="rgb" if samples > 2 else "minisblack", extrasamples=extras
        )
    values = stored / np.iinfo(dtype).max
    assert_loads(f"x.{kind}", values if samples % 2 else over_white(values[..., :-1], values[..., -1:]))


def test_what_lies_under_alpha_0_has_no_effect(cli, rng):
    for name in ("a.png", "b.png"):
        stored = np.full((20, 20, 4), 200, np.uint8)
        stored[5:, :, :3], stored[5:, :, 3] = rng.integers(0, 256, (15, 20, 3)), 0
        Image.fromarray(stored).save(name)
    np.testing.assert_array_equal(cli.maps("filter", "a.png"), cli.maps("filter", "b.png"))


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    "layout", [{}, {"planarconfig": "separate"}, {"tile": (16, 16), "compression": "zlib"}]
)
def test_tiff_types_and_layouts(rng, dtype, layout):
    top = 1 if "f" in dtype else np.iinfo(dtype).max
    stored = (rng.uniform(0 if "u" in dtype else -1, 0.99, (20, 35, 3)) * float(top)).astype(dtype)
    tifffile.imwrite(
        "x.tif",
        stored.transpose(2, 0, 1) if "planarconfig" in layout else stored,
        photometric="rgb",
        **layout,
    )
    assert_loads("x.tif", stored.astype(float) / top)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16])
def test_min_is_white(dtype):
    top = 1 if dtype is bool else np.iinfo(dtype).max
    tifffile.imwrite("x.tif", np.array([[0, 1, top]], dtype), photometric="miniswhite")
    assert_loads("x.tif", [[1, 1 - 1 / top, 0]])


@pytest.mark.parametrize("bits", [2, 4, 10, 12, 14, 24])
@pytest.mark.parametrize("order", ["<", ">"])
def test_packed_tiff(order, bits):
    values = [0x1234567 % 2**bits, 1, 2**bits - 1, 2]
    packed = int("".join(f"{value:0{bits}b}" for value in values), 2).to_bytes(bits // 2)
    if (bits, order) == (24, "<"):
        packed = b"".join(value.to_bytes(3, "little") for value in values)
    tags = {256: 4, 257: 1, 258: bits, 259: 1, 262: 1, 273: 8, 278: 1, 279: len(packed)}
    table = b"".join(struct.pack(f"{order}HHII", tag, 4, 1, value) for tag, value in tags.items())
    head = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HI", 42, 8 + len(packed))
    Path("x.tif").write_bytes(head + packed + struct.pack(f"{order}H", len(tags)) + table + bytes(4))
    assert_loads("x.tif", np.array([values]) / (2**bits - 1))


def test_premultiplied_tiff():
    tifffile.imwrite("x.tif", np.uint8([[[51, 0, 102, 102]]]), photometric="rgb", extrasamples=["assocalpha"])
    assert_loads("x.tif", [[[0.8, 0.6, 1]]])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"P6 2 1 65535\n" + struct.pack(">6H", *[1000] * 3, *[1001] * 3), [[1000 / 65535, 1001 / 65535]]),
        (b"P5\n# note\n2 1\n1023\n" + struct.pack(">2H", 1, 1023), [[1 / 1023, 1]]),
        (b"P3 1 1 1000\n1 2 1000\n", [[[0.001, 0.002, 1]]]),
        (b"P1 2 1\n1 0\n", [[0, 1]]),
        (b"Pf\n1 2\n-1.0\n" + struct.pack("<2f", 2.5, -1), [[-1], [2.5]]),
    ],
)
def test_pnm(content, expected):
    Path("x.pnm").write_bytes(content)
    assert_loads("x.pnm", expected)


@pytest.mark.parametrize("bits", [10, 12])
def test_deep_avif(rng, bits):
    stored = rng.integers(0, 2**bits, (16, 18, 3), np.uint16)
    Path("x.avif").write_bytes(imagecodecs.avif_encode(stored, level=100, bitspersample=bits))
    assert_loads("x.avif", stored / (2**bits - 1))


@pytest.mark.parametrize(("name", "turns"), [("ramp_turned.heic", -1), ("ramp_10bit.heic", 0)])
def test_heic(name, turns):
    ramp = np.tile(np.linspace(0.1, 0.9, 96), (64, 1))
    assert_loads(DATA / name, np.rot90(ramp, turns), 0.006 if turns else 0.0015)


def test_a_dim_16_bit_image_gives_a_readable_picture(cli):
    tifffile.imwrite("dim.tif", pixels(CAT).astype(np.uint16) + 100)
    assert np.ptp(cli.grid("convert", "dim.tif")) == 255


def test_loading_options(cli):
    cat = pixels(CAT)
    np.testing.assert_allclose(cli.maps("convert", CAT, "--gray")[0, 0], cat @ LUMA / 255, atol=1e-6)
    np.testing.assert_array_equal(cli.maps("convert", CAT, "--divide-by", 1)[0], cat.transpose(2, 0, 1))
    assert_loads(CAT, (cat / 255 - IMAGENET[0]) / IMAGENET[1], 1e-5, normalize="imagenet")
    assert_loads(CAT, cat / 127.5 - 1, normalize=(0.5, 0.5))


@pytest.mark.parametrize("size", [(7, 500), (224, 224), (1000, 90), (1, 1)])
def test_resize_is_bilinear_and_antialiased(size):
    planes = [
        Image.fromarray(plane).resize(size[::-1], Image.Resampling.BILINEAR)
        for plane in convtool.load(CAT)[0]
    ]
    assert_loads(CAT, np.dstack(planes), 1e-5, resize=size)


@pytest.mark.parametrize(
    ("shape", "dtype", "loaded", "divisor"),
    [
        ((5, 6), "f8", (1, 1, 5, 6), 1),
        ((5, 6), "i4", (1, 1, 5, 6), 1),
        ((5, 6), "u2", (1, 3, 5, 6), 65535),
        ((5, 6, 3), "u1", (1, 3, 5, 6), 255),
        ((4, 6, 3), "u1", (1, 4, 6, 3), 1),
        ((1, 2, 5, 6), ">f4", (1, 2, 5, 6), 1),
    ],
)
def test_npy_layouts(shape, dtype, loaded, divisor):
    np.save("x.npy", np.asfortranarray(np.full(shape, 9, dtype)))
    np.testing.assert_allclose(convtool.load("x.npy"), np.full(loaded, 9 / divisor, np.float32), strict=True)


def test_each_page_of_a_stack_is_a_job(cli, rng):
    stack = rng.random((3, 6, 7), np.float32)
    tifffile.imwrite("pages.tif", stack, photometric="minisblack")
    tifffile.imwrite("unlisted.tif", stack, imagej=True, truncate=True, metadata={"axes": "ZYX"})
    array("items.npy", stack[:, None])
    for name in ("pages.tif", "unlisted.tif", "items.npy"):
        written = cli.text("convert", name, "--format", "npy").split()
        assert written == [f"{Path(name).stem}_convert_f00{index}.npy" for index in range(3)]
        np.testing.assert_array_equal([np.load(path)[0, 0] for path in written], stack)
        np.testing.assert_array_equal(cli.maps("convert", name, "--frame", 2)[0, 0], stack[2])
        assert "no frame 3" in cli.error("convert", name, "--frame", 3, status=1)


def test_a_thumbnail_is_no_page(cli):
    with tifffile.TiffWriter("x.tif") as file:
        file.write(np.zeros((4, 4), np.uint8), subfiletype=1)
        file.write(np.zeros((40, 40), np.uint8))
    assert cli.maps("convert", "x.tif").shape == (1, 3, 40, 40)


@pytest.mark.parametrize("kind", ["gif", "png", "webp", "mpo"])
def test_an_animation_gives_its_first_frame(cli, kind):
    first, second = (Image.new("RGB", (16, 16), (level,) * 3) for level in (51, 204))
    first.save(f"x.{kind}", save_all=True, append_images=[second], lossless=True)
    np.testing.assert_allclose(cli.maps("convert", f"x.{kind}"), 0.2, atol=0.01)
    assert_loads(f"x.{kind}", np.full((16, 16), 0.8), 0.01, frame=1)
    assert len(cli.text("convert", f"x.{kind}", "--frame", "all").split()) == 2


@pytest.mark.parametrize(
    "kind", ["jpg", "png", "tif", "webp", "avif", "gif", "bmp", "ppm", "npy", "heic", "stack.tif"]
)
@pytest.mark.parametrize("share", [0.02, 0.7])
def test_a_truncated_file_is_named(cli, kind, share):
    path = Path(f"x.{kind}")
    if kind == "stack.tif":
        tifffile.imwrite(path, np.ones((9, 30, 30), np.uint8))
    elif kind == "heic":
        path.write_bytes((DATA / "ramp_10bit.heic").read_bytes())
    else:
        array(path, np.ones((40, 40))) if kind == "npy" else photo(path)
    path.write_bytes(path.read_bytes()[: max(12, int(path.stat().st_size * share))])
    assert f"{path}: truncated or damaged" in cli.error("convert", path, status=1)


def test_a_jpeg_cut_short_but_closed_is_named_and_stray_bytes_are_not(cli):
    photo("x.jpg", (200, 200))
    content = Path("x.jpg").read_bytes()
    Path("cut.jpg").write_bytes(content[:5000] + b"\xff\xd9")
    Path("stray.jpg").write_bytes(content[:-2] + bytes(40) + b"\xff\xd9 and a trailer")
    assert "truncated" in cli.error("convert", "cut.jpg", status=1)
    np.testing.assert_array_equal(convtool.load("stray.jpg"), convtool.load("x.jpg"))


@pytest.mark.parametrize(
    ("content", "words"), [(None, "no such file"), (b"", "empty"), (b"%!PS-Adobe-3.0 EPSF", "unsupported")]
)
def test_files_that_are_no_images(cli, content, words):
    if content is not None:
        Path("x.png").write_bytes(content)
    assert words in cli.error("filter", "x.png", status=1)


def test_limits_are_checked_from_the_header(cli):
    photo("x.png")
    content = bytearray(Path("x.png").read_bytes())
    content[16:24] = struct.pack(">II", 90_000, 90_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    Path("x.png").write_bytes(content)
    assert "--max-megapixels" in cli.error("pool", "x.png", status=1)
    assert "over the limit" in cli.error("pool", CAT, "--max-megapixels", 0.1, status=1)


def test_nothing_unpickles(cli):
    np.save("x.npy", np.array([{}], object))
    np.savez("x.npz", weights=np.array([{}], object))
    assert "pickled" in cli.error("convert", "x.npy", status=1)
    for name in ("x.npy", "x.npz"):
        assert "pickled" in cli.error("filter", CAT, "-k", name)


def test_a_108_megapixel_photo_needs_no_option(cli):
    Image.new("L", (12_000, 9_000), 51).save("big.jpg")
    np.testing.assert_allclose(cli.maps("pool", "big.jpg", "--size", 3000), np.full((1, 3, 3, 4), 0.2))
