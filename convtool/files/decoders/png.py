"""PNG of every depth, and the grids that convtool wrote."""

from typing import BinaryIO

from PIL.PngImagePlugin import PngImageFile

from convtool.files import grid_record
from convtool.files.decoders.pillow import PillowDecoder, pixels_of
from convtool.files.picture import Picture, from_pixels
from convtool.terms import Shape

GREY = 0


class Png(PillowDecoder):
    kind = "PNG"
    image: PngImageFile

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self.depth, self.colour_type = stream.read(26)[24:]
        stream.seek(0)
        self.image = PngImageFile(stream)
        text = self.image.info.get(grid_record.LAYOUT_KEY)
        self.grid = None if text is None else grid_record.read_layout(text)

    def shape(self, frame: int) -> Shape:
        if self.grid is None:
            return super().shape(frame)
        self.grid.check_readable(self.image.height, self.image.width, self.image.mode)
        return self.grid.shape

    def decode(self, frame: int) -> Picture:
        if self.grid is not None:
            pixels = pixels_of(self.image, self.image.mode)
            return self.grid.read_maps(pixels, self.image.info.get(grid_record.RANGES_KEY))
        shallow = self.depth < 8 and self.colour_type == GREY
        # Pillow cuts 16-bit colour to 8 bits, and misses the transparent level of shallow grey.
        if frame == 0 and (self.depth == 16 or (shallow and "transparency" in self.image.info)):
            import imagecodecs

            self.stream.seek(0)
            content = self.stream.read()
            if b"eXIf" in content and "exif" not in self.image.info:
                self.image.load()  # the chunk may follow the pixels
            picture = from_pixels(imagecodecs.png_decode(content), orientation=self.orientation())
        else:
            picture = super().decode(frame)
        if shallow and picture.alpha is None:
            top = 2**self.depth - 1
            return picture._replace(samples=picture.samples // (255 // top), full_scale=top)
        return picture
