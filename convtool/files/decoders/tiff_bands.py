"""What a TIFF's extra samples are, and which of its pixels are missing, as GDAL reads them."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from convtool.errors import about, parsing
from convtool.files.decoders.tiff_colours import colour_model
from convtool.files.decoders.tiff_damage import check_pixels, check_tags
from convtool.files.decoders.tiff_frames import read_pixels
from convtool.files.georeferencing import NODATA_TAG
from convtool.files.nodata_text import recorded_nodata
from convtool.files.picture import full_scale_of

GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


class Extras(NamedTuple):
    """The places of the samples that follow a page's colour."""

    bands: tuple[int, ...] = ()
    alpha: int | None = None
    mask: int | None = None
    opaque: float = 0
    """The value that the mask has at valid pixels."""


def extras_of(page: Any, is_georeferenced: bool, as_picture: bool, opaque_levels: set[float]) -> Extras:
    """It may read the pixels, since they alone tell a mask from a band.

    GDAL tags any fourth band of bytes as alpha, so on a map the tag does not settle it. `as_picture` takes a
    mask with soft edges, as an orthophoto has, for transparency.
    """
    places = tuple(range(colour_model(page)[0], page.samplesperpixel))
    if not places:
        return Extras()
    alphas = [place for place, kind in zip(places, page.extrasamples, strict=False) if kind in ALPHAS]
    untagged_alpha = not page.extrasamples and page.photometric not in GREYS
    if len(places) == 1 and not is_georeferenced and (alphas or untagged_alpha):
        return Extras(alpha=places[0])
    if alphas and (opaque := _opaque_level(page, alphas[0], opaque_levels)):
        return Extras(tuple(place for place in places if place != alphas[0]), mask=alphas[0], opaque=opaque)
    if as_picture and len(places) == len(alphas) == 1 and _is_mostly_opaque(page, alphas[0]):
        return Extras(alpha=alphas[0])
    return Extras(places)


def full_scale_of_page(page: Any) -> float:
    packed = page.dtype.kind == "u" and isinstance(page.bitspersample, int)
    return float(2**page.bitspersample - 1) if packed else full_scale_of(page.dtype)


def _opaque_level(page: Any, place: int, opaque: set[float]) -> float:
    """Return the one of these levels that the sample holds beside 0, or 0 if it holds any other value."""
    for alpha in _blocks_of(page, place):
        opaque = {level for level in opaque if ((alpha == 0) | (alpha == level)).all()}
        if not opaque:
            return 0
    return max(opaque)


def _is_mostly_opaque(page: Any, place: int) -> bool:
    """Whether most of what can be seen is fully opaque, as no band of data is."""
    white, opaque, seen = full_scale_of_page(page), 0, 0
    for alpha in _blocks_of(page, place):
        opaque += int(np.count_nonzero(alpha == white))
        seen += int(np.count_nonzero(alpha))
    return opaque > seen / 2


def _blocks_of(page: Any, place: int) -> Iterator[np.ndarray]:
    """Decode one sample, a strip or a tile at a time."""
    check_pixels(page)
    apart = page.shaped[0] > 1
    for block, (plane, _, top, left, _), _ in page.segments(maxworkers=1, buffersize=1 << 22):
        if block is not None and plane == place * apart:
            yield block[0, : page.imagelength - top, : page.imagewidth - left, 0 if apart else place]


def nodata_of(page: Any) -> float | None:
    """Read GDAL's nodata tag."""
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


def masked_beside(page: Any, path: str) -> np.ndarray:
    """As `masked_by`, from GDAL's `.msk` file."""
    with about(os.path.basename(path)), parsing("TIFF"), tifffile.TiffFile(path) as file:
        return masked_by(file.pages.first, page)
