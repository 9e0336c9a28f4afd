"""Read a PNG's chunks. libpng checks and decodes the pixels, but imagecodecs hands over nothing else."""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from imagecodecs import png_decode

from convtool.files.encoders.png_stream import SIGNATURE

Chunk = tuple[bytes, bytes]  # These are its kind and its content.

CHUNK_HEADER_BYTES = 8  # These hold the length and the kind.
CRC_BYTES = 4
MAX_KEY_BYTES = 80
MAX_TEXT_BYTES = 64 << 20


def read_chunks(stream: BinaryIO, skipped: tuple[bytes, ...] = ()) -> Iterator[Chunk]:
    """Yield each chunk's kind and content. The kinds in `skipped` come empty, and their CRCs go unchecked."""
    file_size = stream.seek(0, io.SEEK_END)
    offset = len(SIGNATURE)
    kind = b""
    while kind != b"IEND":
        stream.seek(offset)
        # A header that is cut short is padded, so that it fails the check of the size.
        length, kind = struct.unpack(">I4s", stream.read(CHUNK_HEADER_BYTES).ljust(CHUNK_HEADER_BYTES))
        offset += CHUNK_HEADER_BYTES + length + CRC_BYTES
        if offset > file_size:
            raise ValueError("it ends before its last chunk")
        content = b""
        if kind not in skipped:
            content = stream.read(length)
            if _crc(kind, content) != int.from_bytes(stream.read(CRC_BYTES)):
                raise ValueError("a chunk fails its checksum")
        yield kind, content


def text_key(content: bytes) -> str:
    """Return the keyword of a tEXt, zTXt or iTXt chunk."""
    return content[:MAX_KEY_BYTES].partition(b"\0")[0].decode("latin-1")


def text_value(kind: bytes, content: bytes) -> str:
    """Return the value of a tEXt, zTXt or iTXt chunk, inflated, with one character for each byte."""
    value = content.partition(b"\0")[2]
    if kind == b"zTXt":
        value = _inflate(value[1:])  # The first byte names the method of compression.
    elif kind == b"iTXt":
        # A flag and a method of compression come first, then a language and a translated keyword.
        is_deflated = value[0] == 1
        value = value[2:].split(b"\0", 2)[2]
        if is_deflated:
            value = _inflate(value)
    return value.decode("latin-1")


def decode_chunks(chunks: Iterable[Chunk]) -> np.ndarray:
    """Return the (H, W, S) pixels of a PNG that is made of these chunks."""
    pieces = [SIGNATURE]
    for kind, content in [*chunks, (b"IEND", b"")]:
        pieces += [len(content).to_bytes(4), kind, content, _crc(kind, content).to_bytes(CRC_BYTES)]
    return np.atleast_3d(png_decode(b"".join(pieces)))


def _crc(kind: bytes, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(kind))


def _inflate(deflated: bytes) -> bytes:
    return zlib.decompressobj().decompress(deflated, MAX_TEXT_BYTES)
