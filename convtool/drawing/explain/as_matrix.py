"""A convolution as the dense layer that it equals: a sparse matrix of shared weights."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from convtool import limits
from convtool.drawing.windows import OUTSIDE, taps_of
from convtool.layers.convolution import Convolution
from convtool.terms import Shape

MAX_ENTRIES = 20_000_000


def check_entry_count(count: int) -> None:
    """Raise an error if a matrix would hold too many weights."""
    limits.check("the number of entries in the matrix", count, MAX_ENTRIES, "try --resize")


def pixel_indices(layer: Convolution, shape: Shape) -> np.ndarray:
    """Return the index in the flattened input of the pixel under each tap, as (h, w, C, kh, kw).

    A tap that falls on a border of zeros has the index `OUTSIDE`.
    """
    channel_count, height, width = shape
    row_taps, column_taps = taps_of(layer, shape)
    channels = np.arange(channel_count)[:, None, None]
    rows = row_taps.input_lines[:, None, None, :, None]
    columns = column_taps.input_lines[None, :, None, None, :]
    indices = (channels * height + rows) * width + columns
    return np.where((rows == OUTSIDE) | (columns == OUTSIDE), OUTSIDE, indices)


def as_matrix(layer: Convolution, shape: Shape) -> Any:
    """Return the sparse matrix that turns an input of this shape into the layer's maps, before the bias.

    Both the input and the maps are flattened in C, H, W order.
    """
    output_count = math.prod(layer.output_shape(shape))
    weights = layer.full_weights(shape[0])
    map_count, tap_count = len(weights), weights[0].size
    check_entry_count(output_count * tap_count)
    # Each of these is (maps, positions, taps).
    rows, columns, values = np.broadcast_arrays(
        np.arange(output_count).reshape(map_count, -1, 1),
        pixel_indices(layer, shape).reshape(1, -1, tap_count),
        weights.reshape(map_count, 1, tap_count),
    )
    used = (columns != OUTSIDE) & (values != 0)
    matrix_shape = output_count, math.prod(shape)
    return sparse.csr_array((values[used], (rows[used], columns[used])), shape=matrix_shape)
