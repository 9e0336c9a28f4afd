"""`.npy` arrays and text matrices."""

import io
import math
from typing import IO

import numpy as np
from numpy.lib import format as npy

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.files.picture import Decoder, Picture, from_pixels, require_real
from convtool.terms import Shape


def read_npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Shape, Fortran order and type. Nothing is unpickled."""
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.hasobject:
        raise ConvtoolError(
            "it holds pickled objects, which convtool never loads; save a plain array of numbers"
        )
    return shape, fortran, dtype


class Npy(Decoder):
    kind, is_stack = ".npy", True

    def read_header(self) -> None:
        self.stored, self.fortran, self.dtype = read_npy_header(self.stream)
        require_real(self.dtype)
        self.start = self.stream.tell()
        if not 1 <= len(self.stored) <= 4 or min(self.stored) < 1:
            raise ConvtoolError(f"its shape is {self.stored}; save maps as (H,W), (C,H,W) or (N,C,H,W)")
        if self.stream.seek(0, io.SEEK_END) < self.start + math.prod(self.stored) * self.dtype.itemsize:
            raise ValueError(f"it is too short for its shape, {self.stored}")
        is_grey = len(self.stored) == 2 and self.dtype.char in "BH"
        self.is_image = is_grey or (
            len(self.stored) == 3 and self.stored[2] in (3, 4) and min(self.stored[:2]) > 4
        )

    def frame_count(self) -> int:
        return self.stored[0] if len(self.stored) == 4 else 1

    def shape(self, frame: int) -> Shape:
        return (3, *self.stored[:2]) if self.is_image else (1, 1, *self.stored)[-3:]

    def decode(self, frame: int) -> Picture:
        if isinstance(self.stream, io.BytesIO):
            values = np.frombuffer(self.stream.getvalue(), self.dtype, math.prod(self.stored), self.start)
        else:
            values = np.asarray(np.memmap(self.stream, self.dtype, "r", self.start, math.prod(self.stored)))
        array = values.reshape(self.stored, order="F" if self.fortran else "C")
        if self.is_image:
            return from_pixels(array)
        return Picture(array[(None,) * (4 - array.ndim)][frame : frame + 1])


class Text(Decoder):
    kind = "text"

    def read_header(self) -> None:
        from convtool.files.matrix_text import read_matrices

        matrices = read_matrices(self.stream, self.name, limits.MATRIX_TEXT_BYTES).arrays
        if len(matrices) > 1 or matrices[0].ndim > 2:
            raise ConvtoolError("it holds several matrices, and a text input takes one; save them as .npy")
        self.matrix = matrices[0]

    def shape(self, frame: int) -> Shape:
        return (1, *self.matrix.shape)

    def decode(self, frame: int) -> Picture:
        return Picture(self.matrix[None, None])
