"""TIFF's colour models, as grey or RGB."""

from collections.abc import Callable
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from convtool.errors import ConvtoolError
from convtool.files.decoders.colours import from_cmyk, from_lab, from_ycbcr, inverted, palette_colours

Conversion = Callable[[Any, np.ndarray, float], np.ndarray]  # of a page's (H, W, S) samples, at their scale
REFERENCE_LEVELS_TAG, LUMA_WEIGHTS_TAG = 532, 529


def _unchanged(page: Any, samples: np.ndarray, full_scale: float) -> np.ndarray:
    return samples


def _from_palette(page: Any, samples: np.ndarray, full_scale: float) -> np.ndarray:
    """The colours have 8 bits, whatever the depth of the indices."""
    return np.asarray(palette_colours(page.colormap)[samples[..., 0].astype(np.uint16)])


def _from_ycbcr(page: Any, samples: np.ndarray, full_scale: float) -> np.ndarray:
    together = page.planarconfig == PLANARCONFIG.CONTIG and page.samplesperpixel == 3
    if page.compression == COMPRESSION.JPEG and together:
        return samples  # the JPEG decoder saw all three, and gave RGB
    return from_ycbcr(
        samples, full_scale, _fractions(page, REFERENCE_LEVELS_TAG), _fractions(page, LUMA_WEIGHTS_TAG)
    )


def _fractions(page: Any, tag: int) -> np.ndarray | None:
    if (terms := page.tags.valueof(tag)) is None:
        return None
    if not all(terms[1::2]):
        raise ValueError("its YCbCr settings divide by zero")
    return np.asarray(np.divide(terms[::2], terms[1::2]))


COLOUR_MODELS: dict[int, tuple[int, Conversion]] = {
    PHOTOMETRIC.MINISBLACK: (1, _unchanged),
    PHOTOMETRIC.MINISWHITE: (1, lambda page, samples, full_scale: inverted(samples, full_scale)),
    PHOTOMETRIC.PALETTE: (1, _from_palette),
    PHOTOMETRIC.RGB: (3, _unchanged),
    PHOTOMETRIC.YCBCR: (3, _from_ycbcr),
    PHOTOMETRIC.CIELAB: (3, lambda page, samples, full_scale: from_lab(samples, full_scale)),
    PHOTOMETRIC.SEPARATED: (4, lambda page, samples, full_scale: from_cmyk(samples, full_scale)),
}


def colour_model(page: Any) -> tuple[int, Conversion]:
    """How many samples the page's colour takes, and their conversion."""
    if page.photometric not in COLOUR_MODELS:
        name = getattr(page.photometric, "name", page.photometric)
        raise ConvtoolError(f"unsupported TIFF colour model {name}; save it as grey or RGB")
    return COLOUR_MODELS[page.photometric]
