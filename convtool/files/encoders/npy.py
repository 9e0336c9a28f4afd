"""`.npy`, with room in its header for a stamp."""

import struct
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from convtool.terms import Shape

NPY_BLANKS = slice(127, 255)  # the end of the header's padding


def write_npy(out: BinaryIO, shape: Shape, blocks: Iterable[np.ndarray], dtype: str = "<f4") -> None:
    """From blocks of values in order."""
    fields = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {tuple(map(int, shape))}, }}"
    start = np.lib.format.magic(1, 0) + struct.pack("<H", NPY_BLANKS.stop - 9)
    out.write((start + fields.encode()).ljust(NPY_BLANKS.stop) + b"\n")
    for block in blocks:
        out.write(np.ascontiguousarray(block, dtype).data)
        del block  # before the next one is computed


def write_array(out: BinaryIO, array: np.ndarray, like: Shape) -> None:
    """In the shape of the array that it was made from, if it still has its size."""
    write_npy(out, like if like and np.prod(like) == array.size else array.shape, [array], array.dtype.str)
