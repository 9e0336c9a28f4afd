"""Decide whether each of a TIFF's extra samples is a band of data, transparency or a mask."""

from typing import Any, NamedTuple

import numpy as np
from tifffile import EXTRASAMPLE

from convtool.files.decoders.tiff_colours import GREY_MODELS, colour_sample_count
from convtool.files.decoders.tiff_pixels import full_scale_of_page, read_sample_in_segments

ALPHA_KINDS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


class ExtraSamples(NamedTuple):
    """The samples that follow a pixel's colour, by their role. Each is given by its index in the pixel."""

    bands: tuple[int, ...] = ()
    alpha: int | None = None
    mask: int | None = None
    opaque: float = 0
    """The mask has this value at valid pixels."""


def classify_extra_samples(
    page: Any, is_georeferenced: bool, as_picture: bool, opaque_levels: set[float]
) -> ExtraSamples:
    """Give each extra sample its role. This may read the pixels, since they alone tell a mask from a band.

    GDAL tags any fourth band of bytes as alpha, so on a map the tag does not settle it. A mask holds only 0
    and one of `opaque_levels`. `as_picture` takes a mask with soft edges, as an orthophoto has, for
    transparency.
    """
    extras = tuple(range(colour_sample_count(page), page.samplesperpixel))
    if not extras:
        return ExtraSamples()
    alphas = [sample for sample, kind in zip(extras, page.extrasamples, strict=False) if kind in ALPHA_KINDS]
    is_untagged_alpha = not page.extrasamples and page.photometric not in GREY_MODELS
    if len(extras) == 1 and not is_georeferenced and (alphas or is_untagged_alpha):
        return ExtraSamples(alpha=extras[0])
    if not alphas:
        return ExtraSamples(bands=extras)

    alpha = alphas[0]
    if opaque := _find_opaque_level(page, alpha, opaque_levels):
        bands = tuple(sample for sample in extras if sample != alpha)
        return ExtraSamples(bands=bands, mask=alpha, opaque=opaque)
    if as_picture and len(extras) == 1 and _is_mostly_opaque(page, alpha):
        return ExtraSamples(alpha=alpha)
    return ExtraSamples(bands=extras)


def _find_opaque_level(page: Any, sample: int, levels: set[float]) -> float:
    """Return the one of these levels that the sample holds beside 0, or 0 if it holds any other value."""
    for alpha in read_sample_in_segments(page, sample):
        levels = {level for level in levels if ((alpha == 0) | (alpha == level)).all()}
        if not levels:
            return 0
    return max(levels)


def _is_mostly_opaque(page: Any, sample: int) -> bool:
    """Tell whether most of the visible pixels are fully opaque, which is true of no band of data."""
    full_scale = full_scale_of_page(page)
    opaque_count = 0
    visible_count = 0
    for alpha in read_sample_in_segments(page, sample):
        opaque_count += int(np.count_nonzero(alpha == full_scale))
        visible_count += int(np.count_nonzero(alpha))
    return opaque_count > visible_count / 2
