"""The formats that Pillow reads exactly: 8 bits a sample, or fewer."""

from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from convtool.calibration import Calibration, Private
from convtool.files.exif import completed, orientation_in, upright_shape
from convtool.files.picture import Decoder, Picture, from_pixels
from convtool.terms import Shape

if TYPE_CHECKING:
    from PIL.Image import Image

BAND_PIXELS = 1 << 18
RUN_LENGTHS, END_OF_BITMAP = (1, 2), b"\0\1"  # in BMP


class PillowDecoder(Decoder):
    plugin = ("", "")

    @cached_property
    def image(self) -> "Image":
        # Straight to the plugin: `Image.open` would try others, and apply a size limit in place of ours.
        self.stream.seek(0)
        image: Image = getattr(import_module(f"PIL.{self.plugin[0]}"), self.plugin[1])(self.stream)
        return image

    def frame_count(self) -> int:
        return int(getattr(self.image, "n_frames", 1))

    def orientation(self) -> int:
        return orientation_in(self.image.info.get("exif") or b"")

    def _seek(self, frame: int) -> None:
        if frame != self.image.tell():
            self.image.seek(frame)

    def shape(self, frame: int) -> Shape:
        self._seek(frame)
        return upright_shape(self.image.height, self.image.width, self.orientation())

    def decode(self, frame: int) -> Picture:
        self._seek(frame)
        pixels = pixels_of(self.image, plain_mode(self.image))
        return from_pixels(pixels, orientation=self.orientation())

    def calibration(self, frame: int) -> Calibration:
        return calibration_in(self.image.info)


def calibration_in(info: dict[Any, Any]) -> Calibration:
    """From what Pillow, or one of its plugins, knows of an image."""
    profile, exif, xmp = (bytes(info.get(key) or b"") for key in ("icc_profile", "exif", "xmp"))
    dpi = info.get("dpi")
    return completed(
        Calibration(
            profile, resolution=dpi and dpi[::-1], unit="inch" if dpi else "", private=Private(exif, xmp)
        )
    )


def plain_mode(image: "Image") -> str:
    grey = image.mode in ("1", "L", "LA")
    return ("L" if grey else "RGB") + "A" * image.has_transparency_data


def pixels_of(image: "Image", mode: str) -> np.ndarray:
    """uint8 (H, W, S), a band at a time, since a whole conversion would hold three copies."""
    width, height = image.size

    def convert(band: "Image") -> np.ndarray:
        converted = band if band.mode == mode else band.convert(mode)
        return np.frombuffer(converted.tobytes(), np.uint8).reshape(-1, width, len(mode))

    rows = max(1, BAND_PIXELS // width)
    if height <= rows:
        return convert(image)
    pixels = np.empty((height, width, len(mode)), np.uint8)
    for top in range(0, height, rows):
        pixels[top : top + rows] = convert(image.crop((0, top, width, min(top + rows, height))))
    return pixels


class Bmp(PillowDecoder):
    kind, plugin = "BMP", ("BmpImagePlugin", "BmpImageFile")

    def decode(self, frame: int) -> Picture:
        if self.image.info.get("compression") in RUN_LENGTHS:
            self.stream.seek(0)
            content = self.stream.read()
            # Two zeros end a line, so a zeroed tail would pass for blank ones.
            if content.endswith(bytes(3)) and not content.rstrip(b"\0").endswith(END_OF_BITMAP):
                raise ValueError("it ends in zeros")
        return super().decode(frame)
