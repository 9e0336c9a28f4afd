"""One picture as PNG, JPEG, WebP or `.npy`, and what each of those can hold."""

import struct
import zlib
from typing import BinaryIO

import numpy as np

from convtool.calibration import Calibration
from convtool.channels import Values
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError
from convtool.files import iptc
from convtool.files.decoders.colours import palette_colours
from convtool.files.encoders.npy import write_array
from convtool.files.encoders.png_stream import PngStream, deflate_band
from convtool.files.exif import EXIF_HEADER, PROFILE_HEADER, XMP_HEADER, XMP_KEY
from convtool.files.picture import Picture
from convtool.terms import Pair, dimensions

NAMES = {"png": "PNG", "jpg": "JPEG", "webp": "WebP"}
LONGEST_SIDE = {"jpg": 65_500, "webp": 16_383}
BAND_BYTES = 1 << 19
SEGMENT_BYTES = 65_533
TWELVE_BITS = 4095


def check_size(kind: str, size: Pair) -> None:
    if max(size) > LONGEST_SIDE.get(kind, max(size)):
        raise ConvtoolError(
            f"{NAMES[kind]} holds sides up to {LONGEST_SIDE[kind]:,}, not {dimensions(size)}; write .png"
        )


def check_samples(kind: str, picture: Picture, dtype: np.dtype, full_scale: float) -> None:
    """Refuse a format that cannot hold this picture in this type, and name one that can."""
    if kind not in NAMES:
        return
    name, count = NAMES[kind], picture.samples.shape[1]
    if count > 1 and picture.channels.kind not in ("colour", "array"):
        raise ConvtoolError(f"{name} cannot hold {count} bands; write .tif")
    if dtype not in (np.uint8, np.uint16):
        raise ConvtoolError(f"{name} cannot hold samples of {dtype}; write .tif")
    if kind == "jpg" and picture.is_transparent():
        raise ConvtoolError("JPEG cannot hold transparency or missing pixels; write .png or .tif")
    if dtype == np.uint16 and kind != "png" and (kind, full_scale) != ("jpg", TWELVE_BITS):
        raise ConvtoolError(
            f"{name} cannot hold a depth of {int(picture.full_scale).bit_length()} bits; write .png or .tif"
        )


def write_photo(out: BinaryIO, kind: str, picture: Picture, quality: int, workers: Workers) -> None:
    calibration = picture.channels.calibration
    pixels = (
        picture._replace(alpha=None) if kind == "jpg" else picture.with_mask_as_alpha(picture.full_scale)
    ).pixels()
    check_size(kind, (pixels.shape[0], pixels.shape[1]))
    if kind == "png":
        _write_png(out, pixels, _palette_of(picture) if pixels.shape[2] == 1 else None, calibration, workers)
    elif kind == "jpg":
        _write_jpeg(out, pixels, calibration, quality)
    elif kind == "webp":
        _write_webp(out, pixels, calibration, quality)
    else:
        write_array(
            out, pixels if picture.channels.is_picture else picture.samples[0], calibration.array_shape
        )


def _palette_of(picture: Picture) -> np.ndarray | None:
    """Give a measurement's palette, where the result's values still index it."""
    measurement = picture.measurement
    is_indexed = (
        measurement and measurement.display == "palette" and picture.channels.values == Values.SAME_RANGE
    )
    return (
        palette_colours(measurement.colormap)
        if measurement and is_indexed and picture.samples.itemsize == 1
        else None
    )


def _write_png(
    out: BinaryIO, pixels: np.ndarray, palette: np.ndarray | None, calibration: Calibration, workers: Workers
) -> None:
    height, width, planes = pixels.shape
    png = PngStream(out, (height, width), planes, palette, depth=8 * pixels.itemsize)
    for kind, content in calibration.colour_chunks:
        png.chunk(kind, content)
    if calibration.profile:
        png.chunk(b"iCCP", b"profile\0\0" + zlib.compress(calibration.profile))
    if calibration.resolution:
        to_metres = {"inch": 1 / 0.0254, "cm": 100}.get(calibration.unit)
        down, across = (
            min(round(each * (to_metres or 1)) or 1, 2**31 - 1) for each in calibration.resolution
        )
        png.chunk(b"pHYs", struct.pack(">II?", across, down, bool(to_metres)))
    private = calibration.private
    if private.exif:
        png.chunk(b"eXIf", private.exif)
    if private.xmp:
        png.chunk(b"iTXt", XMP_KEY.encode() + bytes(5) + private.xmp)
    if private.iptc:
        png.text(iptc.PNG_KEY, iptc.to_png_text(private.iptc))
    if private.caption:
        png.chunk(b"iTXt", b"Comment" + bytes(5) + private.caption.encode(errors="replace"))
    for kind, content in private.png_texts:
        png.chunk(kind, content)
    lines, rows = pixels.reshape(height, -1), max(1, BAND_BYTES // pixels[0].nbytes)
    big_endian = pixels.dtype.newbyteorder(">")
    for band in workers.map(
        lambda top: deflate_band(
            np.ascontiguousarray(lines[top : top + rows], big_endian).view(np.uint8), planes * pixels.itemsize
        ),
        range(0, height, rows),
    ):
        png.band(band)
    png.end_pixels()
    png.end()


def _write_jpeg(out: BinaryIO, pixels: np.ndarray, calibration: Calibration, quality: int) -> None:
    from imagecodecs import jpeg8_encode

    sampling = calibration.coding if calibration.coding in ("420", "422") else "444"
    coded = jpeg8_encode(
        np.ascontiguousarray(pixels),
        quality,
        subsampling=sampling if pixels.shape[2] == 3 else None,
        bitspersample=8 if pixels.dtype == np.uint8 else 12,
    )
    down, across = (min(round(each) or 1, 65535) for each in calibration.resolution or (1, 1))
    unit = {"inch": 1, "cm": 2}.get(calibration.unit, 0) if calibration.resolution else 0
    segments = [(0xE0, b"JFIF\0" + struct.pack(">BBBHHxx", 1, 1, unit, across, down))]
    private = calibration.private
    segments += [
        (marker, head + body)
        for marker, head, body in [
            (0xE1, EXIF_HEADER, private.exif),
            (0xE1, XMP_HEADER, private.xmp),
            (0xED, iptc.PHOTOSHOP_HEADER, private.iptc and iptc.to_photoshop(private.iptc)),
            (0xFE, b"", private.caption.encode(errors="surrogateescape")),
        ]
        if body
    ]
    room = SEGMENT_BYTES - len(PROFILE_HEADER) - 2
    pieces = [calibration.profile[at : at + room] for at in range(0, len(calibration.profile), room)]
    segments += [
        (0xE2, PROFILE_HEADER + bytes([number, len(pieces)]) + piece)
        for number, piece in enumerate(pieces, 1)
    ]
    if max(len(body) for _, body in segments) > SEGMENT_BYTES:
        raise ConvtoolError("JPEG cannot hold this much metadata; write .png, or drop --keep-metadata")
    out.write(coded[:2])
    out.writelines(struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in segments)
    out.write(memoryview(coded)[4 + int.from_bytes(coded[4:6]) :])  # after the encoder's own JFIF segment


def _write_webp(out: BinaryIO, pixels: np.ndarray, calibration: Calibration, quality: int) -> None:
    from PIL import Image

    image, is_grey = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), pixels.shape[2] < 3
    image.save(
        out,
        "WEBP",
        quality=quality,
        lossless=calibration.coding == "lossless",
        icc_profile=b"" if is_grey else calibration.profile,  # WebP has no grey
        exif=calibration.private.exif,
        xmp=calibration.private.xmp,
    )
