"""JPEG. simplejpeg decodes straight into an array; Pillow reads the rarer kinds."""

import re
from contextlib import suppress

import simplejpeg

from convtool.files.decoders.pillow import PillowDecoder
from convtool.files.orientation import EXIF_HEADER, orientation_in, upright_shape
from convtool.files.picture import Picture, from_pixels
from convtool.terms import Shape

LAYOUTS = {"Gray": "GRAY", "YCbCr": "RGB", "RGB": "RGB"}
SEGMENT = re.compile(rb"[^\xff]*+\xff++([^\xda])(..)", re.DOTALL)  # marker and length, up to the pixels
LOST_PIXELS = ("premature end", "bad huffman", "instead of rst")


class Jpeg(PillowDecoder):
    kind, plugin = "JPEG", ("JpegImagePlugin", "jpeg_factory")

    def read_header(self) -> None:
        self.content = self.stream.read()
        self.layout: str | None = None
        with suppress(ValueError, KeyError):  # unusual sampling, for one
            self.height, self.width, space, _ = simplejpeg.decode_jpeg_header(self.content)
            self.layout = LAYOUTS.get(space)

    def orientation(self) -> int:
        at = 2
        while segment := SEGMENT.match(self.content, at):
            at = segment.start(2) + max(2, int.from_bytes(segment[2]))
            if segment[1] == b"\xe1" and self.content.startswith(EXIF_HEADER, segment.end()):
                return orientation_in(self.content[segment.end() : at])
        return 1

    def shape(self, frame: int) -> Shape:
        if frame or self.layout is None:
            return super().shape(frame)
        return upright_shape(self.height, self.width, self.orientation())

    def decode(self, frame: int) -> Picture:
        if frame or self.layout is None:
            return super().decode(frame)
        try:
            pixels = simplejpeg.decode_jpeg(self.content, self.layout)
        except ValueError as complaint:
            if any(words in str(complaint).lower() for words in LOST_PIXELS):
                raise
            return super().decode(frame)  # it also refuses harmless flaws, such as stray bytes
        return from_pixels(pixels, orientation=self.orientation())
