"""Read EXIF's orientation, resolution and colour space, and turn pictures upright.

Reading those few tags here spares a JPEG the import of Pillow.
"""

import struct
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from convtool.calibration import Calibration
from convtool.terms import Shape

if TYPE_CHECKING:
    from PIL.Image import Exif

# These start the segments of a JPEG that hold metadata.
EXIF_HEADER = b"Exif\0\0"
XMP_HEADER = b"http://ns.adobe.com/xap/1.0/\0"
PROFILE_HEADER = b"ICC_PROFILE\0"
XMP_KEY = "XML:com.adobe.xmp"  # A PNG keeps XMP in the text chunk with this key.

# These tags are in the first directory of an EXIF block, or of a TIFF.
ORIENTATION = 0x0112
X_RESOLUTION = 0x011A
Y_RESOLUTION = 0x011B
RESOLUTION_UNIT = 0x0128
TEXT_TAGS = (271, 272, 306, 315, 33432)  # They give the make, model, date, artist and copyright.
# Only a TIFF has these.
XMP_TAG = 700
IPTC_TAG = 33723
# These tags point to further directories. The standard calls the first of those the Exif IFD.
EXIF_IFD = 0x8769
GPS = 0x8825
INTEROPERABILITY = 0xA005
# These tags are in the shooting directory and in the interoperability directory.
COLOUR_SPACE = 0xA001
INTEROPERABILITY_INDEX = 1

# These are the types of a tag's value.
ASCII = 2
SHORT = 3
LONG = 4
RATIONAL = 5
ENTRY_BYTES = 12

# These are values of the tags above.
NO_UNIT = 1
INCH = 2
CENTIMETRE = 3
UNITS = {INCH: "inch", CENTIMETRE: "cm"}
SRGB = 1
UNCALIBRATED = 0xFFFF
ADOBE_RGB_INDEX = b"R03\0"
UPRIGHT = 1
TRANSPOSING = (5, 6, 7, 8)
FLIPPING_ROWS = (3, 4, 7, 8)
FLIPPING_COLUMNS = (2, 3, 6, 7)

# A directory is a count, that many entries, and the offset of the next directory or else 0. An entry is a
# tag, a type, a count and a value. These three directories start at the offsets 8, 26 and 56.
ADOBE_RGB = b"".join(
    [
        struct.pack(">4sI", b"MM\0*", 8),
        struct.pack(">H HHII I", 1, EXIF_IFD, LONG, 1, 26, 0),
        struct.pack(
            ">H HHIHxx HHII I", 2, COLOUR_SPACE, SHORT, 1, UNCALIBRATED, INTEROPERABILITY, LONG, 1, 56, 0
        ),
        struct.pack(">H HHI4s I", 1, INTEROPERABILITY_INDEX, ASCII, 4, ADOBE_RGB_INDEX, 0),
    ]
)
"""This EXIF block says nothing but that the colours are Adobe RGB, as cameras say it."""


def _read_directory(exif: bytes, offset: int = 0) -> dict[int, float]:
    """Return the first number of each tag in the directory at this offset, or else in the first directory.

    Damaged metadata does not spoil the pixels, so the tags that come before the damage are returned.
    """
    exif = exif.removeprefix(EXIF_HEADER)
    byte_order = "<" if exif.startswith(b"II") else ">"
    numbers: dict[int, float] = {}
    with suppress(struct.error):
        if not offset:
            (offset,) = struct.unpack_from(f"{byte_order}I", exif, 4)
        (entry_count,) = struct.unpack_from(f"{byte_order}H", exif, offset)
        for index in range(entry_count):
            entry_offset = offset + 2 + ENTRY_BYTES * index
            tag, value_type, _, field = struct.unpack_from(f"{byte_order}HHI4s", exif, entry_offset)
            if value_type == ASCII:
                numbers[tag] = int.from_bytes(field)  # Four characters are read as one number.
            elif value_type == SHORT:
                (numbers[tag],) = struct.unpack_from(f"{byte_order}H", field)
            elif value_type == RATIONAL:
                (value_offset,) = struct.unpack(f"{byte_order}I", field)
                numerator, denominator = struct.unpack_from(f"{byte_order}II", exif, value_offset)
                numbers[tag] = numerator / denominator if denominator else 0
            else:
                (numbers[tag],) = struct.unpack(f"{byte_order}I", field)
    return numbers


def orientation_in(exif: bytes) -> int:
    """Return the orientation, from 1 to 8. It is 1, which means upright, if the block gives none."""
    return int(_read_directory(exif).get(ORIENTATION, UPRIGHT))


def says_adobe_rgb(exif: bytes) -> bool:
    """Tell whether the colours are Adobe RGB. Cameras mark it with the index `R03`, and embed no profile."""
    numbers = _read_directory(exif)
    for pointer in (EXIF_IFD, INTEROPERABILITY):
        # An editor that converts to sRGB sets the colour space, and may leave the index as it was.
        if not numbers.get(pointer) or numbers.get(COLOUR_SPACE) == SRGB:
            return False
        numbers = _read_directory(exif, int(numbers[pointer]))
    return numbers.get(INTEROPERABILITY_INDEX) == int.from_bytes(ADOBE_RGB_INDEX)


def with_upright_resolution(calibration: Calibration) -> Calibration:
    """Take the resolution from EXIF if no other has a unit, and turn it upright along with the picture."""
    numbers = _read_directory(calibration.private.exif)
    resolution, unit = calibration.resolution, calibration.unit
    if not unit and numbers.get(X_RESOLUTION) and numbers.get(Y_RESOLUTION):
        resolution = numbers[Y_RESOLUTION], numbers[X_RESOLUTION]
        unit = UNITS.get(int(numbers.get(RESOLUTION_UNIT, INCH)), "")
    if not resolution or not all(resolution):
        resolution = None
    orientation = int(numbers.get(ORIENTATION, UPRIGHT))
    return calibration._replace(resolution=upright_pair(resolution, orientation), unit=unit)


def parse_with_pillow(exif: bytes) -> "Exif":
    """Return every tag of the block, in a form that can be edited and written again."""
    from PIL import Image

    tags = Image.Exif()
    tags.load(exif)
    return tags


def texts_in(exif: bytes) -> dict[int, str]:
    """Return the text of each of `TEXT_TAGS` that the block has."""
    if not exif:
        return {}
    return {tag: str(value) for tag, value in parse_with_pillow(exif).items() if tag in TEXT_TAGS}


def upright_pair(pair: tuple[float, float] | None, orientation: int) -> tuple[float, float] | None:
    """Swap a pair of values for rows and columns, if the orientation swaps those axes."""
    return (pair[1], pair[0]) if pair and orientation in TRANSPOSING else pair


def upright_shape(height: int, width: int, orientation: int) -> Shape:
    """Return the shape (3, H, W) that a picture of this stored size has once it is upright."""
    return (3, width, height) if orientation in TRANSPOSING else (3, height, width)


def upright(planes: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of planes of shape (..., H, W), turned as the orientation says."""
    if orientation == UPRIGHT:
        return planes
    if orientation in TRANSPOSING:
        planes = planes.swapaxes(-1, -2)
    row_step = -1 if orientation in FLIPPING_ROWS else 1
    column_step = -1 if orientation in FLIPPING_COLUMNS else 1
    return planes[..., ::row_step, ::column_step]
