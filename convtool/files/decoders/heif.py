"""HEIC and AVIF, at their full depth."""

import numpy as np

from convtool.files.decoders.pillow import PillowDecoder
from convtool.files.picture import Decoder, Picture, from_pixels
from convtool.terms import Shape


class Heic(Decoder):
    kind = "HEIC"

    def read_header(self) -> None:
        import pi_heif

        # libheif turns the picture upright by itself.
        heif = pi_heif.open_heif(self.stream, convert_hdr_to_8bit=False, hdr_to_16bit=False)
        self.frames = sorted(heif, key=lambda frame: not frame.info["primary"])

    def frame_count(self) -> int:
        return len(self.frames)

    def shape(self, frame: int) -> Shape:
        return (3, *self.frames[frame].size[::-1])

    def decode(self, frame: int) -> Picture:
        image = self.frames[frame]
        pixels = np.asarray(image)[:, : image.size[0]]
        return from_pixels(pixels, 2 ** image.info["bit_depth"] - 1, premultiplied=image.premultiplied_alpha)


class Avif(PillowDecoder):
    kind, plugin = "AVIF", ("AvifImagePlugin", "AvifImageFile")

    def decode(self, frame: int) -> Picture:
        self.stream.seek(0)
        content = self.stream.read()
        # Pillow cuts to 8 bits and does not tell. The depth is in the third byte of the AV1 settings.
        flags = content[content.index(b"av1C") + 6]
        if not flags & 0x40:
            return super().decode(frame)
        import imagecodecs

        pixels = imagecodecs.avif_decode(content, index=frame)
        full_scale = None if pixels.dtype == np.uint8 else 4095 if flags & 0x20 else 1023
        return from_pixels(pixels, full_scale, self.orientation())
