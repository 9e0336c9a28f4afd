"""GeoTIFF's tags, and how they change when the pixels come to lie elsewhere."""

import numpy as np

from convtool.calibration import Items
from convtool.channels import Placement

PIXEL_SCALE, TIE_POINTS, MATRIX, KEYS, KEY_NUMBERS, KEY_TEXTS, RPC = (
    33550,
    33922,
    34264,
    34735,
    34736,
    34737,
    50844,
)
TAG_TYPES = dict.fromkeys([PIXEL_SCALE, TIE_POINTS, MATRIX, KEY_NUMBERS, RPC], "d") | {
    KEYS: "H",
    KEY_TEXTS: "s",
}
BAND_NOTES_TAG, NODATA_TAG = 42112, 42113
PIXEL_IS_POINT = (1025, 0, 1, 2)  # a key's four numbers


def moved(georeferencing: Items, placement: Placement) -> Items:
    """For maps that lie at `placement` on the raster that the tags describe."""
    tags = dict(georeferencing)
    if placement == Placement():
        return georeferencing
    corner, step = np.array(placement)[:, ::-1]  # the tags put x first
    from_centres = corner + (step - 1) / 2
    keys = tags.get(KEYS, ())
    counts_centres = any(tuple(keys[at : at + 4]) == PIXEL_IS_POINT for at in range(4, len(keys), 4))
    shift = from_centres if counts_centres else corner  # old = shift + step * new
    if MATRIX in tags:
        to_old = np.diag([*step, 1, 1])
        to_old[:2, 3] = shift
        tags[MATRIX] = (np.reshape(tags[MATRIX], (4, 4)) @ to_old).ravel()
    if TIE_POINTS in tags:
        ties = tags[TIE_POINTS] = np.array(tags[TIE_POINTS], float).reshape(-1, 6)
        if PIXEL_SCALE in tags and len(ties) == 1:
            scale = tags[PIXEL_SCALE] = np.array(tags[PIXEL_SCALE], float)
            ties[0, 3:5] += (shift - ties[0, :2]) * scale[:2] * (1, -1)
            ties[0, :2] = 0
            scale[:2] *= step
        else:
            ties[:, :2] = (ties[:, :2] - shift) / step
    if RPC in tags:
        rpc = tags[RPC] = np.array(tags[RPC], float)
        rpc[[3, 2]] = (rpc[[3, 2]] - from_centres) / step  # the offsets of sample and line
        rpc[[8, 7]] /= step  # and their scales
    return tuple(
        (code, tuple(value.ravel().tolist()) if isinstance(value, np.ndarray) else value)
        for code, value in tags.items()
    )
