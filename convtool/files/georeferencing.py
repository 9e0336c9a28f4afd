"""Build GeoTIFF's tags, which place a raster on the Earth, and adjust them when its pixels are moved."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from convtool.calibration import Items
from convtool.channels import Placement

# These are the codes of the TIFF tags.
PIXEL_SCALE = 33550
TIE_POINTS = 33922
MATRIX = 34264
KEY_DIRECTORY = 34735
KEY_NUMBERS = 34736
KEY_TEXTS = 34737
RPC = 50844  # Rational polynomial coefficients place a satellite's image.
NODATA_TAG = 42113
TAG_TYPES = {
    PIXEL_SCALE: "d",
    TIE_POINTS: "d",
    MATRIX: "d",
    KEY_NUMBERS: "d",
    RPC: "d",
    KEY_DIRECTORY: "H",
    KEY_TEXTS: "s",
}

# These are the GeoKeys, which the key directory lists.
MODEL_KEY = 1024
RASTER_KEY = 1025
GEOGRAPHIC_KEY = 2048
PROJECTED_KEY = 3072
CITATION_KEY = 3073
KEY_DIRECTORY_VERSION = (1, 1, 0)
KEY_ENTRY_LENGTH = 4  # The directory's header has this many numbers too.

# These are values of the model key.
PROJECTED = 1
GEOGRAPHIC = 2
USER_DEFINED = 32767
# These are entries for the raster key, which says whether coordinates name a pixel's corner or its centre.
PIXEL_IS_AREA = (0, 1, 1)
PIXEL_IS_POINT = (0, 1, 2)

# These are indices into the RPC tag, for the column and then the row.
RPC_OFFSETS = [3, 2]
RPC_SCALES = [8, 7]

# The code that closes well-known text is that of the whole system. Earlier ones are those of its parts.
EPSG_CODE = re.compile(r'(?:AUTHORITY|ID)\["EPSG",\s*"?(\d+)"?\]\s*\]$')

Tags = dict[int, Any]
Keys = dict[int, tuple[int, ...]]
"""Each GeoKey has an entry (0, 1, value), or (tag, count, offset) if another tag holds its value."""


def with_transform(tags: Tags, transform: Sequence[float]) -> Tags:
    """Place the pixels by GDAL's six terms, in place of whatever placed them before."""
    x, x_per_column, x_per_row, y, y_per_column, y_per_row = transform
    tags = _without_position(tags)
    is_north_up = x_per_row == y_per_column == 0 and x_per_column > 0 > y_per_row
    if is_north_up:
        return tags | {PIXEL_SCALE: (x_per_column, -y_per_row, 0), TIE_POINTS: (0, 0, 0, x, y, 0)}
    matrix = [
        (x_per_column, x_per_row, 0, x),
        (y_per_column, y_per_row, 0, y),
        (0, 0, 0, 0),
        (0, 0, 0, 1),
    ]
    return tags | {MATRIX: tuple(term for row in matrix for term in row)}


def with_control_points(tags: Tags, points: Sequence[Sequence[float]]) -> Tags:
    """Place the pixels by points that each have a column, a row, and x, y and z."""
    tie_points = tuple(term for column, row, *xyz in points for term in (column, row, 0, *xyz))
    return _without_position(tags) | {TIE_POINTS: tie_points}


def with_coordinate_system(tags: Tags, text: str) -> Tags:
    """Set the coordinate system from its well-known text."""
    text = text.strip()
    keys = {RASTER_KEY: _read_keys(tags).get(RASTER_KEY, PIXEL_IS_AREA)}
    tags = {code: value for code, value in tags.items() if code not in (KEY_NUMBERS, KEY_TEXTS)}
    match = EPSG_CODE.search(text)
    epsg_code = int(match[1]) if match else USER_DEFINED
    if epsg_code < USER_DEFINED and text.startswith("PROJ"):
        keys |= {MODEL_KEY: _key_entry(PROJECTED), PROJECTED_KEY: _key_entry(epsg_code)}
    elif epsg_code < USER_DEFINED and text.startswith("GEOG"):
        keys |= {MODEL_KEY: _key_entry(GEOGRAPHIC), GEOGRAPHIC_KEY: _key_entry(epsg_code)}
    else:
        # GDAL and ArcGIS both read a system that has no code from a citation of this form.
        citation = f"ESRI PE String = {text}|"
        tags[KEY_TEXTS] = citation
        keys |= {MODEL_KEY: _key_entry(USER_DEFINED), CITATION_KEY: (KEY_TEXTS, len(citation.encode()), 0)}
    return _with_keys(tags, keys)


