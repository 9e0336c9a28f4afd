"""Check the arguments of the public functions, and bring their arrays to the shape (N, C, H, W)."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from convtool.errors import ConvtoolError, about
from convtool.files.array_reading import INTERLEAVED_CHANNELS
from convtool.files.picture import require_real

Path = str | os.PathLike[str]
Size = int | Sequence[int]
Value = TypeVar("Value")


def read_argument(name: str, reader: Callable[[str], Value], value: Any, separator: str = "x") -> Value:
    """Check a value by the command line's own rule, and return it as `reader` does. Errors start with `name`.

    The value is first written as a user would type it, so the pair (3, 5) becomes "3x5".
    """
    with about(name):
        items = np.array(value, object).ravel().tolist()
        return reader(separator.join(map(str, items)))


def read_optional(
    name: str, reader: Callable[[str], Value], value: Any, separator: str = "x"
) -> Value | None:
    """Check a value as `read_argument` does, but let None pass."""
    return None if value is None else read_argument(name, reader, value, separator)


def as_real_array(values: ArrayLike) -> np.ndarray:
    """Return a plain array of real numbers with the same shape, in which any masked values are NaN."""
    try:
        # `np.asarray` would drop the masks from a list of masked arrays.
        array = values if isinstance(values, np.ndarray) else np.ma.asarray(values)
    except ValueError:
        raise ConvtoolError("the list is ragged: its rows are not all of one length") from None
    require_real(array.dtype)
    if np.ma.is_masked(array):
        return np.asarray(np.ma.filled(array.astype(np.float32), np.nan))
    return np.asarray(array)


def as_images(x: ArrayLike) -> np.ndarray:
    """Return the values as (N, C, H, W), adding leading axes of length 1 where there are fewer than four."""
    values = as_real_array(x)
    if values.ndim > 4 or not values.size:
        raise ConvtoolError(f"an array of shape {values.shape} is not (N,C,H,W)")
    if _looks_channels_last(values):
        raise ConvtoolError(
            f"an array of shape {values.shape} looks like (H,W,C), with its channels last; pass "
            "x.transpose(2, 0, 1), or x[None] if it is (C,H,W)"
        )
    return values[(np.newaxis,) * (4 - values.ndim)]


def _looks_channels_last(values: np.ndarray) -> bool:
    # No one would mean H channels that are three pixels wide.
    if values.ndim != 3:
        return False
    height, width, channels = values.shape
    return channels in INTERLEAVED_CHANNELS and min(height, width) > max(INTERLEAVED_CHANNELS)


def as_one_map(values: np.ndarray) -> np.ndarray:
    """Return an array of any shape as (1, 1, H, W), for a layer that treats each value alone."""
    if values.size and values.ndim:
        values = values.reshape(-1, values.shape[-1])
    return as_images(values)
