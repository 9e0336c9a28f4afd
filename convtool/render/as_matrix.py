"""A convolution as the dense layer that it equals: a sparse matrix of shared weights."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from convtool import limits
from convtool.layers.convolution import Convolution
from convtool.terms import Shape

MOST_ENTRIES = 20_000_000


def window_pixels(layer: Convolution, shape: Shape) -> np.ndarray:
    """(h, w, C, kh, kw): the flat index of the pixel under each tap of each window, or -1 for a zero."""
    numbered, sliding = np.arange(1, math.prod(shape) + 1).reshape(shape), layer.sliding
    window = layer.window(shape)
    mode: Any = "constant" if sliding.border == "zero" else sliding.border
    padded = np.pad(numbered, [(0, 0), *window.pads], mode) - 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, window.extent, (1, 2))
    taps = windows[
        :, :: sliding.stride[0], :: sliding.stride[1], :: sliding.dilation[0], :: sliding.dilation[1]
    ]
    return taps.transpose(1, 2, 0, 3, 4)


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
