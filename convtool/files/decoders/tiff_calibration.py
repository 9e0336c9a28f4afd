"""A TIFF page's resolution, profile and place on the map."""

from typing import Any

import numpy as np
from tifffile import COMPRESSION

from convtool.calibration import Calibration
from convtool.files import exif
from convtool.files.georeferencing import BAND_NOTES_TAG, TAG_TYPES

PROFILE_TAG, XMP_TAG = 34675, 700


def calibration_of(page: Any, mask_is_alpha: bool) -> Calibration:
    value = page.tags.valueof
    orientation, unit = value(exif.ORIENTATION, 1), exif.UNITS.get(value(exif.RESOLUTION_UNIT, 2), "")
    down, across = (value(code, (0, 0)) for code in (exif.Y_RESOLUTION, exif.X_RESOLUTION))
    resolution = (down[0] / down[1], across[0] / across[1]) if all((*down, *across)) else None
    # The tags place the pixels as they are stored, so they no longer hold once those are turned.
    tags = {code: value(code) for code in TAG_TYPES if code in page.tags and orientation == 1}
    return Calibration(
        profile=bytes(value(PROFILE_TAG, b"")),
        resolution=exif.upright_pair(resolution, orientation),
        unit=unit,
        georeferencing=tuple(
            (code, each if isinstance(each, str) else tuple(np.ravel(each).tolist()))
            for code, each in tags.items()
        ),
        band_notes=str(value(BAND_NOTES_TAG, "")),
        coding="" if page.compression == COMPRESSION.NONE else "compressed",
        mask_is_alpha=mask_is_alpha,
        exif=exif.from_texts({code: str(value(code)) for code in exif.TEXT_TAGS if code in page.tags}),
        xmp=bytes(value(XMP_TAG, b"")),
    )
