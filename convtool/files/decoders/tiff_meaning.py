"""Decide what a TIFF page's samples mean: a picture or a measurement, its bands, and its place on a map."""

from typing import Any, Literal, NamedTuple

import numpy as np
from tifffile import PHOTOMETRIC

from convtool.calibration import Band, Items
from convtool.channels import PICTURE, Channels
from convtool.files import gdal_notes
from convtool.files.decoders.gdal_sidecars import GdalSidecars
from convtool.files.decoders.tiff_bands import ALPHA_KINDS, ExtraSamples, classify_extra_samples
from convtool.files.decoders.tiff_colours import GREY_MODELS, colour_sample_count
from convtool.files.decoders.tiff_missing import read_nodata
from convtool.files.decoders.tiff_pixels import full_scale_of_page
from convtool.files.decoders.tiff_stacks import has_stack_description
from convtool.files.georeferencing import NODATA_TAG, TAG_TYPES
from convtool.files.measurement import Measurement

# In these colour models the samples are the values. The others are converted to RGB, and are always pictures.
MEASUREMENT_DISPLAYS: dict[int, Literal["minisblack", "miniswhite", "palette"]] = {
    PHOTOMETRIC.MINISBLACK: "minisblack",
    PHOTOMETRIC.MINISWHITE: "miniswhite",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.RGB: "minisblack",
}
UPRIGHT = 1  # This is the orientation of a page that needs no turning.
IMAGEJ_STRAIGHT_LINE = 0
IMAGEJ_SIGNED_SHIFT = 32768  # ImageJ adds this to signed samples before it calibrates them.


class Meaning(NamedTuple):
    """All that a page's tags and sidecars say about how to read its samples."""

    extras: ExtraSamples
    channel_count: int
    """The page is read as this many channels, where grey counts as one."""
    bands: tuple[Band, ...]
    measurement: Measurement | None
    georeferencing: Items
    gdal_items: Items
    nodata: float | None
    orientation: int

    @property
    def band_names(self) -> tuple[str, ...]:
        """Return the names of the bands, if there are several bands and any has a name."""
        names = tuple(band.name for band in self.bands)
        return names if self.channel_count > 1 and any(names) else ()

    @property
    def channels(self) -> Channels:
        """Return what is known of the channels before the page is decoded."""
        channels = Channels() if self.extras.bands else PICTURE
        return channels._replace(names=self.band_names)


def read_meaning(
    page: Any, sidecars: GdalSidecars, first_page_is_georeferenced: bool, as_picture: bool, is_format_1: bool
) -> Meaning:
    """Decide what a page means. This may read the pixels, so its size must be known to be within limits.

    If the file's first page is georeferenced, all its pages are taken to come from an instrument.
    `is_format_1` is for a model saved in format 1, which must see what it was trained on: a display table's
    colours, and the same bands.
    """
    file = page.parent
    georeferencing = _read_georeferencing(page, sidecars)
    is_georeferenced = bool(georeferencing)
    if is_format_1:
        is_georeferenced = any(code in page.tags for code in TAG_TYPES)  # Sidecars do not count.
    extras = classify_extra_samples(page, is_georeferenced, as_picture, _opaque_levels(page, is_format_1))
    notes = _read_notes(page, sidecars)
    bands = _select_bands(page, notes, extras)

    is_from_instrument = bool(georeferencing) or first_page_is_georeferenced or file.is_imagej or file.is_ome
    has_units = any(band.is_scaled for band in bands) or (is_from_instrument and not _is_photo(page, extras))
    measurement = None
    if has_units and page.photometric in MEASUREMENT_DISPLAYS and not is_format_1:
        measurement = _as_measurement(page, bands)
    is_read_as_rgb = measurement is None and page.photometric not in GREY_MODELS
    channel_count = 3 + len(extras.bands) if is_read_as_rgb else len(bands)

    nodata = sidecars.nodata()
    if nodata is None:
        nodata = read_nodata(page if is_format_1 else _page_with_tag(page, NODATA_TAG))
    return Meaning(
        extras=extras,
        channel_count=channel_count,
        # The bands of a palette or of inks do not describe the RGB channels that those become.
        bands=bands if len(bands) == channel_count else (),
        measurement=measurement,
        georeferencing=georeferencing,
        gdal_items=notes.items,
        nodata=nodata,
        orientation=read_orientation(page, sidecars),
    )