def moved(georeferencing: Items, placement: Placement) -> Items:
    """Return the tags for maps that lie at `placement` on the raster that these tags describe."""
    if placement == Placement():
        return georeferencing
    tags = dict(georeferencing)
    corner, step = np.array(placement)[:, ::-1]  # The tags put x first.
    # A pixel coordinate on the raster is `shift + step * coordinate on the maps`.
    centre_shift = corner + (step - 1) / 2
    counts_from_centres = _read_keys(tags).get(RASTER_KEY) == PIXEL_IS_POINT
    shift = centre_shift if counts_from_centres else corner
    if MATRIX in tags:
        maps_to_raster = np.diag([*step, 1, 1])
        maps_to_raster[:2, 3] = shift
        tags[MATRIX] = _as_tag_value(np.reshape(tags[MATRIX], (4, 4)) @ maps_to_raster)
    if TIE_POINTS in tags:
        tags |= _moved_tie_points(tags, shift, step)
    if RPC in tags:
        rpc = np.array(tags[RPC], float)
        rpc[RPC_OFFSETS] = (rpc[RPC_OFFSETS] - centre_shift) / step
        rpc[RPC_SCALES] /= step
        tags[RPC] = _as_tag_value(rpc)
    return tuple(tags.items())


def _moved_tie_points(tags: Tags, shift: np.ndarray, step: np.ndarray) -> Tags:
    # Each point is a column, a row and a layer of the raster, and then the x, y and z that lie there.
    points = np.array(tags[TIE_POINTS], float).reshape(-1, 6)
    if PIXEL_SCALE not in tags or len(points) != 1:
        points[:, :2] = (points[:, :2] - shift) / step
        return {TIE_POINTS: _as_tag_value(points)}
    # A single point with a scale is moved to the origin of the maps. Rows run against y.
    scale = np.array(tags[PIXEL_SCALE], float)
    points[0, 3:5] += (shift - points[0, :2]) * scale[:2] * (1, -1)
    points[0, :2] = 0
    scale[:2] *= step
    return {TIE_POINTS: _as_tag_value(points), PIXEL_SCALE: _as_tag_value(scale)}


def _as_tag_value(array: np.ndarray) -> tuple[float, ...]:
    return tuple(array.ravel().tolist())


def _without_position(tags: Tags) -> Tags:
    """Keep only the coordinate system. A sidecar counts from the corners of pixels, whatever the TIFF did."""
    tags = {code: value for code, value in tags.items() if code not in (PIXEL_SCALE, TIE_POINTS, MATRIX)}
    if KEY_DIRECTORY not in tags:
        return tags
    return _with_keys(tags, _read_keys(tags) | {RASTER_KEY: PIXEL_IS_AREA})


def _key_entry(value: int) -> tuple[int, ...]:
    return 0, 1, value


def _read_keys(tags: Tags) -> Keys:
    numbers = tags.get(KEY_DIRECTORY, ())
    starts = range(KEY_ENTRY_LENGTH, len(numbers) - KEY_ENTRY_LENGTH + 1, KEY_ENTRY_LENGTH)
    return {numbers[start]: tuple(numbers[start + 1 : start + KEY_ENTRY_LENGTH]) for start in starts}


def _with_keys(tags: Tags, keys: Keys) -> Tags:
    entries = (number for key in sorted(keys) for number in (key, *keys[key]))
    return tags | {KEY_DIRECTORY: (*KEY_DIRECTORY_VERSION, len(keys), *entries)}
