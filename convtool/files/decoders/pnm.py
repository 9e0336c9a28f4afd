"""PBM, PGM, PPM, PAM and PFM."""

import numpy as np
from netpbmfile import NetpbmFile

from convtool.errors import ConvtoolError
from convtool.files.decoders.colours import from_cmyk
from convtool.files.picture import Decoder, Picture, from_pixels
from convtool.terms import Shape


class Pnm(Decoder):
    kind = "PNM"

    def read_header(self) -> None:
        self.file = NetpbmFile(self.stream)
        self.is_cmyk = self.file.tupltype.startswith("CMYK") and self.file.depth >= 4

    def shape(self, frame: int) -> Shape:
        if self.file.depth > 4 + self.is_cmyk:
            raise ConvtoolError(f"it has {self.file.depth} samples a pixel; save it as TIFF or .npy")
        return 3, self.file.height, self.file.width

    def decode(self, frame: int) -> Picture:
        file = self.file
        pixels = file.asarray().reshape(-1, file.height, file.width, file.depth)[0]
        if file.magicnumber in ("P1", "P4"):
            return from_pixels(~pixels)  # 1 is ink
        if pixels.dtype.kind == "f":
            return from_pixels(pixels[::-1])  # stored bottom row first
        if self.is_cmyk:
            pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
            pixels = np.dstack([from_cmyk(pixels[..., :4], file.maxval), pixels[..., 4:]])
        return from_pixels(pixels, file.maxval)
