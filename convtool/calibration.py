"""What a file says of how to read its pixels. The layers hand it on, and the encoder writes it back."""

from typing import Any, NamedTuple

Items = tuple[tuple[Any, Any], ...]  # a dictionary that can be hashed


class Calibration(NamedTuple):
    profile: bytes = b""  # ICC
    colour_chunks: Items = ()  # PNG's other ways to give a colour space
    resolution: tuple[float, float] | None = None  # pixels to a unit, down and across
    unit: str = ""  # `inch` or `cm`; without one, the stack gives it or the resolution is only a ratio
    georeferencing: Items = ()  # GeoTIFF's tags, by their codes
    band_notes: str = ""  # GDAL's XML, with each band's name, scale and offset
    coding: str = ""  # how the pixels were stored, where the encoder has the choice: `420`, `lossless`...
    mask_is_alpha: bool = False
    array_shape: tuple[int, ...] = ()  # of a `.npy` frame
    exif: bytes = b""  # this and the next hold places and names
    xmp: bytes = b""
