"""Write `.npy` files with room in their header for a stamp."""

import struct
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from convtool.terms import Shape

HEADER_BYTES = 256  # This includes the newline that ends the header.
PREAMBLE_BYTES = 10  # The magic string, the version and the length of the rest come first.
NPY_BLANKS = slice(127, HEADER_BYTES - 1)  # The stamp replaces these blanks, the last of the padding.


def write_npy(out: BinaryIO, shape: Shape, blocks: Iterable[np.ndarray], dtype: str = "<f4") -> None:
    """Write an array of this shape from blocks of any shape, which hold its values in C order."""
    fields = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {tuple(map(int, shape))}, }}"
    preamble = np.lib.format.magic(1, 0) + struct.pack("<H", HEADER_BYTES - PREAMBLE_BYTES)
    out.write((preamble + fields.encode()).ljust(HEADER_BYTES - 1) + b"\n")
    for block in blocks:
        out.write(np.ascontiguousarray(block, dtype).data)
        del block  # This frees it before the next one is computed.


def write_array(out: BinaryIO, array: np.ndarray, input_shape: Shape) -> None:
    """Write an array in the shape of the input that it was made from, if it still has as many values."""
    has_input_size = input_shape and np.prod(input_shape) == array.size
    write_npy(out, input_shape if has_input_size else array.shape, [array], array.dtype.str)
