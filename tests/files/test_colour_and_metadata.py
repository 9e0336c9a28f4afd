"""Colour survives `apply`, and private metadata does only when it is asked for. Pillow is the judge."""

import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import CAT, DATA, pixels
from PIL import Image, ImageCms, IptcImagePlugin, PngImagePlugin

import convtool
from convtool.cli.commands import run_command
from convtool.files.encoders import tiff

PHOTOS = DATA / "cases" / "photos"
EXIF_IFD, GPS, INTEROPERABILITY, DATE_TAKEN = 0x8769, 0x8825, 0xA005, 36867
IPTC = b"\x1c\x02\x78\x00\x07PRIVATE"
ORANGE = (200, 100, 50)


def apply(path, out, *options):
    assert run_command(["apply", str(path), "-k", "identity", "-qf", "-o", out, *options]) == 0
    return out


def as_srgb(path):
    """Give the first pixel as a viewer that manages colour shows it."""
    with Image.open(path) as image:
        profile = io.BytesIO(image.info["icc_profile"])
        return ImageCms.profileToProfile(
            image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB"
        ).getpixel((2, 2))


def png_with(path, **chunks):
    info = PngImagePlugin.PngInfo()
    for kind, content in chunks.items():
        info.add(kind.encode(), content)
    Image.new("RGB", (16, 16), ORANGE).save(path, pnginfo=info)
    return path


def chunk_in(path, kind):
    content = Path(path).read_bytes()
    at = content.find(kind)
    return None if at < 0 else content[at + 4 :][: int.from_bytes(content[at - 4 : at])]


@pytest.mark.parametrize("kind", ["jpg", "tif", "16.tif"])
def test_cmyk_is_converted_by_its_profile(kind):
    with Image.open(PHOTOS / "inks.jpg") as image:
        inks, profile = np.asarray(image), image.info["icc_profile"]
    path = PHOTOS / "inks.jpg" if kind == "jpg" else f"inks.{kind}"
    if kind != "jpg":
        tifffile.imwrite(
            path, inks * np.uint16(257) if "16" in kind else inks, photometric="separated", iccprofile=profile
        )
    assert as_srgb(PHOTOS / "inks.jpg") == (68, 172, 237)
    np.testing.assert_allclose(
        255 * convtool.load(apply(path, "x.png"))[0, :, 2, 2], (68, 172, 237), atol=0.5
    )
    assert chunk_in("x.png", b"iCCP") is None


@pytest.mark.parametrize("kind", ["jpg", "png", "webp", "tif"])
def test_adobe_rgb_that_only_exif_names(kind):
    with Image.open(PHOTOS / "adobe_by_exif.jpg") as image:
        exif = image.getexif()
        exif.get_ifd(EXIF_IFD)[INTEROPERABILITY] = exif.get_ifd(INTEROPERABILITY)
        exif[315] = "PRIVATE"
        Image.new("RGB", (16, 16), ORANGE).save("in.png", exif=exif)
    # These are the orange's values in sRGB, by the matrices and curves of the two standards.
    np.testing.assert_allclose(as_srgb(out := apply("in.png", f"x.{kind}")), (227, 100, 42), atol=2)
    assert b"PRIVATE" not in (content := Path(out).read_bytes())
    assert Path(apply("in.png", out)).read_bytes() == content
    with Image.open(apply(PHOTOS / "adobe_by_exif.jpg", "again.jpg")) as image:
        assert image.getexif().get_ifd(INTEROPERABILITY) == {1: "R03"}


def test_an_hdr_colour_space_goes_into_png_or_is_refused(cli):
    assert cli.text("apply", PHOTOS / "pq.heic", "-k", "identity") == "pq_apply.png\n"
    assert chunk_in("pq_apply.png", b"cICP") == bytes([9, 16, 0, 1])
    assert "only PNG can hold its colour space" in cli.error(
        "apply", "pq_apply.png", "-k", 1, "-o", "x.tif", status=1
    )


def test_an_avifs_colour_space_is_kept():
    values = np.full((16, 16, 3), ORANGE, np.uint8)
    Path("p3.avif").write_bytes(imagecodecs.avif_encode(values, primaries=12, transfer=13))
    Path("srgb.avif").write_bytes(imagecodecs.avif_encode(values))
    assert chunk_in(apply("p3.avif", "x.png"), b"cICP") == bytes([12, 13, 0, 1])
    assert chunk_in(apply("srgb.avif", "x.png"), b"cICP") is None


@pytest.mark.parametrize("kind", ["jpg", "webp", "tif"])
@pytest.mark.parametrize(
    ("chunks", "shown"),
    [
        ({"cICP": bytes([12, 13, 0, 1])}, (215, 93, 31)),
        ({"gAMA": struct.pack(">I", 100_000)}, (229, 168, 122)),
        ({"gAMA": struct.pack(">I", 45_455)}, None),
        ({"sRGB": b"\0", "gAMA": struct.pack(">I", 100_000)}, None),
    ],
)
def test_pngs_chunks_become_a_profile_in_other_formats(kind, chunks, shown):
    out = apply(png_with("in.png", **chunks), f"x.{kind}", "--quality", "100")
    if shown:
        np.testing.assert_allclose(as_srgb(out), shown, atol=3)
    else:
        with Image.open(out) as image:
            assert not image.info.get("icc_profile")


