"""GeoTIFF's tags: how they state a place, and how they change when the pixels come to lie elsewhere."""

import re
from collections.abc import Sequence
from typing import Any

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
NODATA_TAG = 42113
MODEL_KEY, RASTER_KEY, GEOGRAPHIC_KEY, PROJECTED_KEY, CITATION_KEY = 1024, 1025, 2048, 3072, 3073
PROJECTED, GEOGRAPHIC, USER_DEFINED = 1, 2, 32767
PIXEL_IS_AREA, PIXEL_IS_POINT = (0, 1, 1), (0, 1, 2)
# The code that closes well-known text is that of the whole system. Earlier ones are those of its parts.
EPSG_CODE = re.compile(r'(?:AUTHORITY|ID)\["EPSG",\s*"?(\d+)"?\]\s*\]$')

Tags = dict[int, Any]
Keys = dict[int, tuple[int, ...]]
"""For each GeoKey: the tag that holds its value or else 0, the count, and the value or its place in that
tag."""


def with_transform(tags: Tags, transform: Sequence[float]) -> Tags:
    """Place the pixels by GDAL's six terms, in place of whatever placed them before."""
    x, x_across, x_down, y, y_across, y_down = transform
    if x_down == y_across == 0 and x_across > 0 > y_down:
        return _unplaced(tags) | {PIXEL_SCALE: (x_across, -y_down, 0), TIE_POINTS: (0, 0, 0, x, y, 0)}
    return _unplaced(tags) | {
        MATRIX: (x_across, x_down, 0, x, y_across, y_down, 0, y, 0, 0, 0, 0, 0, 0, 0, 1)
    }


def with_control_points(tags: Tags, points: Sequence[Sequence[float]]) -> Tags:
    """Place the pixels by points that each have a column, a row, and x, y and z."""
    ties = tuple(term for column, row, *place in points for term in (column, row, 0, *place))
    return _unplaced(tags) | {TIE_POINTS: ties}


def with_coordinate_system(tags: Tags, text: str) -> Tags:
    """Set the coordinate system from its well-known text."""
    text, keys = text.strip(), {RASTER_KEY: _keys_in(tags).get(RASTER_KEY, PIXEL_IS_AREA)}
    tags = {code: value for code, value in tags.items() if code not in (KEY_NUMBERS, KEY_TEXTS)}
    found = EPSG_CODE.search(text)
    if found and int(found[1]) < USER_DEFINED and text.startswith(("PROJ", "GEOG")):
        model, key = (PROJECTED, PROJECTED_KEY) if text.startswith("PROJ") else (GEOGRAPHIC, GEOGRAPHIC_KEY)
        return _with_keys(tags, keys | {MODEL_KEY: (0, 1, model), key: (0, 1, int(found[1]))})
    # GDAL and ArcGIS both read a system that has no code from a citation of this form.
    citation = f"ESRI PE String = {text}|"
    keys |= {MODEL_KEY: (0, 1, USER_DEFINED), CITATION_KEY: (KEY_TEXTS, len(citation.encode()), 0)}
    return _with_keys(tags | {KEY_TEXTS: citation}, keys)


def _unplaced(tags: Tags) -> Tags:
    """Keep only the coordinate system. A sidecar counts from the corners of pixels, whatever the TIFF did."""
    kept = {code: value for code, value in tags.items() if code not in (PIXEL_SCALE, TIE_POINTS, MATRIX)}
    return _with_keys(kept, _keys_in(kept) | {RASTER_KEY: PIXEL_IS_AREA}) if KEYS in kept else kept


def _keys_in(tags: Tags) -> Keys:
    numbers = tags.get(KEYS, ())
    return {numbers[at]: tuple(numbers[at + 1 : at + 4]) for at in range(4, len(numbers) - 3, 4)}


def _with_keys(tags: Tags, keys: Keys) -> Tags:
    entries = (number for key in sorted(keys) for number in (key, *keys[key]))
    return tags | {KEYS: (1, 1, 0, len(keys), *entries)}


def moved(georeferencing: Items, placement: Placement) -> Items:
    """For maps that lie at `placement` on the raster that the tags describe."""
    tags = dict(georeferencing)
    if placement == Placement():
        return georeferencing
    corner, step = np.array(placement)[:, ::-1]  # the tags put x first
    from_centres = corner + (step - 1) / 2
    counts_centres = _keys_in(tags).get(RASTER_KEY) == PIXEL_IS_POINT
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
