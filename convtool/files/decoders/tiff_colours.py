"""Convert TIFF's colour models to grey or RGB."""

from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from convtool.errors import ConvtoolError
from convtool.files.decoders.colours import from_cmyk, from_lab, from_ycbcr, inverted, palette_colours

LUMA_WEIGHTS_TAG = 529
REFERENCE_LEVELS_TAG = 532
GREY_MODELS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
COLOUR_SAMPLE_COUNTS: dict[int, int] = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


def colour_sample_count(page: Any) -> int:
    """Return how many samples a pixel's colour takes, or refuse a colour model that is not supported."""
    if page.photometric not in COLOUR_SAMPLE_COUNTS:
        name = getattr(page.photometric, "name", page.photometric)
        raise ConvtoolError(f"unsupported TIFF colour model {name}; save it as grey or RGB")
    return COLOUR_SAMPLE_COUNTS[page.photometric]


def to_grey_or_rgb(page: Any, samples: np.ndarray, full_scale: float, use_profile: bool) -> np.ndarray:
    """Convert a page's (H, W, S) colour samples to (H, W, 1) or (H, W, 3).

    Samples that need no conversion are returned as the same object. A palette's colours have 8 bits, whatever
    the depth of the indices. `use_profile` converts CMYK by its ICC profile.
    """
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return inverted(samples, full_scale)
    if page.photometric == PHOTOMETRIC.PALETTE:
        return np.asarray(palette_colours(page.colormap)[samples[..., 0].astype(np.uint16)])
    if page.photometric == PHOTOMETRIC.YCBCR:
        return _from_ycbcr(page, samples, full_scale)
    if page.photometric == PHOTOMETRIC.CIELAB:
        return from_lab(samples, full_scale)
    if page.photometric == PHOTOMETRIC.SEPARATED:
        profile = page.iccprofile if use_profile else None
        return from_cmyk(samples, full_scale, profile or b"")
    return samples


def _from_ycbcr(page: Any, samples: np.ndarray, full_scale: float) -> np.ndarray:
    is_interleaved = page.planarconfig == PLANARCONFIG.CONTIG and page.samplesperpixel == 3
    if page.compression == COMPRESSION.JPEG and is_interleaved:
        return samples  # The JPEG decoder saw all three components, and gave RGB.
    levels = _read_rationals(page, REFERENCE_LEVELS_TAG)
    luma_weights = _read_rationals(page, LUMA_WEIGHTS_TAG)
    return from_ycbcr(samples, full_scale, levels, luma_weights)


def _read_rationals(page: Any, code: int) -> np.ndarray | None:
    terms = page.tags.valueof(code)
    if terms is None:
        return None
    denominators = terms[1::2]
    if not all(denominators):
        raise ValueError("its YCbCr settings divide by zero")
    return np.asarray(np.divide(terms[::2], denominators))
