"""JPEG. The usual kinds have a quick check for damage. What fails it is examined more slowly."""

import struct
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
from imagecodecs import jpeg8_decode

from convtool.calibration import Calibration, Private
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError
from convtool.files import iptc
from convtool.files.decoders.colours import from_cmyk
from convtool.files.decoders.jpeg_overrun import ends_with_its_pixels
from convtool.files.decoders.jpeg_segments import (
    FRAME_HEADERS,
    PROGRESSIVE,
    SCAN,
    Segment,
    check_progression,
    decode_whole,
    segments,
)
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
SEQUENTIAL_HUFFMAN, PROGRESSIVE_HUFFMAN = (0xC0, 0xC1), 0xC2
LARGE_PIXELS = 1 << 20  # From this size on, a picture is checked on a second thread while it is decoded.
FEW_PICTURES = 8
SAMPLINGS = {0x22: "420", 0x21: "422"}  # by how many luma samples share one of colour, across and down

_small_pictures = count()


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
        self.parts = parts = list[Segment]()
        for part in segments(content):
            if part.marker == SCAN:
                self.samples_in_first_scan = content[part.start]
                break
            parts.append(part)
        else:
            raise ValueError("it has no pixels")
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
        pixels = self._if_plainly_whole() if self.bits == 8 and self.samples != 4 else None
        # Without them, the file is damaged, or of a rare kind, or has a harmless flaw such as stray bytes.
        return decode_whole(self.content, jpeg8_decode) if pixels is None else pixels

    def _if_plainly_whole(self) -> np.ndarray | None:
        """Decode it with the quicker of two checks for damage, which give the same pixels."""
        is_large = self.height * self.width >= LARGE_PIXELS
        # libtiff is quicker for each small colour picture, but its import pays only in a batch.
        is_one_of_many = not is_large and self.samples == 3 and next(_small_pictures) >= FEW_PICTURES
        is_sequential = self.header.marker in SEQUENTIAL_HUFFMAN
        suits_libtiff = self.header.marker == PROGRESSIVE_HUFFMAN or (is_sequential and is_one_of_many)
        if suits_libtiff and not self._is_rgb():
            from convtool.files.decoders.jpeg_warnings import decode_if_flawless

            return decode_if_flawless(self.content, self.height, self.width, self.samples, self.sampling)
        if not is_sequential or self.samples_in_first_scan != self.samples:
            return None
        tasks: list[Callable[[], Any]] = [
            lambda: jpeg8_decode(self.content),
            lambda: ends_with_its_pixels(self.content, self.header, self.parts),
        ]
        pixels, is_whole = Workers(2 if is_large else 1).map(lambda task: task(), tasks)
        # libjpeg makes up an end marker where there is none.
        has_end = self.content.rfind(b"\xff\xd9") > self.parts[-1].stop
        return np.asarray(pixels) if is_whole and has_end else None

    def _is_rgb(self) -> bool:
        """Either of two marks says that the components are red, green and blue, and not YCbCr."""
        named_rgb = self.content[self.header.start + 6 : self.header.stop : 3] == b"RGB"
        return named_rgb or any(body[6:7] == b"\0" for body in self.bodies(APP14, b"Adobe"))
