"""The stamp in an output: which recipe made it, from what, and a checksum of its other bytes.

It is added once a writer has finished, so writers need not know of it. docs/output.md gives the format.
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

FIELDS = struct.Struct(">IQI")  # recipe, source, content
PIECE_BYTES = 1 << 18  # stays in cache between reading and summing
BLANKS_OF_BITS, BITS_OF_BLANKS = bytes.maketrans(b"01", b" \t"), bytes.maketrans(b" \t", b"01")
# The record, then an IDAT of only the zlib header: an editor that keeps the first does not keep the second.
UNSTAMPED_GRID = re.compile(rb"\x89PNG.{29,820}tEXtconvtool\0\{[ -~]+\}....\0\0\0\x02IDAT", re.DOTALL)


class Stamp(NamedTuple):
    recipe: int
    source: int


class Place(NamedTuple):
    """Where a format has room that its readers pass over."""

    wrap: Callable[[bytes], bytes]  # from the stamp in hexadecimal, to bytes of a fixed length
    before_last: int = 0  # how many bytes must stay at the file's end
    over: slice | None = None  # or the blanks that it replaces

    def span(self, size: int) -> slice:
        """Of the stamp, in a stamped file of this size."""
        stop = size - self.before_last
        return self.over or slice(stop - len(self.wrap(b"0" * 2 * FIELDS.size)), stop)


def _as_blanks(text: bytes) -> bytes:
    """Some readers of .npy refuse a comment in the header, and some any byte after the values."""
    return f"{int(text, 16):0{8 * FIELDS.size}b}".encode().translate(BLANKS_OF_BITS)


PLACES = {
    "png": Place(lambda text: chunk(b"tEXt", b"convtool stamp\0" + text), before_last=12),
    "npy": Place(_as_blanks, over=NPY_BLANKS),
    "tif": Place(lambda text: b"convtool stamp " + text),
    "jpg": Place(lambda text: b"\xff\xfe\0\x31convtool stamp " + text, before_last=2),
    "webp": Place(lambda text: b"convtool stamp " + text),
    "html": Place(lambda text: b"<!-- convtool stamp %s -->\n" % text),
    "svg": Place(lambda text: b"<!-- convtool stamp %s -->\n" % text),
    "pdf": Place(lambda text: b"%% convtool stamp %s\n" % text),
}


def checksum(pieces: Iterable[bytes | memoryview]) -> int:
    """64 bits. A CRC alone is weak on data that holds CRCs of its own, as a PNG does."""
    crc, adler = 0, 1
    for piece in pieces:
        crc, adler = isal_zlib.crc32(piece, crc), isal_zlib.adler32(piece, adler)
    return adler << 32 | crc


def pieces_of(stream: BinaryIO, start: int, stop: int) -> Iterator[bytes]:
    stream.seek(start)
    return (stream.read(min(PIECE_BYTES, stop - at)) for at in range(start, stop, PIECE_BYTES))


@contextmanager
def stamped(out: BinaryIO, kind: str, stamp: Stamp | None) -> Iterator[BinaryIO]:
    """The stream to write one whole file to. It is held in memory if `out` cannot be read back."""
    if stamp is None or kind not in PLACES:
        yield out
        return
    whole = out if out.readable() and out.seekable() and not out.tell() else io.BytesIO()
    yield whole
    place, size = PLACES[kind], whole.seek(0, io.SEEK_END)
    span = place.over or slice(size - place.before_last, size - place.before_last)
    content = _crc_around(whole, span, size)
    ending = b"" if place.over else b"".join(pieces_of(whole, span.stop, size))
    whole.seek(span.start)
    whole.write(place.wrap(FIELDS.pack(*stamp, content).hex().encode()) + ending)
    if whole is not out:
        out.writelines(pieces_of(whole, 0, whole.seek(0, io.SEEK_END)))


def read_stamp(path: str, verify: bool = True) -> Stamp | None:
    """None if there is none, or if `verify` finds that the file has changed since it was stamped."""
    if not os.path.isfile(path):  # opening a pipe would wait for a writer
        return None
    with suppress(OSError), open(path, "rb") as stream:
        size = stream.seek(0, io.SEEK_END)
        for place in PLACES.values():
            span = place.span(size)
            found = b"".join(pieces_of(stream, max(0, span.start), span.stop))
            if (text := _unwrapped(found)) and place.wrap(text) == found:
                recipe, source, content = FIELDS.unpack(bytes.fromhex(text.decode()))
                if not verify or content == _crc_around(stream, span, size):
                    return Stamp(recipe, source)
    return None


def is_our_output(path: str) -> bool:
    """Whether convtool provably wrote this file."""
    if read_stamp(path, verify=False):
        return read_stamp(path) is not None
    with suppress(OSError), open(path, "rb") as stream:
        return UNSTAMPED_GRID.match(stream.read(PIECE_BYTES)) is not None
    return False


def _unwrapped(found: bytes) -> bytes | None:
    if b"\t" in found and not found.strip(b" \t"):
        return b"%032x" % int(found.translate(BITS_OF_BLANKS), 2)
    match = re.search(rb"convtool stamp[ \0]([0-9a-f]{32})", found)
    return match[1] if match else None


def _crc_around(stream: BinaryIO, span: slice, size: int) -> int:
    crc = 0
    for start, stop in (0, span.start), (span.stop, size):
        for piece in pieces_of(stream, start, stop):
            crc = isal_zlib.crc32(piece, crc)
    return crc
