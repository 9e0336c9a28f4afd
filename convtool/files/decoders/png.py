"""PNG of every depth, and the grids that convtool wrote."""

import logging
import struct
from collections.abc import Iterator
from itertools import islice

import numpy as np
from imagecodecs import png_decode

from convtool.calibration import Calibration, Private
from convtool.channels import PICTURE, Form
from convtool.files import grid_record, iptc
from convtool.files.decoders import apng
from convtool.files.decoders.png_chunks import chunks, decode_chunks, key_of, text_of
from convtool.files.encoders.png_stream import GREY, PALETTE, RGB
from convtool.files.exif import XMP_KEY, completed, orientation_in, upright_shape
from convtool.files.picture import Decoder, Picture, from_pixels
from convtool.terms import Shape

HEX_EXIF = "Raw profile type exif"
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
TEXT_KEYS = (HEX_EXIF, iptc.PNG_KEY, grid_record.LAYOUT_KEY, grid_record.RANGES_KEY, XMP_KEY)
COLOUR_CHUNKS = (b"cHRM", b"gAMA", b"sRGB", b"cICP", b"mDCV", b"cLLI")
GRID_PLANES = {(8, GREY): 1, (8, PALETTE): 1, (8, RGB): 3}  # by depth and colour type

# libpng remarks on every interlaced file, and Python prints what no handler takes.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


class Png(Decoder):
    kind = "PNG"

    def read_header(self) -> None:
        self.texts: dict[str, str] = {}
        self.exif, self.frames, self.transparent = b"", 0, False
        self.animation: Iterator[np.ndarray] | None = None
        self.next_frame = 0
        for kind, content in chunks(self.stream, unread=(b"IDAT", b"fdAT")):
            if kind == b"IHDR":
                self.header = content
            elif kind == b"IDAT":
                self.frames = self.frames or 1
            elif kind == b"fcTL":
                self.frames += 1
            elif kind == b"tRNS":
                self.transparent = True
            elif kind == b"eXIf":
                self.exif = content
            elif kind in TEXT_CHUNKS and (key := key_of(content)) in TEXT_KEYS:
                self.texts[key] = text_of(kind, content)
        self.width, self.height, self.depth, self.colour_type = struct.unpack_from(">IIBB", self.header)
        if HEX_EXIF in self.texts and not self.exif:
            self.exif = _from_hexadecimal(self.texts[HEX_EXIF])
        self.orientation, self.grid = orientation_in(self.exif) if self.exif else 1, None
        if grid_record.LAYOUT_KEY in self.texts and not self.as_picture:
            plain = self.orientation == 1 and not self.transparent
            planes = GRID_PLANES.get((self.depth, self.colour_type)) if plain else None
            self.grid = grid_record.layout_to_read(self.texts, (self.height, self.width), planes)

    def frame_count(self) -> int:
        return self.frames

    def shape(self, frame: int) -> Shape:
        return self.grid.shape if self.grid else upright_shape(self.height, self.width, self.orientation)

    def form(self, frame: int, shape: Shape) -> Form:
        return Form(shape, self.grid.channels if self.grid else PICTURE)

    def decode(self, frame: int) -> Picture:
        if self.grid:
            levels = self._palette_indices() if self.colour_type == PALETTE else self._still()
            return self.grid.read_maps(np.atleast_3d(levels), self.texts.get(grid_record.RANGES_KEY))
        pixels = self._shown(frame) if frame else self._still()
        if self.depth < 8 and self.colour_type == GREY and not self.transparent:
            top = 2**self.depth - 1
            pixels //= 255 // top  # libpng stretched them to 8 bits
            return from_pixels(pixels, top, self.orientation)
        return from_pixels(pixels, orientation=self.orientation)

    def calibration(self, frame: int) -> Calibration:
        listed = list(chunks(self.stream, unread=(b"IDAT", b"fdAT")))
        found, resources = dict(listed), _from_hexadecimal(self.texts.get(iptc.PNG_KEY, ""))
        # Raw profiles may hold thumbnails, and convtool's own records would not be true of a new picture.
        texts = [
            (kind, content)
            for kind, content in listed
            if kind in TEXT_CHUNKS
            and not key_of(content).startswith(("Raw profile", "convtool", "exif:", XMP_KEY))
        ]
        across, down, in_metres = struct.unpack(">II?", found.get(b"pHYs", bytes(9)))
        per_unit = 0.0254 if in_metres else 1
        return completed(
            Calibration(
                profile=text_of(b"zTXt", found[b"iCCP"]).encode("latin-1") if b"iCCP" in found else b"",
                colour_chunks=tuple((kind, found[kind]) for kind in COLOUR_CHUNKS if kind in found),
                resolution=(down * per_unit, across * per_unit),
                unit="inch" if in_metres else "",
                private=Private(
                    exif=self.exif,
                    xmp=self.texts.get(XMP_KEY, "").encode("latin-1"),
                    iptc=iptc.from_photoshop(resources) if resources.startswith(b"8BIM") else resources,
                    png_texts=tuple(texts),
                ),
            )
        )

    def _still(self) -> np.ndarray:
        self.stream.seek(0)
        return png_decode(self.stream.read())

    def _palette_indices(self) -> np.ndarray:
        as_grey = self.header[:9] + bytes([GREY]) + self.header[10:]
        return decode_chunks(
            [(b"IHDR", as_grey), *(part for part in chunks(self.stream) if part[0] == b"IDAT")]
        )

    def _shown(self, frame: int) -> np.ndarray:
        """Frames build on each other, so go on from the last one that was asked for."""
        animation, self.animation = self.animation, None  # after an error, start again
        if animation is None or frame < self.next_frame:
            animation, self.next_frame = apng.frames(self.stream), 0
        pixels = next(islice(animation, frame - self.next_frame, None))
        self.animation, self.next_frame = animation, frame + 1
        return pixels


def _from_hexadecimal(text: str) -> bytes:
    """ImageMagick keeps EXIF and IPTC as hexadecimal text, under three lines of heading."""
    return bytes.fromhex("".join(text.split("\n")[3:]))
