"""A convolution as the dense layer that it equals: a sparse matrix of shared weights."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from convtool import limits
from convtool.drawing.windows import OUTSIDE, taps_of
from convtool.layers.convolution import Convolution
from convtool.terms import Shape

MOST_ENTRIES = 20_000_000


def window_pixels(layer: Convolution, shape: Shape) -> np.ndarray:
    """(h, w, C, kh, kw): the flat index of the pixel under each tap of each window, or -1 for a zero."""
    down, across = taps_of(layer, shape)
    rows, columns = down.lines[:, None, None, :, None], across.lines[None, :, None, None, :]
    pixels = (np.arange(shape[0])[:, None, None] * shape[1] + rows) * shape[2] + columns
    return np.where((rows == OUTSIDE) | (columns == OUTSIDE), OUTSIDE, pixels)


def as_matrix(layer: Convolution, shape: Shape) -> Any:
    """Times the input flattened in C, H, W order, it gives the maps in that order, before the bias."""
    outputs, weights = math.prod(layer.output_shape(shape)), layer.full_weights(shape[0])
    limits.check(
        "the number of entries in the matrix", outputs * weights[0].size, MOST_ENTRIES, "try --resize"
    )
    pixels = window_pixels(layer, shape).reshape(1, -1, weights[0].size)
    rows, columns, values = np.broadcast_arrays(
        np.arange(outputs).reshape(len(weights), -1, 1), pixels, weights.reshape(len(weights), 1, -1)
    )
    used = (columns >= 0) & (values != 0)
    return sparse.csr_array((values[used], (rows[used], columns[used])), shape=(outputs, math.prod(shape)))
