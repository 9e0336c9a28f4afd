"""A damaged file gives its whole picture, or a named error."""

import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from conftest import CAT, DATA, pixels
from PIL import Image

import convtool
from convtool.files.decoders import jpeg

CASES = DATA / "cases"
PHOTO = pixels(CAT)[100:164, 200:296]
DEEP = PHOTO.astype(np.uint16)


def pillow(kind, mode="RGB", frames=1, **options):
    def write():
        first, *others = (Image.fromarray(np.roll(PHOTO, 9 * n, 1)).convert(mode) for n in range(frames))
        more = {"save_all": True, "append_images": others} if others else {}
        first.save(out := io.BytesIO(), kind, **more, **options)
        return out.getvalue()

    return write


def tiff(values=PHOTO, **options):
    def write():
        tifffile.imwrite(out := io.BytesIO(), values, **options)
        return out.getvalue()

    return write


def heic():
    pillow_heif.from_pillow(Image.fromarray(PHOTO)).save(out := io.BytesIO())
    return out.getvalue()


def npy():
    np.save(out := io.BytesIO(), PHOTO)
    return out.getvalue()


def run_length_bmp():
    rows = b"".join(b"".join(bytes([1, level]) for level in row) + b"\0\0" for row in PHOTO[..., 0])
    body, start = rows[:-2] + b"\0\1", 54 + 1024
    head = struct.pack("<2sI4xIIiiHHII16x", b"BM", start + len(body), start, 40, 96, 64, 1, 8, 1, len(body))
    return head + np.arange(256, dtype=np.uint8).repeat(4).tobytes() + body


def with_stray_bytes(content):
    return content.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)


JPEGS = {
    "jpeg": pillow("JPEG"),
    "jpeg grey": pillow("JPEG", "L"),
    "jpeg progressive": pillow("JPEG", progressive=True),
    "jpeg cmyk": pillow("JPEG", "CMYK"),
    "jpeg cmyk progressive": pillow("JPEG", "CMYK", progressive=True),
    "jpeg restarts": pillow("JPEG", restart_marker_blocks=2),
    "jpeg stray": lambda: with_stray_bytes(pillow("JPEG")()),
    "jpeg stray restarts": lambda: with_stray_bytes(pillow("JPEG", restart_marker_blocks=1)()),
    "jpeg 12 bits": (CASES / "12bit.jpg").read_bytes,
    "jpeg lossless": lambda: imagecodecs.jpeg8_encode(DEEP[..., 0] * 257, lossless=True, bitspersample=16),
}
PNGS = {
    "png": pillow("PNG"),
    "png 1 bit": pillow("PNG", "1"),
    "png palette": pillow("PNG", "P", transparency=40),
    "png 16 bits": lambda: imagecodecs.png_encode(DEEP * 257),
    "png tiny": lambda: imagecodecs.png_encode(PHOTO[:8, :8].copy()),
    "png animated": pillow("PNG", frames=3),
    "png grid": (DATA / "grid_v1.png").read_bytes,
}
CODED = {
    **JPEGS,
    **PNGS,
    "mpo": pillow("MPO", frames=2),
    "gif": pillow("GIF"),
    "gif animated": pillow("GIF", frames=3),
    "webp": pillow("WEBP"),
    "webp lossless": pillow("WEBP", lossless=True),
    "webp animated": pillow("WEBP", frames=3),
    "avif": pillow("AVIF"),
    "avif animated": pillow("AVIF", frames=3),
    "avif 10 bits": lambda: imagecodecs.avif_encode(DEEP * 4, level=80, bitspersample=10, speed=10),
    "heic": heic,
    "bmp run lengths": run_length_bmp,
    "pgm text": lambda: b"P2 96 64 255\n" + " ".join(map(str, PHOTO[..., 0].ravel() % 10)).encode(),
    **{
        f"tiff {name}": tiff(compression=name) for name in ("zlib", "lzw", "jpeg", "jpeg2000", "webp", "zstd")
    },
    "tiff tiled": tiff(compression="lzw", tile=(32, 32), predictor=True),
    "tiff stack": tiff(PHOTO.transpose(2, 0, 1), photometric="minisblack", compression="zlib"),
    "tiff masked": (CASES / "masked.tif").read_bytes,
    # libtiff puts the tags last.
    "libtiff lzw": pillow("TIFF", compression="tiff_lzw", strip_size=2000, tiffinfo={317: 2}),
    "libtiff nodata": pillow("TIFF", "L", compression="tiff_lzw", tiffinfo={42113: "100.000"}),
    "libtiff jpeg": pillow("TIFF", compression="jpeg"),
    "libtiff ycbcr": pillow("TIFF", "YCbCr", compression="tiff_lzw"),
    "libtiff fax": pillow("TIFF", "1", compression="group4"),
    "libtiff pages": pillow("TIFF", frames=3, compression="tiff_adobe_deflate"),
}
RAW = {
    "bmp": pillow("BMP"),
    "ppm": pillow("PPM"),
    "pbm": pillow("PPM", "1"),
    "npy": npy,
    "tiff": tiff(),
    "tiff raw tiles": tiff(tile=(32, 32)),
    "tiff raw stack": tiff(PHOTO.transpose(2, 0, 1), photometric="minisblack"),
    "tiff packbits": tiff(compression="packbits"),
    "tiff one header": (CASES / "one_header_stack.tif").read_bytes,
}
LAST_FRAMES = {"mpo": 1, "tiff one header": 4}


