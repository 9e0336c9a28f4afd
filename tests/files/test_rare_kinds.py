"""Kinds of each format that its usual library reads wrongly, or not at all."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import DATA, pixels
from PIL import Image

import convtool

CASES = DATA / "cases"
SOURCE = pixels(CASES / "source.png")


def loaded(path, **options):
    return convtool.load(path, **options)[0].transpose(1, 2, 0)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("animated_10bit.avif", 0.002), ("planar_ycbcr.tif", 0.05), ("12bit.jpg", 0.1)]
)
def test_files_of_one_picture(cli, name, tolerance):
    np.testing.assert_allclose(
        cli.maps("convert", CASES / name)[0].transpose(1, 2, 0), SOURCE / 255, atol=tolerance
    )


@pytest.mark.parametrize("samples", [1, 3, 4])
@pytest.mark.parametrize("bits", [10, 12])
def test_each_frame_of_a_deep_avif(rng, bits, samples):
    stored = rng.integers(0, 2**bits, (3, 16, 18, samples), np.uint16)
    stored[..., 3:] = 2**bits - 1
    Path("x.avif").write_bytes(imagecodecs.avif_encode(stored, level=100, bitspersample=bits, speed=10))
    for frame, expected in enumerate(stored):
        found = loaded("x.avif", frame=frame) * (2**bits - 1)
        np.testing.assert_allclose(found, np.broadcast_to(expected[..., :3], found.shape), atol=0.01)


def test_a_deep_png_frame_is_laid_on_those_before(cli):
    maps = cli.maps("convert", CASES / "animated_16bit.png", "--frame", 1, "--divide-by", 1)
    assert maps[0, :, 1, 1].tolist() == [1000] * 3 and maps[0, 0, 0, 0] == 5


@pytest.mark.parametrize("samples", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_frames_of_every_depth(cli, rng, dtype, samples):
    stored = rng.integers(0, np.iinfo(dtype).max, (3, 6, 7, samples), dtype)
    Path("x.png").write_bytes(imagecodecs.apng_encode(stored))
    written = cli.text("convert", "x.png", "--frame", "all", "--format", "npy").split()
    for path, frame in zip(written, stored, strict=True):
        Path("still.png").write_bytes(imagecodecs.png_encode(frame))
        np.testing.assert_array_equal(np.load(path), convtool.load("still.png"))


@pytest.mark.parametrize(
    ("mode", "disposal"), [("RGB", 0), ("P", 0), ("L", 0), ("1", 0), ("RGBA", 1), ("RGBA", 2)]
)
@pytest.mark.parametrize("default_image", [False, True])
def test_png_frames_are_disposed_of(mode, disposal, default_image):
    frames = [SOURCE.copy() for _ in range(4)]
    for number, frame in enumerate(frames):
        frame[9 * number : 9 * number + 5, 20:30] = 255 * (number % 2)
    palette = Image.fromarray(SOURCE).quantize()
    images = [Image.fromarray(frame) for frame in frames]
    images = [image.quantize(palette=palette) if mode == "P" else image.convert(mode) for image in images]
    disposal = [0, disposal, 0, 0]
    images[0].save(
        "x.png", save_all=True, append_images=images[1:], disposal=disposal, default_image=default_image
    )
    for frame in (3, 0, 1, 2):
        expected = images[frame].convert("RGB")
        if mode == "RGBA":
            # Some versions of Pillow do not draw a disposed area again, so the file's frames are compared.
            with Image.open("x.png") as animation:
                animation.seek(frame)
                expected = Image.alpha_composite(Image.new("RGBA", animation.size, "white"), animation)
        expected = np.asarray(expected.convert("RGB")) / 255
        np.testing.assert_allclose(loaded("x.png", frame=frame), expected, atol=1e-6)


def test_png_frames_blend():
    def chunk(kind, content):
        return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)

    def control(number, width, left, blends):
        return chunk(b"fcTL", struct.pack(">5I2H2B", number, width, 1, left, 0, 1, 1, 0, blends))

    Path("x.png").write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">II5B", 2, 1, 8, 4, 0, 0, 0))
        + chunk(b"acTL", struct.pack(">II", 2, 0))
        + control(0, 2, 0, 0)
        + chunk(b"IDAT", zlib.compress(bytes([0, 0, 255, 0, 255])))
        + control(1, 1, 1, 1)
        + chunk(b"fdAT", (2).to_bytes(4) + zlib.compress(bytes([0, 255, 51])))
        + chunk(b"IEND", b"")
    )
    np.testing.assert_allclose(loaded("x.png", frame=1)[0, :, 0], [0, 0.2])


def test_an_interlaced_png_is_read_in_silence(cli):
    header, data = b"IHDR" + struct.pack(">II5B", 1, 1, 8, 0, 0, 0, 1), b"IDAT" + zlib.compress(b"\0\x33")
    parts = [
        (len(part) - 4).to_bytes(4) + part + zlib.crc32(part).to_bytes(4) for part in (header, data, b"IEND")
    ]
    Path("x.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))
    done = cli.shell("python -c \"import convtool; print(convtool.load('x.png', divide_by=1).max())\"")
    assert (done.stdout, done.stderr) == (b"51.0\n", b"")


@pytest.mark.parametrize(("bits", "lossless"), [(12, False), (12, True), (16, True)])
def test_deep_grey_jpeg(bits, lossless):
    stored = np.rint(SOURCE[..., 1] / 255 * (2**bits - 1)).astype(np.uint16)
    Path("x.jpg").write_bytes(imagecodecs.jpeg8_encode(stored, 100, bitspersample=bits, lossless=lossless))
    np.testing.assert_allclose(loaded("x.jpg")[..., 0], SOURCE[..., 1] / 255, atol=0.001)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("planar", [False, True])
def test_ycbcr_tiff(compression, planar):
    stored = np.asarray(Image.fromarray(SOURCE).convert("YCbCr"))
    layout = {"planarconfig": "separate"} if planar else {}
    stored = stored.transpose(2, 0, 1) if planar else stored
    tifffile.imwrite(
        "x.tif", stored, photometric="ycbcr", subsampling=(1, 1), compression=compression, **layout
    )
    np.testing.assert_allclose(loaded("x.tif"), SOURCE / 255, atol=0.015)


@pytest.mark.parametrize("compression", ["group3", "group4", "tiff_ccitt"])
def test_fax_tiff(compression):
    image = Image.fromarray(SOURCE).convert("1")
    image.save("x.tif", compression=compression)
    np.testing.assert_array_equal(loaded("x.tif")[..., 0], image)


def test_stacks_under_one_header(cli):
    written = cli.text("convert", CASES / "one_header_stack.tif", "--format", "npy", "--divide-by", 1).split()
    assert [np.unique(np.load(path)).tolist() for path in written] == [[0], [1], [2], [3], [4]]
    stack = np.arange(2 * 3 * 5 * 6 * 3, dtype=">u2").reshape(2, 3, 5, 6, 3)
    tifffile.imwrite("x.tif", stack, photometric="rgb", truncate=True)
    np.testing.assert_array_equal(loaded("x.tif", frame=5, divide_by=1), stack[1, 2])


def test_cmyk_pam():
    assert loaded(CASES / "cyan.pam").ravel().tolist() == [0, 1, 1]
    head = b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 5\nMAXVAL 1000\nTUPLTYPE CMYK_ALPHA\nENDHDR\n"
    Path("x.pam").write_bytes(head + struct.pack(">5H", 1000, 0, 0, 500, 500))
    np.testing.assert_allclose(loaded("x.pam").ravel(), [0.5, 0.75, 0.75])
