"""Write and read an output's stamp: which recipe made it, from what, and a checksum of its other bytes.

The stamp is added after a writer has finished, so writers need not know of it. docs/output.md gives the
format.
"""

import io
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from isal import isal_zlib

from convtool.files.encoders.npy import NPY_BLANKS
from convtool.files.encoders.png_stream import chunk

FIELDS = struct.Struct(">IQI")  # These are the checksums of the recipe, the source and the content.
HEX_DIGITS = 2 * FIELDS.size
PIECE_BYTES = 1 << 18  # A piece of this size stays in cache between being read and being summed.
BITS_TO_BLANKS = bytes.maketrans(b"01", b" \t")
BLANKS_TO_BITS = bytes.maketrans(b" \t", b"01")
PNG_END_BYTES = 12
JPEG_END_BYTES = 2
JPEG_COMMENT_HEADER = b"\xff\xfe\0\x31"  # This is the marker, and the length of a segment with a stamp.
# This matches a grid's record and then an IDAT of only the zlib header. An editor that keeps the record does
# not keep such an IDAT.
UNSTAMPED_GRID = re.compile(rb"\x89PNG.{29,820}tEXtconvtool\0\{[ -~]+\}....\0\0\0\x02IDAT", re.DOTALL)


class Stamp(NamedTuple):
    """The checksums of the recipe and of the source that an output was made from."""

    recipe: int
    source: int


class Place(NamedTuple):
    """Where a format has room for a stamp, which its readers pass over."""

    wrap: Callable[[bytes], bytes]
    """This turns the stamp's hexadecimal digits into the bytes to write, whose length is fixed."""
    trailer_bytes: int = 0
    """This many bytes must stay at the file's end, after the stamp."""
    reserved: slice | None = None
    """If the format has blanks reserved for the stamp, it replaces these and does not go at the end."""

    def span(self, size: int) -> slice:
        """Return where the stamp lies in a stamped file of this size."""
        if self.reserved:
            return self.reserved
        stop = size - self.trailer_bytes
        return slice(stop - len(self.wrap(b"0" * HEX_DIGITS)), stop)


def _as_blanks(digits: bytes) -> bytes:
    """Spell the stamp in spaces and tabs.

    Some readers of .npy refuse a comment in the header, and some refuse any byte after the values.
    """
    bits = f"{int(digits, 16):0{8 * FIELDS.size}b}"
    return bits.encode().translate(BITS_TO_BLANKS)


STAMP_SLOTS = {
    "png": Place(lambda digits: chunk(b"tEXt", b"convtool stamp\0" + digits), PNG_END_BYTES),
    "npy": Place(_as_blanks, reserved=NPY_BLANKS),
    "tif": Place(lambda digits: b"convtool stamp " + digits),
    "jpg": Place(lambda digits: JPEG_COMMENT_HEADER + b"convtool stamp " + digits, JPEG_END_BYTES),
    "webp": Place(lambda digits: b"convtool stamp " + digits),
    "html": Place(lambda digits: b"<!-- convtool stamp %s -->\n" % digits),
    "svg": Place(lambda digits: b"<!-- convtool stamp %s -->\n" % digits),
    "pdf": Place(lambda digits: b"%% convtool stamp %s\n" % digits),
}


def checksum(pieces: Iterable[bytes | memoryview]) -> int:
    """Return a checksum of 64 bits. A CRC alone is weak on data that holds CRCs of its own, as a PNG does."""
    crc = 0
    adler = 1
    for piece in pieces:
        crc = isal_zlib.crc32(piece, crc)
        adler = isal_zlib.adler32(piece, adler)
    return adler << 32 | crc


def read_pieces(stream: BinaryIO, start: int, stop: int) -> Iterator[bytes]:
    """Read the bytes from `start` to `stop`, a piece at a time."""
    stream.seek(start)
    return (stream.read(min(PIECE_BYTES, stop - offset)) for offset in range(start, stop, PIECE_BYTES))


@contextmanager
def stamped(out: BinaryIO, kind: str, stamp: Stamp | None) -> Iterator[BinaryIO]:
    """Yield the stream to write one whole file of the format `kind` to, and stamp that file afterwards.

    The file is held in memory if `out` cannot be read back.
    """
    if stamp is None or kind not in STAMP_SLOTS:
        yield out
    elif out.readable() and out.seekable() and out.tell() == 0:
        yield out
        _add_stamp(out, STAMP_SLOTS[kind], stamp)
    else:
        buffer = io.BytesIO()
        yield buffer
        _add_stamp(buffer, STAMP_SLOTS[kind], stamp)
        size = buffer.seek(0, io.SEEK_END)
        out.writelines(read_pieces(buffer, 0, size))


def _add_stamp(stream: BinaryIO, place: Place, stamp: Stamp) -> None:
    size = stream.seek(0, io.SEEK_END)
    trailer_start = size - place.trailer_bytes
    span = place.reserved or slice(trailer_start, trailer_start)
    digits = FIELDS.pack(*stamp, _crc_around(stream, span, size)).hex().encode()
    trailer = b"".join(read_pieces(stream, trailer_start, size))
    stream.seek(span.start)
    stream.write(place.wrap(digits) + trailer)


def read_stamp(path: str, verify: bool = True) -> Stamp | None:
    """Return a file's stamp, or None if it has none or if `verify` finds that the file has changed since."""
    if not os.path.isfile(path):  # Opening a pipe would wait for a writer.
        return None
    with suppress(OSError), open(path, "rb") as stream:
        size = stream.seek(0, io.SEEK_END)
        for place in STAMP_SLOTS.values():
            span = place.span(size)
            wrapped = b"".join(read_pieces(stream, max(0, span.start), span.stop))
            digits = _digits_in(wrapped)
            if digits and place.wrap(digits) == wrapped:
                recipe, source, content_crc = FIELDS.unpack(bytes.fromhex(digits.decode()))
                if not verify or content_crc == _crc_around(stream, span, size):
                    return Stamp(recipe, source)
    return None


def is_our_output(path: str) -> bool:
    """Tell whether convtool provably wrote this file."""
    if read_stamp(path, verify=False):
        return read_stamp(path) is not None
    with suppress(OSError), open(path, "rb") as stream:
        return UNSTAMPED_GRID.match(stream.read(PIECE_BYTES)) is not None
    return False


def _digits_in(wrapped: bytes) -> bytes | None:
    """Return the hexadecimal digits of a stamp that is wrapped for any format, or None if there are none."""
    if b"\t" in wrapped and not wrapped.strip(b" \t"):
        return b"%032x" % int(wrapped.translate(BLANKS_TO_BITS), 2)
    match = re.search(rb"convtool stamp[ \0]([0-9a-f]{32})", wrapped)
    return match[1] if match else None


def _crc_around(stream: BinaryIO, span: slice, size: int) -> int:
    """Return the CRC of every byte of the file that lies outside `span`."""
    crc = 0
    for start, stop in (0, span.start), (span.stop, size):
        for piece in read_pieces(stream, start, stop):
            crc = isal_zlib.crc32(piece, crc)
    return crc
