"""Decode JPEG. The usual kinds get a quick check for damage, and what fails it is examined more slowly."""

import operator
import struct
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
from imagecodecs import jpeg8_decode

from convtool.calibration import Calibration, Private
from convtool.engine.workers import Workers
from convtool.files import iptc
from convtool.files.decoders.colours import from_cmyk
from convtool.files.decoders.jpeg_damage import check_progression, decode_whole, ends_with_its_pixels
from convtool.files.decoders.jpeg_segments import (
    APP0,
    APP1,
    APP13,
    COMMENT,
    END_MARKER,
    PROGRESSIVE,
    PROGRESSIVE_HUFFMAN,
    SEQUENTIAL_HUFFMAN,
    JpegFrame,
)
from convtool.files.decoders.pillow import PillowDecoder
from convtool.files.exif import XMP_HEADER, upright_shape, with_upright_resolution
from convtool.files.picture import Picture, from_pixels
from convtool.terms import Shape

LARGE_PIXELS = 1 << 20  # From this size on, a picture is checked on a second thread while it is decoded.
FEW_PICTURES = 8  # A process that decodes more small colour pictures than this is running a batch.
CMYK_COMPONENTS = 4
# The key's two hexadecimal digits say how many luma samples share one of colour, across and down.
CHROMA_SUBSAMPLINGS = {0x22: "420", 0x21: "422"}
JFIF_DENSITY = struct.Struct(">BHH")  # These are the unit, and the pixels to a unit across and down.
JFIF_DENSITY_OFFSET = 2
JFIF_UNITS = {1: "inch", 2: "cm"}

_small_picture_counter = count()


class Jpeg(PillowDecoder):
    """A JPEG or MPO file. Pillow is used only to find the further pictures of an MPO."""

    kind = "JPEG"
    plugin = ("JpegImagePlugin", "jpeg_factory")

    def read_header(self) -> None:
        self.content = self.stream.read()
        self.first_frame = JpegFrame(self.content)

    def frame_count(self) -> int:
        return super().frame_count() if self.first_frame.is_multi_picture else 1

    def shape(self, frame: int) -> Shape:
        jpeg = self._read_frame(frame)
        return upright_shape(jpeg.height, jpeg.width, jpeg.orientation)

    def decode(self, frame: int) -> Picture:
        jpeg = self._read_frame(frame)
        pixels = _decode_checked(jpeg)
        full_scale = 2**jpeg.bits - 1
        if jpeg.component_count == CMYK_COMPONENTS:
            inks = np.subtract(full_scale, pixels, out=pixels)  # JPEG stores 0 for full ink.
            pixels = from_cmyk(inks, full_scale, jpeg.profile() if self.as_picture else b"")
        return from_pixels(pixels, full_scale, jpeg.orientation)

    def calibration(self, frame: int) -> Calibration:
        jpeg = self._read_frame(frame)
        # A JFIF segment that is missing or short is padded with zeros, which mean no resolution.
        jfif = jpeg.first_body(APP0, b"JFIF\0").ljust(JFIF_DENSITY_OFFSET + JFIF_DENSITY.size, b"\0")
        unit, across, down = JFIF_DENSITY.unpack_from(jfif, JFIF_DENSITY_OFFSET)
        private = Private(
            exif=jpeg.exif,
            xmp=jpeg.first_body(APP1, XMP_HEADER),
            iptc=iptc.from_photoshop(b"".join(jpeg.bodies(APP13, iptc.PHOTOSHOP_HEADER))),
            caption=jpeg.first_body(COMMENT).decode(errors="surrogateescape"),
        )
        calibration = Calibration(
            profile=jpeg.profile(),
            resolution=(down, across),
            unit=JFIF_UNITS.get(unit, ""),
            coding=CHROMA_SUBSAMPLINGS.get(jpeg.luma_sampling, ""),
            private=private,
        )
        return with_upright_resolution(calibration)

    def _read_frame(self, frame: int) -> JpegFrame:
        if frame == 0:
            return self.first_frame
        self._seek(frame)
        return JpegFrame(self.content[self.image.offset :])  # type: ignore[attr-defined]


def _decode_checked(jpeg: JpegFrame) -> np.ndarray:
    """Return the (H, W) or (H, W, S) pixels, or raise an error if the file is damaged."""
    if jpeg.header.marker in PROGRESSIVE:
        check_progression(jpeg)
    pixels = _decode_with_quick_check(jpeg)
    if pixels is None:
        # The file is damaged, or of a rare kind, or has a harmless flaw such as stray bytes.
        return decode_whole(jpeg.content, jpeg8_decode)
    return pixels


def _decode_with_quick_check(jpeg: JpegFrame) -> np.ndarray | None:
    """Return the pixels if the quicker of two checks shows them to be whole. Both give the same pixels."""
    if jpeg.bits != 8 or jpeg.component_count == CMYK_COMPONENTS:
        return None
    is_large = jpeg.height * jpeg.width >= LARGE_PIXELS
    is_small_colour = not is_large and jpeg.component_count == 3
    # libtiff is quicker for each small colour picture, but its import pays only in a batch.
    is_one_of_many = is_small_colour and next(_small_picture_counter) >= FEW_PICTURES
    is_sequential = jpeg.header.marker in SEQUENTIAL_HUFFMAN
    suits_libtiff = jpeg.header.marker == PROGRESSIVE_HUFFMAN or (is_sequential and is_one_of_many)
    if suits_libtiff and not jpeg.is_rgb():
        from convtool.files.decoders.jpeg_warnings import decode_if_flawless

        return decode_if_flawless(jpeg)
    if is_sequential and jpeg.components_in_first_scan == jpeg.component_count:
        return _decode_if_data_ends_with_pixels(jpeg, threads=2 if is_large else 1)
    return None


def _decode_if_data_ends_with_pixels(jpeg: JpegFrame, threads: int) -> np.ndarray | None:
    tasks: list[Callable[[], Any]] = [
        lambda: jpeg8_decode(jpeg.content),
        lambda: ends_with_its_pixels(jpeg),
    ]
    pixels, is_whole = Workers(threads).map(operator.call, tasks)
    # libjpeg makes up an end marker where there is none.
    has_end_marker = jpeg.content.rfind(END_MARKER) > jpeg.before_scan[-1].stop
    return np.asarray(pixels) if is_whole and has_end_marker else None
