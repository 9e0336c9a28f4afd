"""Write one picture as PNG, JPEG, WebP or `.npy`, and refuse what a format cannot hold."""

import struct
import zlib
from typing import BinaryIO

import numpy as np

from convtool.calibration import Calibration, Private
from convtool.channels import Values
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError
from convtool.files import iptc
from convtool.files.decoders.colours import palette_colours
from convtool.files.encoders.npy import write_array
from convtool.files.encoders.png_stream import DeflatedBand, PngStream, deflate_band
from convtool.files.exif import EXIF_HEADER, PROFILE_HEADER, XMP_HEADER, XMP_KEY
from convtool.files.picture import Picture
from convtool.terms import Pair, dimensions

FORMAT_NAMES = {"png": "PNG", "jpg": "JPEG", "webp": "WebP"}
LONGEST_SIDE = {"jpg": 65_500, "webp": 16_383}

PNG_BAND_BYTES = 1 << 19
PNG_MAX_RESOLUTION = 2**31 - 1
UNITS_PER_METRE = {"inch": 1 / 0.0254, "cm": 100}

JPEG_12_BIT_FULL_SCALE = 4095
JPEG_SEGMENT_BYTES = 65_533  # A segment's content can be no longer.
JFIF_VERSION = (1, 1)
JFIF_MAX_RESOLUTION = 65_535
JFIF_UNITS = {"inch": 1, "cm": 2}  # The code 0 says that the resolution is only a ratio.
# These are the markers of JPEG's segments.
JFIF_MARKER = 0xE0
EXIF_AND_XMP_MARKER = 0xE1
PROFILE_MARKER = 0xE2
PHOTOSHOP_MARKER = 0xED
COMMENT_MARKER = 0xFE

Segment = tuple[int, bytes]  # This is a JPEG segment's marker and its content.


def check_size(kind: str, size: Pair) -> None:
    """Refuse a height or width that the format `kind` cannot hold."""
    if kind in LONGEST_SIDE and max(size) > LONGEST_SIDE[kind]:
        name = FORMAT_NAMES[kind]
        raise ConvtoolError(
            f"{name} holds sides up to {LONGEST_SIDE[kind]:,}, not {dimensions(size)}; write .png"
        )


def check_samples(kind: str, picture: Picture, dtype: np.dtype, full_scale: float) -> None:
    """Refuse a format that cannot hold this picture in this type, and name one that can."""
    if kind not in FORMAT_NAMES:
        return
    name = FORMAT_NAMES[kind]
    band_count = picture.samples.shape[1]
    if band_count > 1 and picture.channels.kind not in ("colour", "array"):
        raise ConvtoolError(f"{name} cannot hold {band_count} bands; write .tif")
    if dtype not in (np.uint8, np.uint16):
        raise ConvtoolError(f"{name} cannot hold samples of {dtype}; write .tif")
    if kind == "jpg" and picture.is_transparent():
        raise ConvtoolError("JPEG cannot hold transparency or missing pixels; write .png or .tif")
    is_12_bit_jpeg = kind == "jpg" and full_scale == JPEG_12_BIT_FULL_SCALE
    if dtype == np.uint16 and kind != "png" and not is_12_bit_jpeg:
        raise ConvtoolError(
            f"{name} cannot hold a depth of {int(picture.full_scale).bit_length()} bits; write .png or .tif"
        )


def write_photo(out: BinaryIO, kind: str, picture: Picture, quality: int, workers: Workers) -> None:
    """Write a picture and its calibration in the format `kind`, which is `png`, `jpg`, `webp` or `npy`."""
    calibration = picture.channels.calibration
    if kind == "jpg":
        pixels = picture._replace(alpha=None).pixels()
    else:
        pixels = picture.with_mask_as_alpha(picture.full_scale).pixels()
    height, width, planes = pixels.shape
    check_size(kind, (height, width))
    if kind == "png":
        palette = _palette_of(picture) if planes == 1 else None
        _write_png(out, pixels, palette, calibration, workers)
    elif kind == "jpg":
        _write_jpeg(out, pixels, calibration, quality)
    elif kind == "webp":
        _write_webp(out, pixels, calibration, quality)
    else:
        array = pixels if picture.channels.is_picture else picture.samples[0]
        write_array(out, array, calibration.array_shape)


def _palette_of(picture: Picture) -> np.ndarray | None:
    """Return a measurement's palette, if the result's values still index it."""
    measurement = picture.measurement
    if measurement is None or measurement.display != "palette":
        return None
    if picture.channels.values != Values.SAME_RANGE or picture.samples.itemsize != 1:
        return None
    return palette_colours(measurement.colormap)


def _whole_resolution(resolution: float, limit: int) -> int:
    return min(round(resolution) or 1, limit)


