"""Functions of each value, or of each pixel's channels.

To spare memory, most of them overwrite their input if it is writeable. Pass `read_only(x)` to keep `x`.
"""

import numpy as np

from convtool.terms import LUMA


def scratch_for(x: np.ndarray) -> np.ndarray:
    """Return an array for a result: `x` itself if it may be overwritten, or else an empty one like it."""
    return x if x.flags.writeable else np.empty_like(x)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a view of the array that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


def sigmoid(x: np.ndarray) -> np.ndarray:
    """Return 1 / (1 + exp(-x)), overwriting `x` if it is writeable."""
    out: np.ndarray = np.negative(x, out=scratch_for(x))
    np.exp(out, out=out)
    out += 1
    np.divide(1, out, out=out)
    return out


def relu(x: np.ndarray) -> np.ndarray:
    """Return max(x, 0), overwriting `x` if it is writeable."""
    # `clip` is three times as fast as `maximum` with a scalar.
    return x.clip(0, np.inf, out=scratch_for(x))


def softmax(x: np.ndarray) -> np.ndarray:
    """Return the softmax of (N, C, ...) along its channels, overwriting `x` if it is writeable."""
    out: np.ndarray = np.subtract(x, x.max(1, keepdims=True), out=scratch_for(x))
    np.exp(out, out=out)
    out /= out.sum(1, keepdims=True)
    return out


def luma(x: np.ndarray) -> np.ndarray:
    """Return the luma of RGB pixels, (N, 3, H, W), as a new array of shape (N, 1, H, W)."""
    red, green, blue = x[:, 0:1], x[:, 1:2], x[:, 2:3]
    # Weighting the differences from green lets a grey pixel keep its exact value.
    out = red - green
    blue_part = blue - green
    out *= LUMA[0]
    blue_part *= LUMA[2]
    out += blue_part
    out += green
    return np.asarray(out)


def zero_unless(x: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return float32 `x` where the mask is true and 0 elsewhere, overwriting `x` if it is writeable."""
    # Multiplying the bits as integers needs no branches, and leaves neither -0 nor the NaN of 0 * inf.
    out = scratch_for(x)
    np.multiply(x.view(np.int32), mask, out=out.view(np.int32))
    return out
