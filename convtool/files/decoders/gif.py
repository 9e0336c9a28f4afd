"""Decode GIF, still or animated."""

import re

from convtool.files.decoders.pillow import PillowDecoder

BLOCK_START = re.compile(rb"[!,;]")  # These start an extension, an image and the trailer.
IMAGE = b","
TRAILER = b";"
HEADER_BYTES = 13
HEADER_FLAGS_OFFSET = 10
IMAGE_DESCRIPTOR_BYTES = 9  # The last of them holds the flags.
HAS_PALETTE_FLAG = 0x80
PALETTE_SIZE_MASK = 0x07


class Gif(PillowDecoder):
    """A GIF file."""

    kind = "GIF"
    plugin = ("GifImagePlugin", "GifImageFile")

    def read_header(self) -> None:
        """Follow the blocks to the trailer, since Pillow takes an early end for the last frame."""
        content = self.stream.read()
        offset = HEADER_BYTES + _palette_bytes(content[HEADER_FLAGS_OFFSET])
        while block := BLOCK_START.search(content, offset):
            if block[0] == TRAILER:
                return
            offset = block.end()
            if block[0] == IMAGE and offset + IMAGE_DESCRIPTOR_BYTES < len(content):
                offset += IMAGE_DESCRIPTOR_BYTES
                offset += _palette_bytes(content[offset - 1])
            offset += 1  # This byte is an extension's label, or an image's LZW code size.
            # Each sub-block starts with its length, and one of length 0 ends the block.
            while offset < len(content) and content[offset]:
                offset += 1 + content[offset]
        raise ValueError("it has no trailer")


def _palette_bytes(flags: int) -> int:
    if not flags & HAS_PALETTE_FLAG:
        return 0
    colour_count = 2 << (flags & PALETTE_SIZE_MASK)
    return 3 * colour_count
