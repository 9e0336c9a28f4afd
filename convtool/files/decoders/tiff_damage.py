"""Find the damage in a TIFF that tifffile only logs, or fills with zeros.

As in tifffile, a segment is a strip or a tile.
"""

import io
import math
import struct
from typing import Any

from tifffile import COMPRESSION, FILLORDER

from convtool.files.decoders.jpeg_segments import END_MARKER, check_end_marker
from convtool.files.georeferencing import NODATA_TAG

# These tags say how to read the pixels.
VITAL_TAGS = frozenset(
    {
        0,  # This is what zeroing leaves of any tag.
        254,  # NewSubfileType
        256,  # ImageWidth
        257,  # ImageLength
        258,  # BitsPerSample
        259,  # Compression
        262,  # PhotometricInterpretation
        266,  # FillOrder
        273,  # StripOffsets
        274,  # Orientation
        277,  # SamplesPerPixel
        278,  # RowsPerStrip
        279,  # StripByteCounts
        284,  # PlanarConfiguration
        317,  # Predictor
        320,  # ColorMap
        322,  # TileWidth
        323,  # TileLength
        324,  # TileOffsets
        325,  # TileByteCounts
        338,  # ExtraSamples
        339,  # SampleFormat
        347,  # JPEGTables
        529,  # YCbCrCoefficients
        530,  # YCbCrSubSampling
        532,  # ReferenceBlackWhite
        33550,  # ModelPixelScale
        33922,  # ModelTiepoint
        34264,  # ModelTransformation
        34735,  # GeoKeyDirectory
        NODATA_TAG,
    }
)
MAX_HEADER_BYTES = 16  # BigTIFF's header is this long, and plain TIFF's is shorter.
# These codings would decode zeros as pixels. The first two close a segment with a code of these bits.
END_CODES = {COMPRESSION.LZW: "100000001", COMPRESSION.CCITTFAX4: "000000000001" * 2}
FAX_LINE_CODINGS = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3)
PICTURE_CODINGS = (COMPRESSION.JPEG, COMPRESSION.JPEG2000, COMPRESSION.WEBP)
CODINGS_THAT_DECODE_ZEROS = (*END_CODES, *FAX_LINE_CODINGS, *PICTURE_CODINGS)
END_CODE_SEARCH_BYTES = 8
OLD_LZW_START = b"\0\1"


def check_page_chain(file: Any) -> None:
    """Raise ValueError if the chain of pages breaks off before its end."""
    layout = file.tiff
    file.filehandle.seek(file.pages.next_page_offset or 0)
    (unread_page_offset,) = struct.unpack(layout.offsetformat, file.filehandle.read(layout.offsetsize))
    if unread_page_offset:
        raise ValueError(f"it ends after page {len(file.pages)}")
    check_tags(file.pages[-1])  # A zeroed page ends the chain, and may have been a mask.


def check_tags(page: Any) -> None:
    """Raise ValueError if a page has no tags, or if tifffile could not read a vital one."""
    layout = page.parent.tiff
    handle = page.parent.filehandle
    handle.seek(page.offset)
    (tag_count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    if tag_count and tag_count == len(page.tags):
        return
    code_only = f"{layout.byteorder}H{layout.tagsize - 2}x"  # Each entry starts with its tag's code.
    entries = struct.iter_unpack(code_only, handle.read(tag_count * layout.tagsize))
    if not tag_count or any(code in VITAL_TAGS and code not in page.tags for (code,) in entries):
        raise ValueError("some of its tags are lost")


def check_pixels(page: Any) -> None:
    """Raise ValueError if any of a page's segments is missing, cut short or ends in zeros."""
    if page.compression == COMPRESSION.NONE and page.is_contiguous and page.dataoffsets[0]:
        return  # Such pixels are read in one piece, which fails if it is short.
    if page.jpegtables and page.jpegtables.endswith(b"\0"):
        check_end_marker(page.jpegtables)
    if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
        raise ValueError("it lists too few strips or tiles")
    file_size = page.parent.filehandle.size
    for index, (offset, length) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=False)):
        # GDAL leaves an empty tile out, with 0 for both.
        if bool(offset) != bool(length):
            raise ValueError("a strip or tile is lost")
        if offset + length > file_size:
            # Some writers list a full last strip, and store only the rows that the picture has.
            is_uncompressed = page.compression == COMPRESSION.NONE
            if not is_uncompressed or offset + _uncompressed_bytes(page, index) > file_size:
                raise ValueError("it ends before its pixels do")
        if length and not _ends_properly(page, offset, length):
            raise ValueError("a strip or tile ends in zeros")
    # A page may have no segments by design if it is a map, or if the first page follows the header directly.
    has_room_for_pixels = page.parent.pages.first.offset > MAX_HEADER_BYTES
    if not any(page.dataoffsets) and has_room_for_pixels and not page.geotiff_tags:
        raise ValueError("its strips or tiles are lost")


def _uncompressed_bytes(page: Any, segment_index: int) -> int:
    if page.is_tiled:
        rows, columns = page.tilelength, page.tilewidth
    else:
        strips_per_plane = math.ceil(page.imagelength / page.rowsperstrip)
        top = segment_index % strips_per_plane * page.rowsperstrip
        rows = min(page.rowsperstrip, page.imagelength - top)
        columns = page.imagewidth
    if isinstance(page.bitspersample, tuple):
        bits_per_pixel = sum(page.bitspersample)
    else:
        interleaved_samples = page.shaped[-1]
        bits_per_pixel = page.bitspersample * interleaved_samples
    return int(rows * math.ceil(columns * bits_per_pixel / 8))


def _ends_properly(page: Any, offset: int, length: int) -> bool:
    """Tell whether a segment ends as its coding requires. A damaged JPEG or WebP raises its own error."""
    if page.compression not in CODINGS_THAT_DECODE_ZEROS:
        return True
    handle = page.parent.filehandle
    handle.seek(offset + length - 1)
    if handle.read(1) != b"\0":
        return True
    handle.seek(offset)
    coded: bytes = handle.read(length)
    if page.compression == COMPRESSION.JPEG:
        check_end_marker(coded)
        return True
    if page.compression == COMPRESSION.JPEG2000:
        return coded.rstrip(b"\0").endswith(END_MARKER)  # It has the same one as JPEG.
    if page.compression == COMPRESSION.WEBP:
        _check_webp_tail(coded)
        return True
    if page.compression in FAX_LINE_CODINGS:
        return not coded.endswith(b"\0\0\0")
    return _has_end_code(page, coded)


def _check_webp_tail(coded: bytes) -> None:
    from convtool.files.decoders.webp import SUSPECT_ZEROS, WebP

    if coded.endswith(bytes(SUSPECT_ZEROS)):
        WebP(io.BytesIO(coded), "").decode(0)  # This fails if the zeros are damage.


def _has_end_code(page: Any, coded: bytes) -> bool:
    if page.compression == COMPRESSION.LZW and coded.startswith(OLD_LZW_START):
        return True  # The bits of old-style LZW run the other way, so it goes unchecked.
    tail = coded.rstrip(b"\0")[-END_CODE_SEARCH_BYTES:]
    bit_order = -1 if page.fillorder == FILLORDER.LSB2MSB else 1
    bits = "".join(f"{byte:08b}"[::bit_order] for byte in tail)
    return bits.rstrip("0").endswith(END_CODES[page.compression])
