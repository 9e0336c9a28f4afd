"""Hold what a file says about how to read its pixels. Layers hand it on, and the encoder writes it back."""

from typing import Any, NamedTuple

Items = tuple[tuple[Any, Any], ...]  # This is a dictionary that can be hashed.


class Band(NamedTuple):
    """One channel of a measurement. Its value is the stored sample times `scale`, plus `offset`."""

    name: str = ""
    unit: str = ""
    scale: float = 1
    offset: float = 0
    colour: str = ""
    """GDAL's word for the light that the band records, such as `Red` or `NIR`."""

    @property
    def is_scaled(self) -> bool:
        """Tell whether the values differ from the stored samples."""
        return (self.scale, self.offset) != (1, 0)


class Private(NamedTuple):
    """Metadata that may name people, places and times. It is written only with `--keep-metadata`."""

    exif: bytes = b""
    xmp: bytes = b""
    iptc: bytes = b""
    caption: str = ""
    """A TIFF's description, or a JPEG's comment."""
    png_texts: Items = ()
    """The kind and content of each of a PNG's text chunks."""
    gdal_items: Items = ()
    """The XML attributes and the text of each of GDAL's free-form notes."""


class Calibration(NamedTuple):
    """The metadata that an output needs in order to mean what its input meant."""

    profile: bytes = b""
    """An ICC profile."""
    colour_chunks: Items = ()
    """PNG's other ways to give a colour space, by the kind of chunk."""
    resolution: tuple[float, float] | None = None
    """The number of pixels to a unit, down and across."""
    unit: str = ""
    """It is `inch` or `cm`. If it is empty, the stack gives the unit, or the resolution is only a ratio."""
    georeferencing: Items = ()
    """GeoTIFF's tags, by their codes."""
    bands: tuple[Band, ...] = ()
    starts_with_rgb: bool = False
    """Whether the first three of several bands are red, green and blue."""
    coding: str = ""
    """How the pixels were stored, where the encoder has the choice: `420`, `lossless` and so on."""
    opaque: float = 0
    """Where an alpha band serves as the mask, its value at the valid pixels."""
    array_shape: tuple[int, ...] = ()
    """The shape of a frame of a `.npy` file."""
    private: Private = Private()
