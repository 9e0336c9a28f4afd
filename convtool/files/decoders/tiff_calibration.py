"""Read a TIFF page's resolution, colour space and private metadata."""

from typing import Any

from tifffile import COMPRESSION

from convtool.calibration import Calibration, Private
from convtool.files import exif
from convtool.files.decoders.tiff_stacks import has_stack_description
from convtool.files.exif import IPTC_TAG, XMP_TAG

DESCRIPTION_TAG = 270
PROFILE_TAG = 34675
DEFAULT_RESOLUTION_UNIT = 2  # This is the inch.


def read_calibration(page: Any, orientation: int) -> Calibration:
    """Return the part of a page's calibration that TIFF's own tags give, without GeoTIFF's or GDAL's."""
    resolution = _read_resolution(page)
    # A stack's description is its own record, which the encoder writes anew.
    has_caption = not has_stack_description(page.parent)
    return Calibration(
        profile=bytes(page.tags.valueof(PROFILE_TAG, b"")),
        resolution=exif.upright_pair(resolution, orientation),
        unit=exif.UNITS.get(page.tags.valueof(exif.RESOLUTION_UNIT, DEFAULT_RESOLUTION_UNIT), ""),
        coding="" if page.compression == COMPRESSION.NONE else "compressed",
        private=Private(
            exif=_gather_exif(page, orientation),
            xmp=_read_tag_bytes(page, XMP_TAG),
            iptc=_read_tag_bytes(page, IPTC_TAG),
            caption=str(page.tags.valueof(DESCRIPTION_TAG, "")) if has_caption else "",
        ),
    )


def _read_resolution(page: Any) -> tuple[float, float] | None:
    """Return the pixels to a unit, down and across. Each is stored as a numerator and a denominator."""
    down = page.tags.valueof(exif.Y_RESOLUTION, (0, 0))
    across = page.tags.valueof(exif.X_RESOLUTION, (0, 0))
    if not all((*down, *across)):
        return None
    return down[0] / down[1], across[0] / across[1]


def _read_tag_bytes(page: Any, code: int) -> bytes:
    """Read a tag as it is stored, since writers declare these blocks as bytes, text or long integers."""
    tag = page.tags.get(code)
    if tag is None:
        return b""
    page.parent.filehandle.seek(tag.valueoffset)
    return bytes(page.parent.filehandle.read(tag.valuebytecount))


def _gather_exif(page: Any, orientation: int) -> bytes:
    """Gather the tags that a TIFF shares with EXIF into an EXIF block."""
    texts = {code: str(page.tags.valueof(code)) for code in exif.TEXT_TAGS if code in page.tags}
    directories = [code for code in (exif.EXIF_IFD, exif.GPS) if code in page.tags]
    if not texts and not directories:
        return b""
    from PIL import Image

    gathered = Image.Exif()
    gathered.update(texts | {exif.ORIENTATION: orientation})
    try:
        stored = Image.Exif()
        stored.endian = page.parent.byteorder
        stored.bigtiff = page.parent.is_bigtiff
        stored.load_from_fp(page.parent.filehandle, page.offset)
        gathered.update({code: stored.get_ifd(code) for code in directories})
        if exif.INTEROPERABILITY in gathered.get(exif.EXIF_IFD, ()):
            gathered[exif.EXIF_IFD][exif.INTEROPERABILITY] = stored.get_ifd(exif.INTEROPERABILITY)
        return gathered.tobytes().removeprefix(exif.EXIF_HEADER)
    except Exception:  # Damaged metadata does not spoil the pixels.
        return b""
