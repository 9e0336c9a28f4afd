"""Decode the Netpbm formats: PBM, PGM, PPM, PAM and PFM."""

import numpy as np
from netpbmfile import NetpbmFile

from convtool.errors import ConvtoolError
from convtool.files.decoders.colours import from_cmyk
from convtool.files.picture import Decoder, Picture, from_pixels
from convtool.terms import Shape

BITMAP_SIGNATURES = ("P1", "P4")
INK_COUNT = 4


class Pnm(Decoder):
    """A Netpbm file. Its `depth` is the number of samples in a pixel."""

    kind = "PNM"

    def read_header(self) -> None:
        self.file = NetpbmFile(self.stream)
        self.is_cmyk = self.file.tupltype.startswith("CMYK") and self.file.depth >= INK_COUNT

    def shape(self, frame: int) -> Shape:
        colour_samples = INK_COUNT if self.is_cmyk else 3
        if self.file.depth > colour_samples + 1:  # One more sample is alpha.
            raise ConvtoolError(f"it has {self.file.depth} samples a pixel; save it as TIFF or .npy")
        return 3, self.file.height, self.file.width

    def decode(self, frame: int) -> Picture:
        file = self.file
        pixels = file.asarray().reshape(-1, file.height, file.width, file.depth)[0]
        if file.magicnumber in BITMAP_SIGNATURES:
            return from_pixels(~pixels)  # A bitmap stores 1 for black.
        if pixels.dtype.kind == "f":
            return from_pixels(pixels[::-1])  # PFM stores the bottom row first.
        if self.is_cmyk:
            pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
            inks, alpha = pixels[..., :INK_COUNT], pixels[..., INK_COUNT:]
            pixels = np.dstack([from_cmyk(inks, file.maxval), alpha])
        return from_pixels(pixels, file.maxval)
