"""JPEG. A flawless file is decoded once. Any other is examined more slowly, to tell damage from quirks."""

import struct
from itertools import takewhile

import numpy as np

from convtool.calibration import Calibration, Private
from convtool.errors import ConvtoolError
from convtool.files import iptc
from convtool.files.decoders.colours import from_cmyk
from convtool.files.decoders.jpeg_segments import (
    FRAME_HEADERS,
    PROGRESSIVE,
    SCAN,
    check_progression,
    decode_whole,
    segments,
)
from convtool.files.decoders.jpeg_warnings import decode_if_flawless
from convtool.files.decoders.pillow import PillowDecoder
from convtool.files.exif import (
    EXIF_HEADER,
    PROFILE_HEADER,
    XMP_HEADER,
    completed,
    orientation_in,
    upright_shape,
)
from convtool.files.picture import Picture, from_pixels
from convtool.terms import Shape

APP0, APP1, APP2, APP13, APP14, COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xFE
DCT_WITH_HUFFMAN = (0xC0, 0xC1, 0xC2)
SAMPLINGS = {0x22: "420", 0x21: "422"}  # by how many luma samples share one of colour, across and down


class Jpeg(PillowDecoder):
    """Pillow only finds the further pictures of an MPO."""

    kind, plugin = "JPEG", ("JpegImagePlugin", "jpeg_factory")

    def read_header(self) -> None:
        self.content = self.stream.read()
        self.first = _Frame(self.content)

    def frame_count(self) -> int:
        return super().frame_count() if self.first.lists_others else 1

    def _frame(self, frame: int) -> "_Frame":
        if not frame:
            return self.first
        self._seek(frame)
        return _Frame(self.content[self.image.offset :])  # type: ignore[attr-defined]

    def shape(self, frame: int) -> Shape:
        chosen = self._frame(frame)
        return upright_shape(chosen.height, chosen.width, chosen.orientation)

    def decode(self, frame: int) -> Picture:
        chosen = self._frame(frame)
        pixels, top = chosen.pixels(), 2**chosen.bits - 1
        if chosen.samples == 4:
            inks = np.subtract(top, pixels, out=pixels)  # JPEG stores 0 for full ink.
            pixels = from_cmyk(inks, top, chosen.profile() if self.as_picture else b"")
        return from_pixels(pixels, top, chosen.orientation)

    def calibration(self, frame: int) -> Calibration:
        chosen = self._frame(frame)
        jfif = b"".join(chosen.bodies(APP0, b"JFIF\0")[:1]).ljust(7, b"\0")
        unit, across, down = struct.unpack_from(">BHH", jfif, 2)
        return completed(
            Calibration(
                profile=chosen.profile(),
                resolution=(down, across),
                unit={1: "inch", 2: "cm"}.get(unit, ""),
                coding=SAMPLINGS.get(chosen.sampling, ""),
                private=Private(
                    exif=chosen.exif,
                    xmp=b"".join(chosen.bodies(APP1, XMP_HEADER)[:1]),
                    iptc=iptc.from_photoshop(b"".join(chosen.bodies(APP13, iptc.PHOTOSHOP_HEADER))),
                    caption=b"".join(chosen.bodies(COMMENT, b"")[:1]).decode(errors="surrogateescape"),
                ),
            )
        )


class _Frame:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.parts = parts = list(takewhile(lambda part: part.marker != SCAN, segments(content)))
        header = next((part for part in parts if part.marker in FRAME_HEADERS), None)
        if header is None:
            raise ValueError("it has no frame header")
        self.header = header
        self.bits, self.height, self.width, self.samples, self.sampling = struct.unpack_from(
            ">BHHBxB", content, header.start
        )
        if self.samples not in (1, 3, 4):
            raise ConvtoolError(f"unsupported JPEG of {self.samples} samples a pixel; save it as TIFF")
        self.exif = b"".join(self.bodies(APP1, EXIF_HEADER)[:1])
        self.orientation, self.lists_others = orientation_in(self.exif), bool(self.bodies(APP2, b"MPF\0"))

    def bodies(self, marker: int, header: bytes) -> list[bytes]:
        """Of the segments of one kind, after the words that open them."""
        found = (
            part
            for part in self.parts
            if part.marker == marker and self.content.startswith(header, part.start)
        )
        return [self.content[part.start + len(header) : part.stop] for part in found]

    def profile(self) -> bytes:
        """Join the ICC profile's pieces, which each start with their number and the count."""
        return b"".join(piece[2:] for piece in sorted(self.bodies(APP2, PROFILE_HEADER)))

    def pixels(self) -> np.ndarray:
        if self.header.marker in PROGRESSIVE:
            check_progression(self.content, self.samples)
        if self._is_usual_kind():
            pixels = decode_if_flawless(self.content, self.height, self.width, self.samples, self.sampling)
            if pixels is not None:
                return pixels
        # The file is damaged, or of a rare kind, or has a harmless flaw such as stray bytes.
        from imagecodecs import jpeg8_decode

        return decode_whole(self.content, jpeg8_decode)

    def _is_usual_kind(self) -> bool:
        """Whether it is 8-bit grey or YCbCr. Either of two marks says that three components are RGB."""
        named_rgb = self.content[self.header.start + 6 : self.header.stop : 3] == b"RGB"
        adobe_rgb = any(body[6:7] == b"\0" for body in self.bodies(APP14, b"Adobe"))
        is_grey_or_ycbcr = self.samples == 1 or (self.samples == 3 and not named_rgb and not adobe_rgb)
        return self.bits == 8 and self.header.marker in DCT_WITH_HUFFMAN and is_grey_or_ycbcr
