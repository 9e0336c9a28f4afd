"""Write a PNG whose bands of rows are deflated separately, on any thread, and joined at sync flushes."""

import struct
from typing import BinaryIO, NamedTuple

import numpy as np
from isal import isal_zlib

SIGNATURE = b"\x89PNG\r\n\x1a\n"
ZLIB_HEADER = b"\x78\x01"
EMPTY_LAST_BLOCK = b"\x03\x00"
STORED_BLOCK_OF_ONE_BYTE = b"\x00\x01\x00\xfe\xff"
ADLER_MODULUS = 65521

# These row filters subtract the pixel to the left, and the pixel above.
SUB_FILTER = 1
UP_FILTER = 2

# These are PNG's colour types.
GREY = 0
RGB = 2
PALETTE = 3
GREY_ALPHA = 4
RGB_ALPHA = 6
COLOUR_TYPE_OF_PLANES = {1: GREY, 2: GREY_ALPHA, 3: RGB, 4: RGB_ALPHA}


class DeflatedBand(NamedTuple):
    """A band of rows that is ready to be written as one IDAT chunk."""

    deflated: bytes
    crc: int
    """The CRC of the chunk."""
    adler: int
    """The Adler-32 of the bytes before they were deflated."""
    length: int
    """The number of those bytes."""


def deflate_band(rows: np.ndarray, pixel_bytes: int) -> DeflatedBand:
    """Filter and deflate a band, which is uint8 of shape (rows, bytes in a row)."""
    filtered = np.empty((len(rows), rows.shape[1] + 1), np.uint8)
    filtered[1:, 0] = UP_FILTER
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    # The first row is filtered by itself, since the row above it is in another band.
    filtered[0, 0] = SUB_FILTER
    filtered[0, 1:] = rows[0]
    filtered[0, 1 + pixel_bytes :] -= rows[0, :-pixel_bytes]
    # The window is the smallest, as distant matches in filtered rows are accidents that cost time and bytes.
    # A stream that starts with no history makes ISA-L hash its own address, which now and then gives other
    # bytes for the same rows. So the first byte is stored as it is, and serves as that history.
    first_byte = filtered[0, :1].tobytes()
    compressor = isal_zlib.compressobj(1, wbits=-9, zdict=first_byte)
    rest = compressor.compress(filtered.ravel()[1:].data)
    deflated = b"".join(
        [STORED_BLOCK_OF_ONE_BYTE, first_byte, rest, compressor.flush(isal_zlib.Z_SYNC_FLUSH)]
    )
    crc = isal_zlib.crc32(deflated, isal_zlib.crc32(b"IDAT"))
    return DeflatedBand(deflated, crc, isal_zlib.adler32(filtered.data), filtered.size)


def chunk(kind: bytes, content: bytes) -> bytes:
    """Return a whole chunk: its length, kind, content and CRC."""
    crc = isal_zlib.crc32(kind + content)
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", crc)


class PngStream:
    """A PNG that is being written. Call `band` for each band in order, then `end_pixels`, and then `end`.

    Other chunks may be written before the first band, or after `end_pixels`.
    """

    def __init__(
        self, out: BinaryIO, size: tuple[int, int], planes: int, palette: np.ndarray | None, depth: int = 8
    ) -> None:
        """Write the header for this height and width. A palette is uint8 of shape (colours, 3)."""
        self.out = out
        self.has_pixels = False
        # These are the two halves of the Adler-32 of all the bands so far.
        self.adler_low = 1
        self.adler_high = 0
        height, width = size
        colour_type = COLOUR_TYPE_OF_PLANES[planes] if palette is None else PALETTE
        out.write(SIGNATURE)
        # The zeros choose the only methods of compression and filtering, and no interlacing.
        self.chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
        if palette is not None:
            self.chunk(b"PLTE", palette.tobytes())

    def chunk(self, kind: bytes, content: bytes) -> None:
        """Write a chunk of any kind."""
        self.out.write(chunk(kind, content))

    def text(self, key: str, value: str) -> None:
        """Write a chunk of Latin-1 text."""
        self.chunk(b"tEXt", f"{key}\0{value}".encode("latin-1"))

    def utf8_text(self, key: str, value: bytes) -> None:
        """Write a chunk of text that is already encoded as UTF-8."""
        # The zeros end the key, turn compression off, and leave the language and the translated key empty.
        self.chunk(b"iTXt", key.encode() + bytes(5) + value)

    def band(self, band: DeflatedBand) -> None:
        """Write the next band of rows."""
        if not self.has_pixels:
            self.chunk(b"IDAT", ZLIB_HEADER)
            self.has_pixels = True
        self.out.writelines(
            [struct.pack(">I4s", len(band.deflated), b"IDAT"), band.deflated, struct.pack(">I", band.crc)]
        )
        # The Adler-32 of two joined pieces follows from the Adler-32 of each.
        band_high, band_low = divmod(band.adler, 1 << 16)
        self.adler_high = (self.adler_high + band_high + band.length * (self.adler_low - 1)) % ADLER_MODULUS
        self.adler_low = (self.adler_low + band_low - 1) % ADLER_MODULUS

    def end_pixels(self) -> None:
        """Close the zlib stream that the bands make up."""
        self.chunk(b"IDAT", EMPTY_LAST_BLOCK + struct.pack(">HH", self.adler_high, self.adler_low))

    def end(self) -> None:
        """Write the last chunk."""
        self.chunk(b"IEND", b"")
