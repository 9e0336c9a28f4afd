"""EXIF's orientation, resolution and colour space. Reading those few tags here spares a JPEG the import of
Pillow."""

import struct
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from convtool.calibration import Calibration
from convtool.terms import Shape

if TYPE_CHECKING:
    from PIL.Image import Exif

EXIF_HEADER, XMP_HEADER, PROFILE_HEADER = (
    b"Exif\0\0",
    b"http://ns.adobe.com/xap/1.0/\0",
    b"ICC_PROFILE\0",
)  # in JPEG
XMP_KEY = "XML:com.adobe.xmp"  # in PNG
ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 0x0112, 0x011A, 0x011B, 0x0128
SHOOTING, GPS, INTEROPERABILITY = 0x8769, 0x8825, 0xA005  # These point to further directories of tags.
COLOUR_SPACE, INTEROPERABILITY_INDEX, UNCALIBRATED = 0xA001, 1, 0xFFFF
XMP_TAG, IPTC_TAG = 700, 33723  # in TIFF
TEXT_TAGS = (271, 272, 306, 315, 33432)  # make, model, date, artist and copyright, which TIFF shares
UNITS = {2: "inch", 3: "cm"}
TEXT, SHORT, LONG, RATIONAL = 2, 3, 4, 5
TRANSPOSING = (5, 6, 7, 8)
ADOBE_RGB = b"".join(
    [
        struct.pack(">4sI", b"MM\0*", 8),
        struct.pack(">H HHII I", 1, SHOOTING, LONG, 1, 26, 0),
        struct.pack(
            ">H HHIHxx HHII I", 2, COLOUR_SPACE, SHORT, 1, UNCALIBRATED, INTEROPERABILITY, LONG, 1, 56, 0
        ),
        struct.pack(">H HHI4s I", 1, INTEROPERABILITY_INDEX, TEXT, 4, b"R03", 0),
    ]
)
"""An EXIF block that says nothing but that the colours are Adobe RGB, as cameras say it."""


def _numbers_in(exif: bytes, directory: float = 0) -> dict[int, float]:
    """Read the first directory, or the one at this offset.

    Metadata that is damaged does not spoil the pixels, and gives what came before the damage.
    """
    exif, numbers = exif.removeprefix(EXIF_HEADER), {}
    order = "<" if exif.startswith(b"II") else ">"
    with suppress(struct.error):
        table = int(directory) or struct.unpack_from(f"{order}I", exif, 4)[0]
        for entry in range(*struct.unpack_from(f"{order}H", exif, table)):
            tag, kind, _, value = struct.unpack_from(f"{order}HHI4s", exif, table + 2 + 12 * entry)
            layout = ">I" if kind == TEXT else order + ("H" if kind == SHORT else "I")
            (numbers[tag],) = struct.unpack_from(layout, value)
            if kind == RATIONAL:
                above, below = struct.unpack_from(f"{order}II", exif, numbers.pop(tag))
                numbers[tag] = above / below if below else 0
    return numbers


def orientation_in(exif: bytes) -> int:
    """From 1 to 8."""
    return int(_numbers_in(exif).get(ORIENTATION, 1))


def says_adobe_rgb(exif: bytes) -> bool:
    """Cameras mark Adobe RGB with the index `R03`, and embed no profile."""
    numbers = _numbers_in(exif)
    for pointer in (SHOOTING, INTEROPERABILITY):
        # An editor that converts to sRGB sets the colour space to 1, and may leave the index as it was.
        if not numbers.get(pointer) or numbers.get(COLOUR_SPACE) == 1:
            return False
        numbers = _numbers_in(exif, numbers[pointer])
    return numbers.get(INTEROPERABILITY_INDEX) == int.from_bytes(b"R03\0")


def completed(calibration: Calibration) -> Calibration:
    """With the resolution from its EXIF, if it has no other, and turned as the picture is."""
    numbers, resolution, unit = (
        _numbers_in(calibration.private.exif),
        calibration.resolution,
        calibration.unit,
    )
    if not unit and numbers.get(X_RESOLUTION) and numbers.get(Y_RESOLUTION):
        resolution = numbers[Y_RESOLUTION], numbers[X_RESOLUTION]
        unit = UNITS.get(int(numbers.get(RESOLUTION_UNIT, 2)), "")
    resolution = upright_pair(
        resolution if resolution and all(resolution) else None, orientation_in(calibration.private.exif)
    )
    return calibration._replace(resolution=resolution, unit=unit)


def parsed(exif: bytes) -> "Exif":
    from PIL import Image

    tags = Image.Exif()
    tags.load(exif)
    return tags


def texts_in(exif: bytes) -> dict[int, str]:
    return {tag: str(value) for tag, value in parsed(exif).items() if tag in TEXT_TAGS} if exif else {}


def upright_pair(pair: tuple[float, float] | None, orientation: int) -> tuple[float, float] | None:
    return (pair[1], pair[0]) if pair and orientation in TRANSPOSING else pair


def upright_shape(height: int, width: int, orientation: int) -> Shape:
    return (3, width, height) if orientation in TRANSPOSING else (3, height, width)


def upright(planes: np.ndarray, orientation: int) -> np.ndarray:
    """A view of (..., H, W) planes, turned as the orientation says."""
    if orientation == 1:
        return planes
    if orientation in TRANSPOSING:
        planes = planes.swapaxes(-1, -2)
    down, across = (-1 if orientation in flipped else 1 for flipped in [(3, 4, 7, 8), (2, 3, 6, 7)])
    return planes[..., ::down, ::across]
