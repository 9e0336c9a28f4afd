"""EXIF's orientation and resolution. Reading those few tags here spares a JPEG the import of Pillow."""

import re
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
TEXT_TAGS = (271, 272, 306, 315, 33432)  # make, model, date, artist and copyright, which TIFF shares
UNITS = {2: "inch", 3: "cm"}
SHORT, RATIONAL = 3, 5
TRANSPOSING = (5, 6, 7, 8)


def _numbers_in(exif: bytes) -> dict[int, float]:
    """Metadata that is damaged does not spoil the pixels, and gives what came before the damage."""
    exif, numbers = exif.removeprefix(EXIF_HEADER), {}
    order = "<" if exif.startswith(b"II") else ">"
    with suppress(struct.error):
        (table,) = struct.unpack_from(f"{order}I", exif, 4)
        for entry in range(*struct.unpack_from(f"{order}H", exif, table)):
            tag, kind, _, value = struct.unpack_from(f"{order}HHI4s", exif, table + 2 + 12 * entry)
            (numbers[tag],) = struct.unpack_from(order + ("H" if kind == SHORT else "I"), value)
            if kind == RATIONAL:
                above, below = struct.unpack_from(f"{order}II", exif, numbers.pop(tag))
                numbers[tag] = above / below if below else 0
    return numbers


def orientation_in(exif: bytes) -> int:
    """From 1 to 8."""
    return int(_numbers_in(exif).get(ORIENTATION, 1))


def completed(calibration: Calibration) -> Calibration:
    """With the resolution from its EXIF, if it has no other, and turned as the picture is."""
    numbers, resolution, unit = _numbers_in(calibration.exif), calibration.resolution, calibration.unit
    if not unit and numbers.get(X_RESOLUTION) and numbers.get(Y_RESOLUTION):
        resolution = numbers[Y_RESOLUTION], numbers[X_RESOLUTION]
        unit = UNITS.get(int(numbers.get(RESOLUTION_UNIT, 2)), "")
    resolution = upright_pair(
        resolution if resolution and all(resolution) else None, orientation_in(calibration.exif)
    )
    return calibration._replace(resolution=resolution, unit=unit)


def _parsed(exif: bytes) -> "Exif":
    from PIL import Image

    parsed = Image.Exif()
    parsed.load(exif)
    return parsed


def upright_metadata(calibration: Calibration) -> Calibration:
    """For pixels that have been turned. It also drops the thumbnail, which shows the picture as it was."""
    exif = b""
    if calibration.exif:
        parsed = _parsed(calibration.exif)
        parsed.pop(ORIENTATION, None)
        exif = parsed.tobytes().removeprefix(EXIF_HEADER)
    xmp = re.sub(rb"""(tiff:Orientation(?:=["']|>))\d""", rb"\g<1>1", calibration.xmp)
    return calibration._replace(exif=exif, xmp=re.sub(rb"(?s)<xmp:Thumbnails>.*</xmp:Thumbnails>", b"", xmp))


def texts_in(exif: bytes) -> dict[int, str]:
    return {tag: str(value) for tag, value in _parsed(exif).items() if tag in TEXT_TAGS} if exif else {}


def from_texts(texts: dict[int, str]) -> bytes:
    if not texts:
        return b""
    parsed = _parsed(b"")
    parsed.update(texts)
    return parsed.tobytes()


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
