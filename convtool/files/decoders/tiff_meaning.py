"""What a TIFF page's samples mean: a picture or a measurement, with which bands, and where on the map."""

from typing import Any, Literal, NamedTuple

import numpy as np
from tifffile import PHOTOMETRIC

from convtool.calibration import Band, Items
from convtool.channels import PICTURE, Channels
from convtool.files import gdal_notes
from convtool.files.decoders.gdal_sidecars import GdalSidecars
from convtool.files.decoders.tiff_bands import ALPHAS, GREYS, Extras, extras_of, full_scale_of_page, nodata_of
from convtool.files.decoders.tiff_colours import colour_model
from convtool.files.georeferencing import NODATA_TAG, TAG_TYPES
from convtool.files.measurement import Measurement

DISPLAYS: dict[int, Literal["minisblack", "miniswhite", "palette"]] = {
    PHOTOMETRIC.MINISBLACK: "minisblack",
    PHOTOMETRIC.MINISWHITE: "miniswhite",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.RGB: "minisblack",
}
"""The colour models whose samples are the values. The others are converted to RGB, and are always
pictures."""
IMAGEJ_STRAIGHT_LINE = 0


class Meaning(NamedTuple):
    extras: Extras
    channel_count: int
    """How many channels the page is read as, where grey counts as one."""
    bands: tuple[Band, ...]
    measurement: Measurement | None
    georeferencing: Items
    gdal_items: Items
    nodata: float | None
    orientation: int

    @property
    def band_names(self) -> tuple[str, ...]:
        names = tuple(band.name for band in self.bands)
        return names if self.channel_count > 1 and any(names) else ()

    @property
    def channels(self) -> Channels:
        return (Channels() if self.extras.bands else PICTURE)._replace(names=self.band_names)


def orientation_of(page: Any, sidecars: GdalSidecars) -> int:
    """A map's coordinates are those of its pixels as stored, so a map is never turned."""
    orientation = int(page.tags.valueof("Orientation", 1))
    return 1 if orientation == 1 or _georeferencing(page, sidecars) else orientation


def _georeferencing(page: Any, sidecars: GdalSidecars) -> Items:
    tags = {code: page.tags.valueof(code) for code in TAG_TYPES if code in page.tags}
    return sidecars.georeferencing(
        {
            code: each if isinstance(each, str) else tuple(np.ravel(each).tolist())
            for code, each in tags.items()
        }
    )


def _page_with(code: int, page: Any) -> Any:
    """Give the page whose tag holds for this one. A stack may have its tags only on the first page."""
    file = page.parent
    is_stack = file.is_imagej or file.is_ome or file.is_shaped
    return (
        file.pages.first
        if code not in page.tags and is_stack and page.hash == file.pages.first.hash
        else page
    )


def meaning_of(
    page: Any, sidecars: GdalSidecars, first_is_placed: bool, as_picture: bool, is_format_1: bool
) -> Meaning:
    """This may read the pixels, so the page's size must be known to be within limits.

    `first_is_placed` says that the file's first page is georeferenced, which holds for all its pages.
    A model in format 1 must see what it was trained on: a display table's colours, and the same bands.
    """
    file, georeferencing = page.parent, _georeferencing(page, sidecars)
    is_placed = any(code in page.tags for code in TAG_TYPES) if is_format_1 else bool(georeferencing)
    # GDAL's tools may write 255 for opaque in a band of any type.
    opaque_levels = {full_scale_of_page(page)}
    if page.dtype.kind == "f" or not is_format_1:
        opaque_levels.add(255)
    extras = extras_of(page, is_placed, as_picture, opaque_levels)
    xml = str(_page_with(gdal_notes.TAG, page).tags.valueof(gdal_notes.TAG, ""))
    notes = sidecars.notes(gdal_notes.read_notes(xml, page.samplesperpixel))
    colours = colour_model(page)[0]
    bands = tuple(notes.bands[sample] for sample in (*range(colours), *extras.bands))
    if file.is_imagej and bands == (Band(),):
        bands = (_imagej_band(page),)

    is_rgba = page.samplesperpixel == 4 and all(kind in ALPHAS for kind in page.extrasamples)
    is_photo = (
        page.photometric == PHOTOMETRIC.RGB and page.dtype == np.uint8 and (is_rgba or not extras.bands)
    )
    is_from_instrument = bool(georeferencing) or first_is_placed or file.is_imagej or file.is_ome
    has_units = any(band.is_scaled for band in bands) or (is_from_instrument and not is_photo)
    measurement = None
    if has_units and page.photometric in DISPLAYS and not is_format_1:
        palette = (
            b"" if page.colormap is None or len(bands) > 1 else page.colormap.astype(np.uint16).tobytes()
        )
        measurement = Measurement(
            bands, "minisblack" if len(bands) > 1 else DISPLAYS[page.photometric], palette
        )
    count = len(bands) if measurement or page.photometric in GREYS else 3 + len(extras.bands)
    noted_nodata = sidecars.nodata()
    return Meaning(
        extras,
        count,
        bands if len(bands) == count else (),
        measurement,
        georeferencing,
        notes.items,
        nodata_of(page if is_format_1 else _page_with(NODATA_TAG, page))
        if noted_nodata is None
        else noted_nodata,
        orientation_of(page, sidecars),
    )


def _imagej_band(page: Any) -> Band:
    """Read ImageJ's calibration, where it is a straight line. ImageJ does not calibrate floats."""
    metadata = page.parent.imagej_metadata
    unit = str(metadata.get("vunit", ""))
    if page.dtype.kind == "f" or "cf" not in metadata:
        return Band(unit=unit)
    if metadata["cf"] != IMAGEJ_STRAIGHT_LINE or "c1" not in metadata:
        return Band()
    scale, offset = float(metadata["c1"]), float(metadata["c0"])
    if page.dtype == np.int16:
        offset += scale * 32768  # ImageJ makes signed samples unsigned before it calibrates them.
    return Band(unit=unit, scale=scale, offset=offset)