def _write_png(
    out: BinaryIO, pixels: np.ndarray, palette: np.ndarray | None, calibration: Calibration, workers: Workers
) -> None:
    height, width, planes = pixels.shape
    png = PngStream(out, (height, width), planes, palette, depth=8 * pixels.itemsize)
    _write_png_metadata(png, calibration)
    rows = pixels.reshape(height, -1)
    band_height = max(1, PNG_BAND_BYTES // pixels[0].nbytes)
    big_endian = pixels.dtype.newbyteorder(">")

    def deflate_from(top: int) -> DeflatedBand:
        band_bytes = np.ascontiguousarray(rows[top : top + band_height], big_endian).view(np.uint8)
        return deflate_band(band_bytes, planes * pixels.itemsize)

    for band in workers.map(deflate_from, range(0, height, band_height)):
        png.band(band)
    png.end_pixels()
    png.end()


def _write_png_metadata(png: PngStream, calibration: Calibration) -> None:
    for kind, content in calibration.colour_chunks:
        png.chunk(kind, content)
    if calibration.profile:
        png.chunk(b"iCCP", b"profile\0\0" + zlib.compress(calibration.profile))
    if calibration.resolution:
        has_unit = calibration.unit in UNITS_PER_METRE
        factor = UNITS_PER_METRE.get(calibration.unit, 1)
        down, across = (
            _whole_resolution(value * factor, PNG_MAX_RESOLUTION) for value in calibration.resolution
        )
        png.chunk(b"pHYs", struct.pack(">II?", across, down, has_unit))
    private = calibration.private
    if private.exif:
        png.chunk(b"eXIf", private.exif)
    if private.xmp:
        png.utf8_text(XMP_KEY, private.xmp)
    if private.iptc:
        png.text(iptc.PNG_KEY, iptc.to_png_text(private.iptc))
    if private.caption:
        png.utf8_text("Comment", private.caption.encode(errors="replace"))
    for kind, content in private.png_texts:
        png.chunk(kind, content)


def _write_jpeg(out: BinaryIO, pixels: np.ndarray, calibration: Calibration, quality: int) -> None:
    from imagecodecs import jpeg8_encode

    subsampling = calibration.coding if calibration.coding in ("420", "422") else "444"
    encoded = jpeg8_encode(
        np.ascontiguousarray(pixels),
        quality,
        subsampling=subsampling if pixels.shape[2] == 3 else None,
        bitspersample=8 if pixels.dtype == np.uint8 else 12,
    )
    segments = [
        _jfif_segment(calibration),
        *_private_segments(calibration.private),
        *_profile_segments(calibration.profile),
    ]
    if any(len(content) > JPEG_SEGMENT_BYTES for _, content in segments):
        raise ConvtoolError("JPEG cannot hold this much metadata; write .png, or drop --keep-metadata")
    # Our segments replace the encoder's own JFIF segment, which follows the two bytes of the start marker.
    jfif_end = 4 + int.from_bytes(encoded[4:6])
    out.write(encoded[:2])
    for marker, content in segments:
        out.write(struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content)
    out.write(memoryview(encoded)[jfif_end:])


def _jfif_segment(calibration: Calibration) -> Segment:
    resolution = calibration.resolution or (1, 1)
    down, across = (_whole_resolution(value, JFIF_MAX_RESOLUTION) for value in resolution)
    unit = JFIF_UNITS.get(calibration.unit, 0) if calibration.resolution else 0
    return JFIF_MARKER, b"JFIF\0" + struct.pack(">BBBHHxx", *JFIF_VERSION, unit, across, down)


def _private_segments(private: Private) -> list[Segment]:
    segments = []
    if private.exif:
        segments.append((EXIF_AND_XMP_MARKER, EXIF_HEADER + private.exif))
    if private.xmp:
        segments.append((EXIF_AND_XMP_MARKER, XMP_HEADER + private.xmp))
    if private.iptc:
        segments.append((PHOTOSHOP_MARKER, iptc.PHOTOSHOP_HEADER + iptc.to_photoshop(private.iptc)))
    if private.caption:
        segments.append((COMMENT_MARKER, private.caption.encode(errors="surrogateescape")))
    return segments


def _profile_segments(profile: bytes) -> list[Segment]:
    """Split an ICC profile into segments. Each has a byte for its number and a byte for their count."""
    piece_bytes = JPEG_SEGMENT_BYTES - len(PROFILE_HEADER) - 2
    pieces = [profile[offset : offset + piece_bytes] for offset in range(0, len(profile), piece_bytes)]
    return [
        (PROFILE_MARKER, PROFILE_HEADER + bytes([number, len(pieces)]) + piece)
        for number, piece in enumerate(pieces, 1)
    ]


def _write_webp(out: BinaryIO, pixels: np.ndarray, calibration: Calibration, quality: int) -> None:
    from PIL import Image

    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    is_grey = pixels.shape[2] < 3
    image.save(
        out,
        "WEBP",
        quality=quality,
        lossless=calibration.coding == "lossless",
        icc_profile=b"" if is_grey else calibration.profile,  # WebP stores grey as RGB.
        exif=calibration.private.exif,
        xmp=calibration.private.xmp,
    )
