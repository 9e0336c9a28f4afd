"""Touching a fresh page of memory costs more than the arithmetic done on it, so pages are used again."""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

LARGE_BYTES = 32 << 20  # The C library recycles smaller blocks by itself.
MAX_SPARE_BYTES = 176 << 20

_spare: deque[np.ndarray] = deque(maxlen=1)


def retain_freed_strips() -> None:
    """Make glibc keep the pages of freed strips, as it does once it has seen a larger block freed."""
    np.empty(LARGE_BYTES - (1 << 20), np.uint8)


def release() -> None:
    """Give the spare block back to the system."""
    _spare.clear()


def empty(shape: tuple[int, ...], dtype: type[np.number] = np.float32) -> np.ndarray:
    """Do `numpy.empty`, in the last large block that nothing refers to any more, if that fits."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < LARGE_BYTES:
        return np.empty(shape, dtype)
    block = None
    with suppress(IndexError):
        block = _spare.pop()
    if block is None or not size <= block.size <= 2 * size:
        block = np.empty(size, np.uint8)
    # Every view of this array refers to it, not to the block, so it is the last of them to go.
    array = np.frombuffer(block.data[:size], dtype)
    if block.size <= MAX_SPARE_BYTES:
        weakref.finalize(array, _spare.append, block)
    return array.reshape(shape)
