"""Decode WebP, still or animated."""

import io
import struct

import numpy as np

from convtool.calibration import Calibration
from convtool.files.decoders.damage import count_trailing_zeros, pixels_depend_on
from convtool.files.decoders.pillow import PillowDecoder
from convtool.files.picture import Picture

LOSSLESS_CHUNK = b"VP8L"
PIXEL_CHUNKS = (b"VP8 ", LOSSLESS_CHUNK, b"ANMF")
CHUNK_HEADER_BYTES = 8  # These hold the kind and the length. The whole file is one chunk, of the kind RIFF.
FIRST_CHUNK_OFFSET = 12
SUSPECT_ZEROS = 6  # This is more bytes than an encoder leaves unused at the end.


class WebP(PillowDecoder):
    """A WebP file."""

    kind = "WebP"
    plugin = ("WebPImagePlugin", "WebPImageFile")

    def decode(self, frame: int) -> Picture:
        picture = super().decode(frame)
        if frame == self.frame_count() - 1:
            self._refuse_zeroed_tail(frame, picture)
        return picture

    def calibration(self, frame: int) -> Calibration:
        is_lossless = LOSSLESS_CHUNK in _chunk_kinds(self._read_content())
        return super().calibration(frame)._replace(coding="lossless" if is_lossless else "")

    def _refuse_zeroed_tail(self, frame: int, picture: Picture) -> None:
        content = self._read_content()
        end = _declared_size(content)
        if count_trailing_zeros(content[:end]) < SUSPECT_ZEROS:
            return
        kinds = _chunk_kinds(content)
        last_kind = kinds[-1] if kinds else b""
        if b"\0" in last_kind:  # The zeros reach back into a chunk's header.
            raise ValueError("it ends in zeros")
        if last_kind not in PIXEL_CHUNKS:
            return

        def decode_unchecked(altered: bytes) -> np.ndarray:
            return PillowDecoder.decode(WebP(io.BytesIO(altered), self.name), frame).samples

        # Zeros decode as flat blocks, which take few bits, so a damaged picture is done before its data is.
        if not pixels_depend_on(content, end - SUSPECT_ZEROS, end, picture.samples, decode_unchecked):
            raise ValueError("it ends in zeros")


def _declared_size(content: bytes) -> int:
    """Return the size of the file as its RIFF header gives it."""
    return CHUNK_HEADER_BYTES + int.from_bytes(content[4:CHUNK_HEADER_BYTES], "little")


def _chunk_kinds(content: bytes) -> list[bytes]:
    kinds = []
    offset = FIRST_CHUNK_OFFSET
    end = min(len(content), _declared_size(content))
    while offset + CHUNK_HEADER_BYTES <= end:
        kind, length = struct.unpack_from("<4sI", content, offset)
        kinds.append(kind)
        offset += CHUNK_HEADER_BYTES + length + length % 2  # A chunk is padded to an even length.
    return kinds
