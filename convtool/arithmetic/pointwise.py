"""Functions of each value, or of each pixel's channels. They write over their input where it is writeable."""

import numpy as np

from convtool.terms import LUMA


def scratch_for(x: np.ndarray) -> np.ndarray:
    return x if x.flags.writeable else np.empty_like(x)


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def sigmoid(x: np.ndarray) -> np.ndarray:
    out: np.ndarray = np.negative(x, out=scratch_for(x))
    np.exp(out, out=out)
    out += 1
    return np.divide(1, out, out=out)  # type: ignore[no-any-return]


def relu(x: np.ndarray) -> np.ndarray:
    return x.clip(0, np.inf, out=scratch_for(x))  # three times as fast as `maximum` with a scalar


def softmax(x: np.ndarray) -> np.ndarray:
    """Along axis 1."""
    out: np.ndarray = np.subtract(x, x.max(1, keepdims=True), out=scratch_for(x))
    np.exp(out, out=out)
    out /= out.sum(1, keepdims=True)
    return out


def luma(x: np.ndarray) -> np.ndarray:
    """(N, 3, H, W) to (N, 1, H, W). As differences from green, so that a grey pixel keeps its exact value."""
    red, green, blue = x[:, 0:1], x[:, 1:2], x[:, 2:3]
    out, part = red - green, blue - green
    out *= LUMA[0]
    part *= LUMA[2]
    out += part
    out += green
    return np.asarray(out)


def zero_unless(x: np.ndarray, kept: np.ndarray) -> np.ndarray:
    # On the bits: free of branches, and it leaves neither -0 nor the NaN of 0 * inf.
    out = scratch_for(x)
    np.multiply(x.view(np.int32), kept, out=out.view(np.int32))
    return out
