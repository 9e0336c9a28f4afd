"""Decode HEIC and AVIF, at their full depth. Both are HEIF files, which are made of boxes."""

import io
import struct
from functools import cached_property
from typing import Any

import numpy as np

from convtool import limits
from convtool.calibration import Calibration
from convtool.files.colour_spaces import chunks_for_codes
from convtool.files.decoders.damage import count_trailing_zeros, pixels_depend_on
from convtool.files.decoders.pillow import PillowDecoder, calibration_from_info
from convtool.files.picture import Decoder, Picture, from_pixels
from convtool.terms import Shape

BOX_HEADER_BYTES = 8  # These hold the size and the kind.
LONG_BOX_HEADER = struct.Struct(">I4sQ")
# A box may give one of these in place of its size.
SIZE_IS_REST_OF_FILE = 0
SIZE_IS_LONG = 1
COLOUR_CODES_BOX = b"colrnclx"
AV1_SETTINGS_BOX = b"av1C"
AV1_FLAGS_OFFSET = 2
AV1_HIGH_DEPTH_FLAG = 0x40
AV1_TWELVE_BIT_FLAG = 0x20


class _Heif(Decoder):
    """What HEIC and AVIF share, which is the check for damage."""

    @cached_property
    def content(self) -> bytes:
        self.stream.seek(0)
        return self.stream.read()

    def _decode_unchecked(self, frame: int) -> Picture:
        raise NotImplementedError

    def decode(self, frame: int) -> Picture:
        picture = self._decode_unchecked(frame)
        self._refuse_zeroed_tail(frame, picture)
        return picture

    def _refuse_zeroed_tail(self, frame: int, picture: Picture) -> None:
        """Refuse a picture that depends on zeros at the end of the file.

        HEVC and AV1 have no checksum, but neither ends in a zero byte.
        """
        content = self.content
        zeros = count_trailing_zeros(content)
        if not zeros:
            return

        def decode_planes(altered: bytes) -> np.ndarray:
            decoder = type(self)(io.BytesIO(altered), self.name)
            return _planes_with_alpha(decoder._decode_unchecked(frame))

        # The zeros may be harmless: padding, or the end of the metadata.
        start, stop = _media_data_span(content)
        start = max(start, len(content) - zeros)
        if start >= stop:
            return
        if pixels_depend_on(content, start, stop, _planes_with_alpha(picture), decode_planes):
            raise ValueError("it ends in zeros")


class Heic(_Heif):
    """A HEIC file. Its primary picture is the first frame."""

    kind = "HEIC"

    def read_header(self) -> None:
        import pillow_heif

        # libheif turns the picture upright by itself.
        heif = pillow_heif.open_heif(self.content, convert_hdr_to_8bit=False, hdr_to_16bit=False)
        self.images: list[Any] = sorted(heif, key=lambda image: not image.info["primary"])

    def frame_count(self) -> int:
        return len(self.images)

    def shape(self, frame: int) -> Shape:
        width, height = self.images[frame].size
        return 3, height, width

    def _decode_unchecked(self, frame: int) -> Picture:
        image = self.images[frame]
        padded = np.asarray(image)
        width, _ = image.size
        full_scale = 2 ** image.info["bit_depth"] - 1
        return from_pixels(padded[:, :width], full_scale, premultiplied=image.premultiplied_alpha)

    def calibration(self, frame: int) -> Calibration:
        info = self.images[frame].info
        calibration = calibration_from_info(info)
        codes = info.get("nclx_profile")
        if codes is None:
            return calibration
        return _with_colour_codes(calibration, codes["color_primaries"], codes["transfer_characteristics"])


class Avif(_Heif, PillowDecoder):
    """An AVIF file. Pillow decodes it if it has 8 bits, and imagecodecs if it has more."""

    kind = "AVIF"
    plugin = ("AvifImagePlugin", "AvifImageFile")

    def _decode_unchecked(self, frame: int) -> Picture:
        bit_depth = self._bit_depth()
        if bit_depth == 8:
            return PillowDecoder.decode(self, frame)
        pixels = self._deep_frames[frame]
        full_scale = None if pixels.dtype == np.uint8 else 2**bit_depth - 1
        return from_pixels(pixels, full_scale, self.orientation())

    def _bit_depth(self) -> int:
        """Read the depth from the AV1 settings, since Pillow cuts to 8 bits and does not tell."""
        settings_offset = self.content.index(AV1_SETTINGS_BOX) + len(AV1_SETTINGS_BOX)
        flags = self.content[settings_offset + AV1_FLAGS_OFFSET]
        if not flags & AV1_HIGH_DEPTH_FLAG:
            return 8
        return 12 if flags & AV1_TWELVE_BIT_FLAG else 10

    @cached_property
    def _deep_frames(self) -> np.ndarray:
        """Decode every frame at once, as (N, H, W, S).

        Given an index into an animation, imagecodecs 2026.3.6 writes past its array.
        """
        import imagecodecs

        frame_count = self.frame_count()
        shape = (frame_count, self.image.height, self.image.width)
        if frame_count > 1:
            subject = "the pixel count of this animation of over 8 bits"
            limits.check(subject, float(np.prod(shape)), limits.MEGAPIXELS * 10**6, "save its frames apart")
        return imagecodecs.avif_decode(self.content).reshape(*shape, -1)

    def calibration(self, frame: int) -> Calibration:
        calibration = PillowDecoder.calibration(self, frame)
        # Pillow does not report the codes. The first box of them, before the pixels, is the main picture's.
        pixels_offset, _ = _media_data_span(self.content)
        box_offset = self.content.find(COLOUR_CODES_BOX, 0, pixels_offset)
        if box_offset < 0:
            return calibration
        primaries, transfer = struct.unpack_from(">HH", self.content, box_offset + len(COLOUR_CODES_BOX))
        return _with_colour_codes(calibration, primaries, transfer)


def _with_colour_codes(calibration: Calibration, primaries: int, transfer: int) -> Calibration:
    if calibration.profile:
        # An ICC profile prevails over the codes, which then say only how the pixels were coded.
        return calibration
    return calibration._replace(colour_chunks=chunks_for_codes(primaries, transfer))


def _planes_with_alpha(picture: Picture) -> np.ndarray:
    if picture.alpha is None:
        return picture.samples
    return np.concatenate([picture.samples, picture.alpha], axis=1)


def _media_data_span(content: bytes) -> tuple[int, int]:
    """Return where the content of the last `mdat` box, which has the coded pixels, starts and stops."""
    span = (0, 0)
    offset = 0
    while offset + LONG_BOX_HEADER.size <= len(content):
        size, kind, long_size = LONG_BOX_HEADER.unpack_from(content, offset)
        if size == SIZE_IS_LONG:
            size = long_size
        elif size == SIZE_IS_REST_OF_FILE:
            size = len(content) - offset
        stop = min(offset + max(size, BOX_HEADER_BYTES), len(content))
        if kind == b"mdat":
            span = (offset + BOX_HEADER_BYTES, stop)
        offset = stop
    return span
