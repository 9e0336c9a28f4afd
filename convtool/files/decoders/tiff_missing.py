"""Find a TIFF's missing pixels as GDAL does, by a nodata value or by a mask."""

import os
from typing import Any

import numpy as np
import tifffile

from convtool.errors import about, parsing
from convtool.files.decoders.tiff_damage import check_tags
from convtool.files.decoders.tiff_pixels import read_pixels
from convtool.files.georeferencing import NODATA_TAG
from convtool.files.nodata_text import recorded_nodata

SUSPECT_ZEROS = 16


def read_nodata(page: Any) -> float | None:
    """Read GDAL's nodata tag."""
    tag = page.tags.get(NODATA_TAG)
    if tag is None:
        return None
    text = str(tag.value)
    # One zero byte ends the text. More may be padding, or damage if they go on past the tag.
    if tag.count > len(text) + 1:
        last_character_offset = tag.valueoffset + tag.count - 2
        page.parent.filehandle.seek(last_character_offset)
        if not any(page.parent.filehandle.read(SUSPECT_ZEROS)):
            raise ValueError("its nodata value ends in zeros")
    return recorded_nodata(text)


def read_mask_page(mask_page: Any, page: Any) -> np.ndarray:
    """Return where the mask marks a page's pixels as missing, as bool of shape (H, W, 1) or (H, W, S)."""
    check_tags(mask_page)
    is_same_size = (mask_page.imagelength, mask_page.imagewidth) == (page.imagelength, page.imagewidth)
    if not is_same_size or mask_page.samplesperpixel not in (1, page.samplesperpixel):
        raise ValueError("its mask is of another size")
    mask_page.nodata = 0  # tifffile puts this in the tiles that were left out.
    return np.asarray(read_pixels(mask_page) == 0)


def read_mask_file(path: str, page: Any) -> np.ndarray:
    """Read GDAL's `.msk` file, and return what `read_mask_page` does."""
    with about(os.path.basename(path)), parsing("TIFF"), tifffile.TiffFile(path) as file:
        return read_mask_page(file.pages.first, page)


def with_alpha_mask(missing: np.ndarray | None, pixels: np.ndarray, alpha_sample: int) -> np.ndarray:
    """Add the pixels where one of the (H, W, S) samples is 0 to those that are missing.

    That sample does not become a channel, so the result is bool of shape (H, W, 1) or (H, W, S - 1).
    """
    is_clear = np.asarray(pixels[..., alpha_sample, np.newaxis] == 0)
    if missing is None:
        return is_clear
    if missing.shape[2] > 1:
        missing = np.delete(missing, alpha_sample, axis=2)
    return np.asarray(missing | is_clear)
