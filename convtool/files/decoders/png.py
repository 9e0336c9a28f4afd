"""Decode PNG of every depth, and the grids of feature maps that convtool wrote."""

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
from convtool.files.decoders.png_chunks import Chunk, decode_chunks, read_chunks, text_key, text_value
from convtool.files.encoders.png_stream import GREY, PALETTE, RGB
from convtool.files.exif import XMP_KEY, orientation_in, upright_shape, with_upright_resolution
from convtool.files.picture import Decoder, Picture, from_pixels
from convtool.terms import Shape

PIXEL_CHUNKS = (b"IDAT", b"fdAT")
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
COLOUR_CHUNKS = (b"cHRM", b"gAMA", b"sRGB", b"cICP", b"mDCV", b"cLLI")
RAW_EXIF_KEY = "Raw profile type exif"
RAW_PROFILE_HEADING_LINES = 3
PARSED_TEXT_KEYS = (RAW_EXIF_KEY, iptc.PNG_KEY, grid_record.LAYOUT_KEY, grid_record.RANGES_KEY, XMP_KEY)
# Raw profiles may hold thumbnails, and convtool's own records would not be true of a new picture.
UNCOPIED_KEY_PREFIXES = ("Raw profile", "convtool", "exif:", XMP_KEY)
GRID_PLANES = {(8, GREY): 1, (8, PALETTE): 1, (8, RGB): 3}  # The key is the bit depth and the colour type.
COLOUR_TYPE_OFFSET = 9  # This is its place in IHDR.
NO_RESOLUTION = bytes(9)  # This stands for a missing pHYs chunk.
METRES_PER_INCH = 0.0254

# libpng remarks on every interlaced file, and Python prints what no handler takes.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


class Png(Decoder):
    """A still or animated PNG. If convtool wrote it as a grid of feature maps, `grid` has the layout."""

    kind = "PNG"
    header: bytes
    exif: bytes

    def read_header(self) -> None:
        self._read_metadata()
        self.width, self.height, self.bit_depth, self.colour_type = struct.unpack_from(">IIBB", self.header)
        if RAW_EXIF_KEY in self.texts and not self.exif:
            self.exif = _decode_raw_profile(self.texts[RAW_EXIF_KEY])
        self.orientation = orientation_in(self.exif) if self.exif else 1
        self.grid = None
        if grid_record.LAYOUT_KEY in self.texts and not self.as_picture:
            self.grid = grid_record.layout_to_read(self.texts, (self.height, self.width), self._grid_planes())
        self.animation: Iterator[np.ndarray] | None = None
        self.next_frame = 0

    def _read_metadata(self) -> None:
        self.texts: dict[str, str] = {}
        self.exif = b""
        self.frames = 0
        self.has_transparency_chunk = False
        for kind, content in read_chunks(self.stream, skipped=PIXEL_CHUNKS):
            if kind == b"IHDR":
                self.header = content
            elif kind == b"IDAT":
                # With no control chunk before them, these pixels are a still image, which counts as a frame.
                self.frames = max(self.frames, 1)
            elif kind == b"fcTL":
                self.frames += 1
            elif kind == b"tRNS":
                self.has_transparency_chunk = True
            elif kind == b"eXIf":
                self.exif = content
            elif kind in TEXT_CHUNKS and (key := text_key(content)) in PARSED_TEXT_KEYS:
                self.texts[key] = text_value(kind, content)

    def _grid_planes(self) -> int | None:
        """Return how many planes a grid has, or None if convtool never stores one as this file is stored."""
        if self.orientation != 1 or self.has_transparency_chunk:
            return None
        return GRID_PLANES.get((self.bit_depth, self.colour_type))

    def frame_count(self) -> int:
        return self.frames

    def shape(self, frame: int) -> Shape:
        return self.grid.shape if self.grid else upright_shape(self.height, self.width, self.orientation)

    def form(self, frame: int, shape: Shape) -> Form:
        return Form(shape, self.grid.channels if self.grid else PICTURE)

    def decode(self, frame: int) -> Picture:
        if self.grid:
            levels = self._decode_palette_indices() if self.colour_type == PALETTE else self._decode_still()
            return self.grid.read_maps(np.atleast_3d(levels), self.texts.get(grid_record.RANGES_KEY))
        pixels = self._decode_still() if frame == 0 else self._decode_animation_frame(frame)
        if self.bit_depth < 8 and self.colour_type == GREY and not self.has_transparency_chunk:
            full_scale = 2**self.bit_depth - 1
            pixels //= 255 // full_scale  # libpng stretched them to 8 bits.
            return from_pixels(pixels, full_scale, self.orientation)
        return from_pixels(pixels, orientation=self.orientation)

    def calibration(self, frame: int) -> Calibration:
        chunks = list(read_chunks(self.stream, skipped=PIXEL_CHUNKS))
        private = self._private_metadata(chunks)
        contents = dict(chunks)
        across, down, is_per_metre = struct.unpack(">II?", contents.get(b"pHYs", NO_RESOLUTION))
        if is_per_metre:
            across *= METRES_PER_INCH
            down *= METRES_PER_INCH
        profile = b""
        if b"iCCP" in contents:  # It is laid out as a zTXt chunk is.
            profile = text_value(b"zTXt", contents[b"iCCP"]).encode("latin-1")
        calibration = Calibration(
            profile=profile,
            colour_chunks=tuple((kind, contents[kind]) for kind in COLOUR_CHUNKS if kind in contents),
            resolution=(down, across),
            unit="inch" if is_per_metre else "",
            private=private,
        )
        return with_upright_resolution(calibration)

    def _private_metadata(self, chunks: list[Chunk]) -> Private:
        iptc_block = _decode_raw_profile(self.texts.get(iptc.PNG_KEY, ""))
        if iptc_block.startswith(b"8BIM"):  # It is wrapped in Photoshop's resources.
            iptc_block = iptc.from_photoshop(iptc_block)
        text_chunks = tuple(
            (kind, content)
            for kind, content in chunks
            if kind in TEXT_CHUNKS and not text_key(content).startswith(UNCOPIED_KEY_PREFIXES)
        )
        xmp = self.texts.get(XMP_KEY, "").encode("latin-1")
        return Private(exif=self.exif, xmp=xmp, iptc=iptc_block, png_texts=text_chunks)

    def _decode_still(self) -> np.ndarray:
        self.stream.seek(0)
        return png_decode(self.stream.read())

    def _decode_palette_indices(self) -> np.ndarray:
        """Decode the file as if it were grey, so that libpng does not apply the palette."""
        grey_header = bytearray(self.header)
        grey_header[COLOUR_TYPE_OFFSET] = GREY
        pixel_chunks = [(kind, content) for kind, content in read_chunks(self.stream) if kind == b"IDAT"]
        return decode_chunks([(b"IHDR", bytes(grey_header)), *pixel_chunks])

    def _decode_animation_frame(self, frame: int) -> np.ndarray:
        """Go on from the last frame that was asked for, since frames build on each other."""
        animation = self.animation
        self.animation = None  # After an error, the next call starts again.
        if animation is None or frame < self.next_frame:
            animation = apng.shown_frames(self.stream)
            self.next_frame = 0
        pixels = next(islice(animation, frame - self.next_frame, None))
        self.animation = animation
        self.next_frame = frame + 1
        return pixels


def _decode_raw_profile(text: str) -> bytes:
    """Decode EXIF or IPTC as ImageMagick keeps it: as hexadecimal text under a heading."""
    lines = text.split("\n")[RAW_PROFILE_HEADING_LINES:]
    return bytes.fromhex("".join(lines))
