"""EXIF's directories in a TIFF, which hold the shooting date and the like.

tifffile does not write them. So it is given a tag with a neighbouring number for each, and once the file is
whole, the directory is appended and that tag is made to point to it.
"""

import io
import struct
from typing import Any, BinaryIO

import tifffile

from convtool.files import exif

STAND_INS = {exif.SHOOTING: exif.SHOOTING - 1, exif.GPS: exif.GPS - 1}
LONG, LONG8 = 4, 16

Directories = dict[int, dict[int, Any]]


def directories_in(block: bytes) -> Directories:
    if not block:
        return {}
    main = exif.parsed(block)
    directories = {code: dict(main.get_ifd(code)) for code in STAND_INS if code in main}
    # The colour space that this one may name is written as a profile.
    directories.get(exif.SHOOTING, {}).pop(exif.INTEROPERABILITY, None)
    return {code: tags for code, tags in directories.items() if tags}


def append_directories(out: BinaryIO, directories: Directories) -> None:
    """Add them to the first page of a little-endian TIFF that has the stand-ins."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    out.seek(0)
    header = out.read(16)
    out.seek(0)
    with tifffile.TiffFile(tifffile.FileHandle(out, name="output.tif")) as file:
        is_big = file.is_bigtiff
        entries = {code: file.pages.first.tags[STAND_INS[code]].offset for code in directories}
    for code, tags in directories.items():
        directory = ImageFileDirectory_v2(header if is_big else header[:8], group=code)
        directory.update(tags)
        out.write(bytes(out.seek(0, io.SEEK_END) % 2))  # A directory starts at an even offset.
        offset = out.tell()
        out.write(directory.tobytes(offset))
        out.seek(entries[code])
        out.write(struct.pack("<HHQQ" if is_big else "<HHII", code, LONG8 if is_big else LONG, 1, offset))
    out.seek(0, io.SEEK_END)
