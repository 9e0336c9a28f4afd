"""Decode the formats that Pillow reads exactly, which have 8 bits a sample or fewer."""

from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from convtool.calibration import Calibration, Private
from convtool.files.exif import orientation_in, upright_shape, with_upright_resolution
from convtool.files.picture import Decoder, Picture, from_pixels
from convtool.terms import Shape

if TYPE_CHECKING:
    from PIL.Image import Image

STRIP_PIXELS = 1 << 18
BMP_RUN_LENGTH_CODINGS = (1, 2)
BMP_END_OF_BITMAP = b"\0\1"


class PillowDecoder(Decoder):
    """The base of the decoders that use Pillow. Pillow is imported only when `image` is first used."""

    plugin = ("", "")
    """These name Pillow's module for the format, and the class or function in it that opens a file."""

    @cached_property
    def image(self) -> "Image":
        """Open the file with its plugin. `Image.open` would try others, and apply a size limit of its own."""
        module_name, opener_name = self.plugin
        open_image = getattr(import_module(f"PIL.{module_name}"), opener_name)
        self.stream.seek(0)
        image: Image = open_image(self.stream)
        return image

    def frame_count(self) -> int:
        return int(getattr(self.image, "n_frames", 1))

    def orientation(self) -> int:
        """Return the EXIF orientation, from 1 to 8."""
        return orientation_in(self.image.info.get("exif") or b"")

    def _seek(self, frame: int) -> None:
        if frame != self.image.tell():
            self.image.seek(frame)

    def _read_content(self) -> bytes:
        self.stream.seek(0)
        return self.stream.read()

    def shape(self, frame: int) -> Shape:
        self._seek(frame)
        return upright_shape(self.image.height, self.image.width, self.orientation())

    def decode(self, frame: int) -> Picture:
        self._seek(frame)
        pixels = to_array(self.image, _grey_or_rgb_mode(self.image))
        return from_pixels(pixels, orientation=self.orientation())

    def calibration(self, frame: int) -> Calibration:
        return calibration_from_info(self.image.info)


def calibration_from_info(info: dict[Any, Any]) -> Calibration:
    """Return the calibration in the `info` dictionary that Pillow, or one of its plugins, gives an image."""
    profile, exif, xmp = (bytes(info.get(key) or b"") for key in ("icc_profile", "exif", "xmp"))
    calibration = Calibration(profile, private=Private(exif, xmp))
    if dpi := info.get("dpi"):
        calibration = calibration._replace(resolution=dpi[::-1], unit="inch")  # Pillow gives across first.
    return with_upright_resolution(calibration)


def _grey_or_rgb_mode(image: "Image") -> str:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return mode + "A" if image.has_transparency_data else mode


def to_array(image: "Image", mode: str) -> np.ndarray:
    """Convert an image to one of Pillow's modes, and return it as uint8 of shape (H, W, S)."""
    width, height = image.size
    samples = len(mode)

    def convert(strip: "Image") -> np.ndarray:
        converted = strip if strip.mode == mode else strip.convert(mode)
        return np.frombuffer(converted.tobytes(), np.uint8).reshape(-1, width, samples)

    # A large image goes a strip at a time, since converting it whole would hold three copies.
    rows = max(1, STRIP_PIXELS // width)
    if height <= rows:
        return convert(image)
    pixels = np.empty((height, width, samples), np.uint8)
    for top in range(0, height, rows):
        bottom = min(top + rows, height)
        pixels[top:bottom] = convert(image.crop((0, top, width, bottom)))
    return pixels


class Bmp(PillowDecoder):
    """A BMP file."""

    kind = "BMP"
    plugin = ("BmpImagePlugin", "BmpImageFile")

    def decode(self, frame: int) -> Picture:
        if self.image.info.get("compression") in BMP_RUN_LENGTH_CODINGS:
            content = self._read_content()
            # Two zeros end a line, so a zeroed tail would pass for blank lines.
            if content.endswith(b"\0\0\0") and not content.rstrip(b"\0").endswith(BMP_END_OF_BITMAP):
                raise ValueError("it ends in zeros")
        return super().decode(frame)
