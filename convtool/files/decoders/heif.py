"""HEIC and AVIF, at their full depth."""

import io
import struct
from functools import cached_property
from typing import Any

import numpy as np

from convtool import limits
from convtool.calibration import Calibration
from convtool.files.colour_spaces import chunks_for_codes
from convtool.files.decoders.damage import rests_on, trailing_zeros
from convtool.files.decoders.pillow import PillowDecoder, calibration_in
from convtool.files.picture import Decoder, Picture, from_pixels
from convtool.terms import Shape


class _Heif(Decoder):
    """HEVC and AV1 have no checksum, but neither ends in a zero byte."""

    @cached_property
    def content(self) -> bytes:
        self.stream.seek(0)
        return self.stream.read()

    def picture(self, frame: int) -> Picture:
        raise NotImplementedError

    def decode(self, frame: int) -> Picture:
        picture, content = self.picture(frame), self.content

        def decode(changed: bytes) -> np.ndarray:
            return _planes(type(self)(io.BytesIO(changed), self.name).picture(frame))

        if zeros := trailing_zeros(content):
            # They may be padding, or the end of the metadata.
            start, stop = _coded_bytes(content)
            start = max(start, len(content) - zeros)
            if start < stop and rests_on(content, start, stop, _planes(picture), decode):
                raise ValueError("it ends in zeros")
        return picture


def _with_codes(calibration: Calibration, primaries: int, curve: int) -> Calibration:
    """An ICC profile prevails over the codes, which then say only how the pixels were coded."""
    return (
        calibration
        if calibration.profile
        else calibration._replace(colour_chunks=chunks_for_codes(primaries, curve))
    )


def _planes(picture: Picture) -> np.ndarray:
    return picture.samples if picture.alpha is None else np.concatenate([picture.samples, picture.alpha], 1)


def _coded_bytes(content: bytes) -> tuple[int, int]:
    """Where the content of the last `mdat` box starts and stops."""
    at, span = 0, (0, 0)
    while at + 16 <= len(content):
        size, kind, long_size = struct.unpack_from(">I4sQ", content, at)
        stop = min(at + max(8, long_size if size == 1 else size or len(content)), len(content))
        at, span = stop, (at + 8, stop) if kind == b"mdat" else span
    return span


class Heic(_Heif):
    kind = "HEIC"

    def read_header(self) -> None:
        import pillow_heif

        # libheif turns the picture upright by itself.
        heif = pillow_heif.open_heif(self.content, convert_hdr_to_8bit=False, hdr_to_16bit=False)
        self.frames: list[Any] = sorted(heif, key=lambda frame: not frame.info["primary"])

    def frame_count(self) -> int:
        return len(self.frames)

    def shape(self, frame: int) -> Shape:
        return (3, *self.frames[frame].size[::-1])

    def picture(self, frame: int) -> Picture:
        image = self.frames[frame]
        pixels = np.asarray(image)[:, : image.size[0]]
        return from_pixels(pixels, 2 ** image.info["bit_depth"] - 1, premultiplied=image.premultiplied_alpha)

    def calibration(self, frame: int) -> Calibration:
        info = self.frames[frame].info
        if (codes := info.get("nclx_profile")) is None:
            return calibration_in(info)
        return _with_codes(calibration_in(info), codes["color_primaries"], codes["transfer_characteristics"])


class Avif(_Heif, PillowDecoder):
    kind, plugin = "AVIF", ("AvifImagePlugin", "AvifImageFile")

    def picture(self, frame: int) -> Picture:
        # Pillow cuts to 8 bits and does not tell. The depth is in the third byte of the AV1 settings.
        flags = self.content[self.content.index(b"av1C") + 6]
        if not flags & 0x40:
            return PillowDecoder.decode(self, frame)
        pixels = self.deep_frames[frame]
        full_scale = None if pixels.dtype == np.uint8 else 4095 if flags & 0x20 else 1023
        return from_pixels(pixels, full_scale, self.orientation())

    def calibration(self, frame: int) -> Calibration:
        # Pillow does not report the codes. The first box of them, before the pixels, is the main picture's.
        box = self.content.find(b"colrnclx", 0, _coded_bytes(self.content)[0])
        calibration = PillowDecoder.calibration(self, frame)
        return (
            calibration
            if box < 0
            else _with_codes(calibration, *struct.unpack_from(">HH", self.content, box + 8))
        )

    @cached_property
    def deep_frames(self) -> np.ndarray:
        """All at once: given an index into an animation, imagecodecs 2026.3.6 writes past its array."""
        import imagecodecs

        shape = (self.frame_count(), self.image.height, self.image.width)
        if shape[0] > 1:
            what = "the pixel count of this animation of over 8 bits"
            limits.check(what, float(np.prod(shape)), limits.MEGAPIXELS * 10**6, "save its frames apart")
        return imagecodecs.avif_decode(self.content).reshape(*shape, -1)