def read_orientation(page: Any, sidecars: GdalSidecars) -> int:
    """Return the orientation, from 1 to 8, by which the page is turned upright."""
    orientation = int(page.tags.valueof("Orientation", UPRIGHT))
    if orientation != UPRIGHT and _read_georeferencing(page, sidecars):
        return UPRIGHT  # A map's coordinates are those of its pixels as stored, so a map is never turned.
    return orientation


def _read_georeferencing(page: Any, sidecars: GdalSidecars) -> Items:
    tags = {}
    for code in TAG_TYPES:
        if code in page.tags:
            value = page.tags.valueof(code)
            tags[code] = value if isinstance(value, str) else tuple(np.ravel(value).tolist())
    return sidecars.georeferencing(tags)


def _opaque_levels(page: Any, is_format_1: bool) -> set[float]:
    """Return the values that may mark a valid pixel in a mask."""
    levels = {full_scale_of_page(page)}
    if page.dtype.kind == "f" or not is_format_1:
        levels.add(255)  # GDAL's tools may write this in a band of any type.
    return levels


def _page_with_tag(page: Any, code: int) -> Any:
    """Return the page whose tag holds for this one. A stack may have its tags only on the first page."""
    file = page.parent
    if has_stack_description(file) and code not in page.tags and page.hash == file.pages.first.hash:
        return file.pages.first
    return page


def _read_notes(page: Any, sidecars: GdalSidecars) -> gdal_notes.Notes:
    xml = str(_page_with_tag(page, gdal_notes.TAG).tags.valueof(gdal_notes.TAG, ""))
    return sidecars.notes(gdal_notes.read_notes(xml, page.samplesperpixel))


def _select_bands(page: Any, notes: gdal_notes.Notes, extras: ExtraSamples) -> tuple[Band, ...]:
    """Return a band for each sample that is neither alpha nor a mask."""
    samples = (*range(colour_sample_count(page)), *extras.bands)
    bands = tuple(notes.bands[sample] for sample in samples)
    if page.parent.is_imagej and bands == (Band(),):
        return (_read_imagej_band(page),)
    return bands


def _read_imagej_band(page: Any) -> Band:
    """Read ImageJ's calibration, where it is a straight line. ImageJ does not calibrate floats.

    `cf` is the kind of function, `c0` and `c1` are its coefficients, and `vunit` is the unit of the values.
    """
    metadata = page.parent.imagej_metadata
    unit = str(metadata.get("vunit", ""))
    if page.dtype.kind == "f" or "cf" not in metadata:
        return Band(unit=unit)
    if metadata["cf"] != IMAGEJ_STRAIGHT_LINE or "c1" not in metadata:
        return Band()
    scale = float(metadata["c1"])
    offset = float(metadata["c0"])
    if page.dtype == np.int16:
        offset += scale * IMAGEJ_SIGNED_SHIFT
    return Band(unit=unit, scale=scale, offset=offset)


def _is_photo(page: Any, extras: ExtraSamples) -> bool:
    """Tell whether a page is 8-bit RGB or RGBA."""
    if page.photometric != PHOTOMETRIC.RGB or page.dtype != np.uint8:
        return False
    is_rgba = page.samplesperpixel == 4 and all(kind in ALPHA_KINDS for kind in page.extrasamples)
    return is_rgba or not extras.bands


def _as_measurement(page: Any, bands: tuple[Band, ...]) -> Measurement:
    if len(bands) > 1:
        return Measurement(bands, "minisblack")  # Only a single band is shown inverted or by a palette.
    palette = b"" if page.colormap is None else page.colormap.astype(np.uint16).tobytes()
    return Measurement(bands, MEASUREMENT_DISPLAYS[page.photometric], palette)
