"""Split a JPEG into its segments, and read those that come before the pixels."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from convtool.errors import ConvtoolError
from convtool.files.exif import EXIF_HEADER, PROFILE_HEADER, orientation_in

# A marker is 0xFF and then one of these bytes.
FIRST_RESTART = 0xD0
END_OF_IMAGE = 0xD9
START_OF_SCAN = 0xDA
RESTART_INTERVAL = 0xDD
APP0, APP1, APP2, APP13, APP14 = 0xE0, 0xE1, 0xE2, 0xED, 0xEE
COMMENT = 0xFE
# The marker of the frame header says how the pixels are coded.
SEQUENTIAL_HUFFMAN = (0xC0, 0xC1)
PROGRESSIVE_HUFFMAN = 0xC2
PROGRESSIVE = (PROGRESSIVE_HUFFMAN, 0xCA)
ARITHMETIC = frozenset({0xC9, 0xCA, 0xCB, 0xCD, 0xCE, 0xCF})
FRAME_HEADERS = ARITHMETIC | {0xC0, 0xC1, 0xC2, 0xC3, 0xC5, 0xC6, 0xC7}

# This passes over stuffed zeros, fill bytes, and the markers that have no segment, such as restarts.
MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
END_MARKER = bytes([0xFF, END_OF_IMAGE])
MARKER_BYTES = 2
LENGTH_BYTES = 2
# A frame header has the bits, height, width and count of components, and then describes each component.
FRAME_HEIGHT_OFFSET = 1
FRAME_COMPONENTS_OFFSET = 6
COMPONENT_BYTES = 3  # These are its ID, its sampling factors and its quantisation table.
ADOBE_TRANSFORM = slice(6, 7)  # This byte of Adobe's segment is 0 if the colours were not transformed.
PROFILE_NUMBERING_BYTES = 2  # Each piece of an ICC profile starts with its number and the count of pieces.


class Segment(NamedTuple):
    """One segment's place in the file. Its body, after the marker and the length, is `start` to `stop`."""

    marker: int
    marker_offset: int
    start: int
    stop: int


def segments(content: bytes) -> Iterator[Segment]:
    """Yield each segment up to and including the end marker. Coded pixels and stray bytes lie between."""
    offset = MARKER_BYTES
    while match := MARKER.search(content, offset):
        marker = match[1][0]
        marker_offset, length_offset = match.span()
        if marker == END_OF_IMAGE:
            yield Segment(marker, marker_offset, length_offset, length_offset)
            return
        start = length_offset + LENGTH_BYTES
        length = int.from_bytes(content[length_offset:start])  # The length counts its own bytes.
        offset = max(start, length_offset + length)
        yield Segment(marker, marker_offset, start, offset)
    raise ValueError("it has no end marker")


def check_end_marker(content: bytes) -> None:
    """Raise ValueError unless the segments lead to an end marker."""
    for _ in segments(content):
        pass


class JpegFrame:
    """One picture of a JPEG file: its bytes, and what the segments before its first scan say."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.before_scan: list[Segment] = []
        for segment in segments(content):
            if segment.marker == START_OF_SCAN:
                self.components_in_first_scan = content[segment.start]
                break
            self.before_scan.append(segment)
        else:
            raise ValueError("it has no pixels")

        header = next((segment for segment in self.before_scan if segment.marker in FRAME_HEADERS), None)
        if header is None:
            raise ValueError("it has no frame header")
        self.header = header
        fields = struct.unpack_from(">BHHBxB", content, header.start)
        self.bits, self.height, self.width, self.component_count, self.luma_sampling = fields
        if self.component_count not in (1, 3, 4):
            raise ConvtoolError(
                f"unsupported JPEG of {self.component_count} samples a pixel; save it as TIFF"
            )

        self.exif = self.first_body(APP1, EXIF_HEADER)
        self.orientation = orientation_in(self.exif)
        self.is_multi_picture = bool(self.bodies(APP2, b"MPF\0"))

    def bodies(self, marker: int, prefix: bytes) -> list[bytes]:
        """Return what follows `prefix` in each segment that has this marker and starts with it."""
        return [
            self.content[segment.start + len(prefix) : segment.stop]
            for segment in self.before_scan
            if segment.marker == marker and self.content.startswith(prefix, segment.start)
        ]

    def first_body(self, marker: int, prefix: bytes = b"") -> bytes:
        """Return the first of `bodies`, or no bytes if there is none."""
        bodies = self.bodies(marker, prefix)
        return bodies[0] if bodies else b""

    def profile(self) -> bytes:
        """Join the pieces of the ICC profile, in the order of their numbers."""
        pieces = sorted(self.bodies(APP2, PROFILE_HEADER))
        return b"".join(piece[PROFILE_NUMBERING_BYTES:] for piece in pieces)

    def sampling_factors(self) -> list[tuple[int, int]]:
        """Return each component's sampling factors, across and down."""
        return [divmod(factors, 16) for factors in self._components()[1::COMPONENT_BYTES]]

    def is_rgb(self) -> bool:
        """Tell whether the components' IDs or Adobe's segment say that they are RGB, and not YCbCr."""
        if self._components()[::COMPONENT_BYTES] == b"RGB":
            return True
        return any(body[ADOBE_TRANSFORM] == b"\0" for body in self.bodies(APP14, b"Adobe"))

    def _components(self) -> bytes:
        return self.content[self.header.start + FRAME_COMPONENTS_OFFSET : self.header.stop]
