"""PBM, PGM, PPM, PAM and PFM."""

from netpbmfile import NetpbmFile

from convtool.errors import ConvtoolError
from convtool.files.picture import Decoder, Picture, from_pixels
from convtool.terms import Shape


class Pnm(Decoder):
    kind = "PNM"

    def read_header(self) -> None:
        self.file = NetpbmFile(self.stream)

    def shape(self, frame: int) -> Shape:
        if self.file.depth > 4:
            raise ConvtoolError(f"it has {self.file.depth} samples a pixel; save it as TIFF or .npy")
        return 3, self.file.height, self.file.width

    def decode(self, frame: int) -> Picture:
        file = self.file
        pixels = file.asarray().reshape(-1, file.height, file.width, file.depth)[0]
        if file.magicnumber in ("P1", "P4"):
            return from_pixels(~pixels)  # 1 is ink
        if pixels.dtype.kind == "f":
            return from_pixels(pixels[::-1])  # stored bottom row first
        return from_pixels(pixels, file.maxval)