@pytest.fixture(params=["alone", "in a batch"])
def either_check(request, monkeypatch):
    """A JPEG is checked in one of two ways, by how many have been decoded."""
    monkeypatch.setattr(jpeg, "FEW_PICTURES", 0 if request.param == "in a batch" else 10**9)


def load(content, frame=0):
    Path("x").write_bytes(content)
    return convtool.load("x", frame=frame)


def misread(name, content, damaged):
    """The damaged copies that give neither an error nor the whole first and last frame."""
    last = LAST_FRAMES.get(name, 2 * name.endswith(("animated", "stack", "pages")))
    wrong = []
    for frame in {0, last}:
        whole = load(content, frame)
        for place, copy in damaged.items():
            try:
                if not np.array_equal(load(copy, frame), whole, equal_nan=True):
                    wrong.append((frame, place))
            except convtool.ConvtoolError as error:
                assert str(error).startswith("x: ") and "\n" not in str(error)
    return wrong


def tails(content, rng):
    """How many bytes to lose: a few, and any number."""
    return [8, 13, 24, 50, len(content) // 10, *rng.integers(8, len(content), 25).tolist()]


@pytest.mark.parametrize("name", CODED | RAW)
def test_a_cut_tail(name, rng, capfd):
    content = (CODED | RAW)[name]()
    assert misread(name, content, {lost: content[:-lost] for lost in [1, 2, 3, *tails(content, rng)]}) == []
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", CODED)
def test_a_zeroed_tail(name, rng, capfd):
    content = CODED[name]()
    # WebP has no checksum, and a few zeros at its end may be a flat corner of the picture.
    losses = [lost for lost in tails(content, rng) if lost >= 64 or "webp" not in name]
    assert misread(name, content, {lost: content[:-lost] + bytes(lost) for lost in losses}) == []
    assert capfd.readouterr().err == "" or name == "avif animated"  # older Pillows let the AV1 decoder print


@pytest.mark.parametrize("name", JPEGS)
@pytest.mark.usefixtures("either_check")
def test_a_jpeg_that_was_cut_and_then_closed(name, rng):
    content = JPEGS[name]()
    assert misread(name, content, {lost: content[:-lost] + b"\xff\xd9" for lost in tails(content, rng)}) == []


@pytest.mark.usefixtures("either_check")
def test_a_progressive_jpeg_without_its_last_scans():
    content = JPEGS["jpeg progressive"]()
    starts = [at for at in range(len(content)) if content.startswith(b"\xff\xda", at)]
    assert len(starts) == 10
    assert misread("jpeg", content, {at: content[:at] + b"\xff\xd9" for at in starts}) == []


@pytest.mark.parametrize("name", PNGS)
def test_a_flipped_bit_in_a_png(name, rng):
    content = PNGS[name]()
    places = [*range(8, 60), *rng.integers(0, len(content), 60).tolist()]
    flipped = {at: content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :] for at in places}
    assert misread(name, content, flipped) == []


@pytest.mark.usefixtures("either_check")
def test_a_zeroed_sector_in_a_jpeg():
    content = (CAT.parent / "coffee.jpg").read_bytes()
    with pytest.raises(convtool.ConvtoolError, match="damaged JPEG"):
        load(content[:20_000] + bytes(4096) + content[24_096:])


@pytest.mark.parametrize("name", ["half_its_rows.png", "cut_cmyk.jpg", "cut_after_stray_bytes.jpg"])
def test_the_command_names_the_damage(cli, name):
    assert f"{name}: truncated or damaged" in cli.error("convert", CASES / name, status=1)


