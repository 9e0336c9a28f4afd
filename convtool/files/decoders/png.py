"""PNG of every depth, and the grids that convtool wrote."""

import struct

import numpy as np
from PIL import Image

from convtool.files import grid_record
from convtool.files.decoders.pillow import PillowDecoder, pixels_of
from convtool.files.picture import Picture, from_pixels
from convtool.terms import Shape

GREY = 0
PLAIN_MODES = {(8, GREY, 0): "L", (8, 2, 0): "RGB"}  # by depth, colour type and interlacing
IGNORED_CHUNKS = {b"IHDR", b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"tIME", b"bKGD"}
TINY_BYTES = 1 << 13


class Png(PillowDecoder):
    kind, plugin = "PNG", ("PngImagePlugin", "PngImageFile")
    grid: grid_record.GridLayout | None = None

    def read_header(self) -> None:
        head = self.stream.read(TINY_BYTES)
        self.width, self.height, self.depth, self.colour_type, lacing = struct.unpack_from(
            ">IIBBxxB", head, 16
        )
        # Opening a tiny file with Pillow takes longer than decoding it, so hand over just its pixels.
        self.mode = PLAIN_MODES.get((self.depth, self.colour_type, lacing))
        self.deflated = _pixels_alone(head) if self.mode else None
        if self.deflated is None and (text := self.image.info.get(grid_record.LAYOUT_KEY)) is not None:
            self.grid = grid_record.read_layout(text)

    def shape(self, frame: int) -> Shape:
        if self.deflated is not None:
            return 3, self.height, self.width
        if self.grid is None:
            return super().shape(frame)
        self.grid.check_readable(self.height, self.width, self.image.mode)
        return self.grid.shape

    def decode(self, frame: int) -> Picture:
        if self.mode and self.deflated is not None:
            image = Image.frombytes(self.mode, (self.width, self.height), self.deflated, "zip", self.mode)
            return from_pixels(np.frombuffer(image.tobytes(), np.uint8).reshape(self.height, self.width, -1))
        if self.grid is not None:
            pixels = pixels_of(self.image, self.image.mode)
            return self.grid.read_maps(pixels, self.image.info.get(grid_record.RANGES_KEY))
        shallow = self.depth < 8 and self.colour_type == GREY
        # Pillow cuts 16-bit colour to 8 bits, and misses the transparent level of shallow grey.
        if frame == 0 and (self.depth == 16 or (shallow and "transparency" in self.image.info)):
            picture = self._decode_deep()
        else:
            picture = super().decode(frame)
        if shallow and picture.alpha is None:
            top = 2**self.depth - 1
            return picture._replace(samples=picture.samples // (255 // top), full_scale=top)
        return picture

    def _decode_deep(self) -> Picture:
        import imagecodecs

        self.stream.seek(0)
        content = self.stream.read()
        if b"eXIf" in content and "exif" not in self.image.info:
            self.image.load()  # the chunk may follow the pixels
        return from_pixels(imagecodecs.png_decode(content), orientation=self.orientation())


def _pixels_alone(content: bytes) -> bytes | None:
    """The deflated pixels, if this is a whole file with nothing else that bears on them."""
    at, deflated = 8, b""
    while at + 12 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, at)
        if kind == b"IDAT":
            deflated += content[at + 8 : at + 8 + length]
        elif kind not in IGNORED_CHUNKS:
            return deflated if kind == b"IEND" else None
        at += length + 12
    return None
