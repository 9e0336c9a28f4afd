"""A TIFF page's resolution, colour space and private metadata."""

from contextlib import suppress
from typing import Any

from tifffile import COMPRESSION

from convtool.calibration import Calibration, Private
from convtool.files import exif
from convtool.files.exif import IPTC_TAG, XMP_TAG

PROFILE_TAG, DESCRIPTION_TAG = 34675, 270


def calibration_of(page: Any, orientation: int) -> Calibration:
    value = page.tags.valueof
    down, across = (value(code, (0, 0)) for code in (exif.Y_RESOLUTION, exif.X_RESOLUTION))
    resolution = (down[0] / down[1], across[0] / across[1]) if all((*down, *across)) else None
    # In these, the description is the stack's own record, which the encoder writes anew.
    is_described = page.parent.is_imagej or page.parent.is_ome or page.parent.is_shaped
    return Calibration(
        profile=bytes(value(PROFILE_TAG, b"")),
        resolution=exif.upright_pair(resolution, orientation),
        unit=exif.UNITS.get(value(exif.RESOLUTION_UNIT, 2), ""),
        coding="" if page.compression == COMPRESSION.NONE else "compressed",
        private=Private(
            exif=_exif_of(page, orientation),
            xmp=_bytes_of(page, XMP_TAG),
            iptc=_bytes_of(page, IPTC_TAG),
            caption="" if is_described else str(value(DESCRIPTION_TAG, "")),
        ),
    )


def _bytes_of(page: Any, code: int) -> bytes:
    """Read a tag as it is stored, since writers declare these blocks as bytes, text or long integers."""
    if (tag := page.tags.get(code)) is None:
        return b""
    page.parent.filehandle.seek(tag.valueoffset)
    return bytes(page.parent.filehandle.read(tag.valuebytecount))


def _exif_of(page: Any, orientation: int) -> bytes:
    """Gather the tags that a TIFF shares with EXIF into an EXIF block."""
    texts = {code: str(page.tags.valueof(code)) for code in exif.TEXT_TAGS if code in page.tags}
    directories = [code for code in (exif.SHOOTING, exif.GPS) if code in page.tags]
    if not texts and not directories:
        return b""
    from PIL import Image

    gathered, stored = Image.Exif(), Image.Exif()
    gathered.update(texts | {exif.ORIENTATION: orientation})
    with suppress(Exception):  # Damaged metadata does not spoil the pixels.
        stored.endian, stored.bigtiff = page.parent.byteorder, page.parent.is_bigtiff
        stored.load_from_fp(page.parent.filehandle, page.offset)
        gathered.update({code: stored.get_ifd(code) for code in directories})
        if exif.INTEROPERABILITY in gathered.get(exif.SHOOTING, ()):
            gathered[exif.SHOOTING][exif.INTEROPERABILITY] = stored.get_ifd(exif.INTEROPERABILITY)
        return gathered.tobytes().removeprefix(exif.EXIF_HEADER)
    return b""