def test_kept_exif_describes_the_upright_picture():
    with Image.open(apply(PHOTOS / "rot.jpg", "x.jpg", "--keep-metadata")) as image:
        exif = image.getexif()
        assert (image.size, exif[282], exif[283], exif.get(274)) == ((60, 90), 150, 300, None)
        assert (exif.get_ifd(EXIF_IFD)[40962], exif.get_ifd(EXIF_IFD)[40963]) == (60, 90)
        assert exif.get_ifd(GPS) == {1: "N"}


def test_kept_xmp_describes_the_upright_picture():
    exif = Image.Exif()
    exif[274] = 6
    xmp = '<x tiff:Orientation="{}" tiff:XResolution="{}/1" tiff:YResolution="{}/1">'
    xmp += "<exif:PixelXDimension>{}</exif:PixelXDimension></x>"
    Image.new("RGB", (9, 6)).save("in.jpg", exif=exif, xmp=xmp.format(6, 300, 150, 9).encode())
    with Image.open(apply("in.jpg", "x.jpg", "--keep-metadata")) as image:
        assert image.info["xmp"].decode() == xmp.format(1, 150, 300, 6)


def test_iptc_goes_from_format_to_format_without_photoshops_thumbnail():
    resources = b"8BIM\x04\x0c\0\0\0\0\0\x09THUMBNAIL\0" + b"8BIM\x04\x04\0\0" + len(IPTC).to_bytes(4) + IPTC
    segment = b"Photoshop 3.0\0" + resources
    Image.new("RGB", (9, 6)).save("in.jpg", extra=b"\xff\xed" + (len(segment) + 2).to_bytes(2) + segment)
    path = "in.jpg"
    for out in ("a.jpg", "b.tif", "c.png", "d.jpg"):
        content = Path(apply(path, f"plain_{out}")).read_bytes()
        assert b"PRIVATE" not in content and b"PRIVATE".hex().encode() not in content
        path = apply(path, out, "--keep-metadata")
        assert b"THUMBNAIL" not in Path(path).read_bytes()
        with Image.open(path) as image:
            assert out == "c.png" or IptcImagePlugin.getiptcinfo(image) == {(2, 120): b"PRIVATE"}


@pytest.mark.parametrize("classic_bytes", [tiff.CLASSIC_BYTES, 0])
def test_the_shooting_date_goes_into_and_out_of_a_tiff(monkeypatch, classic_bytes):
    monkeypatch.setattr(tiff, "CLASSIC_BYTES", classic_bytes)
    exif = Image.Exif()
    exif.update({272: "Model", EXIF_IFD: {DATE_TAKEN: "2020:01:02 03:04:05"}, GPS: {1: "S"}})
    Image.fromarray(pixels(CAT)).save("in.jpg", exif=exif)
    path = "in.jpg"
    for out in ("a.tif", "b.tif", "c.jpg"):
        assert b"2020:01" not in Path(apply(path, f"plain_{out}")).read_bytes()
        with Image.open(path := apply(path, out, "--keep-metadata")) as image:
            kept = image.getexif()
            assert (kept[272], kept.get_ifd(EXIF_IFD), kept.get_ifd(GPS)) == (
                "Model",
                exif[EXIF_IFD],
                exif[GPS],
            )
    np.testing.assert_array_equal(tifffile.imread("b.tif"), pixels("in.jpg"))


def test_captions_are_private():
    image, info = Image.new("L", (9, 6)), PngImagePlugin.PngInfo()
    info.add_text("Author", "PRIVATE")
    (
        image.save("in.png", pnginfo=info),
        image.save("in.jpg", comment="PRIVATE"),
        image.save("in.tif", description="PRIVATE"),
    )
    for kind in ("png", "jpg", "tif"):
        assert b"PRIVATE" not in Path(apply(f"in.{kind}", f"x.{kind}")).read_bytes()
        assert b"PRIVATE" in Path(apply(f"in.{kind}", f"x.{kind}", "--keep-metadata")).read_bytes()


def test_an_array_keeps_its_type_and_numbers(cli):
    cli("apply", PHOTOS / "i16.npy", "-k", 2)
    stored = np.load(PHOTOS / "i16.npy")
    np.testing.assert_array_equal(np.load("i16_apply.npy"), 2 * stored, strict=True)
    assert np.load("i16_apply.npy").max() == 398
    np.testing.assert_array_equal(pixels(apply(PHOTOS / "i16.npy", "x.png")), stored)


@pytest.mark.parametrize("kind", ["jpg", "png", "tif"])
def test_no_preview_of_the_unfiltered_picture_is_kept(kind):
    exif = Image.Exif()
    exif[EXIF_IFD] = {DATE_TAKEN: "2020:01:02 03:04:05", 37500: b"Nikon\0 PREVIEW"}
    xmp = b'<x GImage:Data="PREVIEW"><xmp:Thumbnails>PREVIEW</xmp:Thumbnails></x>'
    Image.new("RGB", (9, 6)).save("in.jpg", exif=exif, xmp=xmp)
    content = Path(apply("in.jpg", f"x.{kind}", "--keep-metadata")).read_bytes()
    assert b"2020:01:02" in content and b"PREVIEW" not in content
