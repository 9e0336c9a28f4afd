"""A PNG's chunks. libpng checks and decodes the pixels, but imagecodecs hands over nothing else."""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from imagecodecs import png_decode

from convtool.files.encoders.png_stream import SIGNATURE

MOST_TEXT_BYTES = 64 << 20


def chunks(stream: BinaryIO, unread: tuple[bytes, ...] = ()) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's kind and content. The kinds in `unread` come empty, and their CRCs go unchecked."""
    size = stream.seek(0, io.SEEK_END)
    at, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        stream.seek(at)
        length, kind = struct.unpack(">I4s", stream.read(8).ljust(8))
        at += length + 12
        if at > size:
            raise ValueError("it ends before its last chunk")
        content = b""
        if kind not in unread:
            content = stream.read(length)
            if zlib.crc32(content, zlib.crc32(kind)) != int.from_bytes(stream.read(4)):
                raise ValueError("a chunk fails its checksum")
        yield kind, content


def key_of(text_chunk: bytes) -> str:
    return text_chunk[:80].partition(b"\0")[0].decode("latin-1")


def text_of(kind: bytes, content: bytes) -> str:
    """The value of a tEXt, zTXt or iTXt chunk."""
    value = content.partition(b"\0")[2]
    deflated = kind == b"zTXt" or (kind == b"iTXt" and value[0] == 1)
    if kind != b"tEXt":
        value = value[1:] if kind == b"zTXt" else value[2:].split(b"\0", 2)[2]
    return (zlib.decompressobj().decompress(value, MOST_TEXT_BYTES) if deflated else value).decode("latin-1")


def decode_chunks(parts: Iterable[tuple[bytes, bytes]]) -> np.ndarray:
    """The (H, W, S) pixels of a PNG made of these chunks."""
    pieces = [SIGNATURE]
    for kind, content in [*parts, (b"IEND", b"")]:
        crc = zlib.crc32(content, zlib.crc32(kind))
        pieces += [len(content).to_bytes(4), kind, content, crc.to_bytes(4)]
    return np.atleast_3d(png_decode(b"".join(pieces)))
