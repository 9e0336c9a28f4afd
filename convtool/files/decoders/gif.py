"""GIF, still or animated."""

import re

from convtool.files.decoders.pillow import PillowDecoder

BLOCK = re.compile(rb"[!,;]")  # an extension, an image or the trailer


class Gif(PillowDecoder):
    kind, plugin = "GIF", ("GifImagePlugin", "GifImageFile")

    def read_header(self) -> None:
        """Follow the blocks to the trailer. Pillow takes an early end for the last frame."""
        content = self.stream.read()
        at = 13 + _palette_bytes(content[10])
        while (block := BLOCK.search(content, at)) and block[0] != b";":
            at = block.end() + 1
            if block[0] == b"," and at + 8 < len(content):
                at += 9 + _palette_bytes(content[at + 7])
            while at < len(content) and content[at]:
                at += 1 + content[at]
        if not block:
            raise ValueError("it has no trailer")


def _palette_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0
