"""Add EXIF's directories, which hold the shooting date and the like, to a TIFF.

tifffile does not write them. So it is given a placeholder tag with a neighbouring code for each. Once the
file is whole, the directory is appended and the placeholder is made to point to it.
"""

import io
import struct
from typing import Any, BinaryIO

import tifffile

from convtool.files import exif

PLACEHOLDER_TAGS = {exif.EXIF_IFD: exif.EXIF_IFD - 1, exif.GPS: exif.GPS - 1}
LONG8 = 16  # This is the type of an offset in a BigTIFF.
CLASSIC_HEADER_BYTES = 8
BIG_HEADER_BYTES = 16

Directories = dict[int, dict[int, Any]]
"""This holds the tags of each directory, under the code of the tag that points to it."""


def directories_in(block: bytes) -> Directories:
    """Return the shooting and GPS directories of an EXIF block, unless they are empty."""
    if not block:
        return {}
    main = exif.parse_with_pillow(block)
    directories = {code: dict(main.get_ifd(code)) for code in PLACEHOLDER_TAGS if code in main}
    # The colour space that the interoperability directory may name is written as a profile.
    directories.get(exif.EXIF_IFD, {}).pop(exif.INTEROPERABILITY, None)
    return {code: tags for code, tags in directories.items() if tags}


def append_directories(out: BinaryIO, directories: Directories) -> None:
    """Add directories to the first page of a little-endian TIFF that has their placeholder tags."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    out.seek(0)
    header = out.read(BIG_HEADER_BYTES)
    out.seek(0)
    with tifffile.TiffFile(tifffile.FileHandle(out, name="output.tif")) as file:
        is_bigtiff = file.is_bigtiff
        entry_offsets = {code: file.pages.first.tags[PLACEHOLDER_TAGS[code]].offset for code in directories}
    if not is_bigtiff:
        header = header[:CLASSIC_HEADER_BYTES]
    for code, tags in directories.items():
        directory = ImageFileDirectory_v2(header, group=code)
        directory.update(tags)
        if out.seek(0, io.SEEK_END) % 2:
            out.write(b"\0")  # A directory starts at an even offset.
        offset = out.tell()
        out.write(directory.tobytes(offset))
        out.seek(entry_offsets[code])
        out.write(_pointer_entry(code, offset, is_bigtiff))
    out.seek(0, io.SEEK_END)


def _pointer_entry(code: int, offset: int, is_bigtiff: bool) -> bytes:
    """Return the entry for a tag that holds one offset: its code, type, count and value."""
    if is_bigtiff:
        return struct.pack("<HHQQ", code, LONG8, 1, offset)
    return struct.pack("<HHII", code, exif.LONG, 1, offset)
