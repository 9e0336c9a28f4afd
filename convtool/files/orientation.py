"""EXIF orientation. Reading the one tag here spares a camera's JPEG the import of Pillow."""

import struct

import numpy as np

from convtool.terms import Shape

EXIF_HEADER = b"Exif\0\0"
TAG, SHORT = 0x0112, 3
TRANSPOSING = (5, 6, 7, 8)


def orientation_in(exif: bytes) -> int:
    """From 1 to 8. Metadata that is absent or damaged does not spoil the pixels, and gives 1."""
    exif = exif.removeprefix(EXIF_HEADER)
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (table,) = struct.unpack_from(f"{order}I", exif, 4)
        for entry in range(*struct.unpack_from(f"{order}H", exif, table)):
            tag, kind, _, value = struct.unpack_from(f"{order}HHI4s", exif, table + 2 + 12 * entry)
            if tag == TAG:
                return int(struct.unpack_from(order + ("H" if kind == SHORT else "I"), value)[0])
    except struct.error:
        pass
    return 1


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
