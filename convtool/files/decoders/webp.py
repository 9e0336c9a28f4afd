"""WebP, still or animated."""

import io
import struct
from collections.abc import Iterator

import numpy as np

from convtool.calibration import Calibration
from convtool.files.decoders.damage import rests_on, trailing_zeros
from convtool.files.decoders.pillow import PillowDecoder
from convtool.files.picture import Picture

PIXEL_CHUNKS = (b"VP8 ", b"VP8L", b"ANMF")
SPARE_BYTES = 6  # more than an encoder leaves unused at the end


class WebP(PillowDecoder):
    kind, plugin = "WebP", ("WebPImagePlugin", "WebPImageFile")

    def decode(self, frame: int) -> Picture:
        picture = super().decode(frame)
        if frame == self.frame_count() - 1:
            self._refuse_zeroed_tail(frame, picture)
        return picture

    def calibration(self, frame: int) -> Calibration:
        self.stream.seek(0)
        is_lossless = b"VP8L" in _chunk_kinds(self.stream.read())
        return super().calibration(frame)._replace(coding="lossless" if is_lossless else "")

    def _refuse_zeroed_tail(self, frame: int, picture: Picture) -> None:
        """Zeros decode as flat blocks, which take few bits: the picture is done before its data is."""
        self.stream.seek(0)
        content = self.stream.read()
        end = 8 + int.from_bytes(content[4:8], "little")
        if trailing_zeros(content[:end]) < SPARE_BYTES:
            return
        kind = b"".join(list(_chunk_kinds(content))[-1:])

        def decode(changed: bytes) -> np.ndarray:
            return PillowDecoder.decode(WebP(io.BytesIO(changed), self.name), frame).samples

        if b"\0" in kind or (
            kind in PIXEL_CHUNKS and not rests_on(content, end - SPARE_BYTES, end, picture.samples, decode)
        ):
            raise ValueError("it ends in zeros")


def _chunk_kinds(content: bytes) -> Iterator[bytes]:
    at, end = 12, min(len(content), 8 + int.from_bytes(content[4:8], "little"))
    while at + 8 <= end:
        kind, length = struct.unpack_from("<4sI", content, at)
        at += 8 + length + length % 2
        yield kind
