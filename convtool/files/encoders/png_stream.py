"""A PNG writer whose bands of rows are deflated apart, on any thread, and joined at sync flushes."""

import struct
from typing import BinaryIO, NamedTuple

import numpy as np
from isal import isal_zlib

SIGNATURE = b"\x89PNG\r\n\x1a\n"
ZLIB_HEADER, LAST_BLOCK = b"\x78\x01", b"\x03\x00"
ADLER_MODULUS = 65521
SUB, UP = 1, 2  # row filters
GREY, RGB, PALETTE = 0, 2, 3
COLOUR_TYPES = {1: GREY, 2: 4, 3: RGB, 4: 6}  # by the number of planes, with alpha if that is even


class Band(NamedTuple):
    deflated: bytes
    crc: int
    adler: int
    length: int  # before deflating


def deflate_band(rows: np.ndarray, pixel_bytes: int) -> Band:
    """From rows of bytes. The first row is filtered by itself, since the one above is not here."""
    filtered = np.empty((len(rows), rows.shape[1] + 1), np.uint8)
    filtered[1:, 0], filtered[0, 0] = UP, SUB
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    filtered[0, 1:] = rows[0]
    filtered[0, 1 + pixel_bytes :] -= rows[0, :-pixel_bytes]
    # The smallest window: distant matches in filtered rows are chance, and cost both time and bytes.
    compressor = isal_zlib.compressobj(1, wbits=-9)
    deflated = compressor.compress(filtered.data) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    crc = isal_zlib.crc32(deflated, isal_zlib.crc32(b"IDAT"))
    return Band(deflated, crc, isal_zlib.adler32(filtered.data), filtered.size)


def chunk(kind: bytes, content: bytes) -> bytes:
    return (
        struct.pack(">I", len(content)) + kind + content + struct.pack(">I", isal_zlib.crc32(kind + content))
    )


class PngStream:
    def __init__(
        self, out: BinaryIO, size: tuple[int, int], planes: int, palette: np.ndarray | None, depth: int = 8
    ) -> None:
        self.out = out
        self.sum_a, self.sum_b = 1, 0
        self.started = False
        kind = COLOUR_TYPES[planes] if palette is None else PALETTE
        out.write(SIGNATURE)
        self.chunk(b"IHDR", struct.pack(">IIBBBBB", size[1], size[0], depth, kind, 0, 0, 0))
        if palette is not None:
            self.chunk(b"PLTE", palette.tobytes())

    def text(self, key: str, value: str) -> None:
        self.chunk(b"tEXt", f"{key}\0{value}".encode("latin-1"))

    def band(self, band: Band) -> None:
        if not self.started:
            self.chunk(b"IDAT", ZLIB_HEADER)
            self.started = True
        self.out.writelines(
            [struct.pack(">I4s", len(band.deflated), b"IDAT"), band.deflated, struct.pack(">I", band.crc)]
        )
        # Adler-32 of two pieces joined, from each piece's own.
        self.sum_b = (self.sum_b + (band.adler >> 16) + band.length * (self.sum_a - 1)) % ADLER_MODULUS
        self.sum_a = (self.sum_a + (band.adler & 0xFFFF) - 1) % ADLER_MODULUS

    def end_pixels(self) -> None:
        self.chunk(b"IDAT", LAST_BLOCK + struct.pack(">HH", self.sum_b, self.sum_a))

    def end(self) -> None:
        self.chunk(b"IEND", b"")

    def chunk(self, kind: bytes, content: bytes) -> None:
        self.out.write(chunk(kind, content))