@pytest.mark.parametrize("name", JPEGS)
@pytest.mark.usefixtures("either_check")
def test_harmless_flaws_in_a_jpeg(name):
    content = JPEGS[name]()
    flawed = [with_stray_bytes(content), content + bytes(99), content.replace(b"JFIF\0\1", b"JFIF\0\7")]
    flawed += [content[:-2] + stray + content[-2:] for stray in (bytes(500), b"stray" * 4, b"\xff" * 9)]
    whole = load(content)
    for copy in flawed:
        np.testing.assert_array_equal(load(copy), whole)


@pytest.mark.parametrize("name", [name for name in CODED if name != "pgm text"])
def test_zeros_after_a_whole_file_are_harmless(name):
    content = CODED[name]()
    np.testing.assert_array_equal(load(content + bytes(64)), load(content))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *[("WEBP", {"method": method, "lossless": each}) for method in (0, 4) for each in (False, True)],
        ("AVIF", {"speed": 10}),
        ("GIF", {}),
        ("JPEG", {"optimize": True}),
        ("TIFF", {"compression": "tiff_lzw"}),
    ],
)
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_picture_that_ends_flat_is_whole(kind, options, level):
    """Flat areas may well be coded as zeros."""
    for rows in (0, 64):
        picture = np.full((600, 400, 3), level, np.uint8)
        picture[:rows, :96] = PHOTO[:rows]
        Image.fromarray(picture).save("x", kind, **options)
        np.testing.assert_allclose(convtool.load("x")[0, :, 100:], level / 255, atol=0.03)


@pytest.mark.parametrize("name", ["jpeg", "jpeg grey", "jpeg progressive", "jpeg restarts"])
@pytest.mark.parametrize("is_logging", [True, False])
@pytest.mark.usefixtures("either_check")
def test_a_jpeg_that_lost_or_repeats_some_bytes(name, is_logging, caplog):
    content = JPEGS[name]()
    at = len(content) - 400
    with caplog.at_level("WARNING" if is_logging else "CRITICAL", "imagecodecs"):
        for damaged in (content[: at - 300] + content[at:], content[:at] + content[at - 300 :]):
            with pytest.raises(convtool.ConvtoolError, match="damaged JPEG"):
                load(damaged)
    assert caplog.records == []


@pytest.mark.parametrize(
    "options", [{"subsampling": 0}, {"subsampling": 1}, {"keep_rgb": True}, {"progressive": True}]
)
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1), (33, 18)])
@pytest.mark.usefixtures("either_check")
def test_a_jpeg_has_pillows_pixels(options, size):
    Image.fromarray(PHOTO[: size[0], : size[1]]).save("x.jpg", **options)
    with Image.open("x.jpg") as image:
        np.testing.assert_array_equal(convtool.load("x.jpg", divide_by=1)[0].transpose(1, 2, 0), image)


def test_pngs_that_convtool_puts_together_from_chunks(cli):
    with Image.open(path := CASES / "photos" / "anim.png") as image:
        image.seek(1)
        expected = np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    np.testing.assert_array_equal(cli.maps("convert", path, "--frame", 1, "--divide-by", 1)[0], expected)
    cli("filter", CAT, "--cmap", "viridis", "-o", "coloured.png"), cli("filter", CAT, "-o", "grey.png")
    np.testing.assert_array_equal(cli.maps("pool", "coloured.png"), cli.maps("pool", "grey.png"))


@pytest.mark.parametrize(
    "options",
    [{}, {"subsampling": 0}, {"subsampling": 1}, {"optimize": True}, {"progressive": True}]
    + [{"restart_marker_blocks": blocks} for blocks in (1, 5, 999)]
    + [{"restart_marker_rows": 1}],
)
@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.usefixtures("either_check")
def test_a_whole_jpeg_is_spared_the_slow_examination(monkeypatch, options, mode):
    monkeypatch.setattr(jpeg, "decode_whole", None)
    monkeypatch.setattr(jpeg, "LARGE_PIXELS", 100_000)
    for height, width in [(300, 451), (64, 96), (33, 18)]:
        with Image.open(CAT) as cat:
            cat.convert(mode).crop((0, 0, width, height)).save("x.jpg", **options)
        with Image.open("x.jpg") as image:
            loaded = convtool.load("x.jpg", divide_by=1)[0].transpose(1, 2, 0)
            np.testing.assert_array_equal(loaded, image.convert("RGB"))
