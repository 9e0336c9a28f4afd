"""What a TIFF's extra samples are, and which of its pixels are missing, as GDAL reads them."""

import os
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from convtool.errors import ConvtoolError, about, parsing
from convtool.files.decoders.tiff_colours import colour_model
from convtool.files.decoders.tiff_damage import check_pixels, check_tags
from convtool.files.decoders.tiff_frames import read_pixels
from convtool.files.georeferencing import KEYS, MATRIX, NODATA_TAG, PIXEL_SCALE, RPC, TIE_POINTS
from convtool.files.nodata_text import recorded_nodata
from convtool.files.picture import full_scale_of

GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
GEOREFERENCING_TAGS = (PIXEL_SCALE, TIE_POINTS, MATRIX, KEYS, RPC)


class Extras(NamedTuple):
    """The places of the samples that follow a page's colour."""

    bands: tuple[int, ...] = ()
    alpha: int | None = None
    mask: int | None = None


def extras_of(page: Any) -> Extras:
    """It may read the pixels, since they alone tell a mask from a band."""
    places = tuple(range(colour_model(page)[0], page.samplesperpixel))
    if not places:
        return Extras()
    georeferenced = any(tag in page.tags for tag in GEOREFERENCING_TAGS)
    alphas = [place for place, kind in zip(places, page.extrasamples, strict=False) if kind in ALPHAS]
    untagged_alpha = not page.extrasamples and page.photometric not in GREYS
    if len(places) == 1 and not georeferenced and (alphas or untagged_alpha):
        return Extras(alpha=places[0])
    if alphas and _is_all_or_nothing(page, alphas[0]):
        return Extras(tuple(place for place in places if place != alphas[0]), mask=alphas[0])
    return Extras(places)


def full_scale_of_page(page: Any) -> float:
    packed = page.dtype.kind == "u" and isinstance(page.bitspersample, int)
    return float(2**page.bitspersample - 1) if packed else full_scale_of(page.dtype)


def _is_all_or_nothing(page: Any, place: int) -> bool:
    check_pixels(page)
    # GDAL writes 255 for opaque in a band of floats.
    opaque = {1.0, 255.0} if page.dtype.kind == "f" else {full_scale_of_page(page)}
    apart = page.shaped[0] > 1
    for block, (plane, _, top, left, _), _ in page.segments(maxworkers=1, buffersize=1 << 22):
        if block is not None and plane == place * apart:
            alpha = block[0, : page.imagelength - top, : page.imagewidth - left, 0 if apart else place]
            opaque = {level for level in opaque if ((alpha == 0) | (alpha == level)).all()}
            if not opaque:
                return False
    return True


def nodata_of(page: Any, path: str) -> float | None:
    """From GDAL's `.aux.xml` beside the file, or else its tag."""
    if not page.index and os.path.isfile(notes := f"{path}.aux.xml"):
        from xml.etree import ElementTree

        with about(os.path.basename(notes)), parsing("XML"):
            found = ElementTree.parse(notes).iterfind("PAMRasterBand/NoDataValue")
            texts = {element.text or "" for element in found}
            if len(texts) > 1:
                raise ConvtoolError("unsupported nodata values that differ by band; give the bands one value")
            if texts:
                return recorded_nodata(texts.pop())
    if (tag := page.tags.get(NODATA_TAG)) is None:
        return None
    if tag.count > len(str(tag.value)) + 1:
        page.parent.filehandle.seek(tag.valueoffset + tag.count - 2)
        if not any(page.parent.filehandle.read(16)):
            raise ValueError("its nodata value ends in zeros")
    return recorded_nodata(str(tag.value))


def masked_by(mask: Any, page: Any) -> np.ndarray:
    """Bool (H, W, 1), or with a plane for each sample: where the mask's page holds 0."""
    check_tags(mask)
    fits = (mask.imagelength, mask.imagewidth) == (page.imagelength, page.imagewidth)
    if not fits or mask.samplesperpixel not in (1, page.samplesperpixel):
        raise ValueError("its mask is of another size")
    mask.nodata = 0
    return np.asarray(read_pixels(mask) == 0)


def masked_beside(page: Any, path: str) -> np.ndarray | None:
    """By GDAL's `.msk` file, if there is one."""
    if page.index or not os.path.isfile(beside := f"{path}.msk"):
        return None
    with about(os.path.basename(beside)), parsing("TIFF"), tifffile.TiffFile(beside) as file:
        return masked_by(file.pages.first, page)
