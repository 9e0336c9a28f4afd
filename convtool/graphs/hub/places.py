"""The places on the picture at which a tensor's values lie, and the grid that those places form."""

import math
from typing import NamedTuple

import numpy as np

from convtool.graphs.arrangement import Arrangement
from convtool.terms import Shape

NOWHERE = complex(math.nan, math.nan)
SAME_PLACE = 1e-9  # Coordinates that differ by less than this differ only by rounding.


class Places(NamedTuple):
    """Where the values of one tensor lie."""

    centres: np.ndarray
    """Each value's row + column * 1j, as shares of the picture, or NaN for one such as a class token's.

    It broadcasts to the tensor's shape: an axis along which the place never changes has length 1.
    """
    is_attention: bool = False
    """Whether each value relates two places. `centres` then holds the place of the query."""


def even_grid(shape: Shape) -> Places:
    """Return the places of (N, C, H, W) maps that cover the whole picture evenly."""
    height, width = shape[2:]
    rows = (np.arange(height) + 0.5) / height
    columns = (np.arange(width) + 0.5) / width
    return Places((rows[:, None] + 1j * columns)[None, None])


def mean_place(centres: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Average the places along these axes, which keep a length of 1. Values that have none are left out."""
    counts = (~np.isnan(centres)).sum(axes, keepdims=True)
    return np.where(counts, np.nansum(centres, axes, keepdims=True) / np.maximum(counts, 1), NOWHERE)


def collapse_constant_axes(centres: np.ndarray) -> np.ndarray:
    """Cut each axis along which the place never changes to a length of 1."""
    # Broadcast axes have a stride of 0 and need no comparison. They go first, so that the rest is small.
    for axis in sorted(range(centres.ndim), key=lambda axis: abs(centres.strides[axis])):
        first = centres[(slice(None),) * axis + (slice(1),)]
        is_broadcast = centres.strides[axis] == 0
        if is_broadcast or np.allclose(centres, first, rtol=0, atol=SAME_PLACE, equal_nan=True):
            centres = first
    return centres.copy()


def is_upright(places: Places) -> bool:
    """Tell whether the last two axes of an (N, C, H, W) tensor go down and across the picture."""
    centres = mean_place(places.centres, (0, 1))[0, 0]
    steps_down = np.diff(centres.real, axis=0)
    steps_across = np.diff(centres.imag, axis=1)
    return not places.is_attention and not (steps_down <= 0).any() and not (steps_across <= 0).any()


def find_arrangement(places: Places, shape: Shape) -> Arrangement | None:
    """Return how to read a tensor as maps, if its places fill a grid with one token in each cell."""
    if places.is_attention:
        return None
    # Patches that have just been merged lie side by side in the channels, which are last or second. So if
    # the places form no grid as they are, they are averaged over each of those axes that the tensor has.
    attempts = [(), (-1,), (1,)]
    for averaged_axes in attempts[: len(shape)]:
        centres = mean_place(places.centres, averaged_axes)
        placed_tokens = np.flatnonzero(~np.isnan(centres))
        if len(placed_tokens) < 2:
            return None
        if arrangement := _as_grid(centres, placed_tokens):
            return arrangement
    return None


def _as_grid(centres: np.ndarray, placed_tokens: np.ndarray) -> Arrangement | None:
    """Arrange the tokens that have a place, which are given as flat indices into `centres`."""
    rows = _number_distinct(centres.real.flat[placed_tokens])
    columns = _number_distinct(centres.imag.flat[placed_tokens])
    height = int(rows.max()) + 1
    width = int(columns.max()) + 1
    cells = rows * width + columns
    if not len(placed_tokens) == height * width == len(np.unique(cells)):
        return None
    tokens = placed_tokens[np.argsort(cells)]
    axes = tuple(axis for axis, side in enumerate(centres.shape) if side > 1)
    is_as_stored = np.array_equal(tokens, np.arange(centres.size))
    return Arrangement(axes, (height, width), None if is_as_stored else tuple(tokens.tolist()))


def _number_distinct(coordinates: np.ndarray) -> np.ndarray:
    """Number the distinct coordinates from 0 upwards, and return each one's number."""
    ordered = np.sort(coordinates)
    starts = ordered[1:][np.diff(ordered) > SAME_PLACE]
    return np.searchsorted(starts, coordinates, side="right")
