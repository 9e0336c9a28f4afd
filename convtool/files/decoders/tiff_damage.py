"""Damage that tifffile only logs, or fills with zeros."""

import io
import math
import struct
from typing import Any

from tifffile import COMPRESSION

from convtool.files.decoders.jpeg_segments import segments
from convtool.files.decoders.webp import SPARE_BYTES, WebP
from convtool.files.georeferencing import NODATA_TAG

# Tags that say how to read the pixels. 0 is what zeroing leaves of any tag.
VITAL_TAGS = frozenset(
    {0, 254, 256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 284, 317, 320, 322, 323, 324, 325}
    | {338, 339, 347, 529, 530, 532, 33550, 33922, 34264, 34735, NODATA_TAG}
)
# The bits that close a strip, for codings that would decode zeros as pixels.
LAST_BITS = {COMPRESSION.LZW: "100000001", COMPRESSION.CCITTFAX4: "000000000001" * 2}
FAX_LINES = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3)
PICTURES = (COMPRESSION.JPEG, COMPRESSION.JPEG2000, COMPRESSION.WEBP)


def check_chain(file: Any) -> None:
    layout, handle = file.tiff, file.filehandle
    handle.seek(file.pages.next_page_offset or 0)
    if struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))[0]:
        raise ValueError(f"it ends after page {len(file.pages)}")
    check_tags(file.pages[-1])  # a zeroed page ends the chain, and may have been a mask


def check_tags(page: Any) -> None:
    layout, handle = page.parent.tiff, page.parent.filehandle
    handle.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    if count and count == len(page.tags):
        return
    entries = struct.iter_unpack(
        f"{layout.byteorder}H{layout.tagsize - 2}x", handle.read(count * layout.tagsize)
    )
    if not count or any(code in VITAL_TAGS and code not in page.tags for (code,) in entries):
        raise ValueError("some of its tags are lost")


def check_pixels(page: Any) -> None:
    handle, raw = page.parent.filehandle, page.compression == COMPRESSION.NONE
    if raw and page.is_contiguous and page.dataoffsets[0]:
        return  # read in one piece, which fails if it is short
    if page.jpegtables and page.jpegtables.endswith(b"\0"):
        list(segments(page.jpegtables))  # which fails without an end marker
    if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
        raise ValueError("it lists too few strips or tiles")
    for number, (offset, length) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=False)):
        # GDAL leaves an empty tile out, with 0 for both.
        if bool(offset) != bool(length):
            raise ValueError("a strip or tile is lost")
        if offset + length > handle.size and not (raw and offset + _raw_bytes(page, number) <= handle.size):
            raise ValueError("it ends before its pixels do")
        if length and not _is_closed(page, offset, length):
            raise ValueError("a strip or tile ends in zeros")
    if not any(page.dataoffsets) and page.parent.pages.first.offset > 16 and not page.geotiff_tags:
        raise ValueError("its strips or tiles are lost")


def _raw_bytes(page: Any, number: int) -> int:
    """Count the bytes of an uncompressed strip or tile. Some writers list a full last strip, and store
    less."""
    if page.is_tiled:
        rows, columns = page.tilelength, page.tilewidth
    else:
        top = number % math.ceil(page.imagelength / page.rowsperstrip) * page.rowsperstrip
        rows, columns = min(page.rowsperstrip, page.imagelength - top), page.imagewidth
    bits = page.bitspersample
    bits_per_pixel = sum(bits) if isinstance(bits, tuple) else bits * page.shaped[4]
    return int(rows * math.ceil(columns * bits_per_pixel / 8))


def _is_closed(page: Any, offset: int, length: int) -> bool:
    if page.compression not in (*LAST_BITS, *FAX_LINES, *PICTURES):
        return True
    handle = page.parent.filehandle
    handle.seek(offset + length - 1)
    if handle.read(1) != b"\0":
        return True
    handle.seek(offset)
    coded = handle.read(length)
    if page.compression == COMPRESSION.JPEG:
        return bool(list(segments(coded)))
    if page.compression == COMPRESSION.JPEG2000:
        return bool(coded.rstrip(b"\0").endswith(b"\xff\xd9"))
    if page.compression == COMPRESSION.WEBP:
        if coded.endswith(bytes(SPARE_BYTES)):
            WebP(io.BytesIO(coded), "").decode(0)  # which fails if the zeros are damage
        return True
    if page.compression in FAX_LINES:
        return not coded.endswith(bytes(3))
    order = -1 if page.fillorder == 2 else 1
    bits = "".join(f"{byte:08b}"[::order] for byte in coded.rstrip(b"\0")[-8:])
    is_old_lzw = page.compression == COMPRESSION.LZW and coded.startswith(
        b"\0\1"
    )  # its bits run the other way
    return is_old_lzw or bits.rstrip("0").endswith(LAST_BITS[page.compression])
